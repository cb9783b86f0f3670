//! Finding finished runs in the log.

use std::{collections::BTreeMap, ops::Range};

use belfry_engine::{Event, RunId, RunQuery, record::FinishedRun};
use belfry_proto::limits;
use prost::Message;

use crate::{Journal, JournalError, Position, block::Block, keys, segment};

/// A page of history.
#[derive(Debug, Default)]
pub struct FinishedRuns {
    /// By id.
    pub runs: BTreeMap<RunId, FinishedRun>,
    /// The highest id among the matches that did not fit, or 0 if all did.
    pub left_out: RunId,
    bytes: usize,
}

impl FinishedRuns {
    /// Keeps the highest ids that fit.
    fn add(&mut self, run: FinishedRun, limit: usize) {
        self.bytes += run.encoded_len();
        self.runs.insert(run.id, run);
        while let Some(lowest) = self.runs.first_key_value().map(|(_, run)| run.encoded_len())
            && (self.runs.len() > limit || self.bytes - lowest >= limits::RESPONSE_FULL_BYTES)
        {
            self.bytes -= lowest;
            self.left_out = self.runs.pop_first().map_or(0, |(id, _)| id);
        }
    }
}

impl Journal {
    /// A finished run, unless retention has removed it.
    pub fn finished_run(&self, id: RunId) -> Result<Option<FinishedRun>, JournalError> {
        let index = self.index.read();
        let segment = index.segments().rev().find(|segment| segment.finished.contains(id));
        let Some(positions) = segment.map(|segment| segment.positions()) else { return Ok(None) };
        drop(index);
        for block in self.space.scan(keys::blocks(positions)) {
            if let Some(run) = runs_in(&block?, id..id.saturating_add(1))?.next() {
                return Ok(Some(run));
            }
        }
        Ok(None)
    }

    /// The matching finished runs with the highest ids below `before`.
    pub fn finished_runs(
        &self,
        query: &RunQuery,
        before: RunId,
        limit: usize,
    ) -> Result<FinishedRuns, JournalError> {
        let matches = |run: &FinishedRun| {
            query.job.as_ref().is_none_or(|job| *job == run.origin.job)
                && query.state.is_none_or(|state| state == run.state())
        };
        let mut page = FinishedRuns::default();
        for (highest, positions) in self.candidates(query, before) {
            if highest <= page.left_out {
                break;
            }
            let blocks: Result<Vec<Block>, _> = self.space.scan(keys::blocks(positions)).collect();
            // Later blocks tend to have higher ids, which spares unpacking the earlier ones.
            for block in blocks?.iter().rev() {
                for run in runs_in(block, page.left_out + 1..before)?.rev().filter(matches) {
                    if run.id > page.left_out {
                        page.add(run, limit);
                    }
                }
            }
        }
        Ok(page)
    }

    /// The segments that may hold a match, each with its highest id below `before`, highest first.
    /// Runs finish out of order, so that is not the order of the log.
    fn candidates(&self, query: &RunQuery, before: RunId) -> Vec<(RunId, Range<Position>)> {
        let terms = segment::terms_of(query);
        let index = self.index.read();
        let possible = index.segments().filter(|segment| segment.has_any(&terms));
        let mut candidates: Vec<_> = possible
            .filter_map(|segment| {
                let below = segment.finished.rank(before.checked_sub(1)?);
                Some((segment.finished.select(below.checked_sub(1)?)?, segment.positions()))
            })
            .collect();
        candidates.sort_unstable_by_key(|(highest, _)| std::cmp::Reverse(*highest));
        candidates
    }
}

/// The runs with these ids that `block` finishes.
fn runs_in(
    block: &Block,
    ids: Range<RunId>,
) -> Result<impl DoubleEndedIterator<Item = FinishedRun> + use<>, JournalError> {
    let may_have_any = block.highest_finished >= ids.start && block.lowest_finished < ids.end;
    let events: Vec<Event> = if may_have_any { block.events.unpack()? } else { Vec::new() };
    let runs = events.into_iter().filter_map(Event::into_finished_run);
    Ok(runs.filter(move |run| ids.contains(&run.id)))
}
