//! The engine's stored messages, from decoding through replay to the next checkpoint.
//!
//! They are not compressed here, so that a changed byte is a changed field.

use belfry_engine::{Event, Ids, Record, State};
use prost::Message;

use crate::sample::Sample;

/// A checkpoint, and the log after it.
#[derive(Message)]
struct Stored {
    #[prost(message, repeated, tag = 1)]
    records: Vec<Record>,
    #[prost(message, repeated, tag = 2)]
    events: Vec<Event>,
}

pub fn seeds() -> Vec<Vec<u8>> {
    let Sample { engine, journal, .. } = Sample::new();
    let log = Stored { records: Vec::new(), events: journal.read(0).unwrap() };
    let checkpoint = Stored { records: engine.snapshot().records().collect(), events: Vec::new() };
    vec![log.encode_to_vec(), checkpoint.encode_to_vec()]
}

pub fn run(input: &[u8]) -> bool {
    Stored::decode(input).ok().and_then(replay).is_some()
}

fn replay(Stored { records, events }: Stored) -> Option<()> {
    let (ids, mut state) = (Ids::new(0), State::default());
    records.into_iter().try_for_each(|record| state.restore(record)).ok()?;
    for event in events {
        event.to_api(&ids, 0);
        event.finished_run().map(|run| (run.to_api(&ids), run.blobs()));
        state.apply(&event).ok()?;
    }

    let mut restored = State::default();
    for record in state.snapshot().records() {
        restored.restore(Record::decode(&*record.encode_to_vec()).unwrap()).ok()?;
    }
    Some(())
}
