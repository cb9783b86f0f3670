//! A damaged folder is refused, never opened with less in it (guard 5).

use std::fs;
use std::path::Path;

use belfry_store::{SledStore, StoreError};

use crate::folder::{files, filled};
use crate::guards::raw_sled;
use crate::workload;

fn assert_refused(folder: &Path, expected: &str) {
    // Twice, since the first attempt must not make the damage look like an older, sound store.
    for _ in 0..2 {
        let error = SledStore::open(folder).err().expect("a damaged folder opened");
        assert!(
            matches!(&error, StoreError::Damaged { detail, .. } if detail.contains(expected)),
            "{error}"
        );
    }
}

#[test]
fn a_deleted_part_is_refused() {
    for (part, expected) in [
        ("sled", "`sled/db` is missing"),
        ("sled/db", "`sled/db` is missing"),
        ("format", "`format`"),
    ] {
        let folder = filled(3);
        let path = folder.path().join(part);
        if path.is_dir() { fs::remove_dir_all(path) } else { fs::remove_file(path) }.unwrap();
        assert_refused(folder.path(), expected);
    }
}

#[test]
fn an_unreadable_format_is_refused() {
    let folder = filled(1);
    fs::write(folder.path().join("format"), b"\xff").unwrap();
    assert_refused(folder.path(), "should read `belfry store format 1`");
}

#[test]
fn a_store_that_went_back_in_time_is_refused() {
    let (older, newer) = (filled(3), filled(4));
    fs::copy(newer.path().join("high-water"), older.path().join("high-water")).unwrap();
    assert_refused(older.path(), "but now ends at change");
}

#[test]
fn a_torn_lagging_or_missing_mark_does_not_block_opening() {
    let folder = filled(3);
    let path = folder.path().join("high-water");
    let lagging = fs::read(&path).unwrap();
    let torn = [&[0x7f; 4], &lagging[4..]].concat();
    for mark in [&lagging[..], &torn, &lagging[..9], &[]] {
        fs::write(&path, mark).unwrap();
        workload::advance(&SledStore::open(folder.path()).unwrap(), 1);
    }
    fs::remove_file(&path).unwrap();
    assert_eq!(workload::check(&SledStore::open(folder.path()).unwrap()), 7);
}

#[test]
fn a_value_lost_or_changed_inside_sled_is_refused() {
    let changed = Some(&[0; 4096][..]);
    for (prefix, value, expected) in
        [("k", None, "do not add up"), ("p", None, "piece"), ("p", changed, "checksum")]
    {
        let folder = filled(5);
        let sled = raw_sled(folder.path());
        let (key, old) = sled.scan_prefix(prefix).next().unwrap().unwrap();
        sled.compare_and_swap(key, Some(old), value).unwrap().unwrap();
        drop(sled);
        assert_refused(folder.path(), expected);
    }
}

/// Harms one of sled's files in many copies of a folder. Harm to unused space may go unnoticed.
fn refused_or_whole(rounds: u32, harm: impl Fn(&mut Vec<u8>, &mut fastrand::Rng)) {
    // Two openings, so that sled's snapshot covers a part of the data and its log the rest.
    let original = filled(40);
    workload::advance(&SledStore::open(original.path()).unwrap(), 40);
    let original = files(original.path());

    let mut random = fastrand::Rng::with_seed(5);
    let mut refused = 0;
    for round in 0..rounds {
        let target =
            ["sled/conf", "sled/snap", "sled/db", "sled/db", "sled/db"][round as usize % 5];
        let copy = tempfile::tempdir().unwrap();
        fs::create_dir(copy.path().join("sled")).unwrap();
        for (path, mut bytes) in original.clone() {
            if path.to_str().unwrap().starts_with(target) {
                harm(&mut bytes, &mut random);
            }
            fs::write(copy.path().join(path), bytes).unwrap();
        }
        match SledStore::open(copy.path()) {
            Ok(store) => assert_eq!(workload::check(&store), 80, "round {round}"),
            Err(StoreError::Damaged { .. }) => refused += 1,
            Err(other) => panic!("round {round}: {other}"),
        }
    }
    assert!(refused > 0);
}

#[test]
fn a_truncated_file_is_refused_or_loses_nothing() {
    refused_or_whole(20, |bytes, random| bytes.truncate(random.usize(..bytes.len())));
}

#[test]
fn a_flipped_bit_is_refused_or_loses_nothing() {
    refused_or_whole(30, |bytes, random| {
        let at = random.usize(..bytes.len());
        // Half go to the header of one of sled's segments, which hides all of it.
        let at =
            if random.bool() && bytes.len() > 1 << 20 { (at >> 20 << 20) + at % 20 } else { at };
        bytes[at] ^= 1 << random.u8(0..8);
    });
}
