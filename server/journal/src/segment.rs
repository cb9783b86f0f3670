//! The index of a stretch of the log, which is also the unit in which the log is trimmed.

use std::ops::Range;

use belfry_engine::{Micros, RunId, record::FinishedRun};
use belfry_proto::v1::run::State;
use prost::Message;
use roaring::RoaringTreemap;

use crate::{
    JournalError, Position, Retention,
    block::Block,
    contents::{Contents, Part, Search},
};

/// Bounds the work of finding one run.
const FULL_EVENTS: u64 = 4096;
const FULL_BYTES: u64 = 1024 * 1024;
/// Retention removes whole segments, so each may hold only a part of what is to be kept.
const MIN_SEGMENTS_KEPT: u32 = 8;
/// What a store is reckoned to spend on a key, beyond its value.
const KEY_OVERHEAD_BYTES: u64 = 64;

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
    /// The lowest and the highest id that has been in `finished`.
    pub ids: Option<(RunId, RunId)>,
    /// It is given up if a run finishes here twice, since only reading all shows which time counts.
    contents: Option<Contents>,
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
    // Format 1 had a coarser index in tags 9 to 11. Its segments are searched whole.
    #[prost(sfixed64, optional, tag = 12)]
    earliest_time: Option<Micros>,
    #[prost(message, optional, tag = 13)]
    contents: Option<Contents>,
}

impl Segment {
    pub fn empty_at(position: Position) -> Self {
        Self {
            start: position,
            end: position,
            contents: Some(Contents::default()),
            ..Self::default()
        }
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

    /// `previous` is the run of the same block that was last added.
    pub fn add_run(&mut self, block: &Block, run: &FinishedRun, previous: Option<&FinishedRun>) {
        self.finished.insert(run.id);
        widen(&mut self.ids, run.id);
        let blobs = run.blobs();
        let chunks = blobs.chunks().count() as u64;
        self.stored_bytes += u64::from(blobs.bytes) + chunks * KEY_OVERHEAD_BYTES;
        self.needs_sifting |= chunks > 0 || run.origin.job_id != 0 || run.state() == State::Failed;
        self.contents.take_if(|_| self.retried.contains(run.id));
        self.contents.iter_mut().for_each(|contents| contents.add(block, run, previous));
    }

    pub fn may_have(&self, ids: &Range<RunId>) -> bool {
        self.ids.is_some_and(|(lowest, highest)| highest >= ids.start && lowest < ids.end)
    }

    /// See [`Contents::parts_for`].
    pub fn parts_for(&self, search: &Search) -> Vec<Part> {
        let whole = || vec![Part::whole(self.positions())];
        self.contents.as_ref().map_or_else(whole, |contents| contents.parts_for(search))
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
        self.contents.iter_mut().for_each(Contents::compact);
        self
    }

    pub fn encode(&self) -> Vec<u8> {
        let mut finished = Vec::with_capacity(self.finished.serialized_size());
        self.finished.serialize_into(&mut finished).expect("a Vec has room");
        let stored = StoredSegment {
            start: self.start,
            end: self.end,
            stored_bytes: self.stored_bytes,
            first_uptime_ms: self.first_uptime_ms,
            last_uptime_ms: self.last_uptime_ms,
            earliest_time: self.times.map(|(earliest, _)| earliest),
            latest_time: self.times.map(|(_, latest)| latest),
            finished,
            needs_sifting: self.needs_sifting,
            contents: self.contents.clone(),
        };
        stored.encode_to_vec()
    }

    pub fn decode(stored: StoredSegment) -> Result<Self, JournalError> {
        let finished = RoaringTreemap::deserialize_from(&stored.finished[..])
            .map_err(JournalError::damaged)?;
        Ok(Self {
            start: stored.start,
            end: stored.end,
            stored_bytes: stored.stored_bytes,
            first_uptime_ms: stored.first_uptime_ms,
            last_uptime_ms: stored.last_uptime_ms,
            times: stored.earliest_time.zip(stored.latest_time),
            ids: finished.min().zip(finished.max()),
            finished,
            retried: RoaringTreemap::new(),
            needs_sifting: stored.needs_sifting,
            contents: stored.contents,
        })
    }
}

pub(crate) fn widen<T: Copy + Ord>(span: &mut Option<(T, T)>, value: T) {
    let (lowest, highest) = span.get_or_insert((value, value));
    (*lowest, *highest) = (value.min(*lowest), value.max(*highest));
}
