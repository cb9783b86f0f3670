//! The engine's stored messages, from decoding through replay to the next checkpoint.
//!
//! They are not compressed here, so that a changed byte is a changed field.

use belfry_engine::{Event, Ids, Record, State};
use prost::Message;

use crate::{sample::Sample, wire::widened};

/// A checkpoint, and the log after it.
#[derive(Message)]
struct Stored {
    #[prost(message, repeated, tag = 1)]
    records: Vec<Record>,
    #[prost(message, repeated, tag = 2)]
    events: Vec<Event>,
}

/// The same state, with its checkpoint at each place in the log.
pub fn seeds() -> Vec<Vec<u8>> {
    let (log, mut state) = (Sample::new().journal.read(0).unwrap(), State::default());
    let seed = |place: usize| {
        let records = state.snapshot().records().collect();
        state.apply(&log[place]).unwrap();
        Stored { records, events: log[place..].into() }.encode_to_vec()
    };
    (0..log.len()).map(seed).collect()
}

pub fn run(input: &[u8]) -> bool {
    Stored::decode(&*widened(input)).ok().and_then(replay).is_some()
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

#[test]
fn forgetting_four_billion_requests_that_are_not_there_is_refused() {
    assert!(!run(b"\x12\x07\x88\x01\xff\xff\xff\xff\x0f"));
}
