//! How much room sled's file has, and a reserve that no other program can take.
//!
//! The reserve is blocks that are allocated to the file past its end. It needs no releasing: sled
//! grows into it.

use std::fs::File;
use std::io;
use std::os::unix::fs::MetadataExt;
use std::path::Path;

use rustix::process::{Resource, getrlimit};

const MIB: u64 = 1 << 20;
const MAX_MARGIN_BYTES: u64 = 32 * MIB;
/// On a small disk, the margin is this part of it.
const MARGINS_PER_DISK: u64 = 8;
/// The reserve leaves this much for the small files beside the store.
const UNRESERVED_BYTES: u64 = MIB;

/// sled's file and its disk, at one moment. All are in bytes.
#[derive(Clone, Copy, Debug)]
pub(super) struct Disk {
    pub(super) file: u64,
    pub(super) reserved: u64,
    /// How much more the file could take, beside its reserve.
    pub(super) free: u64,
    /// How much should stay free, and also the size of a whole reserve.
    pub(super) margin: u64,
}

impl Disk {
    pub(super) fn measure(data: &Path) -> io::Result<Disk> {
        let (disk, file) = (rustix::fs::statvfs(data)?, data.metadata()?);
        let bytes = |blocks: u64| blocks.saturating_mul(disk.f_frsize);
        // Some file systems, such as those in user space, give no size.
        let (size, free) = match disk.f_blocks {
            0 => (u64::MAX, u64::MAX),
            blocks => (bytes(blocks), bytes(disk.f_bavail)),
        };
        // `ulimit -f` makes any disk as good as a small one.
        let limit = getrlimit(Resource::Fsize).current.unwrap_or(u64::MAX);
        let allowed = limit.saturating_sub(file.len());
        let margin = (size.min(limit) / MARGINS_PER_DISK).min(MAX_MARGIN_BYTES);
        let reserved = (file.blocks() * 512).saturating_sub(file.len()).min(margin).min(allowed);
        Ok(Disk { file: file.len(), reserved, free: free.min(allowed - reserved), margin })
    }

    /// Makes up the reserve, as far as there is room and the file system can. Says whether it did.
    pub(super) fn top_up_reserve(self, data: &Path) -> bool {
        let more = (self.margin - self.reserved).min(self.free.saturating_sub(UNRESERVED_BYTES));
        more > self.margin / 8 && allocate(data, self.file, self.reserved + more).is_ok()
    }

    /// Gives the reserve back if the disk is short of room. sled must be closed. It writes a new
    /// file each time that it opens.
    pub(super) fn make_room_to_open(self, data: &Path) -> io::Result<()> {
        if self.free >= self.margin || self.reserved == 0 {
            return Ok(());
        }
        File::options().write(true).open(data)?.set_len(self.file)
    }
}

#[cfg(target_os = "linux")]
fn allocate(path: &Path, offset: u64, bytes: u64) -> io::Result<()> {
    let file = File::options().write(true).open(path)?;
    Ok(rustix::fs::fallocate(file, rustix::fs::FallocateFlags::KEEP_SIZE, offset, bytes)?)
}

#[cfg(not(target_os = "linux"))]
fn allocate(_path: &Path, _offset: u64, _bytes: u64) -> io::Result<()> {
    Err(io::ErrorKind::Unsupported.into())
}
