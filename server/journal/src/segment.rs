//! The index of a stretch of the log, which is also the unit in which the log is trimmed.

use std::ops::Range;

use belfry_engine::{Micros, RunQuery, record::FinishedRun};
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
    /// Its blocks, and the blobs that go when it does.
    pub stored_bytes: u64,
    pub first_uptime_ms: u64,
    pub last_uptime_ms: u64,
    /// The earliest and the latest wall time among its events.
    pub times: Option<(Micros, Micros)>,
    /// The runs that finished in it, and have not been retried since.
    pub finished: RoaringTreemap,
    /// Those that have been retried. It is not stored, so it may lack those from before the load.
    pub retried: RoaringTreemap,
    /// Some of its runs have blobs, or may be worth keeping.
    pub needs_sifting: bool,
    /// The earliest and the latest of their scheduled times.
    scheduled: Option<(Micros, Micros)>,
    /// A hash of each one's state, and of its job, queue and handler, each with the state.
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
    #[prost(sfixed64, optional, tag = 6)]
    latest_time: Option<Micros>,
    #[prost(bytes = "vec", tag = 7)]
    finished: Vec<u8>,
    #[prost(bool, tag = 8)]
    needs_sifting: bool,
    #[prost(bytes = "vec", tag = 9)]
    terms: Vec<u8>,
    #[prost(sfixed64, optional, tag = 10)]
    earliest_scheduled: Option<Micros>,
    #[prost(sfixed64, optional, tag = 11)]
    latest_scheduled: Option<Micros>,
    #[prost(sfixed64, optional, tag = 12)]
    earliest_time: Option<Micros>,
}

/// What a term is about. The numbers are part of the stored format.
#[derive(Clone, Copy)]
enum Field {
    State = 0,
    Job = 1,
    Queue = 2,
    Handler = 3,
}

impl Segment {
    pub fn empty_at(position: Position) -> Self {
        Self { start: position, end: position, ..Self::default() }
    }

    pub fn positions(&self) -> Range<Position> {
        self.start..self.end
    }

    pub fn add_block(&mut self, block: &Block) {
        if self.positions().is_empty() {
            self.first_uptime_ms = block.uptime_ms;
        }
        self.end = block.end();
        self.last_uptime_ms = block.uptime_ms;
        self.stored_bytes += block.encoded_len() as u64 + KEY_OVERHEAD_BYTES;
    }

    /// `previous` is the run that was last added, whose terms need not be added again.
    pub fn add_run(&mut self, run: &FinishedRun, previous: Option<&FinishedRun>) {
        self.finished.insert(run.id);
        widen(&mut self.scheduled, run.scheduled);
        let blobs = run.blobs();
        let chunks = blobs.chunks().count() as u64;
        self.stored_bytes += u64::from(blobs.bytes) + chunks * KEY_OVERHEAD_BYTES;
        self.needs_sifting |= chunks > 0 || run.origin.job_id != 0 || run.state() == State::Failed;

        let known = previous.filter(|previous| previous.state == run.state).map(fields);
        for (index, (field, value)) in fields(run).into_iter().enumerate() {
            if known.is_none_or(|known| known[index].1 != value) {
                self.terms.insert(term(field, value, run.state()));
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

    pub fn compacted(mut self) -> Self {
        self.finished.optimize();
        self.terms.optimize();
        self
    }

    pub fn encode(&self) -> Vec<u8> {
        let bytes = |set: &RoaringTreemap| {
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
            earliest_time: self.times.map(|(earliest, _)| earliest),
            latest_time: self.times.map(|(_, latest)| latest),
            finished: bytes(&self.finished),
            needs_sifting: self.needs_sifting,
            terms: bytes(&self.terms),
            earliest_scheduled: self.scheduled.map(|(earliest, _)| earliest),
            latest_scheduled: self.scheduled.map(|(_, latest)| latest),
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
            times: stored.earliest_time.zip(stored.latest_time),
            finished: set(&stored.finished)?,
            retried: RoaringTreemap::new(),
            needs_sifting: stored.needs_sifting,
            scheduled: stored.earliest_scheduled.zip(stored.latest_scheduled),
            terms: set(&stored.terms)?,
        })
    }
}

/// A test that every segment with a run that matches `query` passes, and most others fail.
pub(crate) fn may_match(query: &RunQuery) -> impl Fn(&Segment) -> bool {
    let wanted = [
        (Field::State, Some("")),
        (Field::Job, query.job.as_deref()),
        (Field::Queue, query.queue.as_deref()),
        (Field::Handler, query.handler.as_deref()),
    ];
    let terms_for = |state| {
        wanted.iter().filter_map(|&(field, value)| Some(term(field, value?, state))).collect()
    };
    let states =
        FINAL_STATES.into_iter().filter(|&state| query.state.is_none_or(|only| only == state));
    let terms_by_state: Vec<Vec<u64>> = states.map(terms_for).collect();
    move |segment| {
        segment.scheduled.is_some_and(|(earliest, latest)| query.overlaps(earliest, latest))
            && terms_by_state
                .iter()
                .any(|terms| terms.iter().all(|&term| segment.terms.contains(term)))
    }
}

pub(crate) fn widen(span: &mut Option<(Micros, Micros)>, time: Micros) {
    let (earliest, latest) = span.get_or_insert((time, time));
    (*earliest, *latest) = (time.min(*earliest), time.max(*latest));
}

fn fields(run: &FinishedRun) -> [(Field, &str); 4] {
    let origin = &run.origin;
    [
        (Field::State, ""),
        (Field::Job, &origin.job),
        (Field::Queue, &origin.route.queue),
        (Field::Handler, &origin.route.handler),
    ]
}

fn term(field: Field, value: &str, state: State) -> u64 {
    let seed = (field as u64) << u8::BITS | state as u64;
    xxhash_rust::xxh3::xxh3_64_with_seed(value.as_bytes(), seed) >> (u64::BITS - TERM_BITS)
}
