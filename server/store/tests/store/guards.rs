//! Guards 2 to 4, and the pieces of values. Guard 1 is tested beside its code and by the power cut.

use std::fs;
use std::path::Path;
use std::sync::Arc;
use std::thread::sleep;
use std::time::Duration;

use belfry_store::{Batch, Epoch, MAX_KEY_BYTES, MAX_NAMESPACE_BYTES, SledStore, Store};

use crate::child::{Child, in_child, report};
use crate::folder::filled;
use crate::{noise, put, workload};

/// Opens a closed folder's sled directly, once its last user's threads have let go.
pub fn raw_sled(folder: &Path) -> sled::Db {
    let config = sled::Config::new().path(folder.join("sled")).segment_size(1 << 20);
    for _ in 0..1000 {
        if let Ok(sled) = config.open() {
            return sled;
        }
        crossbeam_epoch::pin().flush();
        sleep(Duration::from_millis(10));
    }
    config.open().unwrap()
}

#[test]
fn no_value_or_key_goes_to_a_blob_file() {
    let folder = tempfile::tempdir().unwrap();
    let store = SledStore::open(folder.path()).unwrap();
    let name = "n".repeat(MAX_NAMESPACE_BYTES);
    let epoch = store.acquire(&name).unwrap();
    let commit = |batch| {
        store.commit(&name, epoch, batch).unwrap();
        assert_eq!(fs::read_dir(folder.path().join("sled/blobs")).unwrap().count(), 0);
    };

    commit(put(b"large", &noise(0, 4 << 20)));
    // Keys that differ only at the end, in groups that differ at the start, make the largest index nodes.
    let key = |n: u16| [&[(n / 500) as u8][..], &[7; MAX_KEY_BYTES - 3], &n.to_be_bytes()].concat();
    for hundred in 0..30 {
        let mut batch = Batch::default();
        (hundred * 100..(hundred + 1) * 100).for_each(|n| batch.put(key(n), vec![1; 4096]));
        commit(batch);
    }
    let mut batch = Batch::default();
    (0..1000).filter(|n| n % 20 < 14).for_each(|n| batch.delete(key(n)));
    commit(batch);
}

#[test]
fn replacing_or_deleting_a_value_leaves_no_pieces() {
    let folder = tempfile::tempdir().unwrap();
    let store = SledStore::open(folder.path()).unwrap();
    let epoch = store.acquire("n").unwrap();
    for key in [b"shrunk", b"erased", b"inline"] {
        store.commit("n", epoch, put(key, &[1; 50_000])).unwrap();
    }
    let mut batch = put(b"shrunk", &[2; 90_000]);
    batch.put(b"shrunk".to_vec(), vec![3; 5000]);
    batch.delete(b"erased".to_vec());
    batch.put(b"inline".to_vec(), vec![4]);
    store.commit("n", epoch, batch).unwrap();
    drop(store);
    assert_eq!(raw_sled(folder.path()).scan_prefix(b"p").count(), 2);
}

#[test]
fn a_commit_cut_short_before_its_tally_is_discarded() {
    let folder = filled(1);
    let tally = raw_sled(folder.path()).get(b"c").unwrap().unwrap();
    let entries = raw_sled(folder.path()).len();
    let beside = ["high-water", "redo"].map(|name| folder.path().join(name));
    let beside = beside.map(|path| (fs::read(&path).unwrap(), path));

    let store = SledStore::open(folder.path()).unwrap();
    let epoch = Epoch(1);
    (1..5)
        .for_each(|step| store.commit(workload::NAMESPACE, epoch, workload::batch(step)).unwrap());
    drop(store);
    raw_sled(folder.path()).insert(b"c", tally).unwrap();
    beside.into_iter().for_each(|(bytes, path)| fs::write(path, bytes).unwrap());

    assert_eq!(workload::check(&SledStore::open(folder.path()).unwrap()), 1);
    assert_eq!(raw_sled(folder.path()).len(), entries);
}

#[test]
fn a_half_written_snapshot_does_not_block_opening() {
    let folder = filled(10);
    fs::write(folder.path().join("sled/snap.7FFFFFFFFFFFFFFF.generating"), "half").unwrap();
    assert_eq!(workload::check(&SledStore::open(folder.path()).unwrap()), 10);
}

/// In a child, since the collector serves the whole process. sled alone would free a fraction of this.
#[test]
fn commits_free_what_has_been_retired() {
    in_child(|folder| {
        let store = SledStore::open(folder).unwrap();
        let epoch = store.acquire("n").unwrap();
        let retired = Arc::new(());
        let guard = crossbeam_epoch::pin();
        for page in std::iter::repeat_n(Arc::clone(&retired), 200_000) {
            guard.defer(move || drop(page));
        }
        drop(guard);
        for key in 0..100 {
            store.commit("n", epoch, put(&[key], &[0; 200_000])).unwrap();
            // Nothing can be freed while one of sled's threads is in the middle of its work.
            sleep(Duration::from_millis(5));
        }
        report(Arc::strong_count(&retired) as u64 - 1);
    });
    let folder = tempfile::tempdir().unwrap();
    assert_eq!(Child::start(folder.path()).next(), Some(0));
}

#[cfg(target_os = "linux")]
#[test]
fn memory_stays_far_below_what_is_written() {
    in_child(|folder| {
        let store = SledStore::open(folder).unwrap();
        let epoch = store.acquire("n").unwrap();
        // Replacing a long value retires the most of sled's pages for each call into it.
        let value = noise(0, 2 << 20);
        (0..200).for_each(|n| store.commit("n", epoch, put(&[n % 4], &value)).unwrap());
        let status = fs::read_to_string("/proc/self/status").unwrap();
        let peak =
            status.lines().find_map(|line| line.strip_prefix("VmHWM:")?.trim().strip_suffix(" kB"));
        report(peak.unwrap().parse::<u64>().unwrap() / 1024);
    });
    let folder = tempfile::tempdir().unwrap();
    let peak_mib = Child::start(folder.path()).next().unwrap();
    assert!(peak_mib < 200, "{peak_mib} MiB of memory after writing 400 MiB");
}
