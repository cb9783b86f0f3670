//! What the log holds, as far as it is durable, kept in memory.

use std::collections::{BTreeSet, VecDeque};

use belfry_engine::{BlobId, Event, RunId};
use belfry_store::Batch;
use parking_lot::RwLock;

use crate::{
    Position, Retention,
    block::Block,
    checkpoint::Manifest,
    kept::Kept,
    keys::{self, Key},
    segment::{Segment, widen},
};

#[derive(Default)]
pub(crate) struct Index {
    /// Oldest first, with no gaps, and followed by `open`.
    sealed: VecDeque<Segment>,
    sealed_bytes: u64,
    pub open: Segment,
    /// The starts of the sealed segments that are new or have changed, and the keys of kept runs that
    /// have been retried. They go with the next commit; until then a load would work them out again.
    unsaved: BTreeSet<Position>,
    pub undeleted: Vec<Key>,
    pub last_blob: BlobId,
    pub checkpoint: Manifest,
    /// How many bytes of events, before compression, have followed the checkpoint.
    pub bytes_since_checkpoint: u64,
    pub retries: u64,
}

impl Index {
    pub fn starting_at(start: Position, checkpoint: Manifest) -> Self {
        Self { open: Segment::empty_at(start), checkpoint, ..Self::default() }
    }

    pub fn start(&self) -> Position {
        self.sealed.front().map_or(self.open.start, |oldest| oldest.start)
    }

    pub fn stored_bytes(&self) -> u64 {
        self.sealed_bytes.saturating_add(self.open.stored_bytes)
    }

    pub fn sealed_bytes(&self) -> u64 {
        self.sealed_bytes
    }

    /// Oldest first.
    pub fn segments(&self) -> impl DoubleEndedIterator<Item = &Segment> {
        self.sealed.iter().chain([&self.open])
    }

    pub fn sealed(&self) -> impl Iterator<Item = &Segment> {
        self.sealed.iter()
    }

    pub fn segment(&self, start: Position) -> Option<&Segment> {
        let sealed = self.sealed.binary_search_by_key(&start, |segment| segment.start).ok();
        sealed
            .map(|index| &self.sealed[index])
            .or(Some(&self.open).filter(|open| open.start == start))
    }

    /// The oldest segment, if it is sealed and stored.
    pub fn oldest_saved(&self) -> Option<&Segment> {
        self.sealed.front().filter(|oldest| !self.unsaved.contains(&oldest.start))
    }

    /// Adds to `batch` what has changed since [`Index::mark_saved`].
    pub fn save(&self, batch: &mut Batch) {
        for segment in self.unsaved.iter().filter_map(|&start| self.segment(start)) {
            batch.put(keys::segment(segment.start), segment.encode());
        }
        self.undeleted.iter().for_each(|key| batch.delete(key.clone()));
    }

    pub fn mark_saved(&mut self) {
        self.unsaved.clear();
        self.undeleted.clear();
    }

    pub fn add_block(
        &mut self,
        block: &Block,
        events: &[Event],
        kept: &RwLock<Kept>,
        retention: Retention,
    ) {
        self.bytes_since_checkpoint += u64::from(block.events.bytes);
        self.open.add_block(block);
        let mut previous = None;
        for event in events {
            widen(&mut self.open.times, event.time);
            if let Some(run) = event.finished_run() {
                self.open.add_run(block, run, previous.replace(run));
            } else if let Some(id) = event.retried_run() {
                self.forget_finish(id, kept);
            }
        }
        self.seal_if_full(retention, block.uptime_ms);
    }

    fn forget_finish(&mut self, id: RunId, kept: &RwLock<Kept>) {
        self.retries += 1;
        if self.open.finished.remove(id) {
            self.open.retried.insert(id);
            return;
        }
        match self.sealed.iter_mut().rev().find(|segment| segment.finished.contains(id)) {
            Some(segment) => {
                segment.finished.remove(id);
                segment.retried.insert(id);
                self.unsaved.insert(segment.start);
            }
            None => self
                .undeleted
                .extend(kept.write().entries.remove(&id).iter().flat_map(|entry| entry.all_keys())),
        }
    }

    pub fn seal_if_full(&mut self, retention: Retention, uptime_ms: u64) {
        if self.open.is_full(retention, uptime_ms) {
            let full = std::mem::take(&mut self.open).compacted();
            self.unsaved.insert(full.start);
            self.push_sealed(full);
        }
    }

    pub fn push_sealed(&mut self, segment: Segment) {
        self.open = Segment::empty_at(segment.end);
        self.sealed_bytes = self.sealed_bytes.wrapping_add(segment.stored_bytes);
        self.sealed.push_back(segment);
    }

    pub fn pop_oldest(&mut self) -> Option<Segment> {
        self.sealed.pop_front().inspect(|oldest| {
            self.sealed_bytes = self.sealed_bytes.wrapping_sub(oldest.stored_bytes)
        })
    }
}
