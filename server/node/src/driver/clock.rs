//! The two clocks that the engine is given.

use std::time::{Duration, Instant};

use belfry_engine::{Micros, Now};

/// Started afresh with each load.
pub(super) struct Clock(Instant);

impl Clock {
    pub fn start() -> Self {
        Self(Instant::now())
    }

    pub fn running_for(&self) -> Duration {
        self.0.elapsed()
    }

    pub fn now(&self) -> Now {
        Now { wall: wall_time(), steady: self.running_for().as_micros() as Micros }
    }

    pub fn since(&self, earlier: Now) -> Duration {
        self.running_for().saturating_sub(Duration::from_micros(earlier.steady.unsigned_abs()))
    }
}

pub(crate) fn wall_time() -> Micros {
    jiff::Timestamp::now().as_microsecond()
}
