//! Messages packed together and compressed: the unit in which events and records are stored.

use std::borrow::Borrow;

use belfry_engine::{Event, RunId};
use bytes::Bytes;
use prost::Message;

use crate::{JournalError, Position};

/// A block takes no more events once it is this large. Larger ones compress little better, and make
/// finding one run slower.
const BLOCK_BYTES: usize = 16 * 1024;
/// LZ4 cannot do better, so a header that claims more is wrong.
const MAX_COMPRESSION: usize = 255;

/// Length-delimited messages, compressed as an LZ4 block.
#[derive(Clone, PartialEq, Message)]
pub(crate) struct Pack {
    #[prost(uint32, tag = 1)]
    pub count: u32,
    /// The size before compression.
    #[prost(uint32, tag = 2)]
    pub bytes: u32,
    #[prost(bytes = "vec", tag = 3)]
    pub compressed: Vec<u8>,
}

impl Pack {
    /// Takes messages until they come to `full_bytes` or there are no more.
    pub fn fill<M: Message>(
        messages: &mut impl Iterator<Item = impl Borrow<M>>,
        full_bytes: usize,
    ) -> Self {
        let (mut count, mut plain) = (0, Vec::with_capacity(4096));
        while plain.len() < full_bytes
            && let Some(message) = messages.next()
        {
            message.borrow().encode_length_delimited(&mut plain).expect("a Vec has room");
            count += 1;
        }
        Self { count, bytes: plain.len() as u32, compressed: lz4_flex::block::compress(&plain) }
    }

    pub fn unpack<M: Message + Default>(&self) -> Result<Vec<M>, JournalError> {
        // From slices, so that no message keeps the whole pack alive.
        self.split()?.iter().map(|message| Ok(M::decode(&message[..])?)).collect()
    }

    /// The messages, still encoded.
    pub fn split(&self) -> Result<Vec<Bytes>, JournalError> {
        let wrong = || JournalError::damaged("a block does not hold what its header says");
        let size = (self.bytes as usize).min(self.compressed.len().saturating_mul(MAX_COMPRESSION));
        let plain =
            lz4_flex::block::decompress(&self.compressed, size).map_err(JournalError::damaged)?;
        let (mut rest, mut messages) = (Bytes::from(plain), Vec::new());
        while !rest.is_empty() {
            let length = prost::decode_length_delimiter(&mut rest)?;
            messages.push((length <= rest.len()).then(|| rest.split_to(length)).ok_or_else(wrong)?);
        }
        (messages.len() == self.count as usize).then_some(messages).ok_or_else(wrong)
    }
}

/// Some consecutive events of one commit. This is the stored format.
#[derive(Clone, PartialEq, Message)]
pub(crate) struct Block {
    #[prost(uint64, tag = 1)]
    pub start: Position,
    #[prost(message, required, tag = 2)]
    pub events: Pack,
    /// A commit may take several of the store's batches. It has happened only if this block has.
    #[prost(bool, tag = 3)]
    pub ends_commit: bool,
    #[prost(uint64, tag = 4)]
    pub uptime_ms: u64,
    /// The lowest and the highest id among the runs that it finishes; 0 if there are none.
    #[prost(uint64, tag = 5)]
    pub lowest_finished: RunId,
    #[prost(uint64, tag = 6)]
    pub highest_finished: RunId,
}

impl Block {
    /// Packs the first of `events`, which begin at `start`.
    pub fn new(start: Position, events: &[Event], uptime_ms: u64) -> Self {
        let pack = Pack::fill::<Event>(&mut events.iter(), BLOCK_BYTES);
        let packed = &events[..pack.count as usize];
        let finished = || packed.iter().filter_map(Event::finished_run).map(|run| run.id);
        Self {
            start,
            ends_commit: packed.len() == events.len(),
            uptime_ms,
            lowest_finished: finished().min().unwrap_or(0),
            highest_finished: finished().max().unwrap_or(0),
            events: pack,
        }
    }

    pub fn end(&self) -> Position {
        self.start.saturating_add(self.events.count.into())
    }
}
