//! A damaged folder is refused, never opened with less in it (guards 5 and 6). The black-box
//! tests cut and flip each file at random.

use std::fs;
use std::path::Path;

use belfry_store::{SledStore, StoreError};

use crate::folder::{files, filled};
use crate::guards::raw_sled;
use crate::workload;

/// After so many steps, most of the data is in sled alone.
const PAST_THE_REDO_LOG: u64 = 60;

fn assert_refused(folder: &Path, expected: &str) {
    let before = files(folder);
    // Twice, since the first attempt must not make the damage look like an older, sound store.
    for _ in 0..2 {
        let error = SledStore::open(folder).err().expect("a damaged folder opened");
        assert!(
            matches!(&error, StoreError::Damaged { detail, .. } if detail.contains(expected)),
            "{error}"
        );
        assert!(files(folder) == before, "the refusal changed the folder");
    }
}

#[test]
fn a_deleted_part_is_refused() {
    for (part, expected) in [
        ("sled", "`sled/db` is missing"),
        ("sled/db", "`sled/db` is missing"),
        ("format", "`format`"),
        ("high-water", "`high-water` is missing"),
        ("redo", "`redo` is missing"),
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
    assert_refused(folder.path(), "should read `belfry store format 2`");
}

#[test]
fn a_store_that_went_back_in_time_is_refused() {
    let (older, newer) = (filled(3), filled(4));
    fs::copy(newer.path().join("high-water"), older.path().join("high-water")).unwrap();
    assert_refused(older.path(), "but now ends at change");
}

#[test]
fn a_torn_or_lagging_mark_does_not_block_opening() {
    let folder = filled(3);
    let path = folder.path().join("high-water");
    let lagging = fs::read(&path).unwrap();
    let torn = [&[0x7f; 4], &lagging[4..]].concat();
    for mark in [&lagging[..], &torn, &lagging[..20]] {
        fs::write(&path, mark).unwrap();
        workload::advance(&SledStore::open(folder.path()).unwrap(), 1);
    }
    assert_eq!(workload::check(&SledStore::open(folder.path()).unwrap()), 6);
}

/// An interrupted copy of a folder can cut both files short.
#[test]
fn a_store_that_has_lost_its_mark_is_refused() {
    let folder = filled(3);
    fs::write(folder.path().join("high-water"), "").unwrap();
    assert_refused(folder.path(), "`high-water` fails its check");
}

#[test]
fn a_store_that_was_refused_is_whole_once_the_damage_is_undone() {
    let folder = filled(PAST_THE_REDO_LOG);
    let path = folder.path().join("sled/db");
    let flip = || {
        let mut bytes = fs::read(&path).unwrap();
        (100_000..bytes.len()).step_by(100_000).for_each(|at| bytes[at] ^= 1);
        fs::write(&path, bytes).unwrap();
    };
    flip();
    assert_refused(folder.path(), "");
    flip();
    assert_eq!(workload::check(&SledStore::open(folder.path()).unwrap()), PAST_THE_REDO_LOG);
}

#[test]
fn a_kill_while_copying_or_putting_back_leaves_a_folder_that_opens() {
    let folder = filled(3);
    let path = |name: &str| folder.path().join(name);
    for (whole, rubbish) in [
        ("sled", "sled.new"),
        ("sled.new", "sled.old"),
        ("sled.spare", "sled.old"),
        ("sled", "sled.old"),
    ] {
        fs::rename(path("sled"), path(whole)).unwrap();
        fs::create_dir(path(rubbish)).unwrap();
        fs::write(path(rubbish).join("db"), "half written").unwrap();
        assert_eq!(workload::check(&SledStore::open(folder.path()).unwrap()), 3);
        assert!(["sled.new", "sled.old", "sled.spare"].iter().all(|name| !path(name).exists()));
    }
}

#[test]
fn the_copy_of_an_interrupted_start_is_kept_and_named_until_the_folder_opens() {
    let folder = filled(PAST_THE_REDO_LOG);
    let path = |name| folder.path().join(name);
    let refusal = || SledStore::open(folder.path()).err().expect("it opened").to_string();
    let whole = fs::read(path("sled/db")).unwrap();

    // This start ends, as if killed, once the copy is made: sled cannot open a `conf` like this.
    fs::rename(path("sled/conf"), path("conf")).unwrap();
    fs::create_dir(path("sled/conf")).unwrap();
    refusal();
    for copy in [path("sled/conf"), path("sled.spare/conf")] {
        fs::remove_dir(&copy).unwrap();
        fs::copy(path("conf"), copy).unwrap();
    }
    fs::write(path("sled/db"), &whole[..1000]).unwrap();
    assert_refused(folder.path(), "`sled.spare` is the copy");
    assert!(fs::read(path("sled.spare/db")).unwrap() == whole);

    fs::write(path("sled/db"), whole).unwrap();
    fs::write(path("sled.spare/db"), "hollow after a power cut").unwrap();
    assert_eq!(workload::check(&SledStore::open(folder.path()).unwrap()), PAST_THE_REDO_LOG);
    assert!(!path("sled.spare").exists());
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
