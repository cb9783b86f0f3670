//! What a handler knows about its attempt.

use std::{
    fmt,
    sync::{
        Arc, OnceLock,
        atomic::{AtomicBool, AtomicUsize, Ordering},
    },
    time::{Duration, Instant, SystemTime},
};

use serde::de::DeserializeOwned;
use tokio::sync::{Notify, watch};

use super::lease::{self, SharedLease};
use crate::{
    Error, StopReason, from_json,
    proto::{Firing, Parent, Shard, log_source},
};

/// An attempt, as its handler sees it. Clones are cheap.
#[derive(Clone)]
pub struct Context(Arc<Attempt>);

struct Attempt {
    firing: Box<Firing>,
    lease: Arc<SharedLease>,
    stop_reason: OnceLock<StopReason>,
    stopped: Notify,
    /// A lost attempt's deadline has passed for good, though its worker's lease may go on.
    lost: AtomicBool,
    /// Made when it is first asked for.
    deadline: OnceLock<watch::Sender<Instant>>,
    logged_bytes: AtomicUsize,
}

impl Context {
    pub(super) fn new(firing: Box<Firing>, lease: Arc<SharedLease>) -> Self {
        Self(Arc::new(Attempt {
            firing,
            lease,
            stop_reason: OnceLock::new(),
            stopped: Notify::new(),
            lost: AtomicBool::new(false),
            deadline: OnceLock::new(),
            logged_bytes: AtomicUsize::new(0),
        }))
    }

    /// All that the server sent.
    pub fn firing(&self) -> &Firing {
        &self.0.firing
    }

    /// The same on each of the run's attempts, so a good idempotency key.
    pub fn run_id(&self) -> &str {
        &self.firing().run
    }

    /// The job's name; `None` for an enqueued run.
    pub fn job(&self) -> Option<&str> {
        Some(self.firing().job.as_str()).filter(|job| !job.is_empty())
    }

    /// The trigger whose slot made the run, if any.
    pub fn trigger(&self) -> Option<&str> {
        Some(self.firing().trigger.as_str()).filter(|trigger| !trigger.is_empty())
    }

    /// The run's queue.
    pub fn queue(&self) -> &str {
        &self.firing().queue
    }

    /// The slot's time, or when the run was due.
    pub fn scheduled_time(&self) -> SystemTime {
        let time = self.firing().scheduled_time.unwrap_or_default();
        time.try_into().unwrap_or(SystemTime::UNIX_EPOCH)
    }

    /// Which of the run's attempts this is, from 1.
    pub fn attempt_number(&self) -> u32 {
        self.firing().attempt_number
    }

    /// Higher on each later attempt. An outside resource that refuses fences below the highest it
    /// has seen is safe from a frozen worker.
    pub fn fence(&self) -> u64 {
        self.firing().fence
    }

    /// Which part of the run this is, if it has shards.
    pub fn shard(&self) -> Option<Shard> {
        self.firing().shard
    }

    /// The run whose end made this one, if it is a child.
    pub fn parent(&self) -> Option<&Parent> {
        self.firing().parent.as_deref()
    }

    /// The worker id under which the attempt was given out.
    pub fn worker_id(&self) -> &str {
        &self.0.lease.worker_id
    }

    /// Reads the payload as JSON. No payload reads as `null`.
    pub fn payload<T: DeserializeOwned>(&self) -> Result<T, Error> {
        from_json(self.firing().payload.as_ref())
    }

    /// Reads the job's data as JSON; `None` if no run has stored any.
    pub fn data<T: DeserializeOwned>(&self) -> Result<Option<T>, Error> {
        from_json(self.firing().data.as_ref())
    }

    /// Adds each line of `text` to the run's log, which keeps the first 1 MiB. It never waits.
    pub fn log(&self, text: impl AsRef<str>) {
        self.log_from(log_source::Kind::Unspecified, text);
    }

    /// Like [`log`](Self::log), for lines from another source, such as a command's output.
    pub fn log_from(&self, source: log_source::Kind, text: impl AsRef<str>) {
        let Attempt { firing, lease, logged_bytes, .. } = &*self.0;
        lease.updates.log(&firing.attempt, logged_bytes, source, text.as_ref());
    }

    /// Says how far the attempt has got, from 0 to 100. It never waits: a report that has not been
    /// sent gives way to the next.
    pub fn progress(&self, percent: f64, message: impl AsRef<str>) {
        self.0.lease.updates.progress(&self.firing().attempt, percent, message.as_ref());
    }

    /// Completes when the attempt is to stop, with the first reason that arose.
    pub async fn stopped(&self) -> StopReason {
        loop {
            let notified = self.0.stopped.notified();
            if let Some(reason) = self.stop_reason() {
                return reason;
            }
            notified.await;
        }
    }

    /// Why the attempt is to stop, if it is. Code that does not await should check this often.
    pub fn stop_reason(&self) -> Option<StopReason> {
        // A process that wakes from a freeze may get here before the driver does.
        if self.is_past_deadline() {
            self.stop(StopReason::LeaseDeadline);
        }
        self.0.stop_reason.get().copied()
    }

    /// For an exclusive attempt, the instant by which it must have completely stopped. It is a
    /// little before the server's expiry, moves on as the lease is renewed, and moves back to the
    /// present if the attempt is lost.
    pub fn lease_deadline(&self) -> Option<watch::Receiver<Instant>> {
        self.firing().exclusive.then(|| {
            let deadline = self.0.deadline.get_or_init(|| watch::Sender::new(Instant::now()));
            self.show_deadline();
            deadline.subscribe()
        })
    }

    /// Tells whoever watches the deadline where it now is.
    pub(super) fn show_deadline(&self) {
        if let Some(deadline) = self.0.deadline.get() {
            deadline.send_if_modified(|shown| lease::show(shown, self.time_left()));
        }
    }

    /// How long until the deadline that binds an exclusive attempt.
    pub(super) fn time_left(&self) -> Duration {
        // Read first: an attempt is marked as lost before its worker's lease is renewed.
        let time_left = self.0.lease.time_left();
        if self.0.lost.load(Ordering::Acquire) { Duration::ZERO } else { time_left }
    }

    pub(super) fn lease_length(&self) -> Duration {
        self.0.lease.length
    }

    pub(super) fn is_past_deadline(&self) -> bool {
        self.firing().exclusive && self.time_left().is_zero()
    }

    pub(super) fn stop(&self, reason: StopReason) {
        let is_first = self.0.stop_reason.set(reason).is_ok();
        if reason == StopReason::Lost {
            self.0.lost.store(true, Ordering::Release);
            self.show_deadline();
        }
        if is_first {
            self.0.stopped.notify_waiters();
        }
    }
}

/// Leaves out the payload and the data.
impl fmt::Debug for Context {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Context")
            .field("run_id", &self.run_id())
            .field("job", &self.job())
            .field("attempt_number", &self.attempt_number())
            .finish_non_exhaustive()
    }
}
