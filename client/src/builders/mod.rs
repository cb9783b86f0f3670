//! Builders for what calls take. The server checks the values, and names the field at fault.

/// The setters for a builder whose payload is at `self.$message.payload`.
macro_rules! payload_setters {
    ($message:ident) => {
        /// Gives every attempt this payload.
        pub fn payload(mut self, payload: crate::Payload) -> Self {
            self.$message.payload = Some(payload);
            self
        }

        /// Gives every attempt this text.
        pub fn text(self, text: impl Into<String>) -> Self {
            self.payload(crate::Payload::text(text))
        }

        /// Gives every attempt these bytes.
        pub fn binary(self, bytes: impl Into<bytes::Bytes>) -> Self {
            self.payload(crate::Payload::binary(bytes))
        }

        /// Gives every attempt this value as JSON, as [`Worker::handle`](crate::Worker::handle)
        /// expects.
        pub fn json(self, value: &(impl serde::Serialize + ?Sized)) -> Result<Self, crate::Error> {
            Ok(self.payload(crate::to_json(value)?))
        }
    };
}

/// The setters for what a job and an enqueued run have in common, at `self.$message`.
macro_rules! policy_setters {
    ($message:ident) => {
        /// Uses this queue instead of `default`.
        pub fn queue(mut self, queue: impl Into<String>) -> Self {
            self.$message.queue = queue.into();
            self
        }

        /// Within a queue, higher goes first. The default is 0.
        pub fn priority(mut self, priority: i32) -> Self {
            self.$message.priority = priority;
            self
        }

        /// Tries a failed attempt again. By default there is one attempt.
        pub fn retry(mut self, retry: impl Into<crate::proto::Retry>) -> Self {
            self.$message.retry = Some(retry.into());
            self
        }

        /// Stops and fails an attempt that runs for longer than this.
        pub fn timeout(mut self, timeout: std::time::Duration) -> Self {
            self.$message.timeout = Some(crate::convert::duration(timeout));
            self
        }

        /// Says what becomes of a run whose worker is lost. By default it runs again.
        pub fn on_lost(mut self, policy: crate::OnLost) -> Self {
            self.$message.set_on_lost(policy);
            self
        }

        /// Starts an attempt only while fewer than `limit` with this key are running or held,
        /// whatever their jobs, handlers and queues.
        pub fn concurrency(mut self, key: impl Into<String>, limit: u32) -> Self {
            let shared = crate::proto::Concurrency { key: key.into(), limit: Some(limit) };
            self.$message.concurrency = Some(shared);
            self
        }

        /// Uses only workers that have this [label](crate::Worker::label), and any others given.
        pub fn worker_label(mut self, key: impl Into<String>, value: impl Into<String>) -> Self {
            self.$message.worker_labels.insert(key.into(), value.into());
            self
        }

        /// Says which of the possible workers gets a run. By default the least busy does.
        pub fn routing(mut self, strategy: crate::Routing) -> Self {
            self.$message.set_routing(strategy);
            self
        }
    };
}

mod calendar;
mod job;
mod new_run;
mod queue;
mod retry;
mod run_job;
mod run_ref;
mod target;
mod trigger;

pub use calendar::Calendar;
pub use job::Job;
pub use new_run::NewRun;
pub use queue::Queue;
pub use retry::Retry;
pub use run_job::RunJob;
pub use run_ref::RunRef;
pub use target::Target;
pub use trigger::{CalendarIntervalTrigger, CronTrigger, DailyWindowTrigger, Trigger};

pub use crate::proto::{
    calendar_interval::Unit, cron::Dialect, on_lost::Policy as OnLost, overlap::Policy as Overlap,
    routing::Strategy as Routing, trigger::Misfire, weekday::Day as Weekday,
};
