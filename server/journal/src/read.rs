//! Reading the event log in order, and the blobs beside it.

use std::{ops::Range, sync::Arc};

use belfry_engine::{BlobId, Event, Micros, record::Log};
use belfry_proto::v1::{LogLine, Payload, StreamRunLogResponse};
use prost::Message;

use crate::{Journal, JournalError, Position, block::Block, keys, tail::Decoded};

/// One read stops after about this many bytes of events.
const READ_BYTES: usize = 256 * 1024;

impl Journal {
    /// The next events from `from` on; none only if that is the head.
    pub fn read(&self, from: Position) -> Result<Vec<Event>, JournalError> {
        let head = self.head();
        let (mut events, mut bytes) = (Vec::new(), 0);
        let mut stored = None;
        while let next = from + events.len() as u64
            && next < head
            && bytes < READ_BYTES
        {
            // Once it has gone to the store it stays there, which takes one scan.
            let shared = if stored.is_none() { self.tail.lock().get(next) } else { None };
            let block = match shared {
                Some(block) => block,
                None => {
                    let blocks = || self.space.scan::<Block>(keys::blocks(next..head));
                    let Some(block) = stored.get_or_insert_with(blocks).next() else { break };
                    self.decode(block?)?
                }
            };
            let Some(passed) = next.checked_sub(block.start) else { break };
            events.extend(block.events.iter().skip(passed as usize).cloned());
            bytes += block.bytes;
        }
        // Checked last, since trimming may overtake the read.
        if from < self.start() {
            Err(JournalError::Trimmed)
        } else if events.is_empty() && from < head {
            Err(JournalError::damaged(format!("the events from number {from} are missing")))
        } else {
            Ok(events)
        }
    }

    fn decode(
        &self,
        Block { start, events: pack, .. }: Block,
    ) -> Result<Arc<Decoded>, JournalError> {
        let block = Arc::new(Decoded { start, events: pack.unpack()?, bytes: pack.bytes as usize });
        self.tail.lock().offer(&block);
        Ok(block)
    }

    /// A position, from `from` on, before which no event has one of these times.
    pub fn skip_to_times(&self, from: Position, times: &Range<Micros>) -> Position {
        let index = self.index.read();
        if from < index.start() {
            return from;
        }
        let mut ahead = index.segments().skip_while(|segment| segment.end <= from);
        let first = ahead.find(|segment| {
            segment
                .times
                .is_some_and(|(earliest, latest)| latest >= times.start && earliest < times.end)
        });
        from.max(first.map_or(index.open.end, |segment| segment.start))
    }

    /// A stored payload. It goes when its run's history does.
    pub fn payload(&self, blob: BlobId) -> Result<Payload, JournalError> {
        self.space.get(&keys::chunk(blob, 0))?.ok_or(JournalError::Trimmed)
    }

    /// Like [`Journal::payload`] for each blob, in one read of the store.
    pub fn payloads(
        &self,
        blobs: impl Iterator<Item = BlobId>,
    ) -> Result<Vec<Result<Payload, JournalError>>, JournalError> {
        let keys: Vec<_> = blobs.map(|blob| keys::chunk(blob, 0)).collect();
        let values = self.space.store.get_many(&self.space.namespace, &keys)?.into_iter();
        Ok(values
            .map(|value| Ok(Payload::decode(&*value.ok_or(JournalError::Trimmed)?)?))
            .collect())
    }

    /// The lines in a run's log from the chunk `from` on.
    pub fn log_lines(&self, log: Log, from: u32) -> Result<Vec<LogLine>, JournalError> {
        let chunks =
            self.space.scan(keys::chunk(log.blob, from)..keys::chunk(log.blob, log.chunks));
        let chunks: Vec<StreamRunLogResponse> = chunks.collect::<Result<_, _>>()?;
        if chunks.len() < log.chunks.saturating_sub(from) as usize {
            return Err(JournalError::Trimmed);
        }
        Ok(chunks.into_iter().flat_map(|chunk| chunk.lines).collect())
    }
}
