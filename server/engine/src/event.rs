//! The entries of the log: the recovery log, the `StreamEvents` feed and the run history in one.
//!
//! These are the stored format, as protobuf: never change a tag's meaning or use it again.

use bytes::Bytes;
use prost::{Message, Oneof};

use crate::{
    JobId, Micros, Name, RunId, Shared, api,
    record::{Attempt, FinishedRun, Origin, Request, Run, Stop, Terms, Trigger, Worker},
};

/// One decision of the engine.
#[derive(Clone, PartialEq, Message)]
pub struct Event {
    /// When it was made, by the wall clock.
    #[prost(sfixed64, tag = 1)]
    pub time: Micros,
    #[prost(oneof = "Change", tags = "2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15, 16, 17")]
    pub(crate) change: Option<Change>,
}

impl Event {
    /// The run that this event finishes, if it finishes one.
    pub fn finished_run(&self) -> Option<&FinishedRun> {
        match &self.change {
            Some(Change::RunFinished(finished)) => Some(&finished.run),
            _ => None,
        }
    }

    /// Like [`Event::finished_run`], by value.
    pub fn into_finished_run(self) -> Option<FinishedRun> {
        match self.change {
            Some(Change::RunFinished(finished)) => Some(finished.run),
            _ => None,
        }
    }
}

#[derive(Clone, PartialEq, Oneof)]
pub(crate) enum Change {
    #[prost(message, tag = 2)]
    RunCreated(RunCreated),
    #[prost(message, tag = 3)]
    AttemptStarted(AttemptStarted),
    #[prost(message, tag = 4)]
    RunFinished(RunFinished),
    #[prost(message, tag = 5)]
    TriggerMoved(TriggerMoved),
    #[prost(message, tag = 6)]
    RequestRemembered(Request),
    #[prost(message, tag = 7)]
    SlotsSkipped(SlotsSkipped),
    #[prost(message, tag = 8)]
    AttemptStopping(AttemptStopping),
    #[prost(message, tag = 9)]
    AttemptLost(AttemptLost),
    #[prost(message, tag = 10)]
    JobDeclared(JobDeclared),
    #[prost(message, tag = 11)]
    JobDeleted(JobRef),
    #[prost(message, tag = 12)]
    JobPauseSet(JobPauseSet),
    #[prost(message, tag = 13)]
    GroupPauseSet(GroupPauseSet),
    #[prost(message, tag = 14)]
    TriggerChanged(TriggerChanged),
    #[prost(message, tag = 15)]
    WorkerJoined(Worker),
    #[prost(message, tag = 16)]
    WorkerLeft(WorkerLeft),
    /// This many of the oldest.
    #[prost(uint32, tag = 17)]
    RequestsForgotten(u32),
}

#[derive(Clone, PartialEq, Message)]
pub(crate) struct JobRef {
    #[prost(uint64, tag = 1)]
    pub id: JobId,
    #[prost(message, required, tag = 2)]
    pub name: Name,
}

/// Creates a job, or replaces its definition and keeps the rest of its status.
#[derive(Clone, PartialEq, Message)]
pub(crate) struct JobDeclared {
    #[prost(message, required, tag = 1)]
    pub job: JobRef,
    #[prost(bytes = "bytes", tag = 2)]
    pub definition: Bytes,
    #[prost(message, optional, tag = 3)]
    pub payload: Option<Shared<api::Payload>>,
    #[prost(message, repeated, tag = 4)]
    pub triggers: Vec<Trigger>,
}

#[derive(Clone, PartialEq, Message)]
pub(crate) struct JobPauseSet {
    #[prost(message, required, tag = 1)]
    pub job: JobRef,
    #[prost(bool, tag = 2)]
    pub paused: bool,
}

#[derive(Clone, PartialEq, Message)]
pub(crate) struct GroupPauseSet {
    #[prost(message, required, tag = 1)]
    pub group: Name,
    #[prost(bool, tag = 2)]
    pub paused: bool,
}

/// A trigger's ordinary step from slot to slot. Readers are not shown it.
#[derive(Clone, PartialEq, Message)]
pub(crate) struct TriggerMoved {
    #[prost(uint64, tag = 1)]
    pub job: JobId,
    #[prost(uint32, tag = 2)]
    pub index: u32,
    #[prost(sfixed64, optional, tag = 3)]
    pub last: Option<Micros>,
    #[prost(sfixed64, optional, tag = 4)]
    pub next: Option<Micros>,
}

#[derive(Clone, PartialEq, Message)]
pub(crate) struct TriggerChanged {
    #[prost(message, required, tag = 1)]
    pub job: JobRef,
    #[prost(uint32, tag = 2)]
    pub index: u32,
    #[prost(message, required, tag = 3)]
    pub trigger: Trigger,
    /// What readers are shown, if anything.
    #[prost(enumeration = "api::event::Type", tag = 4)]
    pub shown_as: i32,
}

/// A record only: the trigger moves on in an event of its own.
#[derive(Clone, PartialEq, Message)]
pub(crate) struct SlotsSkipped {
    #[prost(message, required, tag = 1)]
    pub job: Name,
    #[prost(message, required, tag = 2)]
    pub trigger: Name,
    #[prost(message, required, tag = 3)]
    pub slots: api::SkippedSlots,
}

#[derive(Clone, PartialEq, Message)]
pub(crate) struct RunCreated {
    #[prost(uint64, tag = 1)]
    pub id: RunId,
    #[prost(message, required, tag = 2)]
    pub run: Run,
}

#[derive(Clone, PartialEq, Message)]
pub(crate) struct AttemptRef {
    #[prost(uint64, tag = 1)]
    pub run: RunId,
    #[prost(message, required, tag = 2)]
    pub origin: Shared<Origin>,
    #[prost(message, required, tag = 3)]
    pub attempt: Attempt,
}

#[derive(Clone, PartialEq, Message)]
pub(crate) struct AttemptStarted {
    #[prost(message, required, tag = 1)]
    pub of: AttemptRef,
    #[prost(message, required, tag = 2)]
    pub terms: Terms,
}

#[derive(Clone, PartialEq, Message)]
pub(crate) struct AttemptStopping {
    #[prost(message, required, tag = 1)]
    pub of: AttemptRef,
    #[prost(message, required, tag = 2)]
    pub stop: Stop,
}

/// Puts the run back to waiting. If it is not to run again, `RunFinished` follows.
#[derive(Clone, PartialEq, Message)]
pub(crate) struct AttemptLost {
    #[prost(message, required, tag = 1)]
    pub of: AttemptRef,
    /// Whether the loss uses up one of the run's retries.
    #[prost(bool, tag = 2)]
    pub counted: bool,
    #[prost(string, tag = 3)]
    pub reason: String,
}

#[derive(Clone, PartialEq, Message)]
pub(crate) struct RunFinished {
    #[prost(message, required, tag = 1)]
    pub run: FinishedRun,
    /// Replaces the job's data; with no content, clears it.
    #[prost(message, optional, tag = 2)]
    pub data: Option<Shared<api::Payload>>,
}

#[derive(Clone, PartialEq, Message)]
pub(crate) struct WorkerLeft {
    #[prost(message, required, tag = 1)]
    pub worker: Worker,
    #[prost(string, tag = 2)]
    pub reason: String,
}
