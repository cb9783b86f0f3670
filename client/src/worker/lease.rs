//! What the driver shares with the attempts of one worker id: above all, its lease deadline.

use std::{
    sync::atomic::{AtomicU64, Ordering},
    time::{Duration, Instant},
};

use crate::{clock, protocol::Updates};

/// Two readings of the same deadline differ by less than this, unless the system was suspended.
const READING_NOISE: Duration = Duration::from_millis(5);

#[derive(Debug)]
pub(super) struct SharedLease {
    pub worker_id: String,
    pub length: Duration,
    /// Kept here so that an attempt which logs nothing pays nothing for the means.
    pub updates: Updates,
    /// On [`clock`], so it is right even just after a suspend.
    deadline_micros: AtomicU64,
}

impl SharedLease {
    /// A lease whose deadline has passed, until one is set.
    pub fn new(worker_id: String, length: Duration, updates: Updates) -> Self {
        Self { worker_id, length, updates, deadline_micros: AtomicU64::new(0) }
    }

    pub fn set_deadline(&self, deadline: Duration) {
        self.deadline_micros.store(deadline.as_micros() as u64, Ordering::Release);
    }

    pub fn time_left(&self) -> Duration {
        let deadline = Duration::from_micros(self.deadline_micros.load(Ordering::Acquire));
        deadline.saturating_sub(clock::now())
    }
}

/// Moves `shown` to `time_left` from now, and says whether it had to. Call this often, even with
/// the same deadline: `Instant` stands still during a suspend.
pub(super) fn show(shown: &mut Instant, time_left: Duration) -> bool {
    let now = Instant::now();
    let (current, fresh) = (now.max(*shown), now + time_left);
    let has_moved = fresh.max(current) - fresh.min(current) > READING_NOISE;
    if has_moved {
        *shown = fresh;
    }
    has_moved
}
