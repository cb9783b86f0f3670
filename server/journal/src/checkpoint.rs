//! Storing the whole state, so that the log before it is no longer needed to rebuild it.

use std::time::Duration;

use belfry_engine::{Record, Snapshot, State};
use prost::Message;

use crate::{Journal, JournalError, Position, block::Pack, keys, space::Space};

/// Replaying this much is quick, so a small state is not written out more often.
const MIN_LOG_BYTES: u64 = 16 * 1024 * 1024;
/// Each slice is a commit, which appends may have to wait for.
const SLICE_BYTES: usize = 64 * 1024;

/// Names a whole checkpoint. It is written last. This is the stored format.
#[derive(Clone, Copy, PartialEq, Message)]
pub(crate) struct Manifest {
    /// The checkpoint is the state after this many events.
    #[prost(uint64, tag = 1)]
    pub position: Position,
    #[prost(uint64, tag = 2)]
    slices: u64,
    /// Its size before compression.
    #[prost(uint64, tag = 3)]
    bytes: u64,
}

impl Journal {
    /// Whether the log since the last checkpoint has outgrown it, or retention is waiting for one.
    pub fn wants_checkpoint(&self, running_for: Duration) -> bool {
        let must_make_room = self.must_make_room();
        let index = self.index.read();
        let Manifest { position, bytes, .. } = index.checkpoint;
        let held_back = index.oldest_saved().filter(|oldest| oldest.end > position);
        let is_too_large = index.stored_bytes() > self.retention.bytes;
        let enough =
            if held_back.is_some() && is_too_large { bytes } else { bytes.max(MIN_LOG_BYTES) };
        index.bytes_since_checkpoint > enough
            || held_back
                .is_some_and(|oldest| must_make_room || self.has_expired(oldest, running_for))
    }

    /// Stores `snapshot`, which is the state at `position`. The log must have reached that.
    ///
    /// It writes one small slice at a time, so appends go on beside it.
    pub fn write_checkpoint(
        &self,
        position: Position,
        snapshot: &Snapshot,
    ) -> Result<(), JournalError> {
        self.write_checkpoint_while(position, snapshot, |_| true).map(drop)
    }

    /// Like [`write_checkpoint`](Self::write_checkpoint), but before each slice it tells
    /// `may_go_on` how many bytes it has stored. False if that stopped it. What it has stored then
    /// stays until [`discard_other_checkpoints`](Self::discard_other_checkpoints) or a load.
    pub fn write_checkpoint_while(
        &self,
        position: Position,
        snapshot: &Snapshot,
        may_go_on: impl Fn(usize) -> bool,
    ) -> Result<bool, JournalError> {
        let (current, log_bytes) = {
            let index = self.index.read();
            (index.checkpoint, index.bytes_since_checkpoint)
        };
        if position <= current.position {
            return Ok(true);
        }
        let mut manifest = Manifest { position, ..Manifest::default() };
        let mut records = snapshot.records().peekable();
        let mut stored_bytes = 0;
        while records.peek().is_some() {
            if !may_go_on(stored_bytes) {
                return Ok(false);
            }
            let slice = Pack::fill::<Record>(&mut records, SLICE_BYTES);
            self.space.put(&keys::slice(position, manifest.slices), &slice)?;
            stored_bytes += slice.compressed.len();
            tracing::debug!(position, stored_bytes, "stored a slice of a checkpoint");
            manifest.slices += 1;
            manifest.bytes += u64::from(slice.bytes);
        }
        self.space.put(keys::MANIFEST, &manifest)?;
        {
            let mut index = self.index.write();
            index.checkpoint = manifest;
            index.bytes_since_checkpoint -= log_bytes;
        }
        let finished_counts = snapshot.finished_counts();
        let mut kept = self.kept.write();
        (kept.finished_counts, kept.crowded_at) = (finished_counts, None);
        drop(kept);
        self.discard_other_checkpoints().map(|()| true)
    }

    /// Frees the room of all but the latest whole checkpoint.
    pub fn discard_other_checkpoints(&self) -> Result<(), JournalError> {
        let latest = self.index.read().checkpoint;
        // A copy may be reading the old one, which the next checkpoint or load then deletes.
        self.deleting.try_write().map_or(Ok(()), |_deleting| latest.delete_others(&self.space))
    }
}

impl Manifest {
    pub fn read_state(self, space: &Space) -> Result<State, JournalError> {
        let (mut state, mut slices) = (State::default(), 0);
        for slice in space
            .scan::<Pack>(keys::slice(self.position, 0)..keys::slice(self.position, self.slices))
        {
            for record in slice?.unpack()? {
                state.restore(record)?;
            }
            slices += 1;
        }
        if slices != self.slices {
            return Err(JournalError::damaged("part of the checkpoint is missing"));
        }
        Ok(state)
    }

    /// Removes older checkpoints, and any newer one that was never finished.
    pub fn delete_others(self, space: &Space) -> Result<(), JournalError> {
        space.delete_range(keys::slices(0..self.position))?;
        if space.delete_range(keys::slices(self.position.saturating_add(1)..Position::MAX))? > 0 {
            tracing::info!(namespace = space.namespace, "discarded an unfinished checkpoint");
        }
        Ok(())
    }
}
