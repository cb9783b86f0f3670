//! The records that make up the durable state.
//!
//! These are the stored format, as protobuf: never change a tag's meaning or use it again.

mod attempt;
mod job;
mod run;

pub(crate) use attempt::{Attempt, Running, Shard, Standing, Stop, Terms, was_reported};
pub(crate) use job::{Input, Job, LastRun, Pause, Trigger};
use prost::Message;
pub use run::{Blobs, FinishedRun, Log, Origin, Route};
pub(crate) use run::{Labels, Parent, Policy, Progress, Retry, Run, RunPayload};

use crate::{BlobId, JobId, Micros, Name, RequestId, RunId, WorkerId};

/// A worker that has an id. When its lease ends is not stored: every load grants a full one.
#[derive(Clone, PartialEq, Message)]
pub(crate) struct Worker {
    #[prost(uint64, tag = 1)]
    pub id: WorkerId,
    #[prost(message, required, tag = 2)]
    pub name: Name,
    #[prost(int64, tag = 3)]
    pub lease: Micros,
    /// By an operator.
    #[prost(bool, tag = 4)]
    pub drained: bool,
    /// An attempt has ended under this id without its result.
    #[prost(bool, tag = 5)]
    pub has_lost: bool,
    /// The name of the token that it joined with. No other can speak for it.
    #[prost(message, optional, tag = 6)]
    pub token: Option<Name>,
}

/// A queue that has limits or a pause.
#[derive(Clone, PartialEq, Message)]
pub(crate) struct Queue {
    #[prost(message, required, tag = 1)]
    pub name: Name,
    #[prost(uint32, optional, tag = 2)]
    pub concurrency: Option<u32>,
    #[prost(message, optional, tag = 3)]
    pub rate: Option<Rate>,
    /// The note, if it is paused.
    #[prost(message, optional, tag = 4)]
    pub pause: Option<Name>,
}

impl Queue {
    pub fn is_plain(&self) -> bool {
        self.concurrency.is_none() && self.rate.is_none() && self.pause.is_none()
    }
}

#[derive(Clone, Copy, PartialEq, Message)]
pub(crate) struct Rate {
    #[prost(uint32, tag = 1)]
    pub starts: u32,
    #[prost(int64, tag = 2)]
    pub per: Micros,
}

/// A call that has taken effect, kept for a while so that a repeat takes none.
#[derive(Clone, PartialEq, Message)]
pub(crate) struct Request {
    #[prost(message, required, tag = 1)]
    pub id: RequestId,
    #[prost(sfixed64, tag = 2)]
    pub time: Micros,
    #[prost(message, required, tag = 3)]
    pub answer: Answer,
}

/// The runs that a call answered with.
#[derive(Clone, PartialEq, Message)]
pub struct Answer {
    /// The others that it made follow this one.
    #[prost(uint64, tag = 1)]
    pub(crate) first_run: RunId,
    #[prost(uint32, tag = 2)]
    pub(crate) count: u32,
    #[prost(message, optional, boxed, tag = 3)]
    pub(crate) details: Option<Box<Details>>,
}

/// What few answers have.
#[derive(Clone, PartialEq, Message)]
pub(crate) struct Details {
    /// The places that hold runs which were already there.
    #[prost(btree_map = "uint32, uint64", tag = 1)]
    pub duplicates: std::collections::BTreeMap<u32, RunId>,
    /// A backfill's slots.
    #[prost(sfixed64, repeated, tag = 2)]
    pub slots: Vec<Micros>,
}

impl Answer {
    pub(crate) fn of(first_run: RunId, count: usize) -> Self {
        Self { first_run, count: count as u32, details: None }
    }

    /// In the order of the request.
    pub fn runs(&self) -> impl Iterator<Item = RunId> {
        let mut made = self.first_run..;
        let existing = |place| self.details.as_ref()?.duplicates.get(&place).copied();
        (0..self.count).filter_map(move |place| existing(place).or_else(|| made.next()))
    }

    /// The places of the runs that were not made because their unique key was in use.
    pub fn duplicates(&self) -> impl Iterator<Item = u32> {
        self.details.iter().flat_map(|details| details.duplicates.keys().copied())
    }

    pub(crate) fn slots(&self) -> &[Micros] {
        self.details.as_ref().map_or(&[], |details| &details.slots)
    }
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
    #[prost(uint64, tag = 5)]
    pub blob: BlobId,
    #[prost(int64, tag = 6)]
    pub longest_lease: Micros,
    /// How long exclusive runs wait after each load, until a server has waited it out.
    #[prost(int64, tag = 7)]
    pub restore_wait: Micros,
}
