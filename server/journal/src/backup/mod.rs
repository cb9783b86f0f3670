//! Backups: copying a live journal, the file that holds the copy, and going on from one.

mod copy;
mod file;

pub use file::{BackupError, BackupItem, BackupReader, BackupWriter};
