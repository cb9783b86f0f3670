//! Nothing acknowledged is lost to a kill, a full disk or a power cut.

use std::path::Path;
use std::sync::Arc;
use std::thread;
use std::time::{Duration, Instant};

use belfry_store::{SledStore, Store, StoreError};
use belfry_test_disks::Disk;
use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};

use crate::child::{Child, in_child, report};
use crate::workload::{self, NAMESPACE};
use crate::{ALL, put};

/// Reports 0, opens the store, and then reports how many steps are durable after each.
fn write_until_killed(folder: &Path) {
    report(0);
    let store = Arc::new(SledStore::open(folder).unwrap());
    let epoch = store.acquire(NAMESPACE).unwrap();
    // Reads write too: they split and merge sled's nodes.
    let reader = Arc::clone(&store);
    thread::spawn(move || {
        while reader.keys(NAMESPACE, ALL, usize::MAX).is_ok() {
            thread::sleep(Duration::from_millis(1));
        }
    });
    for step in workload::check(&*store)..u64::MAX {
        store.commit(NAMESPACE, epoch, workload::batch(step)).unwrap();
        report(step + 1);
    }
}

/// Starts a writer, and kills it `delay` after the given number of reports.
fn killed_writer(folder: &Path, reports: usize, delay: Duration) -> Child {
    let mut child = Child::start(folder);
    assert_eq!(child.by_ref().take(reports).count(), reports, "the writer failed");
    thread::sleep(delay);
    child.kill();
    child
}

#[test]
fn a_kill_while_committing_loses_nothing_acknowledged() {
    in_child(write_until_killed);
    let folder = tempfile::tempdir().unwrap();
    let mut random = fastrand::Rng::with_seed(2);
    let mut steps = 0;
    for _ in 0..20 {
        let reports = random.usize(2..60);
        let child =
            killed_writer(folder.path(), reports, Duration::from_micros(random.u64(0..3000)));
        // At once, while the child may still hold the lock.
        let store = SledStore::open(folder.path()).unwrap();
        let acknowledged = child.last().unwrap_or(steps + reports as u64 - 1);
        steps = workload::check(&store);
        assert!(
            (acknowledged..=acknowledged + 1).contains(&steps),
            "{steps} steps for {acknowledged} acknowledged"
        );
    }
}

#[test]
fn a_kill_while_creating_or_opening_leaves_a_folder_that_opens() {
    in_child(write_until_killed);
    let root = tempfile::tempdir().unwrap();
    let started = Instant::now();
    drop(killed_writer(&root.path().join("timed"), 2, Duration::ZERO));
    let creation = started.elapsed();

    let mut random = fastrand::Rng::with_seed(3);
    for round in 0..20 {
        let folder = root.path().join(round.to_string());
        let mut acknowledged = 0;
        for _ in 0..3 {
            let child = killed_writer(&folder, 1, creation.mul_f64(random.f64()));
            acknowledged = child.fold(acknowledged, u64::max);
        }
        assert!(workload::check(&SledStore::open(&folder).unwrap()) >= acknowledged);
    }
}

#[test]
fn after_a_full_disk_acquire_is_the_way_back() {
    in_child(|folder| {
        #[allow(unsafe_code)]
        // SAFETY: ignoring a signal installs no handler. It makes a write past the size limit an error.
        let _ = unsafe { libc::signal(libc::SIGXFSZ, libc::SIG_IGN) };
        let store = SledStore::open(folder).unwrap();
        let unlimited = getrlimit(Resource::Fsize);
        for limit in [5000, 1 << 20, 1_300_000, 2_500_000] {
            let (epoch, others_epoch) =
                (store.acquire(NAMESPACE).unwrap(), store.acquire("other").unwrap());
            setrlimit(Resource::Fsize, Rlimit { current: Some(limit), ..unlimited }).unwrap();
            let (step, error) = (workload::check(&store)..)
                .find_map(|step| {
                    Some((step, store.commit(NAMESPACE, epoch, workload::batch(step)).err()?))
                })
                .unwrap();
            assert!(matches!(error, StoreError::Full { .. }), "{error}");
            setrlimit(Resource::Fsize, unlimited).unwrap();

            assert!(store.acquire(NAMESPACE).unwrap() > epoch);
            assert!((step..=step + 1).contains(&workload::check(&store)));
            // A namespace that wrote nothing meanwhile has nothing in doubt, and just goes on.
            store.commit("other", others_epoch, put(b"key", b"value")).unwrap();
            report(limit);
        }
    });
    let folder = tempfile::tempdir().unwrap();
    assert_eq!(Child::start(folder.path()).count(), 4);
}

/// Each round goes on from what the last cut left.
#[test]
#[ignore = "needs root, loop devices and mkfs.ext4"]
fn a_power_cut_loses_nothing_acknowledged() {
    in_child(write_until_killed);
    let mut random = fastrand::Rng::with_seed(4);
    let mut disk = Disk::ext4(256 << 20);
    let mut steps = 0;
    for round in 1..=15 {
        // Some rounds last long enough for sled to clean and reuse its segments.
        let reports = random.usize(2..if round % 3 == 0 { 3000 } else { 300 });
        let delay = Duration::from_micros(random.u64(0..3000));
        let child = killed_writer(&disk.data(), reports, delay);
        let acknowledged = child.last().unwrap_or(steps + reports as u64 - 1);
        disk = disk.after_power_cut();

        steps = workload::check(&SledStore::open(&disk.data()).unwrap());
        assert!(
            steps >= acknowledged,
            "round {round}: {steps} steps for {acknowledged} acknowledged"
        );
    }
}

#[test]
#[ignore = "needs root, loop devices and mkfs.ext4"]
fn the_mark_is_soon_safe_from_a_power_cut() {
    let disk = Disk::ext4(64 << 20);
    let store = SledStore::open(&disk.data()).unwrap();
    workload::advance(&store, 3);
    let mark = |disk: &Disk| std::fs::read(disk.data().join("high-water")).unwrap();
    let start = Instant::now();
    while mark(&disk.after_power_cut()) != mark(&disk) {
        // After 30 seconds Linux would write it unasked.
        assert!(start.elapsed() < Duration::from_secs(20), "the mark was never synced");
    }
}
