//! What can go wrong, and what to do about it.

use std::io;
use std::path::PathBuf;

/// Why a store could not be opened, read or written.
#[derive(Debug, thiserror::Error)]
pub enum StoreError {
    /// The epoch is not the namespace's latest. Nothing was written.
    #[error("the namespace has been acquired again, so its former owner may no longer write to it")]
    Deposed,

    /// A key or a namespace is over its limit. Nothing was written.
    #[error("a {what} may have at most {limit} bytes, but this one has {bytes}")]
    TooLong {
        /// `key` or `namespace`.
        what: &'static str,
        /// Its length.
        bytes: usize,
        /// The most allowed.
        limit: usize,
    },

    /// Another process has the folder open.
    #[error(
        "the data folder {folder} is in use by another Belfry server; stop that one, or choose another folder"
    )]
    InUse {
        /// The data folder.
        folder: PathBuf,
    },

    /// The folder does not hold what was committed to it.
    #[error(
        "the data folder {folder} is damaged: {detail}. Going on could lose runs or repeat them. \
         Move the folder aside, then start empty or restore a backup with \
         `belfry restore FILE --data-dir DIR`; `belfry verify` checks a backup first"
    )]
    Damaged {
        /// The data folder.
        folder: PathBuf,
        /// What was found.
        detail: String,
    },

    /// A later release wrote the folder, which has been left untouched.
    #[error(
        "the data folder {folder} has format {found}, but this Belfry reads only format {supported}; \
         run the newer Belfry that wrote it. Nothing was changed"
    )]
    NewerFormat {
        /// The data folder.
        folder: PathBuf,
        /// The folder's format.
        found: u32,
        /// The latest that this program reads.
        supported: u32,
    },

    /// The program was linked in such a way that commits would not reach the disk.
    #[error(
        "this build of Belfry cannot flush its writes to the disk, so a power cut would lose them; \
         rebuild it with the default linker settings"
    )]
    NotDurable,

    /// There was no room for a write.
    #[error(
        "the disk that holds the data folder {folder} is full ({cause}); free some space, and \
         the server goes on by itself"
    )]
    Full {
        /// The data folder.
        folder: PathBuf,
        /// Which limit was reached.
        cause: io::ErrorKind,
    },

    /// The storage refused a read or a write.
    #[error("cannot use {place}: {cause}. Check its permissions and its disk")]
    Io {
        /// Where the data is kept.
        place: String,
        /// What the system reported.
        cause: io::Error,
    },

    /// The database could not be reached, or refused a statement.
    #[error("cannot use the database at {place}: {cause}")]
    Database {
        /// Its hosts and its name.
        place: String,
        /// What went wrong.
        cause: String,
        /// Waiting is unlikely to help: its URL, its settings or its rights are wrong.
        is_mistake: bool,
    },

    /// An earlier commit failed, and [`acquire`](crate::Store::acquire) has not succeeded since.
    #[error("the store is closed after a failed write, until a namespace is acquired again")]
    Closed,
}
