//! Commits that are durable in the redo log alone.

use std::fs;

use belfry_store::{SledStore, Store, StoreError};
use tempfile::TempDir;

use crate::folder::{files, filled};
use crate::{put, workload};

const STEPS: u64 = 10;

/// What a crash leaves when sled has written nothing since step 1.
fn crashed() -> TempDir {
    let folder = filled(1);
    let store = SledStore::open(folder.path()).unwrap();
    let epoch = store.acquire(workload::NAMESPACE).unwrap();
    let sled = files(&folder.path().join("sled"));
    for step in 1..STEPS {
        store.commit(workload::NAMESPACE, epoch, workload::batch(step)).unwrap();
    }
    let copy = tempfile::tempdir().unwrap();
    fs::create_dir(copy.path().join("sled")).unwrap();
    for (name, bytes) in sled {
        fs::write(copy.path().join("sled").join(name), bytes).unwrap();
    }
    for name in ["format", "high-water", "redo"] {
        fs::copy(folder.path().join(name), copy.path().join(name)).unwrap();
    }
    copy
}

#[test]
fn what_sled_has_not_flushed_is_applied_once() {
    let folder = crashed();
    for _ in 0..2 {
        assert_eq!(workload::check(&SledStore::open(folder.path()).unwrap()), STEPS);
    }
}

#[test]
fn a_harmed_record_that_sled_lacks_is_refused() {
    for harm in [|log: &mut Vec<u8>| log[5000] ^= 1, |log: &mut Vec<u8>| log.truncate(5000)] {
        let folder = crashed();
        let mut log = fs::read(folder.path().join("redo")).unwrap();
        harm(&mut log);
        fs::write(folder.path().join("redo"), log).unwrap();
        assert!(matches!(SledStore::open(folder.path()), Err(StoreError::Damaged { .. })));
    }
}

#[test]
fn the_log_keeps_its_size() {
    let folder = tempfile::tempdir().unwrap();
    let store = SledStore::open(folder.path()).unwrap();
    let epoch = store.acquire("n").unwrap();
    (0..100).for_each(|key| store.commit("n", epoch, put(&[key], &[key; 50_000])).unwrap());
    assert_eq!(folder.path().join("redo").metadata().unwrap().len(), 1 << 20);
}

#[test]
fn a_folder_from_before_the_log_is_upgraded_unless_it_is_refused() {
    let (folder, newer) = (filled(3), filled(4));
    let path = |name| folder.path().join(name);
    fs::remove_file(path("redo")).unwrap();
    fs::write(path("format"), "belfry store format 1\n").unwrap();
    let mark = fs::read(path("high-water")).unwrap();

    fs::copy(newer.path().join("high-water"), path("high-water")).unwrap();
    let before = files(folder.path());
    assert!(matches!(SledStore::open(folder.path()), Err(StoreError::Damaged { .. })));
    assert!(files(folder.path()) == before);

    fs::write(path("high-water"), mark).unwrap();
    workload::advance(&SledStore::open(folder.path()).unwrap(), 1);
    assert_eq!(workload::check(&SledStore::open(folder.path()).unwrap()), 4);
    assert_eq!(fs::read(path("format")).unwrap(), b"belfry store format 2\n");
}
