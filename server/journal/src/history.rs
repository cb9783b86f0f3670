//! Finding finished runs in the log.

use std::{collections::BTreeMap, ops::Range};

use belfry_engine::{Event, RunId, RunQuery, record::FinishedRun};
use belfry_proto::limits;
use prost::Message;

use crate::{
    Journal, JournalError, Position,
    block::Block,
    keys,
    segment::{self, Segment},
};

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
        if run.id <= self.left_out || self.runs.contains_key(&run.id) {
            return;
        }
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
        self.find_run(id, |segment| segment.finished.contains(id))
    }

    /// How a run last finished, even if it has just been retried.
    pub fn last_finish(&self, id: RunId) -> Result<Option<FinishedRun>, JournalError> {
        self.find_run(id, |segment| segment.finished.contains(id) || segment.retried.contains(id))
    }

    fn find_run(
        &self,
        id: RunId,
        has_it: impl Fn(&Segment) -> bool,
    ) -> Result<Option<FinishedRun>, JournalError> {
        let index = self.index.read();
        let segment = index.segments().rev().find(|segment| has_it(segment));
        let positions = segment.map_or(0..0, |segment| segment.positions());
        drop(index);
        // Latest first, since a run that was retried may have finished here twice.
        for block in self.blocks(positions)?.iter().rev() {
            if let Some(run) = runs_in(block, id..id.saturating_add(1))?.next_back() {
                return Ok(Some(run));
            }
        }
        self.kept_run(id)
    }

    pub(crate) fn kept_run(&self, id: RunId) -> Result<Option<FinishedRun>, JournalError> {
        let is_kept = self.kept.read().entries.contains_key(&id);
        if is_kept { self.space.get(&keys::kept_run(id)) } else { Ok(None) }
    }

    fn blocks(&self, positions: Range<Position>) -> Result<Vec<Block>, JournalError> {
        self.space.scan(keys::blocks(positions)).collect()
    }

    /// A count that rises whenever a finished run leaves the history to run again.
    pub fn retries(&self) -> u64 {
        self.index.read().retries
    }

    /// The matching finished runs with the highest ids below `before`.
    pub fn finished_runs(
        &self,
        query: &RunQuery,
        before: RunId,
        limit: usize,
    ) -> Result<FinishedRuns, JournalError> {
        let mut page = FinishedRuns::default();
        for (highest, start) in self.candidates(query, before) {
            if highest <= page.left_out {
                break;
            }
            let segment = self
                .index
                .read()
                .segment(start)
                .map(|segment| (segment.positions(), segment.finished.clone()));
            let Some((positions, mut unseen)) = segment else { continue };
            // Later blocks tend to have higher ids, which spares unpacking the earlier ones.
            for block in self.blocks(positions)?.iter().rev() {
                for run in runs_in(block, page.left_out + 1..before)?.rev() {
                    if unseen.remove(run.id)
                        && query.matches(
                            &run.origin.job,
                            &run.origin.route,
                            run.scheduled,
                            run.state(),
                        )
                    {
                        page.add(run, limit);
                    }
                }
            }
        }

        // Last, so that a run is not missed on its way from the log to the kept ones.
        let kept = self.kept.read();
        let entries = kept.entries.range(..before).rev().take_while(|(id, _)| **id > page.left_out);
        let ids: Vec<RunId> = entries
            .filter(|(_, entry)| entry.matches(query))
            .map(|(id, _)| *id)
            .take(limit + 1)
            .collect();
        drop(kept);
        for id in ids {
            if id > page.left_out
                && let Some(run) = self.kept_run(id)?
            {
                page.add(run, limit);
            }
        }
        Ok(page)
    }

    /// The starts of the segments that may match, each after its highest id below `before`, highest first.
    /// Runs finish out of order, so that is not the order of the log.
    fn candidates(&self, query: &RunQuery, before: RunId) -> Vec<(RunId, Position)> {
        let may_match = segment::may_match(query);
        let index = self.index.read();
        let possible = index.segments().filter(|segment| may_match(segment));
        let mut candidates: Vec<_> = possible
            .filter_map(|segment| {
                let below = segment.finished.rank(before.checked_sub(1)?);
                Some((segment.finished.select(below.checked_sub(1)?)?, segment.start))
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
