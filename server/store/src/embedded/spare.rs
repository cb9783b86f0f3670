//! Keeps a damaged folder as it was found (guard 6).
//!
//! While it opens, sled overwrites all that follows something that it cannot read. That would turn
//! a passing read error into lasting loss, and leave nothing to salvage after a flipped bit. So its
//! files are copied first, and put back if they are refused. The copy is not synced unless it is
//! needed, and so seldom reaches the disk.

use std::fs;
use std::io;
use std::path::Path;

use super::disk::Disk;
use super::fault::{Fault, contain};
use super::folder::{Folder, create_private, remove_if_there, sync, sync_all_in};

/// Copying more would hold up each start for too long.
const MAX_COPIED_BYTES: u64 = 2 << 30;

/// Runs `open`, and undoes its changes to sled's files if it finds damage.
pub(super) fn sparing_damaged_files<T>(
    folder: &Folder,
    open: impl FnOnce() -> Result<T, Fault>,
) -> Result<T, Fault> {
    let (sled, unnamed, spare, rubbish) =
        (folder.sled(), folder.unnamed_sled(), folder.spare_sled(), folder.discarded_sled());
    let tidy = || remove_if_there(&unnamed).and_then(|()| remove_if_there(&rubbish));
    // A start that finds only the copy gives it its name, so a kill between the renames is harmless.
    let put_back = |copy: &Path| {
        sync_all_in(copy)?;
        fs::rename(&sled, &rubbish)?;
        fs::rename(copy, &sled)?;
        sync(folder.path())
    };

    tidy()?;
    // An interrupted start's copy may be the only untouched one. A power cut may as well have left
    // it hollow, so it is neither replaced nor put back.
    let has_earlier_copy = spare.try_exists()?;
    let disk = Disk::measure(&folder.data())?;
    let fits = disk.file <= MAX_COPIED_BYTES && 2 * disk.file + disk.margin <= disk.free;
    let is_copied = fits && copy_files(&sled, &unnamed).is_ok();
    if !is_copied {
        tidy()?;
        disk.make_room_to_open(&folder.data())?;
    } else if !has_earlier_copy {
        fs::rename(&unnamed, &spare)?;
    }

    let mut opened = contain(open);
    if let Err(Fault::Damaged(detail)) = &mut opened {
        if is_copied {
            put_back(if has_earlier_copy { &unnamed } else { &spare })?;
        } else {
            detail.push_str(" (it was too large to copy first, so this start may have altered it)");
        }
        if has_earlier_copy {
            sync_all_in(&spare)?;
            detail.push_str(
                " (an interrupted start may have altered `sled`; `sled.spare` is the copy that it made first)",
            );
        }
    } else if opened.is_ok() && spare.try_exists()? {
        // Half of a copy must not keep the name of a whole one.
        fs::rename(&spare, &rubbish)?;
    }
    tidy()?;
    opened
}

fn copy_files(from: &Path, to: &Path) -> io::Result<()> {
    create_private(to)?;
    for entry in fs::read_dir(from)? {
        let entry = entry?;
        let (from, to) = (entry.path(), to.join(entry.file_name()));
        if from.is_dir() { copy_files(&from, &to) } else { fs::copy(from, to).map(drop) }?;
    }
    Ok(())
}
