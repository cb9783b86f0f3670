//! Making a data folder from a backup.

use std::{fs, io, path::Path, sync::Arc, time::Duration};

use belfry_engine::PauseRequest;
use belfry_journal::{BackupItem, JournalError};
use belfry_proto::v1 as api;
use belfry_store::{Batch, Epoch, SledStore, Store, StoreError};
use jiff::{SignedDuration, Timestamp};

use super::{
    Error, NamespaceSummary, check_file,
    verify::{each_namespace, idle_engine, read_file},
};

/// A key that is in the store from the start of a restore to its end.
const MARK_SPACE: &str = "_restore";
const MARK: &[u8] = b"unfinished";
/// The clocks of two sound machines may differ by this much.
const CLOCK_SKEW: SignedDuration = SignedDuration::from_mins(1);

/// How a restored server is to begin.
#[derive(Clone, Copy, Debug, Default)]
pub struct RestoreOptions {
    /// How long exclusive runs wait. By default, the longest lease that the namespace has seen.
    pub exclusive_wait: Option<Duration>,
    /// Pauses every namespace.
    pub paused: bool,
}

/// What a restore has made.
#[derive(Debug)]
pub struct Restored {
    /// When the backup was begun.
    pub backup_time: Timestamp,
    /// Its namespaces.
    pub namespaces: Vec<NamespaceSummary>,
    /// The longest that exclusive runs will wait in any of them.
    pub exclusive_wait: Duration,
}

/// Restores a backup into a folder that is empty or missing. If this is cut short, no server will
/// start on what it leaves.
pub fn restore(backup: &Path, folder: &Path, options: RestoreOptions) -> Result<Restored, Error> {
    if !is_empty(folder).map_err(|cause| Error::Folder(folder.into(), cause))? {
        return Err(Error::NotEmpty(folder.into()));
    }
    let backup_time = check_file(backup)?;
    if backup_time.duration_since(Timestamp::now()) > CLOCK_SKEW {
        return Err(Error::ClockBehind(backup_time));
    }

    let store: Arc<dyn Store> = Arc::new(SledStore::open(folder)?);
    set_mark(&*store, |batch| batch.put(MARK.to_vec(), Vec::new()))?;
    unpack(backup, &*store)?;
    let mut exclusive_wait = Duration::ZERO;
    let namespaces = each_namespace(&store, |mut journal, state| {
        journal.retag(&state, fastrand::u32(..))?;
        let mut engine = idle_engine(&journal, state)?;
        let wait = engine.note_restore(backup_time.as_microsecond(), options.exclusive_wait);
        exclusive_wait = exclusive_wait.max(wait);
        if options.paused {
            let note = "restored from a backup".into();
            let request = api::PauseTriggerRequest { namespace: true, note, ..Default::default() };
            let request = PauseRequest::pause(request).expect("the request is valid");
            engine.set_paused(request).expect("a namespace can always be paused");
        }
        let output = engine.take_output();
        journal.append(&output.events, output.chunks, Duration::ZERO)
    })?;
    set_mark(&*store, |batch| batch.delete(MARK.to_vec()))?;
    Ok(Restored { backup_time, namespaces, exclusive_wait })
}

/// Whether a restore into this store began and did not end.
pub(crate) fn is_unfinished(store: &dyn Store) -> Result<bool, JournalError> {
    Ok(store.get(MARK_SPACE, MARK)?.is_some())
}

fn set_mark(store: &dyn Store, change: impl FnOnce(&mut Batch)) -> Result<(), StoreError> {
    let mut batch = Batch::default();
    change(&mut batch);
    store.commit(MARK_SPACE, store.acquire(MARK_SPACE)?, batch)
}

fn is_empty(folder: &Path) -> io::Result<bool> {
    match fs::read_dir(folder) {
        Err(error) if error.kind() == io::ErrorKind::NotFound => Ok(true),
        // The top of a new file system is as good as empty.
        entries => Ok(entries?.all(|entry| entry.is_ok_and(|it| it.file_name() == "lost+found"))),
    }
}

/// Writes a backup's entries to a store.
pub(super) fn unpack(backup: &Path, store: &dyn Store) -> Result<(), Error> {
    let mut space: Option<(String, Epoch)> = None;
    let mut batch = Batch::default();
    let commit = |space: &Option<(String, Epoch)>, batch: &mut Batch| match space {
        Some((name, epoch)) => Ok(store.commit(name, *epoch, std::mem::take(batch))?),
        None if batch.is_empty() => Ok(()),
        None => Err(JournalError::Damaged("the backup has entries of no namespace".into())),
    };
    read_file(backup, |item| {
        match item {
            BackupItem::Space(name) => {
                commit(&space, &mut batch)?;
                let epoch = store.acquire(&name)?;
                space = Some((name, epoch));
            }
            BackupItem::Entry(key, value) => batch.put(key, value),
        }
        if batch.is_full() {
            commit(&space, &mut batch)?;
        }
        Ok(())
    })?;
    Ok(commit(&space, &mut batch)?)
}
