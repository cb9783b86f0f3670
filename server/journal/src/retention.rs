//! Trimming the log from its start.

use std::{collections::BTreeMap, ops::Range, time::Duration};

use belfry_engine::{Event, Glance, record::FinishedRun};
use belfry_store::Batch;
use prost::Message;

use crate::{
    Journal, JournalError, Position,
    block::Block,
    kept::{Entry, Kept},
    keys::{self, Key},
    segment::Segment,
    space::{HOUSEKEEPING_KEYS, Space},
};

/// How much history to keep. Whichever limit is reached first applies.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Retention {
    /// Counted in time that a server has been running.
    pub age: Duration,
    /// The log as it is stored, with the payloads and logs of finished runs.
    pub bytes: u64,
}

impl Journal {
    /// Takes one step towards the limits, and says whether there was one to take. Only a
    /// [copy](Self::copy) holds this back.
    pub fn trim(&self, running_for: Duration) -> Result<bool, JournalError> {
        let Some(_deleting) = self.deleting.try_write() else { return Ok(false) };
        let doomed = self.doomed_segment(running_for);
        let kept = self.kept.read();
        let must_evict =
            kept.is_swollen(self.retention) || (doomed.is_none() && kept.added_bytes > 0);
        drop(kept);
        match doomed {
            _ if must_evict => self.evict_kept_runs()?,
            Some(segment) => self.trim_segment(&segment)?,
            None => return Ok(false),
        }
        Ok(true)
    }

    /// The oldest segment, if it is past a limit and the checkpoint covers it.
    fn doomed_segment(&self, running_for: Duration) -> Option<Segment> {
        let must_make_room = self.must_make_room();
        let index = self.index.read();
        let is_too_large = must_make_room || index.stored_bytes() > self.retention.bytes;
        let oldest = index.oldest_saved().filter(|oldest| oldest.end <= index.checkpoint.position);
        oldest.filter(|oldest| is_too_large || self.has_expired(oldest, running_for)).cloned()
    }

    /// Whether the store needs the room that history takes, although it may be within its limits.
    pub(crate) fn must_make_room(&self) -> bool {
        let bytes = self.index.read().sealed_bytes();
        self.space.store.offer_room(&self.space.namespace, bytes)
    }

    fn trim_segment(&self, segment: &Segment) -> Result<(), JournalError> {
        let runs = runs_to_sift(&self.space, segment)?;
        // A run that was retried may have finished here more than once, and the last time counts.
        let current = runs.iter().filter(|run| segment.finished.contains(run.id));
        let current: BTreeMap<_, _> = current.map(|run| (run.id, run)).collect();
        let (mut entries, mut batch) = (Vec::new(), Batch::default());
        for run in current.into_values().filter(|run| self.kept.read().is_worth_keeping(run)) {
            let entry = Entry::new(run, segment.end);
            batch.put(keys::kept_run(run.id), run.encode_to_vec());
            batch.put(keys::kept_entry(run.id), entry.encode_to_vec());
            if batch.is_full() || batch.len() >= HOUSEKEEPING_KEYS {
                self.space.commit(std::mem::take(&mut batch))?;
            }
            entries.push(entry);
        }
        // The start moves before anything goes, so a crash leaves rubbish before it and never a hole.
        batch.put(keys::START.to_vec(), segment.end.encode_to_vec());
        self.space.commit(batch)?;

        let mut rubbish: Vec<Key> = Vec::new();
        {
            let (mut index, mut kept) = (self.index.write(), self.kept.write());
            let still_finished = index.pop_oldest().unwrap_or_default().finished;
            for entry in entries {
                if still_finished.contains(entry.id) {
                    kept.insert(entry);
                } else {
                    rubbish.extend(entry.own_keys());
                }
            }
        }
        rubbish.extend(unkept_chunks(&runs, &self.kept.read()));
        delete_segment(&self.space, segment.positions(), rubbish)
    }

    fn evict_kept_runs(&self) -> Result<(), JournalError> {
        let (surplus, crowded_at) = self.kept.read().surplus(self.retention);
        let mut kept = self.kept.write();
        (kept.added_bytes, kept.crowded_at) = (0, crowded_at);
        let evicted: Vec<Entry> = surplus.iter().filter_map(|id| kept.entries.remove(id)).collect();
        drop(kept);
        self.space.delete(evicted.iter().flat_map(Entry::all_keys))
    }

    pub(crate) fn has_expired(&self, segment: &Segment, running_for: Duration) -> bool {
        let age_ms = self.uptime_ms(running_for).saturating_sub(segment.last_uptime_ms);
        Duration::from_millis(age_ms) >= self.retention.age
    }
}

/// The runs that finished in a segment, in order; none if there can be nothing to do about any.
pub(crate) fn runs_to_sift(
    space: &Space,
    segment: &Segment,
) -> Result<Vec<FinishedRun>, JournalError> {
    let mut runs = Vec::new();
    for block in
        space.scan::<Block>(keys::blocks(segment.positions())).take_while(|_| segment.needs_sifting)
    {
        for event in block?.events.split()? {
            if Glance::at(event.clone())?.is_some() {
                runs.extend(Event::decode(&event[..])?.into_finished_run());
            }
        }
    }
    Ok(runs)
}

/// The chunks of these runs' blobs, apart from those that a kept run has taken over.
pub(crate) fn unkept_chunks(runs: &[FinishedRun], kept: &Kept) -> Vec<Key> {
    let is_kept = |run: &&FinishedRun| {
        kept.entries.get(&run.id).is_some_and(|entry| entry.blobs == run.blobs())
    };
    runs.iter().filter(|run| !is_kept(run)).flat_map(|run| keys::chunks(run.blobs())).collect()
}

/// Deletes each thing before whatever says that it is there.
pub(crate) fn delete_segment(
    space: &Space,
    positions: Range<Position>,
    first: Vec<Key>,
) -> Result<(), JournalError> {
    space.delete(first)?;
    space.delete_range(keys::blocks(positions.clone()))?;
    space.delete([keys::segment(positions.start)])
}
