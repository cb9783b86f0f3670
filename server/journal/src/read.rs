//! Reading the event log in order, and the blobs beside it.

use std::ops::Range;

use belfry_engine::{BlobId, Event, Micros, record::Log};
use belfry_proto::v1::{LogLine, Payload, StreamRunLogResponse};

use crate::{Journal, JournalError, Position, block::Block, keys};

/// One read stops after about this many bytes of events.
const READ_BYTES: u64 = 256 * 1024;

impl Journal {
    /// The next events from `from` on; none only if that is the head.
    pub fn read(&self, from: Position) -> Result<Vec<Event>, JournalError> {
        let head = self.head();
        let (mut events, mut bytes) = (Vec::new(), 0);
        for block in self.space.scan::<Block>(keys::blocks(from..head)) {
            let block = block?;
            let next = from + events.len() as u64;
            let Some(passed) = next.checked_sub(block.start) else { break };
            events.extend(block.events.unpack()?.into_iter().skip(passed as usize));
            bytes += u64::from(block.events.bytes);
            if bytes >= READ_BYTES {
                break;
            }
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
