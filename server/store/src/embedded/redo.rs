//! A short log in front of sled, which makes a small commit cheap.
//!
//! A flush of sled wakes a pool of threads and lengthens its file, which is a second write to the
//! device. A record here is one write, in place. So a small commit syncs only its record, and leaves
//! its writes in sled's buffer. The log starts again from its beginning whenever sled is flushed.
//!
//! A record is its length, its checksum and a [`Plan`]. A length of zero follows the last.

use std::fs::File;
use std::io::{self, Read, Write};
use std::os::unix::fs::{FileExt, OpenOptionsExt};
use std::path::Path;

use prost::Message;

use super::fault::Fault;
use super::layout::take;
use super::plan::Plan;
use super::sync::sync_data;

const FILE_BYTES: usize = 1024 * 1024;
/// Writing a larger commit twice costs more than flushing sled.
const MAX_RECORD_BYTES: usize = FILE_BYTES / 8;
const PAGE_BYTES: usize = 4096;
const END: [u8; 4] = [0; 4];

pub(super) struct Redo {
    file: File,
    /// Where the next record goes.
    offset: usize,
}

impl Redo {
    /// Fills the file, so that no record has to wait for the file system to find it a place.
    pub(super) fn create(path: &Path) -> io::Result<()> {
        let mut file =
            File::options().write(true).create(true).truncate(true).mode(0o600).open(path)?;
        // Linux caches a large write in large pieces, and each record would then sync a whole one.
        (0..FILE_BYTES / PAGE_BYTES).try_for_each(|_| file.write_all(&[0; PAGE_BYTES]))?;
        file.sync_all()
    }

    /// Also returns its records, up to any that is not whole. sled must have all of those, durably,
    /// before another is added.
    pub(super) fn open(path: &Path) -> Result<(Redo, Vec<Plan>), Fault> {
        if !path.try_exists()? {
            return Err(Fault::damaged("the file `redo` is missing"));
        }
        let (file, mut bytes) = (File::options().read(true).write(true).open(path)?, Vec::new());
        // Only what the disk has may be built upon. Reading ahead would cache it in large pieces.
        file.sync_data()?;
        #[cfg(target_os = "linux")]
        for advice in [rustix::fs::Advice::DontNeed, rustix::fs::Advice::Random] {
            rustix::fs::fadvise(&file, 0, None, advice).map_err(io::Error::from)?;
        }
        (&file).take(FILE_BYTES as u64).read_to_end(&mut bytes)?;
        let mut rest = &bytes[..];
        Ok((Redo { file, offset: 0 }, std::iter::from_fn(|| take_record(&mut rest)).collect()))
    }

    /// Makes a plan durable, unless it is too large or there is no room left. Says whether it did.
    pub(super) fn add(&mut self, plan: &Plan) -> io::Result<bool> {
        let length = plan.encoded_len();
        let with_header = 2 * size_of::<u32>() + length;
        if length > MAX_RECORD_BYTES || self.offset + with_header + END.len() > FILE_BYTES {
            return Ok(false);
        }
        let body = plan.encode_to_vec();
        let header = [length as u32, crc32fast::hash(&body)].map(u32::to_be_bytes);
        self.file
            .write_all_at(&[header.as_flattened(), &body, &END].concat(), self.offset as u64)?;
        sync_data(&self.file)?;
        self.offset += with_header;
        Ok(true)
    }

    /// For when sled has been flushed, so that no record is needed any more.
    pub(super) fn start_again(&mut self) {
        self.offset = 0;
    }
}

fn take_record(bytes: &mut &[u8]) -> Option<Plan> {
    let length = u32::from_be_bytes(take(bytes).ok()?);
    let checksum = u32::from_be_bytes(take(bytes).ok()?);
    let body = bytes.split_off(..length as usize)?;
    (length > 0 && crc32fast::hash(body) == checksum).then(|| Plan::decode(body).ok())?
}
