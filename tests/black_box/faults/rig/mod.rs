//! A server under load: submitters, jobs on fast triggers, two worker processes and a reader of
//! events. Its history is so short that it keeps writing checkpoints and trimming.

mod clients;
mod worker;

use std::{
    fs,
    os::unix::fs::symlink,
    sync::{Arc, Mutex, MutexGuard},
    time::{Duration, Instant},
};

use belfry_checker::{Time, check};
use belfry_client::Overlap;
use belfry_test_disks::Disk;
use belfry_test_postgres::Postgres;
use clients::Witness;
use tokio_util::{sync::CancellationToken, task::AbortOnDropHandle};
pub use worker::LEASE;

use crate::harness::*;

const SERVE: [&str; 3] = ["serve", "--retention-bytes", "2MiB"];
const LOG_FILTER: &str = "warn,belfry_node::outage=info,belfry_journal=debug";
const JOBS: [&str; 3] = ["exclusive", "keyed/a", "keyed/b"];
/// Holds runs back until the end, so that every checkpoint has to carry them.
const PARKED: &str = "parked";

/// What a rig puts under load.
pub trait Subject {
    fn client(&self) -> &Client;
    fn folder(&self) -> &Folder;
    /// With commas between them.
    fn addresses(&self) -> String;
}

impl Subject for Server {
    fn client(&self) -> &Client {
        &self.client
    }

    fn folder(&self) -> &Folder {
        &self.folder
    }

    fn addresses(&self) -> String {
        self.address.clone()
    }
}

impl Subject for Cluster {
    fn client(&self) -> &Client {
        &self.client
    }

    fn folder(&self) -> &Folder {
        &self.folder
    }

    fn addresses(&self) -> String {
        self.addresses()
    }
}

pub struct Rig<S = Server> {
    pub workers: Vec<RigWorker>,
    pub server: S,
    /// What the submitters' calls go through.
    pub proxy: Proxy,
    /// Where the data folder is, if not on the machine's own disk.
    pub disk: Option<Disk>,
    pub random: fastrand::Rng,
    witness: Arc<Mutex<Witness>>,
    submitters: Vec<AbortOnDropHandle<()>>,
    stop_submitting: CancellationToken,
    reader: AbortOnDropHandle<()>,
}

pub struct RigWorker {
    pub process: Process,
    pub proxy: Proxy,
}

impl Rig {
    /// This must be the first thing that a test does: each worker is that test, run again.
    pub async fn start() -> Self {
        Self::start_on(|| None).await
    }

    pub async fn start_on(disk: impl FnOnce() -> Option<Disk>) -> Self {
        worker::become_one_if_asked().await;
        let (folder, disk) = (Folder::new(), disk());
        if let Some(disk) = &disk {
            put_data_on(disk, &folder);
        }
        let server = Server::launch(folder, &SERVE, &[("RUST_LOG", LOG_FILTER)]).await;
        Self::load(server, disk).await
    }

    /// Returns just after the server has next logged this, and far sooner than [`until`] would.
    pub async fn await_log(&self, part: &str, seen_before: usize) {
        in_time(part, async {
            while self.server.process.stderr().matches(part).count() <= seen_before {
                tokio::time::sleep(millis(1)).await;
            }
        })
        .await;
    }

    pub async fn await_checkpoint(&self) {
        let line = "stored a slice of a checkpoint";
        self.await_log(line, self.server.process.stderr().matches(line).count()).await;
    }

    /// The server must have been killed. What had not reached the disk is gone.
    pub fn cut_power(&mut self) {
        let disk = self.disk.as_ref().expect("a disk of the test's own").after_power_cut();
        put_data_on(&disk, &self.server.folder);
        self.disk = Some(disk);
    }

    /// Whether retention has removed the start of the log.
    pub async fn has_trimmed(&self) -> bool {
        let request = proto::StreamEventsRequest {
            start: Some(proto::stream_events_request::Start::FromStart(true)),
            ..Default::default()
        };
        let oldest = self.server.client.events(request).try_next().await.unwrap().unwrap();
        oldest != self.witness().history.events[0].event
    }
}

impl Rig<Cluster> {
    /// Three nodes, on a primary and perhaps a standby.
    pub async fn start_cluster(databases: impl FnOnce() -> (Postgres, Option<Postgres>)) -> Self {
        worker::become_one_if_asked().await;
        let (database, standby) = databases();
        Self::load(Cluster::launch(database, standby, 3, &SERVE, &[]).await, None).await
    }
}

impl<S: Subject> Rig<S> {
    async fn load(server: S, disk: Option<Disk>) -> Self {
        let (client, witness) = (server.client(), Arc::<Mutex<Witness>>::default());
        let reader = spawn(clients::read_events(client.clone(), witness.clone()));

        client.pause(Target::queue(PARKED)).await.unwrap();
        clients::park_runs(client, &witness).await;
        for name in JOBS {
            let job = Job::new(name, "job").trigger(Trigger::every(millis(20)));
            let job = match name.split_once('/') {
                Some((key, _)) => job.overlap(Overlap::Skip).concurrency(key, 1),
                None => job,
            };
            clients::declare(client, &witness, job).await;
        }

        let mut workers = Vec::new();
        for number in 0..2 {
            let proxy = Proxy::to_each(&server.addresses()).await;
            let process = worker::spawn(server.folder(), number, &proxy.address);
            workers.push(RigWorker { process, proxy });
        }
        let (proxy, stop_submitting) =
            (Proxy::to_each(&server.addresses()).await, CancellationToken::new());
        let submitters = (0..2).map(|number| {
            let client = Client::new(&proxy.address).unwrap();
            spawn(clients::submit(client, witness.clone(), number, stop_submitting.clone()))
        });
        let (submitters, random) = (submitters.collect(), fastrand::Rng::with_seed(1));
        let rig = Self {
            workers,
            server,
            proxy,
            disk,
            random,
            witness,
            submitters,
            stop_submitting,
            reader,
        };
        rig.await_progress().await;
        rig
    }

    /// Waits until runs have been submitted and have finished, and a job has run, all from now on.
    pub async fn await_progress(&self) {
        let counts = || {
            let witness = self.witness();
            [witness.acknowledged, witness.finished, witness.job_runs]
        };
        let before = counts();
        until("the load to go on", async || {
            assert!(!self.reader.is_finished(), "the reader of events has failed");
            counts().iter().zip(before).all(|(now, before)| *now > before)
        })
        .await;
    }

    /// Waits until runs have been submitted and have finished, which goes on while jobs are held.
    pub async fn await_submits(&self) {
        let before = self.witness().acknowledged;
        until("the submits to go on", async || self.witness().finished > before).await;
    }

    /// Sleeps for a random time.
    pub async fn dawdle(&mut self, at_most: Duration) {
        tokio::time::sleep(at_most.mul_f64(self.random.f64())).await;
    }

    /// Waits for a submit to be refused for lack of room, and returns the message.
    pub async fn await_refusal(&self, part: &str) -> String {
        self.witness().refusal = None;
        let refusal = async || self.witness().refusal.clone().filter(|it| it.contains(part));
        eventually("a refusal", refusal).await
    }

    /// Makes the jobs' attempts go on until they must stop or [`let_go`](Self::let_go) is called.
    /// Returns the number of the worker that has the exclusive job.
    pub async fn hold_on(&self) -> usize {
        let held = self.server.folder().lines(worker::HOLDERS).len();
        self.server.folder().write(worker::HOLD, "");
        self.await_holder(held).await
    }

    /// Runs `fault`, and then waits for the exclusive job to have started again.
    pub async fn await_takeover(&mut self, fault: impl AsyncFnOnce(&mut Self)) {
        let held = self.server.folder().lines(worker::HOLDERS).len();
        fault(self).await;
        self.await_holder(held).await;
    }

    /// First gives an attempt that should have stopped the time to show that it has not.
    pub async fn let_go(&self) {
        tokio::time::sleep(millis(200)).await;
        fs::remove_file(self.server.folder().path(worker::HOLD)).unwrap();
    }

    async fn await_holder(&self, after: usize) -> usize {
        let holders = self.server.folder().await_lines(worker::HOLDERS, after + 1).await;
        holders.last().unwrap().parse().unwrap()
    }

    /// Lets everything finish, and then has the checker judge what was seen.
    pub async fn judge(mut self) {
        self.await_progress().await;
        self.stop_submitting.cancel();
        for submitter in std::mem::take(&mut self.submitters) {
            in_time("the last submits", submitter).await.unwrap();
        }
        let client = self.server.client();
        client.resume(Target::queue(PARKED)).await.unwrap();
        for name in JOBS {
            clients::delete(client, &self.witness, name).await;
        }
        until("the deletes' events", async || self.witness().deleted_jobs == JOBS.len()).await;
        // A run that never ends is for the checker to explain.
        let (calm_from, waiting_since) = (now(), Instant::now());
        while self.witness().unfinished > 0 && waiting_since.elapsed() < secs(60) {
            tokio::time::sleep(millis(20)).await;
        }
        for worker in &mut self.workers {
            worker.process.terminate().await;
        }

        let mut history = std::mem::take(&mut self.witness().history);
        worker::read_notes(self.server.folder(), self.workers.len(), &mut history);
        history.events_read_again = events_of(self.server.client()).await;
        (history.is_trimmed, history.calm_from) = (true, Some(calm_from));
        let violations = check(&history);
        let first: Vec<_> = violations.iter().take(20).map(ToString::to_string).collect();
        assert!(first.is_empty(), "{} violations:\n{}", violations.len(), first.join("\n"));

        let kept = history.events_read_again.len();
        let lost = history.events.iter().filter(|seen| seen.event.r#type() == Type::AttemptLost);
        println!(
            "judged {} acknowledged runs, {} executions, {} lost attempts and {} events ({kept} kept)",
            self.witness().acknowledged,
            history.executions.len(),
            lost.count(),
            history.events.len(),
        );
    }

    fn witness(&self) -> MutexGuard<'_, Witness> {
        self.witness.lock().unwrap()
    }
}

/// Makes the folder's `data` a link to a folder on `disk`.
pub fn put_data_on(disk: &Disk, folder: &Folder) {
    fs::create_dir_all(disk.data()).unwrap();
    fs::remove_file(folder.path("data")).ok();
    symlink(disk.data(), folder.path("data")).unwrap();
}

fn spawn(task: impl Future<Output = ()> + Send + 'static) -> AbortOnDropHandle<()> {
    AbortOnDropHandle::new(tokio::spawn(task))
}

/// The one clock of all the test's processes.
fn now() -> Time {
    rustix::time::clock_gettime(rustix::time::ClockId::Monotonic).try_into().unwrap()
}

/// Stands for a payload in what is recorded, which would otherwise not fit in memory.
fn digest(payload: &mut Option<Payload>) {
    use std::hash::{BuildHasher, BuildHasherDefault, DefaultHasher};
    if let Some(payload) = payload {
        let hash = BuildHasherDefault::<DefaultHasher>::default().hash_one(payload.as_bytes());
        *payload = Payload::binary(hash.to_be_bytes().to_vec());
    }
}
