//! Shards and their attempts.

use prost::Message;

use super::Input;
use crate::{
    AttemptId, Micros, Name, RunId, Shared, WorkerId,
    api::{self, attempt::Outcome},
    ids::Part,
};

/// A part of a run that has one attempt at a time.
#[derive(Clone, PartialEq, Message)]
pub(crate) struct Shard {
    #[prost(message, required, tag = 1)]
    pub standing: Standing,
    #[prost(message, optional, tag = 2)]
    pub running: Option<Running>,
}

impl Shard {
    pub fn is_waiting(&self) -> bool {
        self.running.is_none() && !self.standing.has_ended()
    }
}

/// Where a shard stands between attempts.
#[derive(Clone, Copy, PartialEq, Message)]
pub(crate) struct Standing {
    /// Ended attempts, less those that snoozed.
    #[prost(uint32, tag = 1)]
    pub attempts: u32,
    #[prost(uint32, tag = 2)]
    pub failures: u32,
    /// The losses that count against its retries.
    #[prost(uint32, tag = 3)]
    pub losses: u32,
    #[prost(sfixed64, optional, tag = 4)]
    pub not_before: Option<Micros>,
    /// Whether `not_before` is from a snooze rather than a backoff.
    #[prost(bool, tag = 5)]
    pub snoozed: bool,
    /// In a broadcast, the worker that it is meant for.
    #[prost(uint64, optional, tag = 6)]
    pub worker: Option<WorkerId>,
    /// Unspecified until it has ended for good.
    #[prost(enumeration = "api::run::State", tag = 7)]
    pub result: i32,
}

impl Standing {
    pub fn has_ended(&self) -> bool {
        self.result() != api::run::State::Unspecified
    }
}

/// An attempt, as history shows it.
#[derive(Clone, PartialEq, Message)]
pub(crate) struct Attempt {
    /// Counts the run's attempts over all shards, from 1.
    #[prost(uint32, tag = 1)]
    pub serial: u32,
    #[prost(uint64, tag = 2)]
    pub worker: WorkerId,
    #[prost(message, required, tag = 3)]
    pub worker_name: Name,
    #[prost(fixed64, tag = 4)]
    pub fence: u64,
    #[prost(sfixed64, tag = 5)]
    pub started: Micros,
    #[prost(sfixed64, optional, tag = 6)]
    pub ended: Option<Micros>,
    #[prost(enumeration = "api::attempt::Outcome", tag = 7)]
    pub outcome: i32,
    /// As users count.
    #[prost(uint32, tag = 8)]
    pub number: u32,
    #[prost(uint32, tag = 9)]
    pub shard: u32,
    #[prost(message, optional, tag = 10)]
    pub error: Option<Name>,
    #[prost(message, optional, tag = 11)]
    pub progress: Option<Shared<api::Progress>>,
}

impl Attempt {
    pub fn id(&self, run: RunId) -> AttemptId {
        AttemptId { run, serial: self.serial, worker: self.worker }
    }

    pub fn part(&self, run: RunId) -> Part {
        Part { run, shard: self.shard }
    }
}

/// Whether the attempt `id` ended with its worker's own result, if it is among `ended`.
pub(crate) fn was_reported(ended: &[Attempt], id: AttemptId) -> Option<bool> {
    let attempt = ended.iter().find(|attempt| attempt.id(id.run) == id)?;
    Some(!matches!(attempt.outcome(), Outcome::Lost | Outcome::Released))
}

/// An attempt that a worker holds, with the terms on which it started.
#[derive(Clone, PartialEq, Message)]
pub(crate) struct Running {
    #[prost(message, required, tag = 1)]
    pub attempt: Attempt,
    #[prost(message, required, tag = 2)]
    pub terms: Terms,
    /// The job's payload and data at the start, in case the firing has to be sent again.
    #[prost(message, optional, tag = 3)]
    pub input: Option<Shared<Input>>,
    #[prost(message, optional, tag = 4)]
    pub stop: Option<Stop>,
    /// Its worker's lease has ended, and it may still be running.
    #[prost(bool, tag = 5)]
    pub held: bool,
    /// The run's origin at the start, if the run has been sent elsewhere since.
    #[prost(message, optional, tag = 6)]
    pub origin: Option<Shared<super::Origin>>,
}

/// The policies that an attempt keeps, whatever happens to its job's definition.
#[derive(Clone, PartialEq, Message)]
pub(crate) struct Terms {
    /// Its worker stops it before the lease ends.
    #[prost(bool, tag = 1)]
    pub exclusive: bool,
    #[prost(enumeration = "api::on_lost::Policy", tag = 2)]
    pub on_lost: i32,
    #[prost(int64, optional, tag = 3)]
    pub timeout: Option<Micros>,
    /// The concurrency key that it counts against.
    #[prost(message, optional, tag = 4)]
    pub key: Option<Name>,
}

#[derive(Clone, Copy, PartialEq, Message)]
pub(crate) struct Stop {
    #[prost(enumeration = "api::stop_reason::Kind", tag = 1)]
    pub reason: i32,
    #[prost(sfixed64, tag = 2)]
    pub requested: Micros,
}
