//! The high-water mark: the latest durable version, kept outside sled to reveal a rollback (guard 5).
//!
//! It is written after each commit's sync and has none of its own. So it may lag, but never leads.

use std::fs::File;
use std::io;
use std::os::unix::fs::{FileExt, OpenOptionsExt};
use std::path::Path;

/// The version, then its complement as a check.
type Record = [[u8; 8]; 2];

pub(super) struct Mark(File);

impl Mark {
    pub(super) fn open(path: &Path) -> io::Result<Mark> {
        File::options()
            .read(true)
            .write(true)
            .create(true)
            .truncate(false)
            .mode(0o600)
            .open(path)
            .map(Mark)
    }

    /// The marked version. A new or torn mark proves nothing, and reads as 0.
    pub(super) fn read(&self) -> io::Result<u64> {
        let mut record = Record::default();
        self.0.read_at(record.as_flattened_mut(), 0)?;
        let [version, check] = record.map(u64::from_be_bytes);
        Ok(if version == !check { version } else { 0 })
    }

    pub(super) fn write(&self, version: u64) -> io::Result<()> {
        let record: Record = [version, !version].map(u64::to_be_bytes);
        self.0.write_all_at(record.as_flattened(), 0)
    }
}
