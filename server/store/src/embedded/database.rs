//! One opening of sled: its commits, and reads beside them.

use std::collections::HashMap;
use std::path::Path;
use std::sync::atomic::Ordering::SeqCst;
use std::sync::atomic::{AtomicBool, AtomicU64};
use std::time::Duration;

use parking_lot::{Mutex, MutexGuard};

use super::fault::{Fault, contain};
use super::folder::{Folder, sync_all_in};
use super::layout::{
    FIRST_SPACER_KEY, Head, SEGMENT_BYTES, Space, TALLY_KEY, Tally, spacer_keys, take,
};
use super::mark::Mark;
use super::periodic::Periodic;
use super::plan::Plan;
use super::privacy::keep_private;
use super::recovery::recover;
use super::redo::Redo;
use super::snapshot::{Snapshot, reclaim, reclaim_after};
use super::spare::sparing_damaged_files;
use super::sync::syncs;
use crate::batch::Changes;
use crate::{BATCH_FULL_BYTES, Epoch, StoreError};

/// Reads are mostly of what was just written, and the system's cache holds the rest.
const CACHE_BYTES: u64 = 16 * 1024 * 1024;
/// sled rewrites a node after this many changes to it.
const CHANGES_PER_REWRITE: usize = 10;

pub(super) struct Database {
    sled: sled::Db,
    _waker: Periodic,
    /// Held from a commit's epoch check until it is durable.
    writer: Mutex<Writer>,
    /// The version that is on disk. Readers skip later values.
    durable: AtomicU64,
    /// A version within the latest commit to delete or replace a value, set before it does so.
    last_removal: AtomicU64,
    live_bytes: AtomicU64,
    failed: AtomicBool,
}

/// When a commit's writes leave sled's buffer. Until then they are durable in the redo log.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Flush {
    Now,
    WhenNeeded,
}

struct Writer {
    tally: Tally,
    mark: Mark,
    redo: Redo,
    /// The epochs that have been looked up so far.
    epochs: HashMap<String, Epoch>,
}

impl Database {
    /// Makes an empty database in `directory`.
    pub(super) fn create(directory: &Path) -> Result<(), Fault> {
        let sled = config(directory).open()?;
        for key in spacer_keys() {
            sled.insert(key, &[])?;
        }
        sled.insert(TALLY_KEY, Tally::default().encode())?;
        sled.flush()?;
        Ok(())
    }

    /// Recovers the folder's database, and proves that it is whole and that its writes are durable.
    pub(super) fn open(folder: &Folder) -> Result<Database, Fault> {
        folder.prepare_sled(reclaim)?;
        let (mark, marked_version) = Mark::open(&folder.mark())?;
        sparing_damaged_files(folder, || Database::recover(folder, mark, marked_version))
    }

    fn recover(folder: &Folder, mark: Mark, marked_version: u64) -> Result<Database, Fault> {
        let config = config(&folder.sled());
        let sled = config.open()?;
        let waker = start_waker(config, sled.clone())?;
        // sled makes files only as it opens, and by the umask.
        keep_private(folder.path())?;
        sync_all_in(&folder.sled())?;
        let opened = folder.has_redo()?.then(|| Redo::open(&folder.redo())).transpose()?;
        let (redo, recent) = opened.unzip();
        let (tally, live_bytes) = recover(&sled, recent.unwrap_or_default(), marked_version)?;
        // Only now, so that an old folder which is refused still opens with its own release.
        let redo = match redo {
            Some(redo) => redo,
            None => folder.add_redo().map(|()| Redo::open(&folder.redo()))??.0,
        };

        let database = Database {
            sled,
            _waker: waker,
            writer: Mutex::new(Writer { tally, mark, redo, epochs: HashMap::new() }),
            durable: AtomicU64::new(tally.version),
            last_removal: AtomicU64::new(0),
            live_bytes: AtomicU64::new(live_bytes),
            failed: AtomicBool::new(false),
        };
        if !syncs(|| database.write(&mut *database.writer()?, [], Flush::Now).map(drop))? {
            return Err(StoreError::NotDurable.into());
        }
        Ok(database)
    }

    pub(super) fn has_failed(&self) -> bool {
        self.failed.load(SeqCst)
    }

    /// The size of all values.
    pub(super) fn live_bytes(&self) -> u64 {
        self.live_bytes.load(SeqCst)
    }

    pub(super) fn acquire(&self, space: &Space) -> Result<Epoch, Fault> {
        let mut writer = self.writer()?;
        let epoch = Epoch(self.epoch(&mut writer, space)?.map_or(1, |last| last.0 + 1));
        let change = (space.epoch_key(), Some(&epoch.0.to_be_bytes()[..]));
        self.write(&mut writer, [change], Flush::Now)?;
        writer.epochs.insert(space.name().to_owned(), epoch);
        Ok(epoch)
    }

    pub(super) fn commit(
        &self,
        space: &Space,
        epoch: Epoch,
        changes: &Changes,
        flush: Flush,
    ) -> Result<(), Fault> {
        let mut writer = self.writer()?;
        if self.epoch(&mut writer, space)? != Some(epoch) {
            return Err(StoreError::Deposed.into());
        }
        if !changes.is_empty() {
            let changes = changes.iter().map(|(key, value)| (space.key(key), value.as_deref()));
            let writes = self.write(&mut writer, changes, flush)?;
            drop(writer);
            reclaim_after(writes);
        }
        Ok(())
    }

    /// How many of the first keys it takes for their values to fill a batch, and the size of those.
    pub(super) fn batchful(
        &self,
        space: &Space,
        keys: &[Vec<u8>],
    ) -> Result<(usize, usize), Fault> {
        self.check_open()?;
        let (mut count, mut bytes) = (0, 0);
        while count < keys.len() && bytes < BATCH_FULL_BYTES {
            if let Some(record) = self.sled.get(space.key(&keys[count]))? {
                bytes += Head::decode(&record)?.0.length;
            }
            count += 1;
        }
        Ok((count, bytes))
    }

    /// Has sled move up to this many pages out of nearly empty segments, so that it can reuse them
    /// (guard 7). It has no call for that, but moves one whenever it rewrites a node.
    pub(super) fn clean(&self, pages: usize) -> Result<(), Fault> {
        let writer = self.writer()?;
        self.or_fail(|| {
            for change in (0..pages * CHANGES_PER_REWRITE).rev() {
                // A write that changes nothing is skipped. The last leaves the spacer empty again.
                self.sled.insert(FIRST_SPACER_KEY, &[0u8][..change % 2])?;
            }
            Ok(())
        })?;
        drop(writer);
        reclaim();
        Ok(())
    }

    /// Reads the latest durable state. It holds up no commit, unless a removal gets in its way: then it reads
    /// again between two commits.
    pub(super) fn read<T>(&self, read: impl Fn(&Snapshot) -> Result<T, Fault>) -> Result<T, Fault> {
        self.check_open()?;
        let snapshot = self.snapshot();
        let mut result = read(&snapshot);
        if self.last_removal.load(SeqCst) > snapshot.version {
            let _no_commits = self.writer()?;
            result = read(&self.snapshot());
        }
        reclaim_after(1);
        result
    }

    fn snapshot(&self) -> Snapshot<'_> {
        Snapshot { tree: &self.sled, version: self.durable.load(SeqCst) }
    }

    fn check_open(&self) -> Result<(), StoreError> {
        if self.has_failed() { Err(StoreError::Closed) } else { Ok(()) }
    }

    fn writer(&self) -> Result<MutexGuard<'_, Writer>, StoreError> {
        let writer = self.writer.lock();
        self.check_open().map(|()| writer)
    }

    fn epoch(&self, writer: &mut Writer, space: &Space) -> Result<Option<Epoch>, Fault> {
        if let Some(epoch) = writer.epochs.get(space.name()) {
            return Ok(Some(*epoch));
        }
        let stored = self.or_fail(|| self.snapshot().get(&space.epoch_key()))?;
        stored.map(|bytes| Ok(Epoch(u64::from_be_bytes(take(&mut &bytes[..])?)))).transpose()
    }

    /// Durably applies changes to distinct keys, all at once. Returns how many writes sled took.
    fn write<'a>(
        &self,
        writer: &mut Writer,
        changes: impl IntoIterator<Item = (Vec<u8>, Option<&'a [u8]>)>,
        flush: Flush,
    ) -> Result<usize, Fault> {
        self.or_fail(|| {
            let mut live_bytes = self.live_bytes();
            let plan = Plan::new(&self.sled, changes, &mut writer.tally, &mut live_bytes)?;
            let writes = plan.writes();
            if plan.removes() {
                self.last_removal.store(plan.after + 1, SeqCst);
            }
            self.live_bytes.store(live_bytes, SeqCst);
            if flush == Flush::WhenNeeded && writer.redo.add(&plan)? {
                plan.apply(&self.sled)?;
            } else {
                plan.apply_whole(&self.sled)?;
                self.sled.flush()?;
                writer.redo.start_again();
            }
            self.durable.store(writer.tally.version, SeqCst);
            writer.mark.write(writer.tally.version)?;
            Ok(writes)
        })
    }

    /// Runs a step of a write. If it goes wrong in any way, this opening of sled is not used again.
    fn or_fail<T>(&self, step: impl FnOnce() -> Result<T, Fault>) -> Result<T, Fault> {
        contain(step).inspect_err(|_| self.failed.store(true, SeqCst))
    }
}

/// On one of its paths, sled notes a write error without waking the flush that waits for that write. Any
/// further attempt to write does wake it, so this makes one.
fn start_waker(config: sled::Config, sled: sled::Db) -> std::io::Result<Periodic> {
    Periodic::start("store-waker", Duration::from_millis(500), move || {
        if config.global_error().is_err() {
            // This fails with the same error, and writes nothing.
            let _ = sled.insert(b"wake", &[]);
        }
    })
}

/// sled's background flusher stays on, since it also cleans segments.
fn config(directory: &Path) -> sled::Config {
    sled::Config::new().path(directory).cache_capacity(CACHE_BYTES).segment_size(SEGMENT_BYTES)
}
