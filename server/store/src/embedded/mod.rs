//! The embedded store: sled in a data folder. `docs/storage.md` explains the guards around it.

mod database;
mod fault;
mod folder;
mod layout;
mod mark;
mod plan;
mod recovery;
mod snapshot;
mod sync;
mod waker;

use std::ops::Range;
use std::path::Path;

use parking_lot::RwLock;

use self::database::Database;
use self::fault::{Fault, contain};
use self::folder::Folder;
use self::layout::Space;
use crate::{Batch, Entry, Epoch, Store, StoreError};

/// A [`Store`] in a folder on a local disk, for one process at a time.
pub struct SledStore {
    /// `None` after a failed attempt to reopen. Declared first, so that it closes before the folder is unlocked.
    database: RwLock<Option<Database>>,
    folder: Folder,
}

impl SledStore {
    /// Opens a data folder and checks everything in it. A missing one is created, for its owner only.
    ///
    /// A folder in use is refused after a few seconds' wait, in case its user is on the way out.
    pub fn open(folder: &Path) -> Result<SledStore, StoreError> {
        let open = || {
            let folder = Folder::open(folder, Database::create)?;
            Ok(SledStore { database: RwLock::new(Some(Database::open(&folder)?)), folder })
        };
        contain(open).map_err(|fault| fault.in_folder(folder))
    }

    fn with_database<T>(
        &self,
        action: impl FnOnce(&Database) -> Result<T, Fault>,
    ) -> Result<T, StoreError> {
        let database = self.database.read();
        let database = database.as_ref().ok_or(StoreError::Closed)?;
        contain(|| action(database)).map_err(|fault| fault.in_folder(self.folder.path()))
    }

    /// sled repeats a write error until it is reopened, and shows writes that the disk never took.
    fn reopen_if_failed(&self) -> Result<(), Fault> {
        let works = |database: &Option<Database>| {
            database.as_ref().is_some_and(|database| !database.has_failed())
        };
        if works(&self.database.read()) {
            return Ok(());
        }
        let mut database = self.database.write();
        if !works(&database) {
            drop(database.take());
            *database = Some(Database::open(&self.folder)?);
            tracing::info!(folder = %self.folder.path().display(), "reopened the store after a failed write");
        }
        Ok(())
    }
}

impl Store for SledStore {
    fn acquire(&self, namespace: &str) -> Result<Epoch, StoreError> {
        let space = Space::of(namespace)?;
        contain(|| self.reopen_if_failed()).map_err(|fault| fault.in_folder(self.folder.path()))?;
        self.with_database(|database| database.acquire(&space))
    }

    fn commit(&self, namespace: &str, epoch: Epoch, batch: Batch) -> Result<(), StoreError> {
        let space = Space::of(namespace)?;
        let changes = batch.into_changes()?;
        self.with_database(|database| database.commit(&space, epoch, &changes))
    }

    fn get(&self, namespace: &str, key: &[u8]) -> Result<Option<Vec<u8>>, StoreError> {
        let key = Space::of(namespace)?.key(key);
        self.with_database(|database| database.read(|snapshot| snapshot.get(&key)))
    }

    fn scan(
        &self,
        namespace: &str,
        range: Range<&[u8]>,
        max_bytes: usize,
    ) -> Result<Vec<Entry>, StoreError> {
        let space = Space::of(namespace)?;
        self.with_database(|database| {
            database.read(|snapshot| snapshot.scan(&space, &range, max_bytes))
        })
    }

    fn keys(
        &self,
        namespace: &str,
        range: Range<&[u8]>,
        limit: usize,
    ) -> Result<Vec<Vec<u8>>, StoreError> {
        let space = Space::of(namespace)?;
        self.with_database(|database| {
            database.read(|snapshot| snapshot.keys(&space, &range, limit))
        })
    }
}
