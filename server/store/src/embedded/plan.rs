//! Turns a commit's changes into writes to sled that land together.

use super::fault::Fault;
use super::layout::{Head, PIECE_BYTES, TALLY_KEY, Tally};

pub(super) struct Plan {
    tally: Tally,
    /// The size of all values once it has been applied.
    pub(super) live_bytes: u64,
    inserts: Vec<(Vec<u8>, sled::IVec)>,
    removals: Vec<Vec<u8>>,
}

impl Plan {
    pub(super) fn after(tally: Tally, live_bytes: u64) -> Plan {
        Plan { tally, live_bytes, inserts: Vec::new(), removals: Vec::new() }
    }

    /// Sets or deletes a key that this plan has not changed yet.
    pub(super) fn change(
        &mut self,
        tree: &sled::Tree,
        key: Vec<u8>,
        value: Option<&[u8]>,
    ) -> Result<(), Fault> {
        self.tally.version += 1;
        if let Some(record) = tree.get(&key)? {
            let (old, _) = Head::decode(&record)?;
            self.removals.push(key.clone());
            self.removals.extend(old.piece_keys());
            self.tally.remove(old);
            self.live_bytes -= old.stored_bytes(&key);
        }
        if let Some(value) = value {
            let head = Head::new(self.tally.version, &key, value);
            self.inserts.extend(head.piece_keys().zip(value.chunks(PIECE_BYTES).map(Into::into)));
            self.live_bytes += head.stored_bytes(&key);
            self.inserts.push((key, head.encode(value).into()));
            self.tally.add(head);
        }
        Ok(())
    }

    /// Whether it deletes or replaces a value.
    pub(super) fn removes(&self) -> bool {
        !self.removals.is_empty()
    }

    /// Writes to sled, without flushing, and returns the new tally.
    ///
    /// A sled batch costs two device syncs, one of them for its header. A commit that only adds does without:
    /// sled recovers writes in order, the tally comes last, and recovery discards what is newer than the tally.
    pub(super) fn apply(mut self, tree: &sled::Tree) -> Result<Tally, Fault> {
        // The tally always changes, so that even a plan of nothing goes to the disk.
        self.tally.version += 1;
        self.inserts.push((TALLY_KEY.to_vec(), self.tally.encode().into()));
        if self.removes() {
            let mut batch = sled::Batch::default();
            self.removals.into_iter().for_each(|key| batch.remove(key));
            self.inserts.into_iter().for_each(|(key, value)| batch.insert(key, value));
            tree.apply_batch(batch)?;
        } else {
            for (key, value) in self.inserts {
                tree.insert(key, value)?;
            }
        }
        Ok(self.tally)
    }
}
