use std::time::Duration;

use crate::{convert, proto};

/// How a failed attempt is tried again. Each delay gets up to a fifth more as jitter.
#[derive(Clone, Copy, Debug, PartialEq)]
#[must_use]
pub struct Retry(proto::Retry);

impl Retry {
    /// Makes at most this many attempts, including the first.
    pub fn attempts(max_attempts: u32) -> Self {
        Self(proto::Retry { max_attempts, ..Default::default() })
    }

    /// Waits this long before the second attempt, instead of 1 s.
    pub fn initial_delay(mut self, delay: Duration) -> Self {
        self.0.initial_delay = Some(convert::duration(delay));
        self
    }

    /// Never waits longer than this, instead of 1 h.
    pub fn max_delay(mut self, delay: Duration) -> Self {
        self.0.max_delay = Some(convert::duration(delay));
        self
    }

    /// Makes each delay this many times the one before, instead of twice.
    pub fn multiplier(mut self, multiplier: f64) -> Self {
        self.0.multiplier = Some(multiplier);
        self
    }
}

impl From<Retry> for proto::Retry {
    fn from(retry: Retry) -> Self {
        retry.0
    }
}
