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
        loop {
            let (steady, wall) = (self.running_for(), wall_time());
            // A freeze between the two readings would look like a step of the wall clock.
            if self.running_for() - steady < Duration::from_millis(100) {
                return Now { wall, steady: steady.as_micros() as Micros };
            }
        }
    }

    pub fn since(&self, earlier: Now) -> Duration {
        self.running_for().saturating_sub(Duration::from_micros(earlier.steady.unsigned_abs()))
    }
}

pub(crate) fn wall_time() -> Micros {
    jiff::Timestamp::now().as_microsecond()
}
