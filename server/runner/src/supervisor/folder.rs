//! The life of an attempt's private folder, whose files may hold secrets.
//!
//! It is made after the command's record and removed before it, so that a restarted worker can
//! find every folder that a killed supervisor left.

use std::{
    fs::{self, DirBuilder},
    io,
    os::unix::fs::DirBuilderExt,
};

use super::protocol::Launch;

pub fn create(launch: &Launch) -> io::Result<()> {
    let created = DirBuilder::new().mode(0o700).create(&launch.workspace);
    created.map_err(|error| io::Error::other(format!("TMPDIR: {error}")))
}

/// Removes the files that the command was given. What it returns is in a subfolder, which stays.
pub fn remove_inputs(launch: &Launch) {
    for entry in fs::read_dir(&launch.workspace).into_iter().flatten().flatten() {
        let _ = fs::remove_file(entry.path());
    }
}

/// Removes the folder and the record of a command that is gone.
pub fn remove(launch: &Launch) {
    let _ = fs::remove_dir_all(&launch.workspace);
    let _ = launch.record.as_ref().map(fs::remove_file);
}
