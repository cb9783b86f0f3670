//! Runs, unfinished and finished.

use prost::Message;

use super::{Attempt, Running, Shard, was_reported};
use crate::{AttemptId, BlobId, JobId, Micros, Name, RunId, Shared, Trace, api};

/// Which workers may take a run, and in what order.
#[derive(Clone, PartialEq, Eq, PartialOrd, Ord, Hash, Message)]
pub struct Route {
    /// The handler that they must have.
    #[prost(message, required, tag = 1)]
    pub handler: Name,
    /// The queue that they must serve.
    #[prost(message, required, tag = 2)]
    pub queue: Name,
    #[prost(sint32, tag = 3)]
    pub(crate) priority: i32,
    #[prost(message, optional, tag = 4)]
    pub(crate) labels: Option<Shared<Labels>>,
    #[prost(enumeration = "api::routing::Strategy", tag = 5)]
    pub(crate) routing: i32,
}

#[derive(Clone, PartialEq, Eq, PartialOrd, Ord, Hash, Message)]
pub(crate) struct Labels {
    #[prost(btree_map = "string, string", tag = 1)]
    pub pairs: std::collections::BTreeMap<String, String>,
}

/// How a run's attempts are to be made.
#[derive(Clone, PartialEq, Message)]
pub(crate) struct Policy {
    #[prost(message, optional, tag = 1)]
    pub retry: Option<Retry>,
    #[prost(int64, optional, tag = 2)]
    pub timeout: Option<Micros>,
    #[prost(enumeration = "api::on_lost::Policy", tag = 3)]
    pub on_lost: i32,
    /// The concurrency key.
    #[prost(message, optional, tag = 4)]
    pub key: Option<Name>,
    #[prost(uint32, tag = 5)]
    pub key_limit: u32,
}

#[derive(Clone, Copy, PartialEq, Message)]
pub(crate) struct Retry {
    #[prost(uint32, tag = 1)]
    pub max_attempts: u32,
    #[prost(int64, tag = 2)]
    pub initial_delay: Micros,
    #[prost(int64, tag = 3)]
    pub max_delay: Micros,
    #[prost(double, tag = 4)]
    pub multiplier: f64,
}

/// Where a run comes from and where it goes. Runs that were submitted together share one.
#[derive(Clone, PartialEq, Message)]
pub struct Origin {
    /// 0, which no job has, for a run from `Enqueue`.
    #[prost(uint64, tag = 1)]
    pub job_id: JobId,
    /// The job's name, if there is a job.
    #[prost(message, required, tag = 2)]
    pub job: Name,
    #[prost(message, required, tag = 3)]
    pub(crate) trigger: Name,
    /// Its handler and queue.
    #[prost(message, required, tag = 4)]
    pub route: Route,
    #[prost(message, optional, tag = 5)]
    pub(crate) trace: Option<Shared<Trace>>,
    #[prost(enumeration = "api::cause::Kind", tag = 6)]
    pub(crate) cause: i32,
    #[prost(message, optional, tag = 7)]
    pub(crate) parent: Option<Shared<Parent>>,
    /// For a run from `Enqueue`. A job's runs follow its present definition.
    #[prost(message, optional, tag = 8)]
    pub(crate) policy: Option<Shared<Policy>>,
    #[prost(message, optional, tag = 9)]
    pub(crate) unique_key: Option<Name>,
    /// What `RunJob` added to the job's labels.
    #[prost(message, optional, tag = 10)]
    pub(crate) extra_labels: Option<Shared<Labels>>,
}

/// The run whose end made a child. Its output is the child's own payload.
#[derive(Clone, PartialEq, Message)]
pub(crate) struct Parent {
    #[prost(uint64, tag = 1)]
    pub run: RunId,
    #[prost(message, required, tag = 2)]
    pub job: Name,
    #[prost(string, tag = 3)]
    pub error: String,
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
    /// Absent until it begins, unless it is being retried.
    #[prost(message, optional, boxed, tag = 5)]
    pub progress: Option<Box<Progress>>,
}

impl Run {
    /// Empty until the run begins. A run that is not split has one.
    pub fn shards(&self) -> &[Shard] {
        self.progress.as_ref().map_or(&[], |progress| &progress.shards)
    }

    pub fn has_begun(&self) -> bool {
        !self.shards().is_empty()
    }

    /// How many shards it was split into, if it was.
    pub fn split_into(&self) -> Option<u32> {
        self.progress
            .as_ref()
            .filter(|progress| progress.is_split)
            .map(|split| split.shards.len() as u32)
    }

    /// Whether it is the run of a slot, and has never started.
    pub fn is_fresh_slot(&self) -> bool {
        self.progress.is_none() && self.origin.cause() == api::cause::Kind::Slot
    }

    /// Its attempts that are running or held.
    pub fn running(&self) -> impl DoubleEndedIterator<Item = &Running> {
        self.shards().iter().filter_map(|shard| shard.running.as_ref())
    }

    /// Whether it has a backoff or a snooze.
    pub fn is_delayed(&self) -> bool {
        self.shards().iter().any(|shard| shard.standing.not_before.is_some())
    }

    pub fn running_count(&self) -> u32 {
        self.progress.as_ref().map_or(0, |progress| progress.running)
    }

    /// Why it was cancelled, if it was.
    pub fn cancel(&self) -> Option<api::stop_reason::Kind> {
        let reason = self.progress.as_ref()?.cancel();
        (reason != api::stop_reason::Kind::Unspecified).then_some(reason)
    }

    pub fn state(&self) -> api::run::State {
        match self.running_count() {
            0 => api::run::State::Waiting,
            _ if self.running().any(|running| running.held) => api::run::State::Held,
            _ => api::run::State::Running,
        }
    }

    pub fn past_attempts(&self) -> &[Attempt] {
        self.progress.as_ref().map_or(&[], |progress| &progress.past)
    }

    pub fn blobs(&self) -> Blobs {
        Blobs::of(self.payload.as_deref(), self.progress.as_ref().and_then(|progress| progress.log))
    }
}

/// A run's own payload.
#[derive(Clone, PartialEq, Message)]
pub(crate) struct RunPayload {
    #[prost(message, optional, boxed, tag = 1)]
    pub inline: Option<Box<api::Payload>>,
    /// Where it is stored instead, if it is large.
    #[prost(uint64, optional, tag = 2)]
    pub blob: Option<BlobId>,
    #[prost(uint32, tag = 3)]
    pub stored_bytes: u32,
}

/// A run's log, which is stored in chunks beside the event log.
#[derive(Clone, Copy, PartialEq, Message)]
pub struct Log {
    /// Where it is.
    #[prost(uint64, tag = 1)]
    pub blob: BlobId,
    /// How many chunks it has, numbered from 0.
    #[prost(uint32, tag = 2)]
    pub chunks: u32,
    #[prost(uint32, tag = 3)]
    pub(crate) bytes: u32,
    #[prost(bool, tag = 4)]
    pub(crate) is_full: bool,
}

/// What is stored for a run outside the event log.
#[derive(Clone, Copy, PartialEq, Message)]
pub struct Blobs {
    /// An encoded [`api::Payload`], in chunk 0.
    #[prost(uint64, optional, tag = 1)]
    pub payload: Option<BlobId>,
    /// Each chunk is an encoded [`api::StreamRunLogResponse`].
    #[prost(message, optional, tag = 2)]
    pub log: Option<Log>,
    /// About how large they are together.
    #[prost(uint32, tag = 3)]
    pub bytes: u32,
}

impl Blobs {
    fn of(payload: Option<&RunPayload>, log: Option<Log>) -> Self {
        let bytes = payload.map_or(0, |payload| payload.stored_bytes);
        let bytes = bytes.saturating_add(log.map_or(0, |log| log.bytes));
        Self { payload: payload.and_then(|payload| payload.blob), log, bytes }
    }

    /// Every stored chunk.
    pub fn chunks(self) -> impl Iterator<Item = (BlobId, u32)> {
        let log = self
            .log
            .into_iter()
            .flat_map(|log| (0..log.chunks).map(move |chunk| (log.blob, chunk)));
        self.payload.map(|blob| (blob, 0)).into_iter().chain(log)
    }
}

#[derive(Clone, PartialEq, Message)]
pub(crate) struct Progress {
    /// The latest attempts that have ended, oldest first.
    #[prost(message, repeated, tag = 1)]
    pub past: Vec<Attempt>,
    /// How many attempts there have been, over all shards.
    #[prost(uint32, tag = 2)]
    pub attempts: u32,
    /// The number of the last attempt before `RetryRun`.
    #[prost(uint32, tag = 3)]
    pub numbered_from: u32,
    #[prost(message, repeated, tag = 4)]
    pub shards: Vec<Shard>,
    #[prost(bool, tag = 5)]
    pub is_split: bool,
    /// How many of the shards have an attempt, and how many have ended for good.
    #[prost(uint32, tag = 6)]
    pub running: u32,
    #[prost(uint32, tag = 7)]
    pub ended: u32,
    #[prost(enumeration = "api::stop_reason::Kind", tag = 8)]
    pub cancel: i32,
    /// What the run will end with, from shards that have ended.
    #[prost(message, optional, tag = 9)]
    pub output: Option<Shared<api::Payload>>,
    #[prost(string, tag = 10)]
    pub error: String,
    #[prost(message, optional, tag = 11)]
    pub log: Option<Log>,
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
    /// When it was due.
    #[prost(sfixed64, tag = 4)]
    pub scheduled: Micros,
    #[prost(sfixed64, tag = 5)]
    pub(crate) created: Micros,
    #[prost(sfixed64, tag = 6)]
    pub(crate) ended: Micros,
    #[prost(message, optional, tag = 7)]
    pub(crate) payload: Option<Shared<RunPayload>>,
    #[prost(message, optional, tag = 8)]
    pub(crate) output: Option<Shared<api::Payload>>,
    #[prost(string, tag = 9)]
    pub(crate) error: String,
    #[prost(message, repeated, tag = 10)]
    pub(crate) attempts: Vec<Attempt>,
    /// How many of its job's runs had finished, with this one.
    #[prost(uint64, tag = 11)]
    pub ordinal: u64,
    #[prost(message, optional, tag = 12)]
    pub(crate) log: Option<Log>,
    #[prost(uint32, tag = 13)]
    pub(crate) shards: u32,
}

impl FinishedRun {
    /// What is stored for it outside the event log.
    pub fn blobs(&self) -> Blobs {
        Blobs::of(self.payload.as_deref(), self.log)
    }

    /// Whether this attempt of the run ended with a result that was accepted.
    pub fn was_reported(&self, attempt: AttemptId) -> bool {
        was_reported(&self.attempts, attempt).unwrap_or(false)
    }
}
