//! A series of commits whose state after any number of steps is known.
//!
//! Each step adds two entries to a log. Every eighth also trims the log and replaces a summary,
//! which is sometimes too large for the redo log.

use belfry_store::{Batch, Entry, Store};

use crate::{ALL, noise};

pub const NAMESPACE: &str = "workload";
const TRIM_EVERY: u64 = 8;
const KEPT_STEPS: u64 = 40;

fn log_entries(step: u64) -> [Entry; 2] {
    let length = [100, 3000, 4096, 9000, 30_000][step as usize % 5];
    [(0, length), (1, 50)].map(|(part, length)| {
        ([&b"log"[..], &step.to_be_bytes(), &[part]].concat(), noise(step, length))
    })
}

fn summary(step: u64) -> Entry {
    (b"summary".to_vec(), noise(step, 20_000 + step as usize % 7 * 25_000))
}

pub fn batch(step: u64) -> Batch {
    let mut batch = Batch::default();
    let mut entries = log_entries(step).to_vec();
    if step.is_multiple_of(TRIM_EVERY) {
        let trimmed = step.saturating_sub(KEPT_STEPS + TRIM_EVERY)..step.saturating_sub(KEPT_STEPS);
        trimmed.flat_map(log_entries).for_each(|(key, _)| batch.delete(key));
        entries.push(summary(step));
    }
    entries.into_iter().for_each(|(key, value)| batch.put(key, value));
    batch
}

/// Commits further steps.
pub fn advance(store: &dyn Store, steps: u64) {
    let epoch = store.acquire(NAMESPACE).unwrap();
    let first = check(store);
    (first..first + steps).for_each(|step| store.commit(NAMESPACE, epoch, batch(step)).unwrap());
}

/// Asserts that the store holds exactly some whole number of steps, and returns it.
pub fn check(store: &dyn Store) -> u64 {
    let found = store.scan(NAMESPACE, ALL, usize::MAX).unwrap();
    let Some((key, _)) = found.iter().rfind(|(key, _)| key.starts_with(b"log")) else {
        assert!(found.is_empty(), "a summary without a log");
        return 0;
    };
    let last = u64::from_be_bytes(key[3..11].try_into().unwrap());
    let last_trim = last - last % TRIM_EVERY;
    let log = (last_trim.saturating_sub(KEPT_STEPS)..=last).flat_map(log_entries);
    assert!(log.chain([summary(last_trim)]).eq(found), "not the state after step {last}");
    last + 1
}
