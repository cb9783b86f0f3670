//! The store's behaviour, through its public interface.

mod child;
mod conformance;
mod crashes;
mod damage;
mod folder;
mod guards;
mod postgres;
mod redo;
mod workload;

use belfry_store::Batch;

/// A range that covers every key in these tests.
const ALL: std::ops::Range<&[u8]> = b""..&[0xff; 600];

fn put(key: &[u8], value: &[u8]) -> Batch {
    let mut batch = Batch::default();
    batch.put(key.to_vec(), value.to_vec());
    batch
}

/// Bytes that differ for each seed, and from piece to piece.
fn noise(seed: u64, length: usize) -> Vec<u8> {
    let mut bytes = vec![0; length];
    fastrand::Rng::with_seed(seed).fill(&mut bytes);
    bytes
}
