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

mod job;
mod new_run;
mod target;
mod trigger;

pub use job::Job;
pub use new_run::NewRun;
pub use target::Target;
pub use trigger::{CronTrigger, Trigger};

pub use crate::proto::{cron::Dialect, on_lost::Policy as OnLost, overlap::Policy as Overlap};
