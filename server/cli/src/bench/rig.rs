//! What the workloads share: a warm server, a client, and workers that note each start.

use std::time::{Duration, Instant, SystemTime};

use anyhow::{bail, ensure};
use belfry_client::{Client, Job, StreamExt, TryStreamExt, proto};
use futures_util::{future, stream};
use tokio::task::JoinSet;

use super::{
    blocked,
    conditions::Conditions,
    crew::{Crew, Start, identity},
    progress, readers,
    server::Server,
};

pub const CALLERS: usize = 64;
pub const SECOND: Duration = Duration::from_secs(1);
pub const DAY: Duration = Duration::from_secs(24 * 3600);
const WARM_UP_BATCHES: u32 = 5;
const POLL: Duration = Duration::from_millis(1);
/// A workload that makes no progress for this long has failed.
const PATIENCE: Duration = Duration::from_secs(60);

pub struct Rig {
    pub client: Client,
    pub conditions: Conditions,
    pub crew: Crew,
    pub server: Server,
    /// How long one run took to enqueue while warming up.
    pub load_time_per_run: Duration,
    readers: JoinSet<()>,
}

impl Rig {
    pub async fn start(conditions: Conditions) -> anyhow::Result<Self> {
        crate::commands::serve::allow_many_files();
        let server = Server::start(&conditions).await?;
        let client = server.client()?.connected().await?;
        let crew = Crew::start(&client, &conditions).await?;
        let readers = readers::start(conditions.readers, || server.client()).await?;
        let load_time_per_run = Duration::ZERO;
        let mut rig = Self { client, conditions, crew, server, load_time_per_run, readers };

        let (count, began) = (WARM_UP_BATCHES * rig.conditions.batch(), Instant::now());
        let made = rig.enqueue(count, |number| rig.conditions.run(number)).await?;
        rig.load_time_per_run = began.elapsed() / count;
        rig.wait_until_recorded(count).await?;
        rig.check_each_ran_once(made)?;
        blocked::add(&rig, rig.conditions.blocked).await?;
        Ok(rig)
    }

    /// Submits in batches, from two callers. Returns each run's [`identity`].
    pub async fn enqueue<Run: Into<proto::NewRun>>(
        &self,
        count: u32,
        run: impl Fn(u32) -> Run + Sync,
    ) -> anyhow::Result<Vec<u64>> {
        self.enqueue_until(count, Instant::now() + DAY, run).await
    }

    /// Like [`Rig::enqueue`], and starts no batch after `deadline`.
    pub async fn enqueue_until<Run: Into<proto::NewRun>>(
        &self,
        count: u32,
        deadline: Instant,
        run: impl Fn(u32) -> Run + Sync,
    ) -> anyhow::Result<Vec<u64>> {
        let (size, bar) = (self.conditions.batch(), progress::bar("submitting", count));
        let firsts = (0..count).step_by(size as usize).take_while(|_| Instant::now() < deadline);
        let batch = |first: u32| -> Vec<proto::NewRun> {
            (first..count.min(first + size)).map(|number| run(number).into()).collect()
        };
        let calls = stream::iter(firsts.map(|first| self.client.enqueue_all(batch(first)))).boxed();
        let (mut calls, mut made) = (calls.buffer_unordered(2), Vec::new());
        while let Some(ids) = calls.try_next().await? {
            bar.inc(ids.len() as u64);
            made.extend(ids.iter().map(|id| identity(id)));
        }
        Ok(made)
    }

    /// Declares jobs from 64 callers.
    pub async fn declare(
        &self,
        jobs: impl ExactSizeIterator<Item = Job> + Send,
    ) -> anyhow::Result<()> {
        let bar = progress::bar("declaring", jobs.len() as u64);
        let calls = stream::iter(bar.wrap_iter(jobs).map(|job| self.client.schedule(job))).boxed();
        Ok(calls.buffer_unordered(CALLERS).try_for_each(|_| future::ok(())).await?)
    }

    /// Waits until handlers have been called `count` times and every result is on disk.
    pub async fn wait_until_recorded(&self, count: u32) -> anyhow::Result<()> {
        let bar = progress::bar("running", count);
        let (mut seen, mut progressed) = (0, Instant::now());
        loop {
            let started = self.crew.notes.starts.lock().len();
            if started >= count as usize && self.count(|queue| queue.running).await? == 0 {
                return Ok(());
            }
            if started > seen {
                (seen, progressed) = (started, Instant::now());
                bar.set_position(started as u64);
            }
            if progressed.elapsed() > PATIENCE {
                bail!("the workers stopped after {started} of {count} runs");
            }
            tokio::time::sleep(POLL).await;
        }
    }

    pub async fn unfinished(&self) -> anyhow::Result<u64> {
        self.count(|queue| queue.unfinished).await
    }

    pub async fn check_unfinished(&self, expected: u64) -> anyhow::Result<()> {
        let found = self.unfinished().await?;
        ensure!(
            found == expected,
            "the server has {found} unfinished runs, and should have {expected}"
        );
        Ok(())
    }

    /// A sum over the queues, other than the one that holds up the blocked runs.
    async fn count(&self, of: fn(&proto::QueueStatus) -> u64) -> anyhow::Result<u64> {
        let queues: Vec<_> = self.client.list_queues().try_collect().await?;
        let is_ours = |listed: &&proto::ListedQueue| {
            listed.queue.as_ref().is_some_and(|queue| queue.name != blocked::QUEUE)
        };
        Ok(queues.iter().filter(is_ours).filter_map(|listed| listed.status.as_ref()).map(of).sum())
    }

    /// Makes room in advance, so that noting a start never stalls a handler.
    pub fn expect_starts(&self, count: usize) {
        self.crew.notes.starts.lock().reserve(count);
    }

    /// Takes the starts so far, which must be one for each of these identities and no others.
    pub fn check_each_ran_once(&self, mut expected: Vec<u64>) -> anyhow::Result<Vec<Start>> {
        let mut starts = std::mem::take(&mut *self.crew.notes.starts.lock());
        starts.sort_unstable_by_key(|start| start.identity);
        expected.sort_unstable();
        ensure!(
            starts.iter().map(|start| &start.identity).eq(&expected),
            "{} runs were due and there were {} starts, which are not one for each",
            expected.len(),
            starts.len()
        );
        Ok(starts)
    }

    /// Kills the server and starts it again. Returns the time until a new client has submitted a
    /// run and a new worker has started it.
    pub async fn time_restart(&mut self) -> anyhow::Result<Duration> {
        self.stop_readers().await;
        self.crew.stop().await?;
        let killed = SystemTime::now();
        self.server.restart().await?;
        self.client = self.server.client()?.connected().await?;
        self.crew = Crew::start(&self.client, &self.conditions).await?;
        let id = self.client.enqueue(self.conditions.run(0)).await?;
        self.wait_until_recorded(1).await?;
        let starts = self.check_each_ran_once(vec![identity(&id)])?;
        Ok(starts[0].started.duration_since(killed)?)
    }

    pub async fn stop_readers(&mut self) {
        self.readers.shutdown().await;
    }

    pub async fn stop(mut self) -> anyhow::Result<()> {
        self.stop_readers().await;
        self.crew.stop().await?;
        self.server.kill().await
    }
}

/// Sleeps until `time`. It is an error if that has passed, since the result would then be unfair.
pub async fn wait_for_start(time: SystemTime) -> anyhow::Result<()> {
    let Ok(wait) = time.duration_since(SystemTime::now()) else {
        bail!("loading ran past the start time")
    };
    progress::during("waiting", wait, tokio::time::sleep(wait)).await;
    Ok(())
}
