//! Writing events.

use std::time::Duration;

use belfry_engine::{Chunk, Event};
use belfry_store::Batch;
use prost::Message;

use crate::{Journal, JournalError, block::Block, keys};

impl Journal {
    /// Makes `events` durable, with the chunks that they refer to: all or none.
    ///
    /// `running_for` is the time since the journal was loaded. Call this now and then with nothing
    /// to append, too, so that the history of a quiet server still ages.
    pub fn append(
        &self,
        events: &[Event],
        chunks: Vec<Chunk>,
        running_for: Duration,
    ) -> Result<(), JournalError> {
        let uptime_ms = self.uptime_ms(running_for);
        let mut batch = Batch::default();
        let last_blob = chunks.iter().map(|chunk| chunk.blob).max().unwrap_or(0);
        for Chunk { blob, number, bytes } in chunks {
            batch.put(keys::chunk(blob, number), bytes);
            self.space.commit_if_full(&mut batch)?;
        }

        // Readers must not find these events in the index before they are durable.
        let mut blocks = Vec::new();
        let (mut position, mut rest) = (self.head(), events);
        while !rest.is_empty() {
            self.space.commit_if_full(&mut batch)?;
            let block = Block::new(position, rest, uptime_ms);
            let packed;
            (packed, rest) = rest.split_at(block.events.count as usize);
            position = block.end();
            batch.put(keys::block(position), block.encode_to_vec());
            blocks.push((block, packed));
        }
        self.index.read().save(&mut batch);
        self.space.commit(batch)?;

        let mut index = self.index.write();
        index.mark_saved();
        index.last_blob = index.last_blob.max(last_blob);
        for (block, events) in &blocks {
            index.add_block(block, events, &self.kept, self.retention);
        }
        index.seal_if_full(self.retention, uptime_ms);
        Ok(())
    }

    pub(crate) fn uptime_ms(&self, running_for: Duration) -> u64 {
        (self.uptime_at_load + running_for).as_millis() as u64
    }
}
