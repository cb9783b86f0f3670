//! The records that make up the durable state.
//!
//! These are the stored format, as protobuf: never change a tag's meaning or use it again.

use bytes::Bytes;
use prost::Message;

use crate::{AttemptId, JobId, Micros, Name, RunId, Shared, WorkerId, api};

/// A job: its definition and its status.
#[derive(Clone, PartialEq, Message)]
pub struct Job {
    #[prost(uint64, tag = 1)]
    pub(crate) id: JobId,
    #[prost(message, required, tag = 2)]
    pub(crate) name: Name,
    /// An encoded [`api::Job`] without its payload, which is in `input`.
    #[prost(bytes = "bytes", tag = 3)]
    pub(crate) definition: Bytes,
    #[prost(uint64, tag = 4)]
    pub(crate) revision: u64,
    #[prost(message, optional, tag = 5)]
    pub(crate) input: Option<Shared<Input>>,
    /// Paused as a whole, so that triggers added later start paused.
    #[prost(bool, tag = 6)]
    pub(crate) paused: bool,
    #[prost(message, repeated, tag = 7)]
    pub(crate) triggers: Vec<Trigger>,
    #[prost(message, optional, tag = 8)]
    pub(crate) last_run: Option<LastRun>,
    #[prost(uint32, tag = 9)]
    pub(crate) consecutive_failures: u32,
}

impl Job {
    pub(crate) fn payload(&self) -> Option<&Shared<api::Payload>> {
        self.input.as_ref()?.payload.as_ref()
    }

    pub(crate) fn data(&self) -> Option<&Shared<api::Payload>> {
        self.input.as_ref()?.data.as_ref()
    }

    pub(crate) fn trigger_index(&self, name: &str) -> Option<usize> {
        self.triggers.iter().position(|trigger| &*trigger.name == name)
    }
}

/// What a job gives to an attempt that starts now.
#[derive(Clone, PartialEq, Message)]
pub(crate) struct Input {
    #[prost(message, optional, tag = 1)]
    pub payload: Option<Shared<api::Payload>>,
    #[prost(message, optional, tag = 2)]
    pub data: Option<Shared<api::Payload>>,
}

#[derive(Clone, Copy, PartialEq, Message)]
pub(crate) struct LastRun {
    #[prost(uint64, tag = 1)]
    pub id: RunId,
    #[prost(enumeration = "api::run::State", tag = 2)]
    pub state: i32,
    #[prost(sfixed64, tag = 3)]
    pub ended: Micros,
}

/// Where one of a job's triggers stands.
#[derive(Clone, PartialEq, Message)]
pub(crate) struct Trigger {
    #[prost(message, required, tag = 1)]
    pub name: Name,
    /// The declared start, or else the moment of creation. It fixes an interval's phase.
    #[prost(sfixed64, tag = 2)]
    pub start: Micros,
    /// The earliest slot that has been neither run nor skipped. It stands still during a pause.
    #[prost(sfixed64, optional, tag = 3)]
    pub next: Option<Micros>,
    /// The latest slot that was run or skipped. No later slot may be at or before it.
    #[prost(sfixed64, optional, tag = 4)]
    pub last: Option<Micros>,
    #[prost(message, required, tag = 5)]
    pub pause: Pause,
}

impl Trigger {
    /// `time`, or the first moment after the last slot if that is later.
    pub fn after_last(&self, time: Micros) -> Micros {
        self.last.map_or(time, |last| time.max(last + 1))
    }
}

/// A trigger's pauses, kept apart so that resuming a group does not undo a pause by name.
#[derive(Clone, Copy, PartialEq, Message)]
pub(crate) struct Pause {
    #[prost(bool, tag = 1)]
    pub by_name: bool,
    #[prost(bool, tag = 2)]
    pub by_group: bool,
}

impl Pause {
    pub fn is_paused(self) -> bool {
        self.by_name || self.by_group
    }
}

/// Which workers may take a run.
#[derive(Clone, PartialEq, Eq, PartialOrd, Ord, Hash, Message)]
pub struct Route {
    /// The handler that they must have.
    #[prost(message, required, tag = 1)]
    pub handler: Name,
    /// The queue that they must serve.
    #[prost(message, required, tag = 2)]
    pub queue: Name,
}

/// Where a run comes from. Runs that were submitted together share one.
#[derive(Clone, PartialEq, Message)]
pub struct Origin {
    /// 0, which no job has, for a run from `Enqueue`.
    #[prost(uint64, tag = 1)]
    pub(crate) job_id: JobId,
    /// The job's name, if there is a job.
    #[prost(message, required, tag = 2)]
    pub job: Name,
    #[prost(message, required, tag = 3)]
    pub(crate) trigger: Name,
    /// As of the latest attempt. A job's waiting runs follow its present definition instead.
    #[prost(message, required, tag = 4)]
    pub(crate) route: Route,
    #[prost(message, optional, tag = 5)]
    pub(crate) trace: Option<Shared<crate::Trace>>,
}

/// An unfinished run. It is small, since millions may wait.
#[derive(Clone, PartialEq, Message)]
pub(crate) struct Run {
    #[prost(message, required, tag = 1)]
    pub origin: Shared<Origin>,
    #[prost(sfixed64, tag = 2)]
    pub scheduled: Micros,
    #[prost(sfixed64, tag = 3)]
    pub created: Micros,
    #[prost(message, optional, tag = 4)]
    pub payload: Option<Shared<RunPayload>>,
    /// Absent until the first attempt.
    #[prost(message, optional, boxed, tag = 5)]
    pub progress: Option<Box<Progress>>,
}

impl Run {
    pub fn running(&self) -> Option<&Running> {
        self.progress.as_ref()?.running.as_ref()
    }

    pub fn past_attempts(&self) -> &[Attempt] {
        self.progress.as_ref().map_or(&[], |progress| &progress.past)
    }
}

/// The payload of a run from `Enqueue`.
#[derive(Clone, PartialEq, Message)]
pub(crate) struct RunPayload {
    #[prost(message, optional, tag = 1)]
    pub inline: Option<api::Payload>,
    /// The size of a payload that is stored under the run's id instead.
    #[prost(uint32, tag = 2)]
    pub stored_bytes: u32,
}

#[derive(Clone, PartialEq, Message)]
pub(crate) struct Progress {
    /// The latest attempts that have ended, oldest first.
    #[prost(message, repeated, tag = 1)]
    pub past: Vec<Attempt>,
    /// How many losses have counted against the run's retries.
    #[prost(uint32, tag = 2)]
    pub losses: u32,
    #[prost(message, optional, tag = 3)]
    pub running: Option<Running>,
}

/// An attempt, as history shows it.
#[derive(Clone, PartialEq, Message)]
pub(crate) struct Attempt {
    #[prost(uint32, tag = 1)]
    pub number: u32,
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
}

impl Attempt {
    pub fn id(&self, run: RunId) -> AttemptId {
        AttemptId { run, number: self.number, worker: self.worker }
    }
}

/// Whether `id` is among a run's ended `attempts`, and ended with its worker's own result.
pub(crate) fn was_reported(attempts: &[Attempt], id: AttemptId) -> bool {
    let reported = |attempt: &Attempt| attempt.outcome() != api::attempt::Outcome::Lost;
    attempts.iter().any(|attempt| attempt.id(id.run) == id && reported(attempt))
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
}

/// The policies that an attempt keeps, whatever happens to its job's definition.
#[derive(Clone, Copy, PartialEq, Message)]
pub(crate) struct Terms {
    #[prost(bool, tag = 1)]
    pub exclusive: bool,
    #[prost(enumeration = "api::on_lost::Policy", tag = 2)]
    pub on_lost: i32,
    #[prost(int64, optional, tag = 3)]
    pub timeout: Option<Micros>,
}

#[derive(Clone, Copy, PartialEq, Message)]
pub(crate) struct Stop {
    #[prost(enumeration = "api::stop_reason::Kind", tag = 1)]
    pub reason: i32,
    #[prost(sfixed64, tag = 2)]
    pub requested: Micros,
}

/// All that is kept of a finished run. It depends on no other event.
#[derive(Clone, PartialEq, Message)]
pub struct FinishedRun {
    /// The run's id.
    #[prost(uint64, tag = 1)]
    pub id: RunId,
    /// Where it came from.
    #[prost(message, required, tag = 2)]
    pub origin: Shared<Origin>,
    /// How it ended.
    #[prost(enumeration = "api::run::State", tag = 3)]
    pub state: i32,
    #[prost(sfixed64, tag = 4)]
    pub(crate) scheduled: Micros,
    #[prost(sfixed64, tag = 5)]
    pub(crate) created: Micros,
    #[prost(sfixed64, tag = 6)]
    pub(crate) ended: Micros,
    #[prost(message, optional, tag = 7)]
    pub(crate) payload: Option<Shared<RunPayload>>,
    #[prost(message, optional, tag = 8)]
    pub(crate) output: Option<api::Payload>,
    #[prost(string, tag = 9)]
    pub(crate) error: String,
    #[prost(message, repeated, tag = 10)]
    pub(crate) attempts: Vec<Attempt>,
}

impl FinishedRun {
    /// The size of the payload that is stored under the run's id, or 0 if there is none.
    pub fn stored_payload_bytes(&self) -> u32 {
        self.payload.as_ref().map_or(0, |payload| payload.stored_bytes)
    }

    /// Whether this attempt of the run ended with a result that was accepted.
    pub fn was_reported(&self, attempt: AttemptId) -> bool {
        was_reported(&self.attempts, attempt)
    }
}

/// A worker that holds a lease. When the lease ends is not stored: every load grants a full one.
#[derive(Clone, PartialEq, Message)]
pub(crate) struct Worker {
    #[prost(uint64, tag = 1)]
    pub id: WorkerId,
    #[prost(message, required, tag = 2)]
    pub name: Name,
    #[prost(int64, tag = 3)]
    pub lease: Micros,
}

/// A call that has taken effect, kept for a while so that a repeat takes none.
#[derive(Clone, Copy, PartialEq, Message)]
pub(crate) struct Request {
    #[prost(message, required, tag = 1)]
    pub id: crate::RequestId,
    #[prost(sfixed64, tag = 2)]
    pub time: Micros,
    #[prost(uint64, tag = 3)]
    pub first_run: RunId,
    #[prost(uint32, tag = 4)]
    pub runs: u32,
}

/// The highest numbers given out so far.
#[derive(Clone, Copy, PartialEq, Message)]
pub(crate) struct Counters {
    #[prost(uint64, tag = 1)]
    pub job: JobId,
    #[prost(uint64, tag = 2)]
    pub run: RunId,
    #[prost(uint64, tag = 3)]
    pub worker: WorkerId,
    #[prost(uint64, tag = 4)]
    pub fence: u64,
}
