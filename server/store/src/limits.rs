//! The sizes that every store keeps to.

use crate::StoreError;

/// A batch is full at this many bytes. Other commits wait while one is written, so a large one is a stall.
pub const BATCH_FULL_BYTES: usize = 1024 * 1024;

/// A batch is full at this many changes, beyond which sled gains no more speed.
pub const BATCH_FULL_KEYS: usize = 1000;

/// The longest key that can be written.
pub const MAX_KEY_BYTES: usize = 512;

/// The longest name of a namespace.
pub const MAX_NAMESPACE_BYTES: usize = 128;

pub(crate) fn check_key(key: &[u8]) -> Result<(), StoreError> {
    check("key", key.len(), MAX_KEY_BYTES)
}

pub(crate) fn check_namespace(namespace: &str) -> Result<(), StoreError> {
    check("namespace", namespace.len(), MAX_NAMESPACE_BYTES)
}

fn check(what: &'static str, bytes: usize, limit: usize) -> Result<(), StoreError> {
    if bytes > limit { Err(StoreError::TooLong { what, bytes, limit }) } else { Ok(()) }
}

/// Takes entries up to and including the one that brings the values to `max_bytes`.
pub(crate) fn take_bytes<E>(
    entries: impl Iterator<Item = Result<crate::Entry, E>>,
    max_bytes: usize,
) -> Result<Vec<crate::Entry>, E> {
    let mut taken = Vec::new();
    let mut bytes = 0;
    for entry in entries {
        let entry = entry?;
        bytes += entry.1.len();
        taken.push(entry);
        if bytes >= max_bytes {
            break;
        }
    }
    Ok(taken)
}
