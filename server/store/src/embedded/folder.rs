//! The data folder: its lock, its format and its creation.

use std::fs::{self, DirBuilder, File, TryLockError};
use std::io::{self, Write};
use std::os::unix::fs::DirBuilderExt;
use std::path::{Path, PathBuf};
use std::thread;
use std::time::{Duration, Instant};

use super::fault::Fault;
use super::mark::Mark;
use super::redo::Redo;
use crate::StoreError;

const FORMAT: u32 = 2;
const FORMAT_WITHOUT_REDO: u32 = 1;
const FORMAT_PREFIX: &str = "belfry store format ";

/// A killed process keeps its locks until the kernel has finished its last write.
const LOCK_WAIT: Duration = Duration::from_secs(3);

/// A data folder that is locked, complete and of our format.
pub(super) struct Folder {
    path: PathBuf,
    _lock: Lock,
}

impl Folder {
    /// Locks the folder. If it has no store yet, `create` makes sled's files in the directory that it is given.
    pub(super) fn open(
        path: &Path,
        create: impl FnOnce(&Path) -> Result<(), Fault>,
    ) -> Result<Folder, Fault> {
        let path = std::path::absolute(path)?;
        create_private(&path)?;
        let folder = Folder { _lock: Lock::wait(&path, &path, || ())?, path };

        // sled's files get their name only once they are whole and the format file exists. So a kill at any
        // step leaves a state that can be told apart from a store with a part deleted.
        let (sled, unfinished) = (folder.sled(), folder.unnamed_sled());
        if folder.read_format()?.is_none() {
            if sled.try_exists()? {
                return Err(Fault::damaged("the file `format` is missing"));
            }
            remove_if_there(&unfinished)?;
            create_private(&unfinished)?;
            create(&unfinished)?;
            sync_all_in(&unfinished)?;
            Mark::create(&folder.mark())?;
            folder.add_redo()?;
        }
        if !sled.try_exists()? {
            if unfinished.try_exists()? {
                fs::rename(&unfinished, &sled)?;
            } else if folder.discarded_sled().try_exists()? && folder.spare_sled().try_exists()? {
                // The copy had been synced, and was about to be put back.
                fs::rename(folder.spare_sled(), &sled)?;
            }
        }
        sync(&folder.path)?;
        Ok(folder)
    }

    pub(super) fn path(&self) -> &Path {
        &self.path
    }

    pub(super) fn sled(&self) -> PathBuf {
        self.path.join("sled")
    }

    /// Where a set of sled's files is put together.
    pub(super) fn unnamed_sled(&self) -> PathBuf {
        self.path.join("sled.new")
    }

    /// A whole copy of sled's files, from before they were opened.
    pub(super) fn spare_sled(&self) -> PathBuf {
        self.path.join("sled.spare")
    }

    /// Where a set of sled's files goes to be deleted.
    pub(super) fn discarded_sled(&self) -> PathBuf {
        self.path.join("sled.old")
    }

    /// The file that holds all of sled's data.
    pub(super) fn data(&self) -> PathBuf {
        self.sled().join("db")
    }

    pub(super) fn mark(&self) -> PathBuf {
        self.path.join("high-water")
    }

    pub(super) fn redo(&self) -> PathBuf {
        self.path.join("redo")
    }

    pub(super) fn has_redo(&self) -> Result<bool, Fault> {
        Ok(self.read_format()? != Some(FORMAT_WITHOUT_REDO))
    }

    /// Completes a new folder, or upgrades an old one.
    pub(super) fn add_redo(&self) -> io::Result<()> {
        Redo::create(&self.redo())?;
        sync(&self.path)?;
        self.write_format()
    }

    /// Readies sled's files to be opened. `meanwhile` is called while an earlier user still has them.
    pub(super) fn prepare_sled(&self, meanwhile: impl Fn()) -> Result<(), Fault> {
        let data = self.data();
        if !data.try_exists()? {
            return Err(Fault::damaged("the file `sled/db` is missing"));
        }
        // sled locks this file without waiting, and its threads let go of it a little after it closes.
        drop(Lock::wait(&data, &self.path, meanwhile)?);

        // sled would take a snapshot that it was killed while writing for its latest (guard 3).
        for entry in fs::read_dir(self.sled())? {
            let path = entry?.path();
            if path.extension().is_some_and(|extension| extension == "generating") {
                fs::remove_file(path)?;
            }
        }
        // A killed server's last write may be in the system's cache only, and must not be built upon there.
        Ok(sync(&data)?)
    }

    fn read_format(&self) -> Result<Option<u32>, Fault> {
        let bytes = match fs::read(self.path.join("format")) {
            Err(error) if error.kind() == io::ErrorKind::NotFound => return Ok(None),
            other => other?,
        };
        let text = String::from_utf8_lossy(&bytes);
        match text.lines().next().and_then(|line| line.strip_prefix(FORMAT_PREFIX)?.parse().ok()) {
            Some(found @ FORMAT_WITHOUT_REDO..=FORMAT) => Ok(Some(found)),
            Some(found) if found > FORMAT => {
                Err(StoreError::NewerFormat { folder: self.path.clone(), found, supported: FORMAT }
                    .into())
            }
            _ => Err(Fault::damaged(format!(
                "the file `format` should read `{FORMAT_PREFIX}{FORMAT}`"
            ))),
        }
    }

    fn write_format(&self) -> io::Result<()> {
        let unfinished = self.path.join("format.new");
        let mut file = File::create(&unfinished)?;
        writeln!(file, "{FORMAT_PREFIX}{FORMAT}")?;
        file.sync_all()?;
        fs::rename(unfinished, self.path.join("format"))?;
        sync(&self.path)
    }
}

/// An exclusive lock, which ends with the process. Child processes do not inherit it.
struct Lock(File);

impl Lock {
    fn wait(path: &Path, folder: &Path, meanwhile: impl Fn()) -> Result<Lock, Fault> {
        let file = File::open(path)?;
        let deadline = Instant::now() + LOCK_WAIT;
        loop {
            match file.try_lock() {
                Ok(()) => return Ok(Lock(file)),
                Err(TryLockError::Error(error)) => return Err(error.into()),
                Err(TryLockError::WouldBlock) if Instant::now() >= deadline => {
                    return Err(StoreError::InUse { folder: folder.to_owned() }.into());
                }
                Err(TryLockError::WouldBlock) => {
                    meanwhile();
                    thread::sleep(Duration::from_millis(2));
                }
            }
        }
    }
}

impl Drop for Lock {
    /// Closing is not enough: a child that is just being started shares the descriptor until its `exec`.
    fn drop(&mut self) {
        let _ = self.0.unlock();
    }
}

/// Durably creates a directory and its missing parents, for their owner only.
pub(super) fn create_private(path: &Path) -> io::Result<()> {
    let missing = path.ancestors().take_while(|directory| !directory.exists()).count();
    DirBuilder::new().recursive(true).mode(0o700).create(path)?;
    path.ancestors().skip(1).take(missing).try_for_each(sync)
}

pub(super) fn remove_if_there(directory: &Path) -> io::Result<()> {
    if directory.try_exists()? { fs::remove_dir_all(directory) } else { Ok(()) }
}

/// Syncs a directory and what is in it. sled syncs neither its `conf` nor the names of its files.
pub(super) fn sync_all_in(directory: &Path) -> io::Result<()> {
    for entry in fs::read_dir(directory)? {
        sync(&entry?.path())?;
    }
    sync(directory)
}

pub(super) fn sync(path: &Path) -> io::Result<()> {
    File::open(path)?.sync_all()
}
