//! Turns a commit's changes into writes to sled that land together.

use prost::Message;

use super::fault::Fault;
use super::layout::{Head, PIECE_BYTES, TALLY_KEY, Tally};

/// One commit's writes to sled. Applying it again changes nothing. This is the stored format of
/// the [redo log](super::redo).
#[derive(Clone, PartialEq, Message)]
pub(super) struct Plan {
    /// The version that it follows.
    #[prost(uint64, tag = 1)]
    pub(super) after: u64,
    #[prost(bytes = "vec", repeated, tag = 2)]
    removals: Vec<Vec<u8>>,
    /// The tally is the last.
    #[prost(message, repeated, tag = 3)]
    inserts: Vec<Insert>,
}

#[derive(Clone, PartialEq, Message)]
struct Insert {
    #[prost(bytes = "vec", tag = 1)]
    key: Vec<u8>,
    #[prost(bytes = "vec", tag = 2)]
    value: Vec<u8>,
}

impl Plan {
    /// Sets or deletes distinct keys, and brings the tally and the size of all values up to date.
    pub(super) fn new<'a>(
        tree: &sled::Tree,
        changes: impl IntoIterator<Item = (Vec<u8>, Option<&'a [u8]>)>,
        tally: &mut Tally,
        live_bytes: &mut u64,
    ) -> Result<Plan, Fault> {
        let mut plan = Plan { after: tally.version, ..Plan::default() };
        for (key, value) in changes {
            tally.version += 1;
            if let Some(record) = tree.get(&key)? {
                let (old, _) = Head::decode(&record)?;
                plan.removals.push(key.clone());
                plan.removals.extend(old.piece_keys());
                tally.remove(old);
                *live_bytes -= old.stored_bytes(&key);
            }
            if let Some(value) = value {
                let head = Head::new(tally.version, &key, value);
                let pieces = head.piece_keys().zip(value.chunks(PIECE_BYTES));
                plan.inserts.extend(pieces.map(|(key, piece)| Insert { key, value: piece.into() }));
                *live_bytes += head.stored_bytes(&key);
                plan.inserts.push(Insert { key, value: head.encode(value) });
                tally.add(head);
            }
        }
        // The tally always changes, so that even a plan of nothing goes to the disk.
        tally.version += 1;
        plan.inserts.push(Insert { key: TALLY_KEY.to_vec(), value: tally.encode() });
        Ok(plan)
    }

    /// Whether it deletes or replaces a value.
    pub(super) fn removes(&self) -> bool {
        !self.removals.is_empty()
    }

    pub(super) fn writes(&self) -> usize {
        self.removals.len() + self.inserts.len()
    }

    /// Writes to sled, without flushing. A crash can leave the first few writes without the rest.
    pub(super) fn apply(self, tree: &sled::Tree) -> sled::Result<()> {
        self.removals.into_iter().try_for_each(|key| tree.remove(key).map(drop))?;
        self.inserts
            .into_iter()
            .try_for_each(|Insert { key, value }| tree.insert(key, value).map(drop))
    }

    /// Like [`Plan::apply`], for a plan that is not in the redo log.
    ///
    /// A sled batch costs two device syncs, one of them for its header. A commit that only adds does without:
    /// sled recovers writes in order, the tally comes last, and recovery discards what is newer than the tally.
    pub(super) fn apply_whole(self, tree: &sled::Tree) -> sled::Result<()> {
        if !self.removes() {
            return self.apply(tree);
        }
        let mut batch = sled::Batch::default();
        self.removals.into_iter().for_each(|key| batch.remove(key));
        self.inserts.into_iter().for_each(|Insert { key, value }| batch.insert(key, value));
        tree.apply_batch(batch)
    }
}
