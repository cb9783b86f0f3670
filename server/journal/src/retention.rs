//! Trimming the log from its start.

use std::time::Duration;

use belfry_store::Batch;

use crate::{Journal, JournalError, keys, segment::Segment, space::Space};

/// How much history to keep. Whichever limit is reached first applies.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Retention {
    /// Counted in time that a server has been running.
    pub age: Duration,
    /// The log as it is stored, with the payloads of finished runs.
    pub bytes: u64,
}

impl Journal {
    /// Removes the oldest segment if it is past a limit and the checkpoint covers it. Says whether
    /// it did. Readers never hold this back.
    pub fn trim(&self, running_for: Duration) -> Result<bool, JournalError> {
        let index = self.index.read();
        let is_too_large = index.stored_bytes() > self.retention.bytes;
        let oldest = index.oldest_saved().filter(|oldest| oldest.end <= index.checkpoint.position);
        let doomed = oldest.filter(|oldest| is_too_large || self.has_expired(oldest, running_for));
        let Some(new_start) = doomed.map(|doomed| doomed.end) else { return Ok(false) };
        drop(index);

        // The start moves first, so a crash leaves rubbish before it and never a hole after it.
        self.space.put(keys::START, &new_start)?;
        let oldest = self.index.write().pop_oldest();
        oldest.map_or(Ok(()), |oldest| delete_segment(&self.space, &oldest))?;
        Ok(true)
    }

    pub(crate) fn has_expired(&self, segment: &Segment, running_for: Duration) -> bool {
        let age_ms = self.uptime_ms(running_for).saturating_sub(segment.last_uptime_ms);
        Duration::from_millis(age_ms) >= self.retention.age
    }
}

/// Deletes the segment's index last, since it says what else there is to delete.
pub(crate) fn delete_segment(space: &Space, segment: &Segment) -> Result<(), JournalError> {
    space.delete_range(keys::blocks(segment.positions()))?;
    let mut batch = Batch::default();
    for run in &segment.with_payload {
        batch.delete(keys::payload(run));
        space.commit_if_full(&mut batch)?;
    }
    batch.delete(keys::segment(segment.start));
    space.commit(batch)
}
