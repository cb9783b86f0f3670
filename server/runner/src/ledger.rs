//! What `belfry up` keeps beside its store, to take over from itself after a crash.

use std::{
    fs::{self, DirBuilder, File, TryLockError},
    io::{self, Write},
    os::unix::fs::{DirBuilderExt, OpenOptionsExt},
    path::{Path, PathBuf},
    sync::Arc,
    thread,
};

use uuid::Uuid;

use crate::supervisor::{protocol::now, record};

const NAME_FILE: &str = "worker-name";
const RECORD_EXTENSION: &str = "running";

/// A folder with a worker's name, which no other worker has, and a record of each running command.
/// Only one process can have it open.
#[derive(Clone, Debug)]
pub struct Ledger {
    folder: PathBuf,
    worker_name: String,
    _lock: Arc<File>,
}

impl Ledger {
    /// Opens the folder, or creates it.
    pub fn open(folder: &Path) -> io::Result<Self> {
        let folder = std::path::absolute(folder)?;
        DirBuilder::new().recursive(true).mode(0o700).create(&folder)?;
        let lock = File::open(&folder)?;
        lock.try_lock().map_err(|error| match error {
            TryLockError::WouldBlock => io::Error::other("another `belfry up` is using it"),
            TryLockError::Error(error) => error,
        })?;
        let path = folder.join(NAME_FILE);
        let mut worker_name = match fs::read(&path) {
            Ok(name) => String::from_utf8_lossy(&name).trim().to_owned(),
            Err(error) if error.kind() == io::ErrorKind::NotFound => String::new(),
            Err(error) => return Err(error),
        };
        if worker_name.is_empty() {
            worker_name = format!("up-{:016x}", Uuid::new_v4().as_u64_pair().1);
            let mut file =
                File::options().write(true).create(true).truncate(true).mode(0o600).open(&path)?;
            file.write_all(worker_name.as_bytes())?;
            file.sync_all()?;
            File::open(&folder)?.sync_all()?;
        }
        Ok(Self { folder, worker_name, _lock: Arc::new(lock) })
    }

    /// The name of every worker that has used this folder.
    pub fn worker_name(&self) -> &str {
        &self.worker_name
    }

    /// Ends the commands that earlier workers left running, which can take some seconds. Returns
    /// the records of those that may have survived.
    pub fn end_old_commands(&self) -> io::Result<Vec<PathBuf>> {
        let mut paths = Vec::new();
        for entry in fs::read_dir(&self.folder)? {
            paths.push(entry?.path());
        }
        paths.retain(|path| path.extension().is_some_and(|found| found == RECORD_EXTENSION));

        // Side by side, so that each command has the whole time between SIGTERM and SIGKILL.
        let start_time = now();
        let gone: Vec<_> = thread::scope(|scope| {
            let settle = |path| scope.spawn(move || record::settle(path, start_time));
            let threads: Vec<_> = paths.iter().map(PathBuf::as_path).map(settle).collect();
            threads.into_iter().map(|thread| matches!(thread.join(), Ok(Ok(true)))).collect()
        });
        Ok(paths.into_iter().zip(gone).filter(|(_, gone)| !gone).map(|(path, _)| path).collect())
    }

    pub(crate) fn new_record_path(&self) -> PathBuf {
        self.folder.join(format!("{}.{RECORD_EXTENSION}", Uuid::new_v4().simple()))
    }
}
