//! Reading values back from the tree, checked.

use std::ops::Range;

use sled::IVec;

use super::fault::Fault;
use super::layout::{Head, Space};
use crate::Entry;
use crate::limits::take_bytes;

/// The tree without the values written after `version`.
///
/// It cannot bring back what has been deleted or replaced since, so its user must rule that out.
pub(super) struct Snapshot<'a> {
    pub(super) tree: &'a sled::Tree,
    pub(super) version: u64,
}

impl Snapshot<'_> {
    pub(super) fn get(&self, key: &[u8]) -> Result<Option<Vec<u8>>, Fault> {
        match self.tree.get(key)? {
            Some(record) if self.includes(&record) => self.value(key, &record).map(Some),
            _ => Ok(None),
        }
    }

    pub(super) fn scan(
        &self,
        space: &Space,
        range: &Range<&[u8]>,
        max_bytes: usize,
    ) -> Result<Vec<Entry>, Fault> {
        let entries = self.records(space, range).map(|found| {
            let (key, record) = found?;
            Ok((space.strip(&key), self.value(&key, &record)?))
        });
        take_bytes(entries, max_bytes)
    }

    pub(super) fn keys(
        &self,
        space: &Space,
        range: &Range<&[u8]>,
        limit: usize,
    ) -> Result<Vec<Vec<u8>>, Fault> {
        self.records(space, range).take(limit).map(|found| Ok(space.strip(&found?.0))).collect()
    }

    fn records(
        &self,
        space: &Space,
        range: &Range<&[u8]>,
    ) -> impl Iterator<Item = sled::Result<(IVec, IVec)>> {
        reclaiming(self.tree.range(space.key(range.start)..space.key(range.end)))
            .filter(|found| found.as_ref().map_or(true, |(_, record)| self.includes(record)))
    }

    /// A malformed record is included, to be reported when its value is read.
    fn includes(&self, record: &[u8]) -> bool {
        Head::decode(record).map_or(true, |(head, _)| head.version <= self.version)
    }

    /// The value whose head is `record`.
    pub(super) fn value(&self, key: &[u8], record: &[u8]) -> Result<Vec<u8>, Fault> {
        let (head, inline) = Head::decode(record)?;
        let mut value = inline.to_vec();
        for piece_key in reclaiming(head.piece_keys()) {
            let piece = self
                .tree
                .get(piece_key)?
                .ok_or_else(|| Fault::damaged("a piece of a value is missing"))?;
            value.extend_from_slice(&piece);
        }
        if head.describes(key, &value) {
            Ok(value)
        } else {
            Err(Fault::damaged("a value fails its checksum"))
        }
    }
}

/// Frees the pages that sled has replaced or evicted (guard 4). Left to itself, it retires them faster than
/// its collector frees them, a few at each of these calls.
pub(super) fn reclaim() {
    reclaim_after(usize::MAX);
}

/// Like [`reclaim`], and quicker if sled has taken only a few calls since the last time.
pub(super) fn reclaim_after(calls: usize) {
    for _ in 0..calls.min(32) {
        crossbeam_epoch::pin().flush();
    }
}

/// Reclaims now and then during a long read.
pub(super) fn reclaiming<T>(items: impl Iterator<Item = T>) -> impl Iterator<Item = T> {
    items.zip(1_u64..).map(|(item, count)| {
        if count % 4 == 0 {
            reclaim_after(1);
        }
        item
    })
}
