//! Checking a backup or a data folder, with no server.

use std::{fs::File, io::BufReader, path::Path, sync::Arc};

use belfry_engine::{Engine, Micros, Now, Settings, State};
use belfry_journal::{BackupError, BackupItem, BackupReader, Journal, JournalError, Retention};
use belfry_store::{SledStore, Store};

use super::{Error, restore};
use crate::{Config, catalog::Contents, driver::wall_time};

/// What a namespace holds.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct NamespaceSummary {
    /// Its name.
    pub name: String,
    /// How many jobs it has.
    pub jobs: u64,
    /// How many of its runs are waiting, running or held.
    pub unfinished_runs: u64,
}

/// Checks that a file is as the server wrote it, and returns when that was.
pub fn check_file(path: &Path) -> Result<jiff::Timestamp, Error> {
    let time = read_file(path, |_| Ok(()))?;
    jiff::Timestamp::from_microsecond(time)
        .map_err(|_| Error::File { path: path.into(), cause: BackupError::NotABackup })
}

/// Checks that a backup can be restored, by unpacking it into a temporary folder.
pub fn verify_backup(path: &Path) -> Result<Vec<NamespaceSummary>, Error> {
    let folder = tempfile::tempdir().map_err(|cause| Error::Folder(std::env::temp_dir(), cause))?;
    let store: Arc<dyn Store> = Arc::new(SledStore::open(&folder.path().join("data"))?);
    restore::unpack(path, &*store)?;
    each_namespace(&store, start_engine)
}

/// Checks all that is in the data folder of a server that is not running. Like a start, this
/// clears away what a crash has left unfinished.
pub fn verify_folder(path: &Path) -> Result<Vec<NamespaceSummary>, Error> {
    if restore::is_unfinished(path) {
        return Err(Error::Unfinished);
    }
    let owner = SledStore::owner(path).map_err(|cause| Error::Folder(path.into(), cause))?;
    if owner.ok_or_else(|| Error::NoStore(path.into()))? != rustix::process::geteuid().as_raw() {
        return Err(Error::NotOwner(path.into()));
    }
    let store: Arc<dyn Store> = Arc::new(SledStore::open(path)?);
    each_namespace(&store, start_engine)
}

/// Gives `take` each item of a backup, and returns the backup's time.
pub(super) fn read_file(
    path: &Path,
    mut take: impl FnMut(BackupItem) -> Result<(), Error>,
) -> Result<Micros, Error> {
    let in_file = |cause| Error::File { path: path.into(), cause };
    let file = File::open(path).map_err(|cause| in_file(cause.into()))?;
    let mut reader = BackupReader::new(BufReader::new(file)).map_err(in_file)?;
    while let Some(item) = reader.read().map_err(in_file)? {
        take(item)?;
    }
    Ok(reader.time())
}

/// Loads and checks each namespace, and then gives it to `change`.
pub(super) fn each_namespace(
    store: &Arc<dyn Store>,
    mut change: impl FnMut(Journal, State) -> Result<(), JournalError>,
) -> Result<Vec<NamespaceSummary>, Error> {
    let Config { retention_age: age, retention_bytes: bytes, .. } = Config::default();
    let mut check = |name: &str| {
        let (journal, state) =
            Journal::load(store.clone(), name, Retention { age, bytes }, fastrand::u32(..))?;
        journal.verify(&state)?;
        let (jobs, unfinished_runs) = state.counts();
        change(journal, state)?;
        Ok(NamespaceSummary { name: name.into(), jobs, unfinished_runs })
    };
    let contents = Contents::read(&**store)?;
    let names = contents.live_namespaces().map(|(name, _)| name);
    names.map(|name| check(name).map_err(|cause| Error::InNamespace(name.into(), cause))).collect()
}

fn start_engine(journal: Journal, state: State) -> Result<(), JournalError> {
    idle_engine(&journal, state);
    Ok(())
}

/// An engine that is never ticked, and so fires nothing.
pub(super) fn idle_engine(journal: &Journal, state: State) -> Engine {
    let settings = Settings { ids: journal.ids().clone(), memory_budget_bytes: u64::MAX };
    Engine::new(state, settings, jiff::tz::db(), Now { wall: wall_time(), steady: 0 })
}

/// Whether this is a backup of any format, whole or not.
pub fn starts_as_backup(input: impl std::io::BufRead) -> bool {
    !matches!(BackupReader::new(input), Err(BackupError::NotABackup | BackupError::Io(_)))
}
