//! Finding finished runs in the log.

use std::{collections::BTreeMap, ops::Range};

use belfry_engine::{Event, Glance, RunId, RunQuery, record::FinishedRun};
use belfry_proto::limits;
use bytes::Bytes;
use prost::Message;

use crate::{
    Journal, JournalError, Position, block::Block, contents::Search, keys, segment::Segment,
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
        let (ids, any) = (id..id.saturating_add(1), RunQuery::default());
        let index = self.index.read();
        let segment =
            index.segments().rev().find(|segment| segment.may_have(&ids) && has_it(segment));
        let parts =
            segment.map(|segment| segment.parts_for(&Search::new(&any))).unwrap_or_default();
        drop(index);
        // Latest first, since a run that was retried may have finished here twice.
        for part in parts.iter().filter(|part| part.may_have(&ids)) {
            for block in self.blocks(part.positions())?.iter().rev() {
                for event in events_latest_first(block, &ids)? {
                    if Glance::at(event.clone())?.is_some_and(|run| run.id == id) {
                        return Ok(Event::decode(&event[..])?.into_finished_run());
                    }
                }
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
        let (mut page, search) = (FinishedRuns::default(), Search::new(query));
        for (highest, start) in self.segments_by_id(before) {
            if highest <= page.left_out {
                break;
            }
            self.search_segment(start, &search, before, &mut page, limit)?;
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

    /// The starts of the segments with runs below `before`, each after its highest id, highest first.
    /// Runs finish out of order, so that is not the order of the log.
    fn segments_by_id(&self, before: RunId) -> Vec<(RunId, Position)> {
        let index = self.index.read();
        let possible = index.segments().filter(|segment| segment.may_have(&(0..before)));
        let mut segments: Vec<_> =
            possible.filter_map(|segment| Some((segment.ids?.1, segment.start))).collect();
        drop(index);
        segments.sort();
        segments.reverse();
        segments
    }

    fn search_segment(
        &self,
        start: Position,
        search: &Search,
        before: RunId,
        page: &mut FinishedRuns,
        limit: usize,
    ) -> Result<(), JournalError> {
        let index = self.index.read();
        let Some(segment) = index.segment(start) else { return Ok(()) };
        let parts = segment.parts_for(search);
        if parts.is_empty() {
            return Ok(());
        }
        let mut unseen = segment.finished.clone();
        drop(index);
        // Later runs tend to have higher ids, which spares reading the earlier ones.
        for part in parts {
            if !part.may_have(&(page.left_out + 1..before)) {
                continue;
            }
            for block in self.blocks(part.positions())?.iter().rev() {
                for event in events_latest_first(block, &(page.left_out + 1..before))? {
                    if let Some(run) = Glance::at(event.clone())?
                        && (page.left_out + 1..before).contains(&run.id)
                        && unseen.remove(run.id)
                        && run.matches(search.query)
                        && let Some(run) = Event::decode(&event[..])?.into_finished_run()
                    {
                        page.add(run, limit);
                    }
                }
            }
        }
        Ok(())
    }
}

/// The block's encoded events, or none if it finishes no run with these ids.
fn events_latest_first(
    block: &Block,
    ids: &Range<RunId>,
) -> Result<impl Iterator<Item = Bytes> + use<>, JournalError> {
    let may_have_any = block.highest_finished >= ids.start && block.lowest_finished < ids.end;
    Ok(if may_have_any { block.events.split()? } else { Vec::new() }.into_iter().rev())
}
