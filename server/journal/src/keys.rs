//! Where everything is in the store. Numbers are big-endian, so keys sort by them.

use std::ops::Range;

use belfry_engine::{BlobId, RunId, record::Blobs};

use crate::Position;

pub type Key = Vec<u8>;

/// The format version and the store's tag.
pub const META: &[u8] = b"m";
/// Names the current checkpoint.
pub const MANIFEST: &[u8] = b"c";
/// The position of the oldest event that is kept.
pub const START: &[u8] = b"t";

/// A block, by the position at its end: the first key after a position holds the event there.
pub fn block(end: Position) -> Key {
    key(b'l', &[end])
}

/// The blocks that hold any of the events at `positions`, if that ends where a block does.
pub fn blocks(positions: Range<Position>) -> Range<Key> {
    block(positions.start.saturating_add(1))..block(positions.end.saturating_add(1))
}

pub fn segment(start: Position) -> Key {
    key(b's', &[start])
}

pub fn segments() -> Range<Key> {
    segment(0)..segment(Position::MAX)
}

/// A slice of the checkpoint that was taken at `position`.
pub fn slice(position: Position, number: u64) -> Key {
    key(b'k', &[position, number])
}

pub fn slices(positions: Range<Position>) -> Range<Key> {
    slice(positions.start, 0)..slice(positions.end, 0)
}

/// A piece of a large payload or of a run's log.
pub fn chunk(blob: BlobId, number: u32) -> Key {
    key(b'p', &[blob, number.into()])
}

pub fn chunks(blobs: Blobs) -> impl Iterator<Item = Key> {
    blobs.chunks().map(|(blob, number)| chunk(blob, number))
}

/// A finished run that has outlived its part of the log.
pub fn kept_run(run: RunId) -> Key {
    key(b'h', &[run])
}

pub fn kept_entry(run: RunId) -> Key {
    key(b'i', &[run])
}

fn key(kind: u8, numbers: &[u64]) -> Key {
    std::iter::once(kind).chain(numbers.iter().flat_map(|number| number.to_be_bytes())).collect()
}
