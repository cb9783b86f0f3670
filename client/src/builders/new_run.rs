use std::time::{Duration, SystemTime};

use crate::{Timestamp, proto};

/// A run that belongs to no job, for [`Client::enqueue`](crate::Client::enqueue).
#[derive(Clone, Debug, PartialEq)]
#[must_use]
pub struct NewRun {
    run: proto::NewRun,
}

impl NewRun {
    /// A run for workers with `handler`, due now.
    pub fn new(handler: impl Into<String>) -> Self {
        Self { run: proto::NewRun { handler: handler.into(), ..Default::default() } }
    }

    payload_setters!(run);
    policy_setters!(run);

    /// While a run with this key is unfinished, makes no second one: the call gives the first's id.
    pub fn unique_key(mut self, key: impl Into<String>) -> Self {
        self.run.unique_key = key.into();
        self
    }

    /// Starts it no sooner than `time`.
    pub fn at(mut self, time: SystemTime) -> Self {
        self.run.scheduled_time = Some(time.into());
        self
    }

    /// Starts it no sooner than `delay` from now, by this machine's clock.
    pub fn delay(mut self, delay: Duration) -> Self {
        // The server refuses a time that overflowed, by the field's name.
        let too_late = Timestamp { seconds: i64::MAX, nanos: 0 };
        let time = SystemTime::now().checked_add(delay);
        self.run.scheduled_time = Some(time.map_or(too_late, Into::into));
        self
    }
}

impl From<NewRun> for proto::NewRun {
    fn from(builder: NewRun) -> Self {
        builder.run
    }
}
