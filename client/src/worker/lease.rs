//! One worker id's lease deadline, as the driver shares it with attempts.

use std::{
    sync::atomic::{AtomicU64, Ordering},
    time::{Duration, Instant},
};

use tokio::sync::watch;

use crate::clock;

/// Two readings of the same deadline differ by less than this, unless the system was suspended.
const READING_NOISE: Duration = Duration::from_millis(5);

#[derive(Debug)]
pub(super) struct SharedLease {
    pub worker_id: String,
    pub length: Duration,
    /// On [`clock`], so it is right even just after a suspend.
    deadline_micros: AtomicU64,
    instant: watch::Sender<Instant>,
}

impl SharedLease {
    /// A lease whose deadline has passed, until one is set.
    pub fn new(worker_id: String, length: Duration) -> Self {
        let instant = watch::Sender::new(Instant::now());
        Self { worker_id, length, deadline_micros: AtomicU64::new(0), instant }
    }

    /// Call this often, even with the same deadline: `Instant` stands still during a suspend.
    pub fn set_deadline(&self, deadline: Duration) {
        self.deadline_micros.store(deadline.as_micros() as u64, Ordering::Release);
        let now = Instant::now();
        let fresh = now + self.time_left();
        self.instant.send_if_modified(|shown| {
            let current = now.max(*shown);
            let has_moved = fresh.max(current) - fresh.min(current) > READING_NOISE;
            if has_moved {
                *shown = fresh;
            }
            has_moved
        });
    }

    pub fn end(&self) {
        self.set_deadline(Duration::ZERO);
    }

    pub fn time_left(&self) -> Duration {
        let deadline = Duration::from_micros(self.deadline_micros.load(Ordering::Acquire));
        deadline.saturating_sub(clock::now())
    }

    pub fn watch(&self) -> watch::Receiver<Instant> {
        self.instant.subscribe()
    }
}
