//! Creating, locking and recognising the data folder.

use std::collections::BTreeMap;
use std::fs;
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

use belfry_store::{SledStore, Store, StoreError};
use tempfile::TempDir;

use crate::{put, workload};

/// A closed data folder after so many steps of the workload.
pub fn filled(steps: u64) -> TempDir {
    let folder = tempfile::tempdir().unwrap();
    workload::advance(&SledStore::open(folder.path()).unwrap(), steps);
    folder
}

/// Every file below a folder, by its path from there.
pub fn files(folder: &Path) -> BTreeMap<PathBuf, Vec<u8>> {
    let mut found = BTreeMap::new();
    for entry in fs::read_dir(folder).unwrap().map(Result::unwrap) {
        let name = PathBuf::from(entry.file_name());
        if entry.path().is_dir() {
            found.extend(
                files(&entry.path()).into_iter().map(|(path, bytes)| (name.join(path), bytes)),
            );
        } else {
            found.insert(name, fs::read(entry.path()).unwrap());
        }
    }
    found
}

#[test]
fn a_new_folder_is_for_its_owner_only() {
    let root = tempfile::tempdir().unwrap();
    let folder = root.path().join("new/data");
    SledStore::open(&folder).unwrap();
    for path in [folder.join("sled"), folder] {
        assert_eq!(path.metadata().unwrap().permissions().mode() & 0o777, 0o700);
    }
}

#[test]
fn values_and_epochs_outlive_the_opening() {
    let folder = filled(50);
    let epoch = SledStore::open(folder.path()).unwrap().acquire("n").unwrap();
    let store = SledStore::open(folder.path()).unwrap();
    assert_eq!(workload::check(&store), 50);
    store.commit("n", epoch, put(b"key", b"")).unwrap();
    assert!(store.acquire("n").unwrap() > epoch);
}

#[test]
fn an_unfinished_creation_starts_again_and_spares_other_files() {
    let folder = tempfile::tempdir().unwrap();
    for path in ["sled.new/db", "sled.new/conf", "format.new", "commands/1"] {
        let path = folder.path().join(path);
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        fs::write(path, "half written").unwrap();
    }
    assert_eq!(workload::check(&SledStore::open(folder.path()).unwrap()), 0);
    assert_eq!(fs::read(folder.path().join("commands/1")).unwrap(), b"half written");
}

#[test]
fn a_folder_in_use_is_refused() {
    let folder = tempfile::tempdir().unwrap();
    let store = SledStore::open(folder.path()).unwrap();
    assert!(matches!(SledStore::open(folder.path()), Err(StoreError::InUse { .. })));
    workload::advance(&store, 1);
}

#[test]
fn a_child_process_does_not_keep_the_lock() {
    let folder = tempfile::tempdir().unwrap();
    let store = SledStore::open(folder.path()).unwrap();
    let mut child = Command::new("cat").stdin(Stdio::piped()).spawn().unwrap();
    drop(store);
    SledStore::open(folder.path()).unwrap();
    assert!(child.wait().unwrap().success());
}

#[test]
fn a_newer_format_is_refused_untouched() {
    let folder = filled(3);
    fs::write(folder.path().join("format"), "belfry store format 3\nand more\n").unwrap();
    fs::write(folder.path().join("sled/snap.0.generating"), "").unwrap();
    let before = files(folder.path());
    assert!(matches!(
        SledStore::open(folder.path()),
        Err(StoreError::NewerFormat { found: 3, supported: 2, .. })
    ));
    assert!(files(folder.path()) == before);
}
