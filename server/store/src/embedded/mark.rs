//! The high-water mark: the latest durable version, kept outside sled to reveal a rollback (guard 5).
//!
//! It is written after each commit's sync, so it never leads. Commits do not wait for it to reach
//! the disk: a thread sees to that.

use std::fs::File;
use std::io::{self, Write};
use std::os::unix::fs::{FileExt, OpenOptionsExt};
use std::path::Path;
use std::sync::Arc;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::SeqCst;
use std::time::Duration;

use super::fault::Fault;
use super::periodic::Periodic;

/// How far a power cut can set the mark back.
const SYNC_INTERVAL: Duration = Duration::from_millis(100);

/// The version, then its complement as a check. The file has two, which are written in turn, so a
/// torn write leaves the other.
type Record = [[u8; 8]; 2];

pub(super) struct Mark {
    file: File,
    next_record: u64,
    is_unsynced: Arc<AtomicBool>,
    _syncer: Periodic,
}

impl Mark {
    pub(super) fn create(path: &Path) -> io::Result<()> {
        let mut file =
            File::options().write(true).create(true).truncate(true).mode(0o600).open(path)?;
        file.write_all([record(0); 2].as_flattened().as_flattened())?;
        file.sync_all()
    }

    /// Also returns the marked version.
    pub(super) fn open(path: &Path) -> Result<(Mark, u64), Fault> {
        if !path.try_exists()? {
            return Err(Fault::damaged("the file `high-water` is missing"));
        }
        let file = File::options().read(true).write(true).open(path)?;
        let mut records = [Record::default(); 2];
        file.read_at(records.as_flattened_mut().as_flattened_mut(), 0)?;
        let versions = records.map(|record| {
            let [version, check] = record.map(u64::from_be_bytes);
            (version == !check).then_some(version)
        });
        let version = versions[0].max(versions[1]);
        let version = version.ok_or_else(|| Fault::damaged("`high-water` fails its check"))?;

        let is_unsynced = Arc::new(AtomicBool::new(false));
        let (flag, handle) = (is_unsynced.clone(), file.try_clone()?);
        let syncer = Periodic::start("store-mark", SYNC_INTERVAL, move || {
            // A disk that fails this fails the commits too, and they report it.
            if flag.swap(false, SeqCst) {
                let _ = handle.sync_data();
            }
        })?;
        let next_record = u64::from(versions[0] > versions[1]);
        Ok((Mark { file, next_record, is_unsynced, _syncer: syncer }, version))
    }

    pub(super) fn write(&mut self, version: u64) -> io::Result<()> {
        let offset = self.next_record * size_of::<Record>() as u64;
        self.file.write_all_at(record(version).as_flattened(), offset)?;
        self.next_record ^= 1;
        self.is_unsynced.store(true, SeqCst);
        Ok(())
    }
}

fn record(version: u64) -> Record {
    [version, !version].map(u64::to_be_bytes)
}
