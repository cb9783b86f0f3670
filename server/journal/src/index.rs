//! What the log holds, as far as it is durable, kept in memory.

use std::collections::VecDeque;

use belfry_engine::Event;

use crate::{Position, Retention, block::Block, checkpoint::Manifest, segment::Segment};

#[derive(Default)]
pub(crate) struct Index {
    /// Oldest first, with no gaps, and followed by `open`.
    sealed: VecDeque<Segment>,
    sealed_bytes: u64,
    pub open: Segment,
    /// The latest sealed segments, encoded, by their starts. They are stored with the next commit;
    /// until then a load would rebuild them from their blocks.
    pub unsaved: Vec<(Position, Vec<u8>)>,
    pub checkpoint: Manifest,
    /// How many bytes of events, before compression, have followed the checkpoint.
    pub bytes_since_checkpoint: u64,
}

impl Index {
    pub fn starting_at(start: Position, checkpoint: Manifest) -> Self {
        Self { open: Segment::empty_at(start), checkpoint, ..Self::default() }
    }

    pub fn start(&self) -> Position {
        self.sealed.front().map_or(self.open.start, |oldest| oldest.start)
    }

    pub fn stored_bytes(&self) -> u64 {
        self.sealed_bytes + self.open.stored_bytes
    }

    /// Oldest first.
    pub fn segments(&self) -> impl DoubleEndedIterator<Item = &Segment> {
        self.sealed.iter().chain([&self.open])
    }

    /// The oldest segment, if it is sealed and stored.
    pub fn oldest_saved(&self) -> Option<&Segment> {
        self.sealed.front().filter(|_| self.sealed.len() > self.unsaved.len())
    }

    pub fn add_block(&mut self, block: &Block, events: &[Event], retention: Retention) {
        self.bytes_since_checkpoint += u64::from(block.events.bytes);
        self.open.add(block, events);
        self.seal_if_full(retention, block.uptime_ms);
    }

    pub fn seal_if_full(&mut self, retention: Retention, uptime_ms: u64) {
        if self.open.is_full(retention, uptime_ms) {
            let mut full = std::mem::take(&mut self.open);
            self.unsaved.push((full.start, full.encode()));
            self.push_sealed(full);
        }
    }

    pub fn push_sealed(&mut self, segment: Segment) {
        self.open = Segment::empty_at(segment.end);
        self.sealed_bytes += segment.stored_bytes;
        self.sealed.push_back(segment);
    }

    pub fn pop_oldest(&mut self) -> Option<Segment> {
        self.sealed.pop_front().inspect(|oldest| self.sealed_bytes -= oldest.stored_bytes)
    }
}
