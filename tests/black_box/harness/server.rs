//! A server process, and the things that tests ask of one.

use std::{
    ffi::OsStr,
    net::Ipv4Addr,
    process::Command,
    sync::atomic::{AtomicU32, Ordering},
    time::SystemTime,
};

use belfry_client::proto::{
    scheduler_client::SchedulerClient, stream_events_request::Start, workers_client::WorkersClient,
};
use tonic::transport::Channel;

use super::*;

pub struct Server {
    pub process: Process,
    /// `HOST:PORT`, which a restart keeps.
    pub address: String,
    pub client: Client,
    pub folder: Folder,
    launch: Launch,
}

struct Launch {
    arguments: Vec<String>,
    variables: Vec<(String, String)>,
}

impl Launch {
    fn command(&self, folder: &Folder, listen: &str) -> Command {
        let mut command = folder.command(BELFRY);
        command.args(&self.arguments).args(["--listen", listen]);
        command.envs(self.variables.clone());
        command
    }

    async fn start(&self, folder: &Folder, listen: &str) -> (Process, String) {
        let mut process = Process::start(&mut self.command(folder, listen));
        let line = process.await_line("Belfry is listening on http://").await;
        (process, line.rsplit('/').next().unwrap().to_owned())
    }
}

/// Each server has a loopback address of its own, so that nothing else takes its port while it is
/// down, and its workers never find another test's server there.
fn own_loopback_address() -> Ipv4Addr {
    static SERVERS: AtomicU32 = AtomicU32::new(1);
    let (run, server) = (1 + std::process::id() % 16_000, SERVERS.fetch_add(1, Ordering::Relaxed));
    Ipv4Addr::from(127 << 24 | run << 10 | (server % 1024))
}

impl Server {
    pub async fn start() -> Self {
        Self::launch(Folder::new(), &["serve"], &[]).await
    }

    /// `belfry up` with this job file.
    pub async fn up(job_file: &str) -> Self {
        let folder = Folder::new();
        folder.write("jobs.yaml", job_file);
        Self::launch(folder, &["up", "jobs.yaml"], &[]).await
    }

    pub async fn launch(folder: Folder, arguments: &[&str], variables: &[(&str, &str)]) -> Self {
        let mut store = folder.store();
        if arguments[0] == "up" && store.starts_with("--postgres") {
            store += " --data-dir data";
        }
        Self::launch_on(&store, folder, arguments, variables).await
    }

    pub async fn launch_node(
        url: &str,
        folder: Folder,
        arguments: &[&str],
        variables: &[(&str, &str)],
    ) -> Self {
        Self::launch_on(&format!("--postgres {url}"), folder, arguments, variables).await
    }

    async fn launch_on(
        store: &str,
        folder: Folder,
        arguments: &[&str],
        variables: &[(&str, &str)],
    ) -> Self {
        let launch = Launch {
            arguments: arguments
                .iter()
                .copied()
                .chain(store.split(' '))
                .map(String::from)
                .collect(),
            variables: variables.iter().map(|&(name, value)| (name.into(), value.into())).collect(),
        };
        let listen = format!("{}:0", own_loopback_address());
        let (process, address) = launch.start(&folder, &listen).await;
        Self { process, client: Client::new(&address).unwrap(), address, folder, launch }
    }

    /// Starts it again, on the same address and folder, after it has exited.
    pub async fn revive(&mut self) {
        (self.process, _) = self.launch.start(&self.folder, &self.address).await;
    }

    /// The command that [`revive`](Self::revive) runs, for tests that meddle with a start.
    pub fn revival(&self) -> Command {
        self.launch.command(&self.folder, &self.address)
    }

    pub async fn crash_and_revive(&mut self) {
        self.process.kill();
        self.revive().await;
    }

    /// A program that runs in the server's folder and finds it through `BELFRY_SERVER`.
    pub fn command(&self, program: impl AsRef<OsStr>) -> Command {
        let mut command = self.folder.command(program);
        command.env("BELFRY_SERVER", format!("http://{}", self.address));
        command
    }

    /// Starts `belfry` with these space-separated arguments.
    pub fn spawn(&self, arguments: &str) -> Process {
        Process::start(self.command(BELFRY).args(arguments.split(' ')))
    }

    pub async fn belfry(&self, arguments: &str) -> Finished {
        self.spawn(arguments).finish().await
    }

    /// Writes `jobs.yaml` and declares its jobs.
    pub async fn apply(&self, job_file: &str) -> String {
        self.folder.write("jobs.yaml", job_file);
        self.belfry("apply jobs.yaml").await.success()
    }

    /// A command worker for `jobs.yaml` that has the short lease, connected to `address`.
    pub fn short_lease_worker(&self, address: &str) -> Process {
        self.spawn(&format!("worker jobs.yaml --lease {SHORT_LEASE:?} --server {address}"))
    }

    pub async fn channel(&self) -> Channel {
        connect(&self.address).await
    }

    /// The generated stub on a new connection, with none of the client's checks or retries.
    pub async fn stub(&self) -> SchedulerClient<Channel> {
        SchedulerClient::new(self.channel().await)
    }

    pub async fn raw(&self) -> RawClient {
        RawClient { channel: self.channel().await, caller: Caller::default() }
    }

    pub async fn workers_stub(&self) -> WorkersClient<Channel> {
        WorkersClient::new(self.channel().await)
    }

    /// A raw worker for the handler `h`.
    pub async fn raw_worker(&self, slots: u32) -> RawWorker {
        RawWorker::join(&self.address, hello(slots)).await
    }

    pub async fn schedule(&self, job: Job) -> proto::JobStatus {
        self.client.schedule(job).await.unwrap().status.unwrap()
    }

    pub async fn status(&self, job: &str) -> proto::JobStatus {
        self.client.get_job(job).await.unwrap().status.unwrap()
    }

    pub async fn run_job(&self, job: &str) -> String {
        self.client.run_job(job).await.unwrap().id
    }

    /// Submits one run for the handler `h`.
    pub async fn enqueue(&self) -> String {
        self.submit(NewRun::new("h")).await
    }

    pub async fn submit(&self, run: NewRun) -> String {
        self.client.enqueue(run).await.unwrap()
    }

    /// A worker on the Rust runtime, for [`start_worker`].
    pub fn rust_worker(&self) -> Worker {
        Worker::new(self.client.clone())
    }

    pub async fn wait_reason(&self, id: &str) -> Wait {
        self.run(id).await.wait_reason()
    }

    pub async fn log(&self, id: &str) -> Vec<String> {
        self.client.run_log(id, false).map_ok(|line| line.text).try_collect().await.unwrap()
    }

    pub async fn run(&self, id: &str) -> proto::Run {
        self.client.get_run(id).await.unwrap()
    }

    pub async fn await_state(&self, id: &str, state: State) -> proto::Run {
        eventually(&format!("run {id} to be {state:?}"), async || {
            let run = self.run(id).await;
            assert!(run.state() == state || run.end_time.is_none(), "not {state:?}: {run:?}");
            (run.state() == state).then_some(run)
        })
        .await
    }

    /// A job's runs, or all runs for `""`, the oldest first.
    pub async fn runs(&self, job: &str) -> Vec<proto::Run> {
        let request =
            proto::ListRunsRequest { job: job.into(), page_size: 1000, ..Default::default() };
        let mut runs: Vec<_> = self.client.list_runs(request).try_collect().await.unwrap();
        runs.reverse();
        runs
    }

    pub async fn await_successes(&self, job: &str, count: usize) -> Vec<proto::Run> {
        eventually(&format!("{count} successes of {job:?}"), async || {
            let mut runs = self.runs(job).await;
            runs.retain(|run| run.state() == State::Succeeded);
            (runs.len() >= count).then_some(runs)
        })
        .await
    }

    pub async fn workers(&self) -> Vec<proto::Worker> {
        self.client.list_workers().try_collect().await.unwrap()
    }

    pub async fn await_workers(&self, count: usize) {
        until(&format!("{count} workers"), async || self.workers().await.len() == count).await;
    }

    /// Every event so far.
    pub async fn history(&self) -> Vec<proto::Event> {
        events_of(&self.client).await
    }

    pub async fn events_of(&self, kind: Type) -> Vec<proto::Event> {
        self.history().await.into_iter().filter(|event| event.r#type() == kind).collect()
    }

    /// The types of a run's events, in order.
    pub async fn story(&self, run: &str) -> Vec<Type> {
        let history = self.history().await;
        history.iter().filter(|event| event.run == run).map(proto::Event::r#type).collect()
    }

    /// A job's skipped slots, oldest first.
    pub async fn skips(&self, job: &str) -> Vec<proto::SkippedSlots> {
        let events = self.history().await.into_iter().filter(|event| event.job == job);
        events.filter_map(|event| event.skipped).collect()
    }

    pub async fn await_event(&self, kind: Type) -> proto::Event {
        let first = async || self.events_of(kind).await.into_iter().next();
        eventually(kind.as_str_name(), first).await
    }

    /// The most attempts of `job` that the log shows running at once.
    pub async fn most_at_once(&self, job: &str) -> usize {
        let (mut running, mut most) = (Vec::new(), 0);
        for event in self.history().await.into_iter().filter(|event| event.job == job) {
            match event.r#type() {
                Type::RunStarted => running.push(event.run),
                Type::RunSucceeded | Type::RunFailed | Type::RunCancelled | Type::AttemptLost => {
                    running.retain(|run| *run != event.run);
                }
                _ => {}
            }
            most = most.max(running.len());
        }
        most
    }
}

/// Every event so far.
pub async fn events_of(client: &Client) -> Vec<proto::Event> {
    let request = proto::StreamEventsRequest {
        start: Some(Start::FromStart(true)),
        until: Some(SystemTime::now().into()),
        ..Default::default()
    };
    in_time("the history", client.events(request).try_collect()).await.unwrap()
}

pub(super) async fn connect(address: &str) -> Channel {
    Channel::from_shared(format!("http://{address}")).unwrap().connect().await.unwrap()
}
