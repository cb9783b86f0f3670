//! Copying a journal while it is being written.

use std::collections::BTreeSet;

use belfry_engine::RunId;
use prost::Message;

use crate::{Journal, JournalError, keys};

impl Journal {
    /// Gives `take` the entries from which [`Journal::load`] rebuilds the journal as it is now.
    /// Appends go on meanwhile; trimming waits.
    pub fn copy<E: From<JournalError>>(
        &self,
        mut take: impl FnMut(Vec<u8>, Vec<u8>) -> Result<(), E>,
    ) -> Result<(), E> {
        let _no_deletes = self.deleting.read();
        // What an append may rewrite is taken from memory, at one moment. The rest only grows.
        let index = self.index.read();
        let (checkpoint, start) = (index.checkpoint, index.start());
        let mut small = vec![
            (keys::MANIFEST.to_vec(), checkpoint.encode_to_vec()),
            (keys::START.to_vec(), start.encode_to_vec()),
        ];
        small.extend(index.sealed().map(|sealed| (keys::segment(sealed.start), sealed.encode())));
        let ranges = [
            keys::META.to_vec()..[keys::META, &[0]].concat(),
            keys::kept_run(0)..keys::kept_run(RunId::MAX),
            keys::kept_entry(0)..keys::kept_entry(RunId::MAX),
            keys::slices(checkpoint.position..checkpoint.position + 1),
            keys::blocks(start..index.open.end),
            keys::chunk(0, 0)..keys::chunk(index.last_blob + 1, 0),
        ];
        let rubbish: BTreeSet<_> = index.undeleted.iter().cloned().collect();
        let kept: Vec<RunId> = self.kept.read().entries.keys().copied().collect();
        drop(index);

        small.into_iter().try_for_each(|(key, value)| take(key, value))?;
        for entry in ranges.into_iter().flat_map(|range| self.space.entries(range)) {
            let (key, value) = entry?;
            if !rubbish.contains(&key) {
                take(key, value)?;
            }
        }
        // Retrying a kept run is the one way in which an append deletes.
        let still_kept = &self.kept.read().entries;
        if kept.iter().all(|id| still_kept.contains_key(id)) {
            Ok(())
        } else {
            Err(JournalError::Overtaken.into())
        }
    }
}
