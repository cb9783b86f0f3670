//! Makes sled's flush reach the disk (guard 1).
//!
//! On Linux sled calls `sync_file_range`, which flushes neither the device's cache nor the file's length.
//! Syncing afterwards is too late, since sled may already have reused the space of the old data. So the
//! program defines that function itself, and the linker prefers it to the C library's.
//! Elsewhere sled calls `File::sync_all`, which is sound (`F_FULLFSYNC` on macOS).

use std::{fs::File, io};

#[cfg(target_os = "linux")]
pub(super) use linux::syncs;

/// Syncs a file of our own.
pub(super) fn sync_data(file: &File) -> io::Result<()> {
    #[cfg(all(test, target_os = "linux"))]
    tests::count_or_fail()?;
    file.sync_data()
}

/// Whether `flush`, which must write through sled, synced to the device.
#[cfg(not(target_os = "linux"))]
pub(super) fn syncs<E>(flush: impl FnOnce() -> Result<(), E>) -> Result<bool, E> {
    flush().map(|()| true)
}

#[cfg(target_os = "linux")]
#[allow(
    unsafe_code,
    reason = "only a symbol of the same name can replace the call that sled makes"
)]
mod linux {
    use std::ffi::{c_int, c_uint};
    use std::sync::atomic::{AtomicU64, Ordering};

    pub(super) static CALLS: AtomicU64 = AtomicU64::new(0);

    // SAFETY: the signature is that of the C library's function, and this does all that it promises and more.
    #[unsafe(no_mangle)]
    extern "C" fn sync_file_range(fd: c_int, _offset: i64, _bytes: i64, _flags: c_uint) -> c_int {
        CALLS.fetch_add(1, Ordering::SeqCst);
        #[cfg(test)]
        let fd = if super::tests::fails_now() { -1 } else { fd };
        // SAFETY: `fdatasync` touches no memory, and reports a bad descriptor as an error.
        let result = unsafe { libc::fdatasync(fd) };
        if result != 0 {
            // Linux keeps pages that it failed to write, and recovery must see only what the disk has.
            // SAFETY: as above; and this leaves `errno` alone.
            unsafe { libc::posix_fadvise(fd, 0, 0, libc::POSIX_FADV_DONTNEED) };
        }
        result
    }

    /// Whether `flush`, which must write through sled, synced to the device.
    pub(in crate::embedded) fn syncs<E>(flush: impl FnOnce() -> Result<(), E>) -> Result<bool, E> {
        let before = CALLS.load(Ordering::SeqCst);
        flush()?;
        Ok(CALLS.load(Ordering::SeqCst) > before)
    }
}

#[cfg(all(test, target_os = "linux"))]
mod tests;
