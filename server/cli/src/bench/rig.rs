//! What the workloads share: a warm server, a client, and a worker that notes each start.

use std::{
    hash::{BuildHasher, BuildHasherDefault, DefaultHasher},
    sync::Arc,
    time::{Duration, Instant, SystemTime},
};

use anyhow::{bail, ensure};
use belfry_client::{Client, Context, NewRun, StreamExt, TryStreamExt, Worker, proto};
use belfry_proto::DEFAULT_NAME;
use parking_lot::Mutex;
use tokio::{sync::oneshot, task::JoinHandle};

use super::{blocked::HOLDER, server::Server};

pub const HANDLER: &str = "noop";
const BATCH: u32 = 1000;
const WARM_UP_RUNS: u32 = 5 * BATCH;
const POLL: Duration = Duration::from_millis(1);
/// A workload that makes no progress for this long has failed.
const PATIENCE: Duration = Duration::from_secs(60);

/// One call of the handler.
pub struct Start {
    /// Tells its slot, or its enqueued run, from all others.
    identity: u64,
    pub scheduled: SystemTime,
    pub started: SystemTime,
}

pub struct Rig {
    pub client: Client,
    /// How long one run took to enqueue while warming up.
    pub load_time_per_run: Duration,
    starts: Arc<Mutex<Vec<Start>>>,
    server: Server,
    worker: JoinHandle<Result<(), belfry_client::Error>>,
    stop_worker: oneshot::Sender<()>,
}

impl Rig {
    pub async fn start(slots: u32) -> anyhow::Result<Self> {
        let server = Server::start().await?;
        let client = Client::connect(&server.url).await?;
        let starts = Arc::<Mutex<Vec<Start>>>::default();
        let noted = starts.clone();
        let worker = Worker::new(client.clone()).slots(slots).handle(
            HANDLER,
            move |context: Context, ()| {
                let noted = noted.clone();
                async move { noted.lock().push(Start::now(&context)) }
            },
        );
        let worker = worker
            .handle(HOLDER, |_: Context, ()| std::future::pending::<()>())
            .grace(Duration::ZERO);
        let (stop_worker, stopped) = oneshot::channel();
        let worker = tokio::spawn(worker.run_until(stopped));
        let mut rig =
            Self { client, load_time_per_run: Duration::ZERO, starts, server, worker, stop_worker };

        let began = Instant::now();
        rig.enqueue(WARM_UP_RUNS, NewRun::new(HANDLER)).await?;
        rig.load_time_per_run = began.elapsed() / WARM_UP_RUNS;
        rig.wait_until_recorded(WARM_UP_RUNS).await?;
        rig.take_starts()?;
        Ok(rig)
    }

    /// Submits in batches, from two callers.
    pub async fn enqueue(&self, count: u32, run: NewRun) -> anyhow::Result<()> {
        let batches = (0..count).step_by(BATCH as usize).map(|first| {
            self.client.enqueue_all((first..count.min(first + BATCH)).map(|_| run.clone()))
        });
        let calls = futures_util::stream::iter(batches).buffer_unordered(2);
        Ok(calls.try_for_each(async |_| Ok(())).await?)
    }

    /// Waits until the handler has been called `count` times and every result is on disk.
    pub async fn wait_until_recorded(&self, count: u32) -> anyhow::Result<()> {
        let (mut seen, mut progressed) = (0, Instant::now());
        loop {
            let started = self.starts.lock().len();
            if started >= count as usize && !self.is_any_running().await? {
                return Ok(());
            }
            if started > seen {
                (seen, progressed) = (started, Instant::now());
            }
            if self.worker.is_finished() || progressed.elapsed() > PATIENCE {
                bail!("the worker stopped after {started} of {count} runs");
            }
            tokio::time::sleep(POLL).await;
        }
    }

    /// Whether the server has an attempt that it has not recorded as ended, other than the holder's.
    async fn is_any_running(&self) -> anyhow::Result<bool> {
        let queues: Vec<_> = self.client.list_queues().try_collect().await?;
        let is_ours = |listed: &proto::ListedQueue| {
            listed.queue.as_ref().is_some_and(|queue| queue.name == DEFAULT_NAME)
        };
        Ok(queues
            .into_iter()
            .filter(is_ours)
            .filter_map(|listed| listed.status)
            .any(|status| status.running > 0))
    }

    /// Makes room in advance, so that noting a start never stalls a handler.
    pub fn expect_starts(&self, count: usize) {
        self.starts.lock().reserve(count);
    }

    /// The starts so far. It is an error if anything was run twice.
    pub fn take_starts(&self) -> anyhow::Result<Vec<Start>> {
        let mut starts = std::mem::take(&mut *self.starts.lock());
        starts.sort_unstable_by_key(|start| start.identity);
        let doubled = starts.windows(2).filter(|pair| pair[0].identity == pair[1].identity).count();
        ensure!(doubled == 0, "{doubled} runs were done twice");
        Ok(starts)
    }

    pub async fn stop(self) -> anyhow::Result<()> {
        drop(self.stop_worker);
        self.worker.await??;
        self.server.stop().await
    }
}

impl Start {
    fn now(context: &Context) -> Self {
        let (started, scheduled) = (SystemTime::now(), context.scheduled_time());
        let name = context.job().unwrap_or_else(|| context.run_id());
        let identity = BuildHasherDefault::<DefaultHasher>::default().hash_one((name, scheduled));
        Self { identity, scheduled, started }
    }
}

/// Sleeps until `time`. It is an error if that has passed, since the result would then be unfair.
pub async fn wait_for_start(time: SystemTime) -> anyhow::Result<()> {
    let Ok(wait) = time.duration_since(SystemTime::now()) else {
        bail!("loading ran past the start time")
    };
    tokio::time::sleep(wait).await;
    Ok(())
}
