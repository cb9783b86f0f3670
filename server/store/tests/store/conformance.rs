//! What every store must do. To add a store, add a line at the end.

use std::collections::BTreeMap;
use std::sync::atomic::{AtomicBool, Ordering};
use std::thread;

use belfry_store::{
    BATCH_FULL_BYTES, BATCH_FULL_KEYS, Batch, Entry, Epoch, Failure, MAX_KEY_BYTES,
    MAX_NAMESPACE_BYTES, MemoryStore, SledStore, Store, StoreError,
};

use crate::{ALL, noise, postgres::Served, put, workload};

fn only_the_latest_epoch_commits(store: &dyn Store) {
    let deposed =
        |epoch, batch| matches!(store.commit("n", epoch, batch), Err(StoreError::Deposed));
    assert!(deposed(Epoch(0), put(b"key", b"never acquired")));
    let (old, new) = (store.acquire("n").unwrap(), store.acquire("n").unwrap());
    assert!(old < new);
    assert!(deposed(old, put(b"key", b"stale")));
    assert!(deposed(old, Batch::default()));
    assert!(deposed(Epoch(new.0 + 1), put(b"key", b"made up")));
    assert_eq!(store.scan("n", ALL, usize::MAX).unwrap(), []);
    store.commit("n", new, Batch::default()).unwrap();
    store.commit("n", new, put(b"key", b"value")).unwrap();
    assert_eq!(store.get("n", b"key").unwrap().unwrap(), b"value");
}

fn nothing_lands_once_acquire_has_returned(store: &dyn Store) {
    for _ in 0..20 {
        let epoch = store.acquire("n").unwrap();
        let seen = thread::scope(|scope| {
            scope.spawn(|| {
                (0_u64..).find(|n| store.commit("n", epoch, put(b"key", &n.to_be_bytes())).is_err())
            });
            thread::yield_now();
            store.acquire("n").unwrap();
            store.get("n", b"key").unwrap()
        });
        assert_eq!(store.get("n", b"key").unwrap(), seen);
    }
}

fn namespaces_never_see_each_other(store: &dyn Store) {
    let names = ["", "a", "ab", "a\0", "b"];
    let epochs = names.map(|name| store.acquire(name).unwrap());
    for (name, epoch) in names.iter().zip(epochs) {
        store.commit(name, epoch, put(b"", name.as_bytes())).unwrap();
        store.commit(name, epoch, put(b"b", name.as_bytes())).unwrap();
    }
    for name in names {
        let value = name.as_bytes().to_vec();
        assert_eq!(
            store.scan(name, ALL, usize::MAX).unwrap(),
            [(vec![], value.clone()), (b"b".to_vec(), value)]
        );
    }
    assert_eq!(store.get("other", b"b").unwrap(), None);
}

fn values_of_any_size_come_back_whole(store: &dyn Store) {
    let epoch = store.acquire("n").unwrap();
    for length in [0, 1, 4095, 4096, 4097, 8192, 8193, 4 << 20, 5000, 0] {
        let value = noise(length as u64, length);
        store.commit("n", epoch, put(b"key", &value)).unwrap();
        assert!(store.get("n", b"key").unwrap().unwrap() == value, "{length} bytes");
        assert!(store.scan("n", ALL, 1).unwrap() == [(b"key".to_vec(), value)], "{length} bytes");
    }
}

fn a_scan_stops_after_the_entry_that_reaches_its_bytes(store: &dyn Store) {
    let epoch = store.acquire("n").unwrap();
    for key in 0..4 {
        store.commit("n", epoch, put(&[key], &[key; 10])).unwrap();
    }
    for (max_bytes, entries) in [(0, 1), (10, 1), (11, 2), (20, 2), (21, 3), (1000, 4)] {
        assert_eq!(store.scan("n", ALL, max_bytes).unwrap().len(), entries, "{max_bytes} bytes");
    }
}

fn what_is_too_long_is_refused_and_changes_nothing(store: &dyn Store) {
    let name = "n".repeat(MAX_NAMESPACE_BYTES);
    let epoch = store.acquire(&name).unwrap();
    let mut batch = put(b"short", b"");
    batch.put(vec![0; MAX_KEY_BYTES + 1], vec![]);
    let error = store.commit(&name, epoch, batch).unwrap_err();
    assert_eq!(error.to_string(), "a key may have at most 512 bytes, but this one has 513");
    store.commit(&name, epoch, put(&[0; MAX_KEY_BYTES], b"")).unwrap();
    assert_eq!(store.keys(&name, ALL, 10).unwrap(), [[0; MAX_KEY_BYTES]]);
    assert!(matches!(
        store.acquire(&(name + "n")),
        Err(StoreError::TooLong { what: "namespace", .. })
    ));
}

/// Few, short keys: they repeat within a batch, are prefixes of each other, and make empty and backward ranges.
fn it_behaves_like_an_ordered_map(store: &dyn Store) {
    let mut random = fastrand::Rng::with_seed(1);
    let key = |random: &mut fastrand::Rng| -> Vec<u8> {
        (0..random.usize(0..4)).map(|_| [0, 1, 0xff][random.usize(0..3)]).collect()
    };
    let epoch = store.acquire("n").unwrap();
    let mut model = BTreeMap::new();
    for _ in 0..300 {
        let mut batch = Batch::default();
        for _ in 0..random.usize(0..8) {
            let key = key(&mut random);
            if random.u8(0..3) == 0 {
                model.remove(&key);
                batch.delete(key);
            } else {
                let value = noise(random.u64(..), [0, 10, 5000, 13_000][random.usize(0..4)]);
                model.insert(key.clone(), value.clone());
                batch.put(key, value);
            }
        }
        store.commit("n", epoch, batch).unwrap();

        let (start, end, limit) = (key(&mut random), key(&mut random), random.usize(0..10));
        let expected: Vec<Entry> =
            model.clone().into_iter().filter(|(key, _)| (&start..&end).contains(&key)).collect();
        let keys: Vec<_> = expected.iter().take(limit).map(|(key, _)| key.clone()).collect();
        assert_eq!(store.keys("n", &start..&end, limit).unwrap(), keys);
        assert!(store.scan("n", &start..&end, usize::MAX).unwrap() == expected);
        assert!(store.get("n", &start).unwrap().as_ref() == model.get(&start));
        let wanted = [end.clone(), start, end];
        let values = wanted.each_ref().map(|key| model.get(key).cloned());
        assert!(store.get_many("n", &wanted).unwrap() == values);
    }
}

fn commits_from_several_threads_all_land(store: &dyn Store) {
    let epoch = store.acquire("n").unwrap();
    thread::scope(|scope| {
        for thread in 0..4 {
            scope.spawn(move || {
                (0..50).for_each(|n| store.commit("n", epoch, put(&[thread, n], b"")).unwrap())
            });
        }
    });
    assert_eq!(store.keys("n", ALL, usize::MAX).unwrap().len(), 200);
}

fn readers_see_whole_commits_only(store: &dyn Store) {
    let epoch = store.acquire(workload::NAMESPACE).unwrap();
    let done = AtomicBool::new(false);
    thread::scope(|scope| {
        for _ in 0..2 {
            scope.spawn(|| {
                let mut last = 0;
                while !done.load(Ordering::SeqCst) {
                    let steps = workload::check(store);
                    assert!(steps >= last);
                    last = steps;
                }
            });
        }
        let written = (0..300)
            .try_for_each(|step| store.commit(workload::NAMESPACE, epoch, workload::batch(step)));
        done.store(true, Ordering::SeqCst);
        written.unwrap();
    });
    assert_eq!(workload::check(store), 300);
}

/// Makes a module of all the tests above. `$open` makes an empty store, given an empty folder.
macro_rules! conformance {
    ($(#[$attribute:meta])? $module:ident, $open:expr) => {
        conformance!(
            #[cfg_attr(all(), test $(, $attribute)?)]
            $module,
            $open,
            only_the_latest_epoch_commits,
            nothing_lands_once_acquire_has_returned,
            namespaces_never_see_each_other,
            values_of_any_size_come_back_whole,
            a_scan_stops_after_the_entry_that_reaches_its_bytes,
            what_is_too_long_is_refused_and_changes_nothing,
            it_behaves_like_an_ordered_map,
            commits_from_several_threads_all_land,
            readers_see_whole_commits_only
        );
    };
    (#[$attributes:meta] $module:ident, $open:expr, $($test:ident),+) => {
        mod $module {
            use super::*;
            $(#[$attributes]
            fn $test() {
                let folder = tempfile::tempdir().unwrap();
                super::$test(&*$open(folder.path()));
            })+
        }
    };
}

#[test]
fn a_batch_fills_by_keys_or_by_bytes() {
    let mut batch = Batch::default();
    (1..BATCH_FULL_KEYS).for_each(|_| batch.delete(vec![0]));
    assert!(!batch.is_full());
    batch.delete(vec![0]);
    assert_eq!(
        (batch.is_full(), batch.len(), batch.bytes()),
        (true, BATCH_FULL_KEYS, BATCH_FULL_KEYS)
    );
    assert!(!put(b"", &vec![0; BATCH_FULL_BYTES - 1]).is_full());
    assert!(put(b"k", &vec![0; BATCH_FULL_BYTES - 1]).is_full());
}

#[test]
fn the_memory_store_fails_the_planned_commit() {
    for (failure, landed) in [(Failure::BeforeLanding, 1), (Failure::AfterLanding, 2)] {
        let store = MemoryStore::default();
        let epoch = store.acquire("n").unwrap();
        store.fail_commit(2, failure);
        store.commit("n", epoch, put(b"1", b"")).unwrap();
        assert!(matches!(store.commit("n", epoch, put(b"2", b"")), Err(StoreError::Io { .. })));
        assert!(matches!(store.commit("n", epoch, put(b"3", b"")), Err(StoreError::Closed)));

        let epoch = store.acquire("n").unwrap();
        assert_eq!(store.keys("n", ALL, 10).unwrap().len(), landed);
        store.commit("n", epoch, put(b"3", b"")).unwrap();
        assert_eq!(store.commits(), 3);
    }
}

#[test]
fn a_late_commit_lands_only_if_the_epoch_has_not_risen() {
    for is_deposed in [false, true] {
        let store = MemoryStore::default();
        let epoch = store.acquire("n").unwrap();
        store.fail_commit(1, Failure::Late);
        store.commit("n", epoch, put(b"1", b"")).unwrap_err();
        if is_deposed {
            store.acquire("n").unwrap();
        }
        assert_eq!(store.land_late_commit(), Some(!is_deposed));
        store.acquire("n").unwrap();
        assert_eq!(store.keys("n", ALL, 10).unwrap().is_empty(), is_deposed);
    }
}

conformance!(in_memory, |_| Box::new(MemoryStore::default()));
conformance!(on_sled, |folder| Box::new(SledStore::open(folder).unwrap()));
conformance!(
    #[ignore = "needs PostgreSQL"]
    on_postgres,
    |_| Served::directly()
);
conformance!(
    #[ignore = "needs PostgreSQL"]
    on_postgres_by_pgbouncer,
    |_| Served::through_pgbouncer()
);
