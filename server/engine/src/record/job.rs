//! Jobs and their triggers.

use bytes::Bytes;
use prost::Message;

use crate::{JobId, Micros, Name, RunId, Shared, api};

/// A job: its definition and its status.
#[derive(Clone, PartialEq, Message)]
pub(crate) struct Job {
    #[prost(uint64, tag = 1)]
    pub id: JobId,
    #[prost(message, required, tag = 2)]
    pub name: Name,
    /// An encoded [`api::Job`] without its payload, which is in `input`.
    #[prost(bytes = "bytes", tag = 3)]
    pub definition: Bytes,
    #[prost(uint64, tag = 4)]
    pub revision: u64,
    #[prost(message, optional, tag = 5)]
    pub input: Option<Shared<Input>>,
    /// The note, if it is paused as a whole, so that triggers added later start paused.
    #[prost(message, optional, tag = 6)]
    pub pause: Option<Name>,
    #[prost(message, repeated, tag = 7)]
    pub triggers: Vec<Trigger>,
    #[prost(message, optional, tag = 8)]
    pub last_run: Option<LastRun>,
    #[prost(uint32, tag = 9)]
    pub consecutive_failures: u32,
    #[prost(uint64, tag = 10)]
    pub finished_runs: u64,
    /// The latest few, oldest first.
    #[prost(message, repeated, tag = 11)]
    pub skips: Vec<api::TriggerSkips>,
}

impl Job {
    pub fn payload(&self) -> Option<&Shared<api::Payload>> {
        self.input.as_ref()?.payload.as_ref()
    }

    pub fn data(&self) -> Option<&Shared<api::Payload>> {
        self.input.as_ref()?.data.as_ref()
    }

    pub fn trigger_index(&self, name: &str) -> Option<usize> {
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
    /// When its count runs out, if its slots come by the clock alone.
    #[prost(sfixed64, optional, tag = 6)]
    pub count_end: Option<Micros>,
    /// What is left of its count instead, if it is a fixed delay or `is_delayed`.
    #[prost(uint32, optional, tag = 7)]
    pub slots_left: Option<u32>,
    /// `next` is from a result's `next_delay`, and not from the schedule.
    #[prost(bool, tag = 8)]
    pub is_delayed: bool,
    /// When it was created, if `start` follows from that and was never declared.
    #[prost(sfixed64, optional, tag = 9)]
    pub created: Option<Micros>,
}

impl Trigger {
    /// A trigger that has nothing but a start.
    pub fn starting_at(start: Micros) -> Self {
        Self { start, ..Self::default() }
    }

    /// `time`, or the first moment after the last slot if that is later.
    pub fn after_last(&self, time: Micros) -> Micros {
        self.last.map_or(time, |last| time.max(last + 1))
    }
}

/// A trigger's pauses, each with its note. They are kept apart so that resuming a group does not
/// undo a pause by name.
#[derive(Clone, PartialEq, Message)]
pub(crate) struct Pause {
    #[prost(message, optional, tag = 1)]
    pub by_name: Option<Name>,
    #[prost(message, optional, tag = 2)]
    pub by_group: Option<Name>,
}

impl Pause {
    pub fn is_paused(&self) -> bool {
        self.note().is_some()
    }

    pub fn note(&self) -> Option<&Name> {
        self.by_name.as_ref().or(self.by_group.as_ref())
    }
}
