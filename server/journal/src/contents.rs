//! Which finished runs are where in a segment, so that a query reads little besides its answer.

use std::ops::Range;

use belfry_engine::{Micros, RunId, RunQuery, record::FinishedRun};
use belfry_proto::v1::run::State;
use prost::Message;
use xxhash_rust::xxh3::xxh3_64;

use crate::{Position, block::Block};

/// A term is these fields, from the highest bits to the lowest. They are part of the stored format.
const JOB: Field = Field { shift: 38, bits: 26 };
const STATE: Field = Field { shift: 35, bits: 3 };
const QUEUE: Field = Field { shift: 20, bits: 15 };
const HANDLER: Field = Field { shift: 5, bits: 15 };
const PART: Field = Field { shift: 0, bits: 5 };

const MAX_PARTS: usize = 1 << PART.bits;
/// A part takes no block that starts this many events after it does.
const PART_EVENTS: u64 = 128;

/// This is the stored format.
#[derive(Clone, PartialEq, Message)]
pub(crate) struct Contents {
    #[prost(message, repeated, tag = 1)]
    parts: Vec<Part>,
    /// For each run, hashes of its state and names, and its part's number: once with its job, if
    /// it has one, and once without.
    #[prost(fixed64, repeated, tag = 2)]
    terms: Vec<u64>,
    #[prost(bool, tag = 3)]
    is_sorted: bool,
}

/// Some consecutive blocks, and the bounds of the runs that they finish.
#[derive(Clone, Copy, PartialEq, Message)]
pub(crate) struct Part {
    #[prost(uint64, tag = 1)]
    start: Position,
    #[prost(uint64, tag = 2)]
    end: Position,
    #[prost(uint64, tag = 3)]
    lowest: RunId,
    #[prost(uint64, tag = 4)]
    highest: RunId,
    #[prost(sfixed64, tag = 5)]
    earliest: Micros,
    #[prost(sfixed64, tag = 6)]
    latest: Micros,
}

impl Part {
    /// Stands for a stretch of which nothing is known.
    pub fn whole(positions: Range<Position>) -> Self {
        let Range { start, end } = positions;
        Self {
            start,
            end,
            lowest: 0,
            highest: RunId::MAX,
            earliest: Micros::MIN,
            latest: Micros::MAX,
        }
    }

    pub fn positions(&self) -> Range<Position> {
        self.start..self.end
    }

    pub fn may_have(&self, ids: &Range<RunId>) -> bool {
        self.highest >= ids.start && self.lowest < ids.end
    }
}

impl Contents {
    /// `previous` is the run of the same block that was last added, whose terms may serve again.
    pub fn add(&mut self, block: &Block, run: &FinishedRun, previous: Option<&FinishedRun>) {
        let is_full = |last: &Part| block.start - last.start >= PART_EVENTS;
        if self.parts.last().is_none_or(is_full) && self.parts.len() < MAX_PARTS {
            let (lowest, earliest) = (run.id, run.scheduled);
            let (start, end) = (block.start, block.end());
            self.parts.push(Part {
                start,
                end,
                lowest,
                highest: lowest,
                earliest,
                latest: earliest,
            });
        }
        let number = self.parts.len() - 1;
        let part = &mut self.parts[number];
        part.end = block.end();
        (part.lowest, part.highest) = (part.lowest.min(run.id), part.highest.max(run.id));
        (part.earliest, part.latest) =
            (part.earliest.min(run.scheduled), part.latest.max(run.scheduled));

        let origin = &run.origin;
        let like = previous.filter(|previous| previous.state == run.state);
        if like.is_some_and(|like| like.origin.is_same(origin)) {
            return;
        }
        let term = STATE.of(run.state as u64)
            | QUEUE.hash(&origin.route.queue)
            | HANDLER.hash(&origin.route.handler)
            | PART.of(number as u64);
        if !self.terms.iter().rev().take(4).any(|recent| *recent == term) {
            self.terms.push(term);
        }
        self.terms.extend((!origin.job.is_empty()).then(|| term | job_hash(&origin.job)));
    }

    /// For when no more will be added.
    pub fn compact(&mut self) {
        self.terms.sort_unstable();
        self.terms.dedup();
        self.terms.shrink_to_fit();
        self.parts.shrink_to_fit();
        self.is_sorted = true;
    }

    /// All the parts with a run that matches, and few others, latest first.
    pub fn parts_for(&self, search: &Search) -> Vec<Part> {
        let mut terms = &self.terms[..];
        if self.is_sorted {
            terms = &terms[terms.partition_point(|term| *term < search.wanted & JOB.mask())..];
            terms = &terms[..terms.partition_point(|term| *term <= search.wanted | !JOB.mask())];
        }
        let found = terms.iter().filter(|term| *term & search.mask == search.wanted);
        let numbers = found.fold(0_u32, |numbers, term| numbers | 1 << (term & PART.mask()));
        let parts = self.parts.iter().take(MAX_PARTS).enumerate().rev();
        let parts = parts.filter(|(number, _)| numbers >> number & 1 == 1).map(|(_, part)| *part);
        parts.filter(|part| search.query.overlaps(part.earliest, part.latest)).collect()
    }
}

/// A query, and the bits that it asks of a term.
pub(crate) struct Search<'a> {
    pub query: &'a RunQuery,
    mask: u64,
    wanted: u64,
}

impl<'a> Search<'a> {
    pub fn new(query: &'a RunQuery) -> Self {
        let asked = [
            Some((JOB, query.job.as_deref().map_or(0, job_hash))),
            query.state.map(|state: State| (STATE, STATE.of(state as u64))),
            query.queue.as_deref().map(|queue| (QUEUE, QUEUE.hash(queue))),
            query.handler.as_deref().map(|handler| (HANDLER, HANDLER.hash(handler))),
        ];
        let (mask, wanted) = (asked.into_iter().flatten())
            .fold((0, 0), |(mask, wanted), (field, bits)| (mask | field.mask(), wanted | bits));
        Self { query, mask, wanted }
    }
}

/// Never 0, which stands for any job or none.
fn job_hash(job: &str) -> u64 {
    JOB.hash(job).max(JOB.of(1))
}

#[derive(Clone, Copy)]
struct Field {
    shift: u32,
    bits: u32,
}

impl Field {
    fn mask(self) -> u64 {
        ((1 << self.bits) - 1) << self.shift
    }

    fn of(self, value: u64) -> u64 {
        (value << self.shift) & self.mask()
    }

    fn hash(self, name: &str) -> u64 {
        self.of(xxh3_64(name.as_bytes()))
    }
}
