//! These count and fail the whole process's syncs, so they take turns, and no other test here opens sled.

use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::SeqCst;
use std::time::Duration;

use parking_lot::Mutex;

use super::linux::CALLS;
use super::syncs;
use crate::{Batch, SledStore, Store, StoreError};

static TURN: Mutex<()> = Mutex::new(());
static SYNCS_UNTIL_FAILURE: AtomicU64 = AtomicU64::new(0);

pub(super) fn fails_now() -> bool {
    let fails = SYNCS_UNTIL_FAILURE.try_update(SeqCst, SeqCst, |left| left.checked_sub(1)) == Ok(1);
    if fails {
        // Slowly, as disks do, so that the commit is already waiting.
        std::thread::sleep(Duration::from_millis(20));
    }
    fails
}

pub(super) fn count_or_fail() -> std::io::Result<()> {
    CALLS.fetch_add(1, SeqCst);
    if fails_now() { Err(std::io::Error::other("the sync failed")) } else { Ok(()) }
}

fn put(key: &[u8], value: Vec<u8>) -> Batch {
    let mut batch = Batch::default();
    batch.put(key.to_vec(), value);
    batch
}

#[test]
fn a_commit_that_adds_makes_one_device_sync() {
    let _turn = TURN.lock();
    let folder = tempfile::tempdir().unwrap();
    let store = SledStore::open(folder.path()).unwrap();
    let epoch = store.acquire("n").unwrap();

    let syncs_per_commit = (0..100_u8).map(|key| {
        let before = CALLS.load(SeqCst);
        store.commit("n", epoch, put(&[key], vec![key; 10_000])).unwrap();
        CALLS.load(SeqCst) - before
    });
    let mut counts: Vec<u64> = syncs_per_commit.collect();
    counts.sort_unstable();
    // The end of a segment, or sled's background flusher, adds one now and then.
    assert_eq!((counts[0], counts[50]), (1, 1), "{counts:?}");
}

#[test]
fn a_flush_that_bypasses_the_override_fails_the_proof() {
    let _turn = TURN.lock();
    assert!(!syncs(|| tempfile::tempfile()?.sync_all()).unwrap());
}

#[test]
fn a_failed_sync_fails_the_commit_until_acquire_reopens() {
    let _turn = TURN.lock();
    let folder = tempfile::tempdir().unwrap();
    let store = SledStore::open(folder.path()).unwrap();

    // Replacing a value that is too large for the redo log takes two syncs, and sled handles the
    // failure of each differently.
    for (bytes, nth) in [(10_000, 1), (200_000, 1), (200_000, 2), (10_000, 1), (200_000, 2)] {
        let epoch = store.acquire("n").unwrap();
        store.commit("n", epoch, put(b"key", vec![1; bytes])).unwrap();

        SYNCS_UNTIL_FAILURE.store(nth, SeqCst);
        let failed = store.commit("n", epoch, put(b"key", vec![2; bytes]));
        assert!(matches!(failed, Err(StoreError::Io { .. })), "{failed:?}");
        assert!(matches!(store.get("n", b"key"), Err(StoreError::Closed)));
        assert!(matches!(store.commit("n", epoch, put(b"key", vec![3])), Err(StoreError::Closed)));

        assert!(store.acquire("n").unwrap() > epoch);
        let value = store.get("n", b"key").unwrap().unwrap();
        assert!(value == vec![1; bytes] || value == vec![2; bytes]);
    }
}
