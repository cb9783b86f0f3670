//! The latest blocks that have been read, decoded. Readers that follow the log all want the same ones.

use std::{collections::VecDeque, sync::Arc};

use belfry_engine::Event;

use crate::Position;

/// Of events as they are encoded.
const MAX_BYTES: usize = 512 * 1024;

pub(crate) struct Decoded {
    pub start: Position,
    pub events: Vec<Event>,
    pub bytes: usize,
}

impl Decoded {
    fn end(&self) -> Position {
        self.start.saturating_add(self.events.len() as u64)
    }
}

#[derive(Default)]
pub(crate) struct Tail {
    /// In order, perhaps with gaps.
    blocks: VecDeque<Arc<Decoded>>,
    bytes: usize,
}

impl Tail {
    /// The block that holds the event at `position`.
    pub fn get(&self, position: Position) -> Option<Arc<Decoded>> {
        let block =
            self.blocks.get(self.blocks.partition_point(|block| block.end() <= position))?;
        (block.start <= position).then(|| block.clone())
    }

    /// Keeps a block that is later than all the others, so that a reader of old history displaces nothing.
    pub fn offer(&mut self, block: &Arc<Decoded>) {
        if self.blocks.back().is_none_or(|last| last.end() <= block.start) {
            self.bytes += block.bytes;
            self.blocks.push_back(block.clone());
        }
        while self.bytes > MAX_BYTES
            && let Some(oldest) = self.blocks.pop_front()
        {
            self.bytes -= oldest.bytes;
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn holds_the_latest_blocks_that_fit() {
        let mut tail = Tail::default();
        for start in [0, 2, 6, 4, 8] {
            let events = vec![Event::default(); 2];
            tail.offer(&Arc::new(Decoded { start, events, bytes: MAX_BYTES / 3 }));
        }
        let found = (0..11).map(|position| tail.get(position).map(|block| block.start));
        let (two, six, eight) = (Some(2), Some(6), Some(8));
        assert!(found.eq([None, None, two, two, None, None, six, six, eight, eight, None]));
    }
}
