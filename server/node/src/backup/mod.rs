//! Backups of a whole server: taking one, restoring it, and checking one or a data folder.

mod restore;
mod take;
mod verify;

use std::{io, path::PathBuf};

use belfry_journal::{BackupError, JournalError};
use belfry_store::StoreError;
pub(crate) use restore::is_unfinished;
pub use restore::{RestoreOptions, Restored, restore, restore_to_database};
pub(crate) use take::{Source, stream};
pub use verify::{NamespaceSummary, check_file, starts_as_backup, verify_backup, verify_folder};

/// Why a backup or a data folder cannot be used.
#[derive(Debug, thiserror::Error)]
pub enum Error {
    /// The file is not a whole backup.
    #[error("cannot use {}: {cause}", path.display())]
    File {
        /// The file.
        path: PathBuf,
        /// What is wrong with it.
        cause: BackupError,
    },
    /// What is stored cannot be read, or the store cannot be written.
    #[error(transparent)]
    Data(#[from] JournalError),
    /// The same, within one namespace.
    #[error("in the namespace {0:?}, {1}")]
    InNamespace(String, JournalError),
    /// A restore never replaces anything.
    #[error("{} is not empty. Move it aside, or restore into another folder", .0.display())]
    NotEmpty(PathBuf),
    /// Nor does it in a database.
    #[error(
        "the schema {0:?} is in use, or holds data or an unfinished restore. Drop it, or name \
         another with `?schema=NAME` in the URL"
    )]
    SchemaNotEmpty(String),
    /// There is nothing to check.
    #[error("{} is not a Belfry data folder", .0.display())]
    NoStore(PathBuf),
    /// Opening the store replaces files, which its owner could then not read.
    #[error("{} belongs to another user; check it as that user", .0.display())]
    NotOwner(PathBuf),
    /// The store holds only a part of a backup.
    #[error(
        "a restore into this store did not finish. Delete its folder or schema, and restore again"
    )]
    Unfinished,
    /// Fences follow the clock, and could repeat.
    #[error(
        "the backup was made at {0}, which by this machine's clock is yet to come; put it right"
    )]
    ClockBehind(jiff::Timestamp),
    /// The system refused to list or make a folder.
    #[error("cannot use {}: {}", .0.display(), .1)]
    Folder(PathBuf, io::Error),
}

impl From<StoreError> for Error {
    fn from(error: StoreError) -> Self {
        Self::Data(error.into())
    }
}
