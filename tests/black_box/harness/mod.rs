//! What the tests share. All that it starts is killed when it is dropped.

mod cluster;
mod collector;
mod folder;
mod process;
mod proxy;
mod raw_client;
mod raw_worker;
mod repository;
mod server;
pub mod ticker;
mod tokens;

use std::time::{Duration, Instant, SystemTime};

pub use belfry_client::{
    Client, Context, Error, Job, NewRun, Payload, Target, Timestamp, Trigger, TryStreamExt, Worker,
    proto::{
        self, event::Type, run::State, skipped_slots::Reason as Skip, wait_reason::Kind as Wait,
    },
};
pub use rustix::process::Signal;
use tokio_util::task::AbortOnDropHandle;
pub use tonic::Code;

pub use self::{
    cluster::Cluster,
    collector::Collector,
    folder::Folder,
    process::{Finished, Process},
    proxy::Proxy,
    raw_client::RawClient,
    raw_worker::{RawWorker, failure, hello, result, short_lease, success},
    repository::{example, repository_file},
    server::{Server, events_of},
    tokens::{ADMIN, Caller, new_token},
};

pub const BELFRY: &str = env!("CARGO_BIN_EXE_belfry");
pub const MIB: usize = 1 << 20;
pub const HOUR: Duration = secs(3600);

/// A lease that a test can wait out, and that a healthy worker keeps on a busy machine.
pub const SHORT_LEASE: Duration = secs(4);

/// How long a test waits for anything before it fails.
const PATIENCE: Duration = secs(60);

pub const fn secs(seconds: u64) -> Duration {
    Duration::from_secs(seconds)
}

pub const fn millis(milliseconds: u64) -> Duration {
    Duration::from_millis(milliseconds)
}

/// Polls until `probe` finds something.
pub async fn eventually<T>(what: &str, mut probe: impl AsyncFnMut() -> Option<T>) -> T {
    let start = Instant::now();
    loop {
        if let Some(found) = probe().await {
            return found;
        }
        assert!(start.elapsed() < PATIENCE, "gave up waiting for {what}");
        tokio::time::sleep((start.elapsed() / 10).clamp(millis(5), millis(100))).await;
    }
}

pub async fn until(what: &str, mut holds: impl AsyncFnMut() -> bool) {
    eventually(what, async || holds().await.then_some(())).await;
}

pub async fn in_time<T>(what: &str, future: impl Future<Output = T>) -> T {
    let outcome = tokio::time::timeout(PATIENCE, future).await;
    outcome.unwrap_or_else(|_| panic!("gave up waiting for {what}"))
}

/// For tests of what a slot that passes does, or does not do.
pub async fn let_pass(time: SystemTime) {
    until("the clock", async || SystemTime::now() > time).await;
}

/// What to put in `LD_PRELOAD` to give a program another wall clock.
pub async fn faketime_library(folder: &Folder) -> String {
    let ask = ["-m", "-f", "+0", "printenv", "LD_PRELOAD"];
    Process::run(folder.command("faketime").args(ask)).await.success().trim().to_owned()
}

pub fn time(timestamp: Option<Timestamp>) -> SystemTime {
    timestamp.expect("a time").try_into().unwrap()
}

pub fn at(text: &str) -> SystemTime {
    time(Some(text.parse().unwrap()))
}

/// Runs a worker in this process until the handle is dropped, which is like its death.
pub fn start_worker(worker: Worker) -> AbortOnDropHandle<()> {
    let running = worker.run_until(std::future::pending::<()>());
    AbortOnDropHandle::new(tokio::spawn(async { running.await.unwrap() }))
}

pub fn between(earlier: Option<Timestamp>, later: Option<Timestamp>) -> Duration {
    time(later).duration_since(time(earlier)).expect("times in order")
}

pub fn text(payload: &Option<Payload>) -> &str {
    str::from_utf8(payload.as_ref().expect("a payload").as_bytes()).unwrap()
}

pub fn outcomes(run: &proto::Run) -> Vec<proto::attempt::Outcome> {
    run.attempts.iter().map(proto::Attempt::outcome).collect()
}

#[track_caller]
pub fn assert_has(text: &str, part: &str) {
    assert!(text.contains(part), "expected {part:?} in:\n{text}");
}
