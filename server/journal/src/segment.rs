//! The index of a stretch of the log, which is also the unit in which the log is trimmed.

use std::ops::Range;

use belfry_engine::{Event, Micros, RunQuery};
use belfry_proto::v1::run::State;
use prost::Message;
use roaring::RoaringTreemap;

use crate::{JournalError, Position, Retention, block::Block};

/// Bounds the work of finding one run.
const FULL_EVENTS: u64 = 4096;
const FULL_BYTES: u64 = 1024 * 1024;
/// Retention removes whole segments, so each may hold only a part of what is to be kept.
const MIN_SEGMENTS_KEPT: u32 = 8;
/// What a store is reckoned to spend on a key, beyond its value.
const KEY_OVERHEAD_BYTES: u64 = 64;
/// With this many bits, a segment that is full of different jobs is read in vain once in 800 times.
const TERM_BITS: u32 = 20;

const FINAL_STATES: [State; 4] =
    [State::Succeeded, State::Failed, State::Cancelled, State::Skipped];

#[derive(Clone, Debug, Default, PartialEq)]
pub(crate) struct Segment {
    pub start: Position,
    pub end: Position,
    /// Its blocks, and the payloads that go when it does.
    pub stored_bytes: u64,
    pub first_uptime_ms: u64,
    pub last_uptime_ms: u64,
    /// The latest wall time among its events.
    pub latest_time: Micros,
    /// The runs that finished in it.
    pub finished: RoaringTreemap,
    /// Those of them that have a stored payload.
    pub with_payload: RoaringTreemap,
    /// A hash of each such run's state, and of its job with its state.
    terms: RoaringTreemap,
}

/// The stored format.
#[derive(Clone, PartialEq, Message)]
pub(crate) struct StoredSegment {
    #[prost(uint64, tag = 1)]
    start: Position,
    #[prost(uint64, tag = 2)]
    end: Position,
    #[prost(uint64, tag = 3)]
    stored_bytes: u64,
    #[prost(uint64, tag = 4)]
    first_uptime_ms: u64,
    #[prost(uint64, tag = 5)]
    last_uptime_ms: u64,
    #[prost(sfixed64, tag = 6)]
    latest_time: Micros,
    #[prost(bytes = "vec", tag = 7)]
    finished: Vec<u8>,
    #[prost(bytes = "vec", tag = 8)]
    with_payload: Vec<u8>,
    #[prost(bytes = "vec", tag = 9)]
    terms: Vec<u8>,
}

impl Segment {
    pub fn empty_at(position: Position) -> Self {
        Self { start: position, end: position, ..Self::default() }
    }

    pub fn positions(&self) -> Range<Position> {
        self.start..self.end
    }

    /// Adds the block that comes next, given its events.
    pub fn add(&mut self, block: &Block, events: &[Event]) {
        if self.positions().is_empty() {
            self.first_uptime_ms = block.uptime_ms;
        }
        self.end = block.end();
        self.last_uptime_ms = block.uptime_ms;
        self.stored_bytes += block.encoded_len() as u64 + KEY_OVERHEAD_BYTES;
        let mut previous = None;
        for event in events {
            self.latest_time = self.latest_time.max(event.time);
            let Some(run) = event.finished_run() else { continue };
            self.finished.insert(run.id);
            if run.stored_payload_bytes() > 0 {
                self.with_payload.insert(run.id);
                self.stored_bytes += u64::from(run.stored_payload_bytes()) + KEY_OVERHEAD_BYTES;
            }
            let kind = (&*run.origin.job, run.state());
            if previous.replace(kind) != Some(kind) {
                self.terms.extend([term("", kind.1), term(kind.0, kind.1)]);
            }
        }
    }

    /// Whether it is time to close this segment and start another.
    pub fn is_full(&self, retention: Retention, uptime_ms: u64) -> bool {
        let age_ms = u128::from(uptime_ms.saturating_sub(self.first_uptime_ms));
        !self.positions().is_empty()
            && (self.end - self.start >= FULL_EVENTS
                || self.stored_bytes
                    >= FULL_BYTES.min(retention.bytes / u64::from(MIN_SEGMENTS_KEPT))
                || age_ms >= (retention.age / MIN_SEGMENTS_KEPT).as_millis())
    }

    pub fn has_any(&self, terms: &[u64]) -> bool {
        terms.iter().any(|&term| self.terms.contains(term))
    }

    pub fn encode(&mut self) -> Vec<u8> {
        let bytes = |set: &mut RoaringTreemap| {
            set.optimize();
            let mut bytes = Vec::with_capacity(set.serialized_size());
            set.serialize_into(&mut bytes).expect("a Vec has room");
            bytes
        };
        let stored = StoredSegment {
            start: self.start,
            end: self.end,
            stored_bytes: self.stored_bytes,
            first_uptime_ms: self.first_uptime_ms,
            last_uptime_ms: self.last_uptime_ms,
            latest_time: self.latest_time,
            finished: bytes(&mut self.finished),
            with_payload: bytes(&mut self.with_payload),
            terms: bytes(&mut self.terms),
        };
        stored.encode_to_vec()
    }

    pub fn decode(stored: StoredSegment) -> Result<Self, JournalError> {
        let set =
            |bytes: &[u8]| RoaringTreemap::deserialize_from(bytes).map_err(JournalError::damaged);
        Ok(Self {
            start: stored.start,
            end: stored.end,
            stored_bytes: stored.stored_bytes,
            first_uptime_ms: stored.first_uptime_ms,
            last_uptime_ms: stored.last_uptime_ms,
            latest_time: stored.latest_time,
            finished: set(&stored.finished)?,
            with_payload: set(&stored.with_payload)?,
            terms: set(&stored.terms)?,
        })
    }
}

/// A segment with none of these terms has no run that matches `query`.
pub(crate) fn terms_of(query: &RunQuery) -> Vec<u64> {
    let states =
        FINAL_STATES.into_iter().filter(|&state| query.state.is_none_or(|only| only == state));
    states.map(|state| term(query.job.as_deref().unwrap_or(""), state)).collect()
}

fn term(job: &str, state: State) -> u64 {
    xxhash_rust::xxh3::xxh3_64_with_seed(job.as_bytes(), state as u64) >> (u64::BITS - TERM_BITS)
}
