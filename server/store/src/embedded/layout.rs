//! How entries are laid out in sled's one tree.
//!
//! | sled key | sled value |
//! |---|---|
//! | `c` | the [`Tally`] |
//! | `d`, index | nothing: see [`spacer_keys`] |
//! | `e`, namespace | a [`Head`] that holds the namespace's epoch |
//! | `k`, namespace, key | a [`Head`], with the value if it is one piece |
//! | `p`, version, index | a piece of a longer value |
//!
//! A namespace is preceded by its length, so none is a prefix of another.

use std::ops::Range;

use super::fault::Fault;
use crate::limits::check_namespace;
use crate::{MAX_KEY_BYTES, MAX_NAMESPACE_BYTES, StoreError};

pub(super) const TALLY_KEY: &[u8] = b"c";
/// It shares the tally's small node.
pub(super) const FIRST_SPACER_KEY: &[u8] = b"d\0";
pub(super) const ALL_HEADS: Range<&[u8]> = b"e"..b"l";

/// sled moves a tree node above a quarter of a segment to a blob file, which it never syncs (guard 2).
/// Values are split and keys are limited so that no node gets there.
pub(super) const PIECE_BYTES: usize = 4096;
pub(super) const SEGMENT_BYTES: usize = 1024 * 1024;
const _: () = {
    // Nodes split above 16 values or 256 children, and may first absorb a neighbour of under 4 or 64.
    let key = MAX_NAMESPACE_BYTES + MAX_KEY_BYTES + 32;
    assert!((17 + 4) * (key + HEAD_BYTES + PIECE_BYTES) < SEGMENT_BYTES / 4);
    assert!((257 + 64) * key < SEGMENT_BYTES / 4);
    assert!(MAX_NAMESPACE_BYTES <= u8::MAX as usize);
};

const HEAD_BYTES: usize = 20;

/// Enough empty entries to give the tally a tree node of its own. sled rewrites a whole node after every ten
/// changes to it, which would otherwise copy up to 16 unrelated values each time.
pub(super) fn spacer_keys() -> impl Iterator<Item = [u8; 2]> {
    (0..17).map(|index| [b'd', index])
}

/// The keys of all pieces written after `version`.
pub(super) fn pieces_after(version: u64) -> Range<Vec<u8>> {
    piece_key(version + 1, 0)..b"q".to_vec()
}

fn piece_key(version: u64, index: u32) -> Vec<u8> {
    [&b"p"[..], &version.to_be_bytes(), &index.to_be_bytes()].concat()
}

/// One namespace's part of the tree.
pub(super) struct Space<'a>(&'a str);

impl<'a> Space<'a> {
    pub(super) fn of(namespace: &'a str) -> Result<Space<'a>, StoreError> {
        check_namespace(namespace).map(|()| Space(namespace))
    }

    pub(super) fn name(&self) -> &'a str {
        self.0
    }

    pub(super) fn epoch_key(&self) -> Vec<u8> {
        [b"e", self.0.as_bytes()].concat()
    }

    pub(super) fn key(&self, key: &[u8]) -> Vec<u8> {
        [&[b'k', self.0.len() as u8], self.0.as_bytes(), key].concat()
    }

    /// The inverse of [`key`](Self::key).
    pub(super) fn strip(&self, sled_key: &[u8]) -> Vec<u8> {
        sled_key[2 + self.0.len()..].to_vec()
    }
}

/// Describes one value.
#[derive(Clone, Copy)]
pub(super) struct Head {
    /// The number of the change that wrote it, which also names its pieces.
    pub(super) version: u64,
    pub(super) length: usize,
    checksum: u32,
}

impl Head {
    pub(super) fn new(version: u64, key: &[u8], value: &[u8]) -> Head {
        let mut hasher = crc32fast::Hasher::new();
        for part in [&version.to_be_bytes(), key, value] {
            hasher.update(part);
        }
        Head { version, length: value.len(), checksum: hasher.finalize() }
    }

    pub(super) fn describes(self, key: &[u8], value: &[u8]) -> bool {
        self.length == value.len() && self.checksum == Head::new(self.version, key, value).checksum
    }

    /// Roughly what the value takes in sled's file.
    pub(super) fn stored_bytes(self, key: &[u8]) -> u64 {
        (key.len() + HEAD_BYTES + self.length) as u64
    }

    /// The keys of the value's pieces, in order. There are none if it is stored with its head.
    pub(super) fn piece_keys(self) -> impl Iterator<Item = Vec<u8>> {
        let pieces = if self.is_split() { self.length.div_ceil(PIECE_BYTES) } else { 0 };
        (0..pieces as u32).map(move |index| piece_key(self.version, index))
    }

    pub(super) fn encode(self, value: &[u8]) -> Vec<u8> {
        let inline = if self.is_split() { &[] } else { value };
        [
            &self.version.to_be_bytes()[..],
            &(self.length as u64).to_be_bytes(),
            &self.checksum.to_be_bytes(),
            inline,
        ]
        .concat()
    }

    /// The head, and what is stored with it.
    pub(super) fn decode(mut bytes: &[u8]) -> Result<(Head, &[u8]), Fault> {
        let version = u64::from_be_bytes(take(&mut bytes)?);
        let length = u64::from_be_bytes(take(&mut bytes)?) as usize;
        let checksum = u32::from_be_bytes(take(&mut bytes)?);
        Ok((Head { version, length, checksum }, bytes))
    }

    fn is_split(self) -> bool {
        self.length > PIECE_BYTES
    }
}

/// What the tree should hold, rewritten at the end of every commit (guard 5).
#[derive(Clone, Copy, Default, PartialEq)]
pub(super) struct Tally {
    /// How many changes there have ever been.
    pub(super) version: u64,
    /// The sum of all values' checksums. It reveals a value that sled has lost, revived or rolled back.
    digest: u64,
}

impl Tally {
    pub(super) fn empty_at(version: u64) -> Tally {
        Tally { version, digest: 0 }
    }

    pub(super) fn add(&mut self, head: Head) {
        self.digest = self.digest.wrapping_add(head.checksum.into());
    }

    pub(super) fn remove(&mut self, head: Head) {
        self.digest = self.digest.wrapping_sub(head.checksum.into());
    }

    pub(super) fn encode(self) -> Vec<u8> {
        [self.version.to_be_bytes(), self.digest.to_be_bytes()].concat()
    }

    pub(super) fn decode(mut bytes: &[u8]) -> Result<Tally, Fault> {
        Ok(Tally {
            version: u64::from_be_bytes(take(&mut bytes)?),
            digest: u64::from_be_bytes(take(&mut bytes)?),
        })
    }
}

/// Takes a fixed-size field from the front of a record.
pub(super) fn take<const N: usize>(bytes: &mut &[u8]) -> Result<[u8; N], Fault> {
    let (field, rest) =
        bytes.split_first_chunk().ok_or_else(|| Fault::damaged("a record is cut short"))?;
    *bytes = rest;
    Ok(*field)
}
