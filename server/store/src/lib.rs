//! Belfry's durable key-value interface, on sled and on PostgreSQL.
//!
//! ```
//! use belfry_store::{Batch, SledStore, Store};
//!
//! # let folder = tempfile::tempdir()?;
//! let store = SledStore::open(folder.path())?;
//! let epoch = store.acquire("default")?;
//!
//! let mut batch = Batch::default();
//! batch.put(b"key".to_vec(), b"value".to_vec());
//! store.commit("default", epoch, batch)?;
//!
//! assert_eq!(store.get("default", b"key")?, Some(b"value".to_vec()));
//! # Ok::<(), Box<dyn std::error::Error>>(())
//! ```

mod batch;
mod embedded;
mod error;
mod limits;
#[cfg(feature = "testing")]
mod memory;
#[cfg(feature = "postgres")]
pub mod postgres;

use std::ops::Range;

pub use batch::Batch;
pub use embedded::SledStore;
pub use error::StoreError;
pub use limits::{BATCH_FULL_BYTES, BATCH_FULL_KEYS, MAX_KEY_BYTES, MAX_NAMESPACE_BYTES};
#[cfg(feature = "testing")]
pub use memory::{Failure, MemoryStore};

/// One owner's tenure of a namespace. Only the latest may commit.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Epoch(pub u64);

/// A key and its value.
pub type Entry = (Vec<u8>, Vec<u8>);

/// A store is running out of room. What it has left is for finishing and removing work.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Shortage {
    /// What is short and what to do about it, for those whose work is refused.
    pub reason: String,
    /// So little is left that large writes which can wait, such as checkpoints, should.
    pub is_critical: bool,
}

/// An ordered map of bytes to bytes for each namespace. Every call blocks, and may come from any thread.
///
/// Each read sees one moment between two commits, and nothing that is not yet durable.
pub trait Store: Send + Sync + 'static {
    /// Durably raises the namespace's epoch, so that no commit under an older one can land.
    ///
    /// This is also the way back after a failed commit: until then, every other call may fail.
    fn acquire(&self, namespace: &str) -> Result<Epoch, StoreError>;

    /// Applies all of the batch or none of it. It is on disk when this returns `Ok`.
    ///
    /// After [`StoreError::Deposed`] or [`StoreError::TooLong`] nothing has changed. After any other
    /// error the batch may have landed or not: call [`acquire`](Store::acquire), then read.
    fn commit(&self, namespace: &str, epoch: Epoch, batch: Batch) -> Result<(), StoreError>;

    /// Deletes keys in order, perhaps in several commits. After an error, the first few may be gone.
    fn discard(&self, namespace: &str, epoch: Epoch, keys: &[Vec<u8>]) -> Result<(), StoreError> {
        self.commit(namespace, epoch, Batch::deleting(keys))
    }

    /// The key's value, if it has one.
    fn get(&self, namespace: &str, key: &[u8]) -> Result<Option<Vec<u8>>, StoreError>;

    /// Like [`get`](Store::get) for each key in turn, but perhaps not at one moment.
    fn get_many(
        &self,
        namespace: &str,
        keys: &[Vec<u8>],
    ) -> Result<Vec<Option<Vec<u8>>>, StoreError> {
        keys.iter().map(|key| self.get(namespace, key)).collect()
    }

    /// Entries with `start <= key < end`, ascending. Stops after the entry that brings the values to
    /// `max_bytes` or more, so it returns at least one if there is any.
    fn scan(
        &self,
        namespace: &str,
        range: Range<&[u8]>,
        max_bytes: usize,
    ) -> Result<Vec<Entry>, StoreError>;

    /// The first `limit` keys in the range, without reading values.
    fn keys(
        &self,
        namespace: &str,
        range: Range<&[u8]>,
        limit: usize,
    ) -> Result<Vec<Vec<u8>>, StoreError>;

    /// Whether another process may acquire a namespace at any time. Its owner then learns that it
    /// still is only from a commit, which may be empty.
    fn is_shared(&self) -> bool {
        false
    }

    /// Whether new work should be refused for lack of room. Commits still go through. It is cheap,
    /// and a writer should ask after each commit and now and then.
    fn shortage(&self) -> Option<Shortage> {
        None
    }

    /// Notes that the namespace could do without this many bytes, and says whether it should delete
    /// some now: room is short, and all that has lately been offered would make enough.
    fn offer_room(&self, _namespace: &str, _bytes: u64) -> bool {
        false
    }
}
