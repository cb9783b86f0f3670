//! The embedded store: sled in a data folder. `docs/storage.md` explains the guards around it.

mod database;
mod disk;
mod fault;
mod folder;
mod gauge;
mod layout;
mod mark;
mod periodic;
mod plan;
mod privacy;
mod recovery;
mod redo;
mod snapshot;
mod spare;
mod sync;

use std::io;
use std::ops::Range;
use std::os::unix::fs::MetadataExt;
use std::path::Path;
use std::thread;
use std::time::{Duration, Instant};

use parking_lot::{Mutex, MutexGuard, RwLock};

use self::database::{Database, Flush};
use self::fault::{Fault, contain};
use self::folder::Folder;
use self::gauge::Gauge;
use self::layout::{SEGMENT_BYTES, Space};
use crate::{Batch, Entry, Epoch, Shortage, Store, StoreError};

/// The least time between two attempts to reopen on a full disk, however many namespaces ask.
const FULL_DISK_PAUSE: Duration = Duration::from_millis(250);
/// The wait after each segment that is taken from the last of the disk. In it sled cleans once, and
/// trimming gets ahead of whatever is filling the disk.
const GROWTH_PAUSE: Duration = Duration::from_millis(500);
/// Half as much cleaning was enough to hold the file's growth to 3 MiB while 100 MiB were deleted.
const DELETED_BYTES_PER_CLEANED_PAGE: usize = 8 * 1024;

/// A [`Store`] in a folder on a local disk, for one process at a time.
pub struct SledStore {
    /// `None` after a failed attempt to reopen. Declared first, so that it closes before the folder is unlocked.
    database: RwLock<Option<Database>>,
    folder: Folder,
    gauge: Mutex<Gauge>,
    /// Until when the disk is taken to be as full as the last attempt to reopen found it.
    full_until: Mutex<Option<(Instant, io::ErrorKind)>>,
}

impl SledStore {
    /// The id of the user whose store is in this folder, if there is one in any condition.
    pub fn owner(folder: &Path) -> io::Result<Option<u32>> {
        for part in ["sled", "format"].map(|name| folder.join(name)) {
            if part.try_exists()? {
                return Ok(Some(part.metadata()?.uid()));
            }
        }
        Ok(None)
    }

    /// Durably makes a folder for its owner only, if it is missing, with no store in it yet.
    pub fn create_folder(folder: &Path) -> io::Result<()> {
        folder::create_private(&std::path::absolute(folder)?)
    }

    /// Opens a data folder and checks everything in it. A missing one is created. Either way,
    /// the data is made its owner's alone.
    ///
    /// A folder in use is refused after a few seconds' wait, in case its user is on the way out.
    pub fn open(folder: &Path) -> Result<SledStore, StoreError> {
        let open = || {
            let folder = Folder::open(folder, Database::create)?;
            let database = RwLock::new(Some(Database::open(&folder)?));
            Ok(SledStore {
                database,
                folder,
                gauge: Mutex::default(),
                full_until: Mutex::default(),
            })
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

    fn read_gauge(&self) -> MutexGuard<'_, Gauge> {
        // While the store is closed or the disk cannot be measured, the last reading stands.
        let _ = self.with_database(|database| {
            Ok(self.gauge.lock().read(&self.folder, database.live_bytes())?)
        });
        self.gauge.lock()
    }

    /// How many segments sled's file has. It adds one only when it has none to reuse.
    fn segments(&self) -> u64 {
        self.folder.data().metadata().map_or(0, |file| file.len().div_ceil(SEGMENT_BYTES as u64))
    }

    /// sled repeats a write error until it is reopened, and shows writes that the disk never took.
    fn reopen_if_failed(&self) -> Result<(), StoreError> {
        let works = |database: &Option<Database>| {
            database.as_ref().is_some_and(|database| !database.has_failed())
        };
        if works(&self.database.read()) {
            return Ok(());
        }
        let mut database = self.database.write();
        if works(&database) {
            return Ok(());
        }
        let (folder, start) = (self.folder.path(), Instant::now());
        if let Some((_, cause)) = self.full_until.lock().filter(|(until, _)| start < *until) {
            return Err(StoreError::Full { folder: folder.to_owned(), cause });
        }
        let reopened = contain(|| {
            drop(database.take());
            Database::open(&self.folder)
        });
        let reopened = reopened.map_err(|fault| fault.in_folder(folder));
        if let Err(StoreError::Full { cause, .. }) = reopened {
            let pause = start.elapsed().max(FULL_DISK_PAUSE);
            *self.full_until.lock() = Some((Instant::now() + pause, cause));
        }
        *database = Some(reopened?);
        tracing::info!(folder = %folder.display(), "reopened the store after a failed write");
        Ok(())
    }
}

impl Store for SledStore {
    fn acquire(&self, namespace: &str) -> Result<Epoch, StoreError> {
        let space = Space::of(namespace)?;
        self.reopen_if_failed()?;
        self.with_database(|database| database.acquire(&space))
    }

    fn commit(&self, namespace: &str, epoch: Epoch, batch: Batch) -> Result<(), StoreError> {
        let space = Space::of(namespace)?;
        let changes = batch.into_changes()?;
        let tight_disk = self.gauge.lock().tight_disk();
        let segments = tight_disk.filter(|disk| disk.free < disk.margin).map(|_| self.segments());
        // What sled has not flushed it may find no room for, and a start would then need that room.
        let flush = if tight_disk.is_some() { Flush::Now } else { Flush::WhenNeeded };
        self.with_database(|database| database.commit(&space, epoch, &changes, flush))?;
        if segments.is_some_and(|before| self.segments() > before) {
            thread::sleep(GROWTH_PAUSE);
        }
        Ok(())
    }

    /// sled writes in order to delete, and reuses nothing during a commit. So on a tight disk each
    /// commit deletes little, and what it has freed is collected before the next.
    fn discard(&self, namespace: &str, epoch: Epoch, keys: &[Vec<u8>]) -> Result<(), StoreError> {
        if self.read_gauge().tight_disk().is_none() {
            return self.commit(namespace, epoch, Batch::deleting(keys));
        }
        let (space, mut rest) = (Space::of(namespace)?, keys);
        while !rest.is_empty() {
            let (count, bytes) = self.with_database(|database| database.batchful(&space, rest))?;
            self.commit(namespace, epoch, Batch::deleting(&rest[..count]))?;
            self.with_database(|database| {
                database.clean(bytes.div_ceil(DELETED_BYTES_PER_CLEANED_PAGE))
            })?;
            rest = &rest[count..];
        }
        Ok(())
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

    fn shortage(&self) -> Option<Shortage> {
        self.read_gauge().shortage(&self.folder)
    }

    fn offer_room(&self, namespace: &str, bytes: u64) -> bool {
        self.read_gauge().offer(namespace, bytes)
    }
}
