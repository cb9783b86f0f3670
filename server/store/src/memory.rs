//! A store for tests, which can be told to fail.

use std::collections::{BTreeMap, HashMap};
use std::io;
use std::ops::{Bound, Range};

use parking_lot::{MappedMutexGuard, Mutex, MutexGuard};

use crate::batch::Changes;
use crate::limits::{check_namespace, take_bytes};
use crate::{Batch, Entry, Epoch, Shortage, Store, StoreError};

/// When a commit fails. The caller gets the same error either way.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Failure {
    /// Nothing is written.
    BeforeLanding,
    /// The whole batch is written.
    AfterLanding,
    /// The batch stays on its way until [`MemoryStore::land_late_commit`].
    Late,
}

/// A [`Store`] in memory, with the same behaviour as the durable ones.
#[derive(Default)]
pub struct MemoryStore {
    state: Mutex<State>,
}

#[derive(Default)]
struct State {
    namespaces: HashMap<String, Namespace>,
    commits: u64,
    planned_failure: Option<(u64, Failure)>,
    late: Option<(String, Epoch, Changes)>,
    closed: bool,
    shortage: Option<Shortage>,
}

#[derive(Default)]
struct Namespace {
    epoch: Option<Epoch>,
    entries: BTreeMap<Vec<u8>, Vec<u8>>,
}

impl MemoryStore {
    /// Makes the `nth` commit from now fail, where 1 is the next. Refused and empty commits do not count.
    /// After the failure, every call is [`StoreError::Closed`] until [`Store::acquire`].
    pub fn fail_commit(&self, nth: u64, failure: Failure) {
        assert!(nth > 0, "commits are counted from 1");
        let mut state = self.state.lock();
        state.planned_failure = Some((state.commits + nth, failure));
    }

    /// Lets the last commit that failed as [`Failure::Late`] arrive, and says whether it landed.
    pub fn land_late_commit(&self) -> Option<bool> {
        let mut state = self.state.lock();
        let (namespace, epoch, changes) = state.late.take()?;
        let namespace = state.namespace(&namespace);
        Some((namespace.epoch == Some(epoch)).then(|| namespace.apply(changes)).is_some())
    }

    /// Sets what [`Store::shortage`] says.
    pub fn set_shortage(&self, shortage: Option<Shortage>) {
        self.state.lock().shortage = shortage;
    }

    /// How many commits there have been, counted as in [`fail_commit`](Self::fail_commit).
    pub fn commits(&self) -> u64 {
        self.state.lock().commits
    }

    fn read(&self, namespace: &str) -> Result<MappedMutexGuard<'_, Namespace>, StoreError> {
        check_namespace(namespace)?;
        let state = self.state.lock();
        if state.closed {
            return Err(StoreError::Closed);
        }
        Ok(MutexGuard::map(state, |state| state.namespace(namespace)))
    }
}

impl State {
    fn namespace(&mut self, name: &str) -> &mut Namespace {
        self.namespaces.entry(name.to_owned()).or_default()
    }
}

impl Namespace {
    fn apply(&mut self, changes: Changes) {
        for (key, value) in changes {
            match value {
                Some(value) => self.entries.insert(key, value),
                None => self.entries.remove(&key),
            };
        }
    }

    fn range(&self, range: Range<&[u8]>) -> impl Iterator<Item = (&Vec<u8>, &Vec<u8>)> {
        let end = range.end.max(range.start);
        self.entries.range::<[u8], _>((Bound::Included(range.start), Bound::Excluded(end)))
    }
}

impl Store for MemoryStore {
    fn acquire(&self, namespace: &str) -> Result<Epoch, StoreError> {
        check_namespace(namespace)?;
        let mut state = self.state.lock();
        state.closed = false;
        let epoch = &mut state.namespace(namespace).epoch;
        Ok(*epoch.insert(Epoch(epoch.map_or(1, |last| last.0 + 1))))
    }

    fn commit(&self, namespace: &str, epoch: Epoch, batch: Batch) -> Result<(), StoreError> {
        check_namespace(namespace)?;
        let changes = batch.into_changes()?;
        let mut state = self.state.lock();
        if state.closed {
            return Err(StoreError::Closed);
        }
        if state.namespace(namespace).epoch != Some(epoch) {
            return Err(StoreError::Deposed);
        }
        if changes.is_empty() {
            return Ok(());
        }

        state.commits += 1;
        let failure = state
            .planned_failure
            .filter(|(at, _)| *at == state.commits)
            .map(|(_, failure)| failure);
        match failure {
            None | Some(Failure::AfterLanding) => state.namespace(namespace).apply(changes),
            Some(Failure::Late) => state.late = Some((namespace.to_owned(), epoch, changes)),
            Some(Failure::BeforeLanding) => {}
        }
        if failure.is_some() {
            state.closed = true;
            let cause = io::Error::other("the commit was planned to fail");
            return Err(StoreError::Io { place: "the memory store".to_owned(), cause });
        }
        Ok(())
    }

    fn get(&self, namespace: &str, key: &[u8]) -> Result<Option<Vec<u8>>, StoreError> {
        Ok(self.read(namespace)?.entries.get(key).cloned())
    }

    fn scan(
        &self,
        namespace: &str,
        range: Range<&[u8]>,
        max_bytes: usize,
    ) -> Result<Vec<Entry>, StoreError> {
        let namespace = self.read(namespace)?;
        take_bytes(
            namespace.range(range).map(|(key, value)| Ok((key.clone(), value.clone()))),
            max_bytes,
        )
    }

    fn keys(
        &self,
        namespace: &str,
        range: Range<&[u8]>,
        limit: usize,
    ) -> Result<Vec<Vec<u8>>, StoreError> {
        Ok(self.read(namespace)?.range(range).take(limit).map(|(key, _)| key.clone()).collect())
    }

    fn is_shared(&self) -> bool {
        true
    }

    fn shortage(&self) -> Option<Shortage> {
        self.state.lock().shortage.clone()
    }
}
