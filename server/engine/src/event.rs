//! The entries of the log: the recovery log, the `StreamEvents` feed and the run history in one.
//!
//! These are the stored format, as protobuf: never change a tag's meaning or use it again.

use bytes::Bytes;
use prost::{Message, Oneof};

use crate::{
    JobId, Micros, Name, RunId, Shared, api,
    record::{
        Attempt, FinishedRun, Log, Origin, Queue, Request, Run, Standing, Stop, Terms, Trigger,
        Worker,
    },
};

/// One decision of the engine.
#[derive(Clone, PartialEq, Message)]
pub struct Event {
    /// When it was made, by the wall clock.
    #[prost(sfixed64, tag = 1)]
    pub time: Micros,
    #[prost(
        oneof = "Change",
        tags = "2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15, 16, 17, 18, 19, 20, 21, 22, 23, 24, 25, 26, 27, 28, 29, 30"
    )]
    pub(crate) change: Option<Change>,
    /// The token whose call caused it. The tags before this one are for changes.
    #[prost(message, optional, tag = 100)]
    pub(crate) caller: Option<Name>,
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

    /// The finished run that this event starts again, so that its record no longer holds.
    pub fn retried_run(&self) -> Option<RunId> {
        match &self.change {
            Some(Change::RunRetried(retried)) => Some(retried.id),
            _ => None,
        }
    }

    /// The run whose log this event adds to.
    pub fn logged_run(&self) -> Option<RunId> {
        match &self.change {
            Some(Change::LogGrew(grew)) => Some(grew.run),
            _ => None,
        }
    }
}

#[derive(Clone, PartialEq, Oneof)]
pub(crate) enum Change {
    #[prost(message, tag = 2)]
    RunCreated(WholeRun),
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
    AttemptChanged(AttemptChanged),
    #[prost(message, boxed, tag = 9)]
    AttemptEnded(Box<AttemptEnded>),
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
    #[prost(message, tag = 18)]
    RunRetried(WholeRun),
    #[prost(message, tag = 19)]
    RunSplit(RunSplit),
    #[prost(message, tag = 20)]
    RunMoved(RunMoved),
    #[prost(message, tag = 21)]
    RunCancelling(RunCancelling),
    #[prost(message, tag = 22)]
    LogGrew(LogGrew),
    #[prost(message, tag = 23)]
    ChildSkipped(ChildSkipped),
    #[prost(message, tag = 24)]
    QueueChanged(QueueChanged),
    #[prost(message, tag = 25)]
    CalendarSet(Shared<api::Calendar>),
    #[prost(message, tag = 26)]
    CalendarDeleted(Name),
    #[prost(message, tag = 27)]
    WorkerDrainSet(Worker),
    /// By this much. A step back takes backoffs and snoozes with it.
    #[prost(sint64, tag = 28)]
    ClockStepped(Micros),
    #[prost(message, tag = 29)]
    Restored(Restored),
    #[prost(message, tag = 30)]
    RestoreWaitEnded(()),
}

#[derive(Clone, PartialEq, Message)]
pub(crate) struct Restored {
    #[prost(sfixed64, tag = 1)]
    pub backup_time: Micros,
    /// Above all that the earlier server can have given out.
    #[prost(uint64, tag = 2)]
    pub fence: u64,
    /// How long exclusive runs are to wait.
    #[prost(int64, tag = 3)]
    pub wait: Micros,
    /// The store has lost its latest commits, and no backup is involved.
    #[prost(bool, tag = 4)]
    pub is_loss: bool,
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
    /// The note, if it is now paused.
    #[prost(message, optional, tag = 2)]
    pub pause: Option<Name>,
}

#[derive(Clone, PartialEq, Message)]
pub(crate) struct GroupPauseSet {
    /// Empty for the whole namespace.
    #[prost(message, required, tag = 1)]
    pub group: Name,
    /// The note, if it is now paused.
    #[prost(message, optional, tag = 2)]
    pub pause: Option<Name>,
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
    #[prost(uint32, optional, tag = 5)]
    pub slots_left: Option<u32>,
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

/// The trigger moves on in an event of its own.
#[derive(Clone, PartialEq, Message)]
pub(crate) struct SlotsSkipped {
    #[prost(message, required, tag = 1)]
    pub job: JobRef,
    #[prost(message, required, tag = 2)]
    pub trigger: Name,
    #[prost(message, required, tag = 3)]
    pub slots: api::SkippedSlots,
    /// They come straight after the trigger's last slot, with no run between.
    #[prost(sfixed64, optional, tag = 4)]
    pub after: Option<Micros>,
}

#[derive(Clone, PartialEq, Message)]
pub(crate) struct WholeRun {
    #[prost(uint64, tag = 1)]
    pub id: RunId,
    #[prost(message, required, tag = 2)]
    pub run: Run,
}

#[derive(Clone, PartialEq, Message)]
pub(crate) struct RunSplit {
    #[prost(uint64, tag = 1)]
    pub run: RunId,
    #[prost(message, repeated, tag = 2)]
    pub shards: Vec<Standing>,
}

#[derive(Clone, PartialEq, Message)]
pub(crate) struct RunMoved {
    #[prost(uint64, tag = 1)]
    pub run: RunId,
    #[prost(message, required, tag = 2)]
    pub origin: Shared<Origin>,
    #[prost(sfixed64, tag = 3)]
    pub scheduled: Micros,
}

/// The run gets no more attempts, and ends when those that it has have stopped.
#[derive(Clone, PartialEq, Message)]
pub(crate) struct RunCancelling {
    #[prost(uint64, tag = 1)]
    pub run: RunId,
    #[prost(enumeration = "api::stop_reason::Kind", tag = 2)]
    pub reason: i32,
}

#[derive(Clone, PartialEq, Message)]
pub(crate) struct LogGrew {
    #[prost(uint64, tag = 1)]
    pub run: RunId,
    #[prost(message, required, tag = 2)]
    pub log: Log,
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
pub(crate) struct AttemptChanged {
    #[prost(message, required, tag = 1)]
    pub of: AttemptRef,
    #[prost(message, optional, tag = 2)]
    pub stop: Option<Stop>,
    #[prost(bool, tag = 3)]
    pub held: bool,
    #[prost(enumeration = "api::event::Type", tag = 4)]
    pub shown_as: i32,
}

/// Ends an attempt and not its run. If that is over too, `RunFinished` follows.
#[derive(Clone, PartialEq, Message)]
pub(crate) struct AttemptEnded {
    #[prost(message, required, tag = 1)]
    pub of: AttemptRef,
    #[prost(message, required, tag = 2)]
    pub standing: Standing,
    /// For the run to end with, unless it already has one.
    #[prost(string, tag = 3)]
    pub run_error: String,
    #[prost(message, optional, tag = 4)]
    pub run_output: Option<Shared<api::Payload>>,
    /// As in `RunFinished`.
    #[prost(message, optional, tag = 5)]
    pub data: Option<Shared<api::Payload>>,
}

#[derive(Clone, PartialEq, Message)]
pub(crate) struct RunFinished {
    #[prost(message, required, tag = 1)]
    pub run: FinishedRun,
    /// Replaces the job's data; with no content, clears it.
    #[prost(message, optional, tag = 2)]
    pub data: Option<Shared<api::Payload>>,
}

/// A record only.
#[derive(Clone, PartialEq, Message)]
pub(crate) struct ChildSkipped {
    #[prost(message, required, tag = 1)]
    pub child: Name,
    #[prost(uint64, tag = 2)]
    pub parent: RunId,
    #[prost(string, tag = 3)]
    pub reason: String,
}

#[derive(Clone, PartialEq, Message)]
pub(crate) struct QueueChanged {
    #[prost(message, required, tag = 1)]
    pub queue: Queue,
    #[prost(enumeration = "api::event::Type", tag = 2)]
    pub shown_as: i32,
}

#[derive(Clone, PartialEq, Message)]
pub(crate) struct WorkerLeft {
    #[prost(message, required, tag = 1)]
    pub worker: Worker,
    #[prost(string, tag = 2)]
    pub reason: String,
}
