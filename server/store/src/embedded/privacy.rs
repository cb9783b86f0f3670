//! Keeps the data from other users, whatever the umask and whoever made the folder.

use std::fs::{self, Permissions};
use std::io;
use std::os::unix::fs::PermissionsExt;
use std::path::Path;

/// What Belfry puts in a data folder.
const OWN_NAMES: [&str; 9] = [
    "commands",
    "format",
    "format.new",
    "high-water",
    "redo",
    "sled",
    "sled.new",
    "sled.old",
    "sled.spare",
];
const OTHERS: u32 = 0o077;
/// Marks a folder such as `/tmp`.
const STICKY: u32 = 0o1000;

/// Takes away all access but the owner's. A folder that also has other uses is left as it is: then
/// only the names of Belfry's files show.
pub(super) fn keep_private(folder: &Path) -> io::Result<()> {
    let mut is_shared = fs::metadata(folder)?.permissions().mode() & STICKY != 0;
    for entry in fs::read_dir(folder)? {
        let entry = entry?;
        match entry.file_name().to_str() {
            Some(name) if OWN_NAMES.contains(&name) => restrict_all(&entry.path())?,
            Some("lost+found") => {}
            _ => is_shared = true,
        }
    }
    match if is_shared { Ok(()) } else { restrict(folder) } {
        // A mounted volume often belongs to root. What is in it is private all the same.
        Err(error) if error.kind() == io::ErrorKind::PermissionDenied => Ok(()),
        outcome => outcome,
    }
}

fn restrict_all(path: &Path) -> io::Result<()> {
    let restricted = restrict(path).and_then(|()| match fs::symlink_metadata(path)?.is_dir() {
        true => fs::read_dir(path)?.try_for_each(|entry| restrict_all(&entry?.path())),
        false => Ok(()),
    });
    match restricted {
        // The records of commands come and go.
        Err(error) if error.kind() == io::ErrorKind::NotFound => Ok(()),
        Err(error) if error.kind() == io::ErrorKind::PermissionDenied => {
            tracing::warn!(path = %path.display(), "belongs to another user, so cannot be made private");
            Ok(())
        }
        outcome => outcome,
    }
}

fn restrict(path: &Path) -> io::Result<()> {
    match fs::metadata(path)?.permissions().mode() {
        mode if mode & OTHERS == 0 => Ok(()),
        mode => fs::set_permissions(path, Permissions::from_mode(mode & !OTHERS)),
    }
}
