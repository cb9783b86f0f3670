//! One namespace of the store, under one epoch.

use std::{ops::Range, sync::Arc};

use belfry_store::{BATCH_FULL_KEYS, Batch, Entry, Epoch, Store};
use prost::Message;

use crate::{JournalError, keys::Key};

/// How much the first scan of a range asks for. Each further one asks for twice as much, up to the
/// most, which spares a long read most of its round trips.
const FIRST_SCAN_BYTES: usize = 64 * 1024;
const MOST_SCAN_BYTES: usize = 1024 * 1024;
/// In one commit. Few, so that appends get their turn in between.
pub(crate) const HOUSEKEEPING_KEYS: usize = BATCH_FULL_KEYS / 8;

#[derive(Clone)]
pub(crate) struct Space {
    pub store: Arc<dyn Store>,
    pub namespace: String,
    pub epoch: Epoch,
}

impl Space {
    pub fn get<M: Message + Default>(&self, key: &[u8]) -> Result<Option<M>, JournalError> {
        let value = self.store.get(&self.namespace, key)?;
        Ok(value.map(|value| M::decode(&*value)).transpose()?)
    }

    /// The values in a range, in order, read as they are needed.
    pub fn scan<M: Message + Default>(
        &self,
        range: Range<Key>,
    ) -> impl Iterator<Item = Result<M, JournalError>> {
        self.entries(range).map(|entry| Ok(M::decode(&*entry?.1)?))
    }

    pub fn entries(
        &self,
        mut range: Range<Key>,
    ) -> impl Iterator<Item = Result<Entry, JournalError>> {
        let mut page = Vec::new().into_iter();
        let (mut is_last_page, mut bytes) = (range.is_empty(), FIRST_SCAN_BYTES);
        std::iter::from_fn(move || {
            if page.len() == 0 && !std::mem::replace(&mut is_last_page, true) {
                match self.store.scan(&self.namespace, &range.start[..]..&range.end[..], bytes) {
                    Ok(entries) => page = entries.into_iter(),
                    Err(error) => return Some(Err(error.into())),
                }
                let entries = page.as_slice();
                is_last_page = entries.iter().map(|(_, value)| value.len()).sum::<usize>() < bytes;
                bytes = MOST_SCAN_BYTES.min(2 * bytes);
                range.start = [&entries.last()?.0[..], &[0]].concat();
            }
            page.next().map(Ok)
        })
    }

    pub fn commit(&self, batch: Batch) -> Result<(), JournalError> {
        if !batch.is_empty() {
            self.store.commit(&self.namespace, self.epoch, batch)?;
        }
        Ok(())
    }

    /// Fails if the namespace has been acquired again.
    pub fn confirm(&self) -> Result<(), JournalError> {
        if self.store.is_shared() {
            self.store.commit(&self.namespace, self.epoch, Batch::default())?;
        }
        Ok(())
    }

    /// What looks like damage may be the work of a later owner, and is then reported as that.
    pub fn unless_deposed(&self, error: JournalError) -> JournalError {
        if error.is_transient() { error } else { self.confirm().err().unwrap_or(error) }
    }

    /// Commits `batch` and starts it afresh, if it is as large as a batch should be.
    pub fn commit_if_full(&self, batch: &mut Batch) -> Result<(), JournalError> {
        if batch.is_full() { self.commit(std::mem::take(batch)) } else { Ok(()) }
    }

    pub fn put(&self, key: &[u8], value: &impl Message) -> Result<(), JournalError> {
        let mut batch = Batch::default();
        batch.put(key.to_vec(), value.encode_to_vec());
        self.commit(batch)
    }

    pub fn delete(&self, keys: impl IntoIterator<Item = Key>) -> Result<(), JournalError> {
        let keys: Vec<Key> = keys.into_iter().collect();
        for keys in keys.chunks(HOUSEKEEPING_KEYS) {
            self.store.discard(&self.namespace, self.epoch, keys)?;
        }
        Ok(())
    }

    /// Returns how many keys there were.
    pub fn delete_range(&self, range: Range<Key>) -> Result<usize, JournalError> {
        let mut count = 0;
        loop {
            let keys = self.store.keys(
                &self.namespace,
                &range.start[..]..&range.end[..],
                HOUSEKEEPING_KEYS,
            )?;
            let is_last = keys.len() < HOUSEKEEPING_KEYS;
            count += keys.len();
            self.delete(keys)?;
            if is_last {
                return Ok(count);
            }
        }
    }
}
