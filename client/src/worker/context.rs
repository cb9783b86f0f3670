//! What a handler knows about its attempt.

use std::{
    fmt,
    sync::{Arc, OnceLock},
    time::{Instant, SystemTime},
};

use serde::de::DeserializeOwned;
use tokio::sync::{Notify, watch};

use super::lease::SharedLease;
use crate::{Error, StopReason, from_json, proto::Firing};

/// An attempt, as its handler sees it. Clones are cheap.
#[derive(Clone)]
pub struct Context(Arc<Attempt>);

struct Attempt {
    firing: Firing,
    lease: Arc<SharedLease>,
    stop_reason: OnceLock<StopReason>,
    stopped: Notify,
}

impl Context {
    pub(super) fn new(firing: Firing, lease: Arc<SharedLease>) -> Self {
        Self(Arc::new(Attempt {
            firing,
            lease,
            stop_reason: OnceLock::new(),
            stopped: Notify::new(),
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
    /// present if the lease is lost.
    pub fn lease_deadline(&self) -> Option<watch::Receiver<Instant>> {
        self.binding_lease().map(SharedLease::watch)
    }

    /// The lease, if the attempt may not outlive it.
    pub(super) fn binding_lease(&self) -> Option<&SharedLease> {
        self.firing().exclusive.then_some(&self.0.lease)
    }

    pub(super) fn is_past_deadline(&self) -> bool {
        self.binding_lease().is_some_and(|lease| lease.time_left().is_zero())
    }

    pub(super) fn stop(&self, reason: StopReason) {
        if self.0.stop_reason.set(reason).is_ok() {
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
