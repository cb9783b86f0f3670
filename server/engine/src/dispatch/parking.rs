//! Parts that came up for dispatch and were stopped by something of their own. They are set aside,
//! so that they cost the runs behind them nothing more.

use std::{
    cmp::Reverse,
    collections::{BTreeMap, BTreeSet},
};

use super::{Entry, LaneKey};
use crate::{Name, WorkerId};

/// What a parked part waits for.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Gate {
    /// Room under a concurrency key.
    Key(Name),
    /// A slot on the one worker that it is meant for.
    Worker(WorkerId),
}

#[derive(Debug, Default)]
pub(crate) struct Parking(BTreeMap<Gate, BTreeMap<LaneKey, BTreeSet<Entry>>>);

impl Parking {
    pub fn park(&mut self, gate: Gate, lane: LaneKey, entry: Entry) {
        self.0.entry(gate).or_default().entry(lane).or_default().insert(entry);
    }

    pub fn remove(&mut self, gate: &Gate, lane: &LaneKey, entry: Entry) {
        let Some(lanes) = self.0.get_mut(gate) else { return };
        if lanes.get_mut(lane).is_some_and(|entries| entries.remove(&entry) && entries.is_empty()) {
            lanes.remove(lane);
        }
        if lanes.is_empty() {
            self.0.remove(gate);
        }
    }

    /// Takes up to `each` parts from each lane, the most urgent first. Every lane gets its chance,
    /// since the most urgent may have no worker.
    pub fn take(&mut self, gate: &Gate, each: usize) -> Vec<(LaneKey, Entry)> {
        let firsts = self.0.get(gate).into_iter().flatten().flat_map(|(lane, entries)| {
            entries.iter().take(each).map(|&entry| (lane.clone(), entry))
        });
        let mut taken: Vec<_> = firsts.collect();
        taken.sort_unstable_by_key(|(lane, entry)| (Reverse(lane.route.priority), *entry));
        for (lane, entry) in &taken {
            self.remove(gate, lane, *entry);
        }
        taken
    }
}
