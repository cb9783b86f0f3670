//! A whole stored journal: loading it, reading its history, and trimming it.

use std::{sync::Arc, time::Duration};

use belfry_engine::{RunId, RunQuery};
use belfry_journal::{Journal, JournalError, Retention};
use belfry_store::{Batch, MemoryStore, Store};
use prost::Message;

use crate::{
    sample::{NAMESPACE, Sample},
    wire::widened,
};

const KEEP_NOTHING: Retention = Retention { age: Duration::ZERO, bytes: 0 };
const LATER: Duration = Duration::from_secs(86_400);

#[derive(Message)]
struct Contents {
    #[prost(message, repeated, tag = 1)]
    entries: Vec<Entry>,
}

#[derive(Message)]
struct Entry {
    #[prost(bytes = "vec", tag = 1)]
    key: Vec<u8>,
    #[prost(bytes = "vec", tag = 2)]
    value: Vec<u8>,
}

/// A log alone, one with a checkpoint and an index, and one that has been trimmed.
pub fn seeds() -> Vec<Vec<u8>> {
    let Sample { store, journal, engine } = Sample::new();
    let contents = || {
        let entries = store.scan(NAMESPACE, &[][..]..&[u8::MAX][..], usize::MAX).unwrap();
        let entries = entries.into_iter().map(|(key, value)| Entry { key, value }).collect();
        Contents { entries }.encode_to_vec()
    };
    let log = contents();
    journal.write_checkpoint(journal.head(), &engine.snapshot()).unwrap();
    // The first closes the segment, and the second stores it.
    (0..2).for_each(|_| journal.append(&[], Vec::new(), LATER).unwrap());
    let indexed = contents();
    assert!(journal.trim(LATER).unwrap());
    vec![log, indexed, contents()]
}

pub fn run(input: &[u8]) -> bool {
    Contents::decode(input).is_ok_and(|contents| open(contents).is_ok())
}

fn open(contents: Contents) -> Result<(), JournalError> {
    let (store, mut batch) = (Arc::new(MemoryStore::default()), Batch::default());
    contents.entries.into_iter().for_each(|Entry { key, value }| batch.put(key, widened(&value)));
    store.commit(NAMESPACE, store.acquire(NAMESPACE)?, batch)?;

    let (journal, state) = Journal::load(store, NAMESPACE, KEEP_NOTHING, 0)?;
    journal.read(journal.skip_to_times(journal.start(), &(0..i64::MAX)))?;
    for (id, run) in journal.finished_runs(&RunQuery::default(), RunId::MAX, 3)?.runs {
        journal.finished_run(id)?;
        run.blobs().payload.map(|blob| journal.payload(blob)).transpose()?;
        run.blobs().log.map(|log| journal.log_lines(log, 0)).transpose()?;
    }
    journal.write_checkpoint(journal.head(), &state.snapshot())?;
    journal.append(&[], Vec::new(), Duration::ZERO)?;
    while journal.trim(LATER)? {}
    Ok(())
}
