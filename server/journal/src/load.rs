//! Recovery: taking over a namespace and rebuilding its state.

use std::{sync::Arc, time::Duration};

use belfry_engine::{BlobId, Event, Ids, RunId, State};
use belfry_store::Store;
use parking_lot::RwLock;
use prost::Message;

use crate::{
    Journal, JournalError, Position, Retention,
    block::Block,
    checkpoint::Manifest,
    index::Index,
    kept::{Entry, Kept},
    keys,
    retention::{delete_segment, runs_to_sift, unkept_chunks},
    segment::Segment,
    space::Space,
};

/// The version of everything that the journal and the engine store.
pub(crate) const FORMAT: u32 = 2;

#[derive(Clone, PartialEq, Message)]
pub(crate) struct Meta {
    #[prost(uint32, tag = 1)]
    pub format: u32,
    #[prost(fixed32, tag = 2)]
    pub store_tag: u32,
    /// Oldest first. Each gives the store a new tag.
    #[prost(message, repeated, tag = 3)]
    pub restores: Vec<Restore>,
}

#[derive(Clone, Copy, PartialEq, Message)]
pub(crate) struct Restore {
    #[prost(uint64, tag = 1)]
    last_run: RunId,
    #[prost(fixed32, tag = 2)]
    store_tag: u32,
}

impl Journal {
    /// Takes over `namespace`, and returns its journal and its state. If it is new, its ids will
    /// start with `new_store_tag`, which should be random.
    pub fn load(
        store: Arc<dyn Store>,
        namespace: &str,
        retention: Retention,
        new_store_tag: u32,
    ) -> Result<(Self, State), JournalError> {
        // Checked before the epoch rises, so as to depose no newer server. A store that cannot be
        // read yet needs `acquire` first, and is checked after it.
        if let Ok(Some(meta)) = store.get(namespace, keys::META) {
            Meta::decode(&*meta)?.check()?;
        }
        // Once the epoch has risen, a commit that was in doubt can no longer land.
        let epoch = store.acquire(namespace)?;
        let space = Space { store, namespace: namespace.to_owned(), epoch };
        Self::recover(space.clone(), retention, new_store_tag)
            .map_err(|error| space.unless_deposed(error))
    }

    fn recover(
        space: Space,
        retention: Retention,
        new_store_tag: u32,
    ) -> Result<(Self, State), JournalError> {
        let meta = match space.get::<Meta>(keys::META)? {
            Some(meta) => meta.check()?,
            None => Meta { store_tag: new_store_tag, ..Meta::default() },
        };
        // What an older format stored is read as it is, but an older server could not read what follows.
        if meta.format < FORMAT {
            space.put(keys::META, &Meta { format: FORMAT, ..meta.clone() })?;
        }

        let checkpoint = space.get::<Manifest>(keys::MANIFEST)?.unwrap_or_default();
        let mut state = checkpoint.read_state(&space)?;
        let start = space.get::<Position>(keys::START)?.unwrap_or(0);
        let kept = Kept { finished_counts: state.finished_counts(), ..read_kept(&space, start)? };
        let mut index = Index::starting_at(start, checkpoint);
        read_segments(&space, &mut index, &kept)?;
        let kept = RwLock::new(kept);
        replay(&space, &mut index, &kept, &mut state, retention)?;

        // What a checkpoint or a commit that never finished has left behind.
        checkpoint.delete_others(&space)?;
        space.delete_range(keys::blocks(index.open.end..Position::MAX))?;
        space.delete_range(
            keys::chunk(state.last_blob_id().saturating_add(1), 0)..keys::chunk(BlobId::MAX, 0),
        )?;
        for log in state.open_logs() {
            space.delete_range(
                keys::chunk(log.blob, log.chunks)..keys::chunk(log.blob.saturating_add(1), 0),
            )?;
        }

        index.last_blob = state.last_blob_id();
        let uptime_ms = index.segments().map(|segment| segment.last_uptime_ms).max();
        let journal = Self {
            space,
            ids: meta.ids(),
            retention,
            uptime_at_load: Duration::from_millis(uptime_ms.unwrap_or(0)),
            index: RwLock::new(index),
            kept,
            deleting: RwLock::default(),
            tail: Default::default(),
        };
        Ok((journal, state))
    }

    /// Gives a journal that was loaded from a backup a tag of its own, so that the ids and cursors
    /// that the earlier store went on to give out mean nothing here.
    pub fn retag(&mut self, state: &State, store_tag: u32) -> Result<(), JournalError> {
        let meta = self.space.get::<Meta>(keys::META)?;
        let mut meta = meta.ok_or_else(|| JournalError::damaged("its format is missing"))?;
        meta.restores.push(Restore { last_run: state.last_run_id(), store_tag });
        self.ids = meta.ids();
        self.space.put(keys::META, &meta)
    }
}

impl Meta {
    fn ids(&self) -> Ids {
        let retag = |ids: Ids, restore: &Restore| ids.restored(restore.last_run, restore.store_tag);
        self.restores.iter().fold(Ids::new(self.store_tag), retag)
    }

    fn check(self) -> Result<Self, JournalError> {
        if self.format > FORMAT {
            return Err(JournalError::NewerFormat { found: self.format, supported: FORMAT });
        }
        Ok(self)
    }
}

fn read_kept(space: &Space, start: Position) -> Result<Kept, JournalError> {
    let mut kept = Kept::default();
    for entry in space.scan::<Entry>(keys::kept_entry(0)..keys::kept_entry(RunId::MAX)) {
        let entry = entry?;
        if entry.segment_end <= start {
            kept.insert(entry);
        } else {
            space.delete(entry.own_keys())?;
        }
    }
    Ok(kept)
}

/// Reads the stored segments, and finishes any trimming that was cut short.
fn read_segments(space: &Space, index: &mut Index, kept: &Kept) -> Result<(), JournalError> {
    let start = index.start();
    for stored in space.scan(keys::segments()) {
        let segment = Segment::decode(stored?)?;
        if segment.end <= start {
            let chunks = unkept_chunks(&runs_to_sift(space, &segment)?, kept);
            delete_segment(space, segment.positions(), chunks)?;
        } else if segment.start == index.open.start {
            index.push_sealed(segment);
        } else {
            return Err(JournalError::damaged("part of the log's index is missing"));
        }
    }
    Ok(())
}

/// Applies the whole commits after the checkpoint, and indexes those after the stored segments.
fn replay(
    space: &Space,
    index: &mut Index,
    kept: &RwLock<Kept>,
    state: &mut State,
    retention: Retention,
) -> Result<(), JournalError> {
    let (applied, indexed) = (index.checkpoint.position, index.open.start);
    let mut read = applied.min(indexed);
    let mut committed = read;
    let mut commit: Vec<Block> = Vec::new();
    for block in space.scan::<Block>(keys::blocks(read..Position::MAX)) {
        let block = block?;
        if block.start > read {
            return Err(JournalError::damaged(format!(
                "the events from number {read} are missing"
            )));
        }
        read = block.end();
        let ends_commit = block.ends_commit;
        commit.push(block);
        if !ends_commit {
            continue;
        }
        for block in commit.drain(..) {
            let events: Vec<Event> = block.events.unpack()?;
            for event in events.iter().skip(applied.saturating_sub(block.start) as usize) {
                state.apply(event)?;
            }
            if block.start >= indexed {
                index.add_block(&block, &events, kept, retention);
            } else {
                index.bytes_since_checkpoint += u64::from(block.events.bytes);
            }
        }
        committed = read;
    }
    if committed < applied.max(indexed) {
        return Err(JournalError::damaged("the log ends before its checkpoint or its index does"));
    }
    Ok(())
}
