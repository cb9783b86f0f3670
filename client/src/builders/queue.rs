use std::time::Duration;

use crate::{convert, proto};

/// A queue's limits, for [`Client::set_queue`](crate::Client::set_queue).
#[derive(Clone, Debug, PartialEq)]
#[must_use]
pub struct Queue(proto::Queue);

impl Queue {
    /// A queue with no limits.
    pub fn new(name: impl Into<String>) -> Self {
        Self(proto::Queue { name: name.into(), ..Default::default() })
    }

    /// Lets at most this many attempts run at once, over all workers.
    pub fn concurrency(mut self, attempts: u32) -> Self {
        self.0.concurrency = Some(attempts);
        self
    }

    /// Lets at most `starts` attempts start in any stretch of time as long as `per`.
    pub fn rate(mut self, starts: u32, per: Duration) -> Self {
        self.0.rate = Some(proto::RateLimit { starts, per: Some(convert::duration(per)) });
        self
    }
}

impl From<Queue> for proto::Queue {
    fn from(queue: Queue) -> Self {
        queue.0
    }
}
