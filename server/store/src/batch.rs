//! Changes that land together.

use std::collections::BTreeMap;
use std::fmt;

use crate::limits::check_key;
use crate::{BATCH_FULL_BYTES, BATCH_FULL_KEYS, StoreError};

/// Each key's new value, or `None` to delete it.
pub(crate) type Changes = BTreeMap<Vec<u8>, Option<Vec<u8>>>;

/// Puts and deletes, applied in order and all at once.
#[derive(Default, Clone)]
pub struct Batch {
    changes: Vec<(Vec<u8>, Option<Vec<u8>>)>,
    bytes: usize,
}

impl Batch {
    pub(crate) fn deleting(keys: &[Vec<u8>]) -> Batch {
        let mut batch = Batch::default();
        keys.iter().for_each(|key| batch.delete(key.clone()));
        batch
    }

    /// Sets a key, of at most [`MAX_KEY_BYTES`](crate::MAX_KEY_BYTES), to a value of up to a few MiB.
    pub fn put(&mut self, key: Vec<u8>, value: Vec<u8>) {
        self.bytes += key.len() + value.len();
        self.changes.push((key, Some(value)));
    }

    /// Removes a key, if it exists.
    pub fn delete(&mut self, key: Vec<u8>) {
        self.bytes += key.len();
        self.changes.push((key, None));
    }

    /// Whether nothing has been added.
    pub fn is_empty(&self) -> bool {
        self.changes.is_empty()
    }

    /// The number of puts and deletes.
    pub fn len(&self) -> usize {
        self.changes.len()
    }

    /// The size of all keys and values.
    pub fn bytes(&self) -> usize {
        self.bytes
    }

    /// Whether it is time to start another batch. The value that fills a batch may be of any size.
    pub fn is_full(&self) -> bool {
        self.bytes >= BATCH_FULL_BYTES || self.len() >= BATCH_FULL_KEYS
    }

    /// The last change to each key.
    pub(crate) fn into_changes(self) -> Result<Changes, StoreError> {
        let mut changes = Changes::new();
        for (key, value) in self.changes {
            check_key(&key)?;
            changes.insert(key, value);
        }
        Ok(changes)
    }
}

/// Shows sizes only, since values hold users' payloads.
impl fmt::Debug for Batch {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Batch").field("len", &self.len()).field("bytes", &self.bytes).finish()
    }
}
