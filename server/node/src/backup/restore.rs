//! Filling a data folder or a database from a backup.

use std::{
    fs::{self, File},
    io,
    path::{Path, PathBuf},
    sync::Arc,
    time::Duration,
};

use belfry_journal::{BackupItem, JournalError};
use belfry_store::{
    Batch, Epoch, SledStore, Store,
    postgres::{PostgresStore, PostgresUrl},
};
use jiff::{SignedDuration, Timestamp};

use super::{
    Error, NamespaceSummary, check_file,
    verify::{each_namespace, idle_engine, read_file},
};

/// A file that is in the folder from before its store is made until the restore is whole.
const MARK: &str = "restoring";
/// The clocks of two sound machines may differ by this much.
const CLOCK_SKEW: SignedDuration = SignedDuration::from_mins(1);

/// How a restored server is to begin.
#[derive(Clone, Copy, Debug, Default)]
pub struct RestoreOptions {
    /// How long exclusive runs wait. By default, the longest lease that the namespace has seen.
    pub exclusive_wait: Option<Duration>,
    /// Lets no run start in a namespace until it is resumed.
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
    let in_folder = |cause| Error::Folder(folder.into(), cause);
    if !is_empty(folder).map_err(in_folder)? {
        return Err(Error::NotEmpty(folder.into()));
    }
    let backup_time = check(backup)?;
    SledStore::create_folder(folder).map_err(in_folder)?;
    change_mark(folder, |mark| File::create_new(mark).map(drop)).map_err(in_folder)?;
    let restored = fill(Arc::new(SledStore::open(folder)?), backup, backup_time, options)?;
    change_mark(folder, fs::remove_file).map_err(in_folder)?;
    Ok(restored)
}

/// Like [`restore`], into a schema that is missing, or that no node has used.
pub fn restore_to_database(
    backup: &Path,
    url: &PostgresUrl,
    options: RestoreOptions,
) -> Result<Restored, Error> {
    let backup_time = check(backup)?;
    let store = Arc::new(PostgresStore::open(url)?);
    if !store.begin_restore()? {
        return Err(Error::SchemaNotEmpty(url.schema().into()));
    }
    let restored = fill(store.clone(), backup, backup_time, options)?;
    store.end_restore()?;
    Ok(restored)
}

fn check(backup: &Path) -> Result<Timestamp, Error> {
    let time = check_file(backup)?;
    let is_ahead = time.duration_since(Timestamp::now()) > CLOCK_SKEW;
    if is_ahead { Err(Error::ClockBehind(time)) } else { Ok(time) }
}

fn fill(
    store: Arc<dyn Store>,
    backup: &Path,
    backup_time: Timestamp,
    options: RestoreOptions,
) -> Result<Restored, Error> {
    unpack(backup, &*store)?;
    let mut exclusive_wait = Duration::ZERO;
    let namespaces = each_namespace(&store, |mut journal, state| {
        journal.retag(&state, fastrand::u32(..))?;
        let mut engine = idle_engine(&journal, state);
        let wait = engine.note_restore(backup_time.as_microsecond(), options.exclusive_wait);
        exclusive_wait = exclusive_wait.max(wait);
        if options.paused {
            engine.pause_after_restore();
        }
        let output = engine.take_output();
        journal.append(&output.events, output.chunks, Duration::ZERO)
    })?;
    Ok(Restored { backup_time, namespaces, exclusive_wait })
}

/// Whether a restore into this folder has begun and not ended.
pub(crate) fn is_unfinished(folder: &Path) -> bool {
    folder.join(MARK).exists()
}

fn change_mark(folder: &Path, change: impl FnOnce(PathBuf) -> io::Result<()>) -> io::Result<()> {
    change(folder.join(MARK))?;
    File::open(folder)?.sync_all()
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
