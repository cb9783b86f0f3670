//! Finished runs that outlive their part of the log: failures, and each job's latest.
//!
//! Each kind has a cap of its own, so neither a busy job nor a flood of failures can push out a
//! quiet job's history.

use std::collections::BTreeMap;

use belfry_engine::{
    JobId, Micros, Name, RunId, RunQuery,
    record::{Blobs, FinishedRun, Route},
};
use belfry_proto::v1::run::State;
use prost::Message;

use crate::{
    Position, Retention,
    keys::{self, Key},
};

const RUNS_PER_JOB: u64 = 20;
/// Each cap is this share of the retention budget, and at least `MIN_CAP_BYTES`.
const CAP_DIVISOR: u64 = 4;
const MIN_CAP_BYTES: u64 = 4 * 1024 * 1024;
/// For a run's two keys and its entry in memory.
const OVERHEAD_BYTES: u64 = 512;

/// What is known of a kept run without reading it. This is the stored format.
#[derive(Clone, PartialEq, Message)]
pub(crate) struct Entry {
    #[prost(uint64, tag = 1)]
    pub id: RunId,
    #[prost(uint64, tag = 2)]
    job_id: JobId,
    #[prost(message, required, tag = 3)]
    job: Name,
    #[prost(message, required, tag = 4)]
    route: Route,
    #[prost(sfixed64, tag = 5)]
    scheduled: Micros,
    #[prost(enumeration = "State", tag = 6)]
    state: i32,
    #[prost(uint64, tag = 7)]
    ordinal: u64,
    /// They belong to this entry now.
    #[prost(message, required, tag = 8)]
    pub blobs: Blobs,
    #[prost(uint64, tag = 9)]
    bytes: u64,
    /// The entry counts only once the log has been trimmed up to here.
    #[prost(uint64, tag = 10)]
    pub segment_end: Position,
}

impl Entry {
    pub fn new(run: &FinishedRun, segment_end: Position) -> Self {
        Self {
            id: run.id,
            job_id: run.origin.job_id,
            job: run.origin.job.clone(),
            route: run.origin.route.clone(),
            scheduled: run.scheduled,
            state: run.state,
            ordinal: run.ordinal,
            blobs: run.blobs(),
            bytes: run.encoded_len() as u64 + u64::from(run.blobs().bytes) + OVERHEAD_BYTES,
            segment_end,
        }
    }

    pub fn matches(&self, query: &RunQuery) -> bool {
        query.matches(&self.job, &self.route, self.scheduled, self.state())
    }

    /// The keys of the run and of this entry, which goes last.
    pub fn own_keys(&self) -> [Key; 2] {
        [keys::kept_run(self.id), keys::kept_entry(self.id)]
    }

    /// All that there is to delete, the entry last.
    pub fn all_keys(&self) -> impl Iterator<Item = Key> {
        keys::chunks(self.blobs).chain(self.own_keys())
    }
}

#[derive(Default)]
pub(crate) struct Kept {
    pub entries: BTreeMap<RunId, Entry>,
    /// How many runs each job had finished at the checkpoint, in the order of the jobs' ids.
    pub finished_counts: Vec<(JobId, u64)>,
    /// Since the last look for entries to evict.
    pub added_bytes: u64,
    /// The recency of the oldest runs that had room, if the cap has been reached since the
    /// checkpoint. To copy another such run would only be to evict one.
    pub crowded_at: Option<u64>,
}

impl Kept {
    pub fn insert(&mut self, entry: Entry) {
        self.added_bytes = self.added_bytes.saturating_add(entry.bytes);
        self.entries.insert(entry.id, entry);
    }

    pub fn is_worth_keeping(&self, run: &FinishedRun) -> bool {
        let has_room = |recency| self.crowded_at.is_none_or(|crowded| recency < crowded);
        run.state() == State::Failed
            || self.recency(run.origin.job_id, run.ordinal).is_some_and(has_room)
    }

    /// How many of its job's runs have finished since, if the job exists and that is few enough.
    fn recency(&self, job: JobId, ordinal: u64) -> Option<u64> {
        let index = self.finished_counts.binary_search_by_key(&job, |(id, _)| *id).ok()?;
        Some(self.finished_counts[index].1.saturating_sub(ordinal))
            .filter(|&since| since < RUNS_PER_JOB)
    }

    /// Whether so much has been added that the caps should be applied before anything else is.
    pub fn is_swollen(&self, retention: Retention) -> bool {
        self.added_bytes > cap(retention) / 8
    }

    /// The runs that no longer have a place, and what [`Kept::crowded_at`] is to be. Every job's latest
    /// goes before any job's second latest.
    pub fn surplus(&self, retention: Retention) -> (Vec<RunId>, Option<u64>) {
        let by_recency = |entry: &Entry| self.recency(entry.job_id, entry.ordinal);
        let mut entries: Vec<_> =
            self.entries.values().map(|entry| (by_recency(entry), entry)).collect();
        entries.sort_unstable_by_key(|(recency, entry)| (*recency, entry.bytes));
        let (mut room, mut oldest_kept) = (cap(retention), 0);
        entries.retain(|(recency, entry)| {
            let kept = recency.filter(|_| take(&mut room, entry.bytes));
            oldest_kept = kept.unwrap_or(oldest_kept);
            kept.is_none()
        });
        // Any newer run would displace one that is kept, and a job's latest always counts.
        let is_full = room < 2 * OVERHEAD_BYTES;
        let crowded_at = is_full.then_some(oldest_kept.max(1));

        entries.sort_unstable_by_key(|(_, entry)| std::cmp::Reverse(entry.id));
        let mut room = cap(retention);
        entries
            .retain(|(_, entry)| !(entry.state() == State::Failed && take(&mut room, entry.bytes)));
        (entries.into_iter().map(|(_, entry)| entry.id).collect(), crowded_at)
    }
}

fn cap(retention: Retention) -> u64 {
    (retention.bytes / CAP_DIVISOR).max(MIN_CAP_BYTES)
}

fn take(room: &mut u64, bytes: u64) -> bool {
    room.checked_sub(bytes).map(|left| *room = left).is_some()
}
