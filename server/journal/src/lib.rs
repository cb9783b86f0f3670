//! Belfry's event log, checkpoints, retention and run history, on any [`Store`].
//!
//! Events are packed into compressed blocks, and a run of blocks is indexed as one segment, so
//! neither the log nor its indexes have a key per run. The state is the latest checkpoint plus the
//! events after it.

mod append;
mod backup;
mod block;
mod checkpoint;
mod contents;
mod error;
mod history;
mod index;
mod kept;
mod keys;
mod load;
mod read;
mod retention;
mod segment;
mod space;
mod tail;
mod verify;

use std::time::Duration;

pub use backup::{BackupError, BackupItem, BackupReader, BackupWriter};
use belfry_engine::Ids;
#[cfg(doc)]
use belfry_store::Store;
use belfry_store::{Epoch, Shortage};
pub use error::JournalError;
pub use history::FinishedRuns;
use parking_lot::{Mutex, RwLock};
pub use retention::Retention;

use crate::{index::Index, kept::Kept, space::Space, tail::Tail};

const LONGEST_QUIET_TIME: Duration = Duration::from_secs(8);

/// A place in the log: the number of events before it.
pub type Position = u64;

/// One namespace's durable record, for as long as one epoch lasts.
///
/// One thread may [`append`](Self::append), one other may [`write_checkpoint`](Self::write_checkpoint)
/// and [`trim`](Self::trim), and any may read. After a failed append, drop it and load another.
pub struct Journal {
    space: Space,
    ids: Ids,
    retention: Retention,
    /// How long servers had run on this log when it was loaded. History ages by this count, so that
    /// a step of the wall clock cannot erase it.
    uptime_at_load: Duration,
    index: RwLock<Index>,
    /// Whoever takes both locks takes the index first.
    kept: RwLock<Kept>,
    /// Held by housekeeping while it deletes, and shared by copies. It comes before the other locks.
    deleting: RwLock<()>,
    tail: Mutex<Tail>,
}

impl Journal {
    /// How this store writes its ids.
    pub fn ids(&self) -> &Ids {
        &self.ids
    }

    /// The epoch under which it was loaded.
    pub fn epoch(&self) -> Epoch {
        self.space.epoch
    }

    /// See [`Store::is_shared`].
    pub fn is_shared(&self) -> bool {
        self.space.store.is_shared()
    }

    /// Fails if another journal had been loaded from a shared store when this was called. An append
    /// of any events does the same.
    pub fn confirm(&self) -> Result<(), JournalError> {
        self.space.confirm()
    }

    /// The error, unless it may have come from a later journal's changes to the store.
    pub fn unless_deposed(&self, error: JournalError) -> JournalError {
        self.space.unless_deposed(error)
    }

    /// How long housekeeping may leave a log that is not growing, if that is longer than `usual`.
    /// Only a store of one's own has a disk to watch.
    pub fn quiet_time(&self, usual: Duration) -> Duration {
        let by_age = (self.retention.age / 20).min(LONGEST_QUIET_TIME);
        if self.is_shared() { by_age.max(usual) } else { usual }
    }

    /// See [`Store::shortage`].
    pub fn shortage(&self) -> Option<Shortage> {
        self.space.store.shortage()
    }

    /// The position of the oldest event that is kept.
    pub fn start(&self) -> Position {
        self.index.read().start()
    }

    /// The position after the latest durable event.
    pub fn head(&self) -> Position {
        self.index.read().open.end
    }
}

#[cfg(test)]
mod tests;
