//! Matches runs that may start with workers that have a free slot.
//!
//! Runs wait in lanes, in the order of their scheduled times, so a run needs no timer of its own.
//! Workers with the same skills form a pool, which takes its queues in turn and, within a queue,
//! the due lanes of the highest priority in turn. No step looks at a run that has no worker or is
//! on a closed queue, or at a worker that is full.

mod line;
mod parking;
mod pool;
mod workers;

use std::collections::{BTreeMap, BTreeSet, VecDeque};

use foldhash::HashMap;
use line::Line;
pub(crate) use parking::{Class, Parking};
pub(crate) use pool::Skills;
use pool::{Pool, Served};
use workers::Member;

use crate::{Micros, Name, WorkerId, ids::Part, record::Route};

type PoolId = u64;

/// A lane, with its names, its place in a pool and its queue's counts.
const LANE_BYTES: usize = 1500;

/// Runs that can go to the same workers and are served as one when fairness is reckoned.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(crate) struct LaneKey {
    pub route: Route,
    /// Sets a job that could flood its queue apart from the rest. It also picks a sticky worker.
    pub flow: u64,
}

/// Whether anything may start on a queue.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Access {
    Open,
    /// Open, but the next start may be the last for a while.
    Limited,
    Closed,
}

/// A part's place in its lane: when it is due, and then its id.
pub(crate) type Entry = (Micros, Part);

#[derive(Debug, Default)]
pub(crate) struct Dispatcher {
    /// Each lane is either in `timers`, or on offer to every pool that serves it.
    lanes: HashMap<LaneKey, Lane>,
    timers: BTreeSet<(Micros, LaneKey)>,
    pools: BTreeMap<PoolId, Pool>,
    pools_by_handler: HashMap<Name, Vec<PoolId>>,
    /// The pools that may have both a free worker and a due lane.
    busy_pools: VecDeque<PoolId>,
    /// The queues that were found closed, and the pools that found them so.
    closed: HashMap<Name, Vec<PoolId>>,
    members: HashMap<WorkerId, Member>,
    /// Counts assignments and new pools.
    sequence: u64,
}

#[derive(Debug, Default)]
struct Lane {
    entries: Line,
    timer: Option<Micros>,
}

impl Dispatcher {
    /// Lets a part start once it is due. Adding it twice changes nothing.
    pub fn add(&mut self, key: &LaneKey, entry: Entry, now: Micros) {
        let lane = match self.lanes.get_mut(key) {
            Some(lane) => lane,
            None => self.lanes.entry(key.clone()).or_default(),
        };
        let is_first = lane.entries.first().is_none_or(|&first| entry < first);
        lane.entries.insert(entry);
        if is_first {
            self.plan(key, now);
        }
    }

    pub fn remove(&mut self, key: &LaneKey, entry: Entry, now: Micros) {
        if self.lanes.get_mut(key).is_some_and(|lane| lane.entries.remove(&entry)) {
            self.plan(key, now);
        }
    }

    /// Puts a lane where its first entry says that it belongs.
    fn plan(&mut self, key: &LaneKey, now: Micros) {
        let Some(lane) = self.lanes.get_mut(key) else { return };
        if let Some(timer) = lane.timer.take() {
            self.timers.remove(&(timer, key.clone()));
        }
        match lane.entries.first() {
            None => {
                self.lanes.remove(key);
            }
            Some(&(first, _)) if first > now => {
                lane.timer = Some(first);
                self.timers.insert((first, key.clone()));
            }
            Some(_) => {
                for id in self.pools_by_handler.get(&key.route.handler).into_iter().flatten() {
                    let Some(pool) = self.pools.get_mut(id) else { continue };
                    pool.offer(key);
                    pool.forget_gone_lanes(self.lanes.len(), |key| self.lanes.contains_key(key));
                    pool.join_if_busy(*id, &mut self.busy_pools);
                }
            }
        }
    }

    /// Takes the next part that is due and for which some worker is free, with its lane's flow.
    /// A queue that `access` turns down is not asked about again until [`Dispatcher::reopen`].
    pub fn next(
        &mut self,
        now: Micros,
        mut access: impl FnMut(&Name) -> Access,
    ) -> Option<(u64, Entry)> {
        while let Some((_, key)) = self.timers.first().filter(|(due, _)| *due <= now).cloned() {
            self.plan(&key, now);
        }
        loop {
            let id = self.busy_pools.pop_front()?;
            let pool = self.pools.get_mut(&id)?;
            let Some(queue) = pool.take_turn() else { continue };
            let access = access(&queue);
            if access == Access::Closed {
                pool.close(&queue);
                pool.join_if_busy(id, &mut self.busy_pools);
                self.closed.entry(queue).or_default().push(id);
                continue;
            }
            let id =
                if access == Access::Limited { self.yield_to_priority(id, &queue) } else { id };
            let pool = self.pools.get_mut(&id)?;
            let taken = pool.serve(queue, |key| match self.lanes.get_mut(key) {
                Some(lane) => lane.take_due(now),
                None => (None, false),
            });
            pool.join_if_busy(id, &mut self.busy_pools);
            let Some(Served { flow, entry, no_longer_due }) = taken else { continue };
            if let Some(key) = no_longer_due {
                self.plan(&key, now);
            }
            if let Some(entry) = entry {
                return Some((flow, entry));
            }
        }
    }

    /// Pools compete for a limited queue's starts, so the turn goes to the one with the most urgent lane.
    fn yield_to_priority(&mut self, id: PoolId, queue: &Name) -> PoolId {
        let offers = self
            .pools
            .iter()
            .filter_map(|(&other, pool)| Some((pool.top_priority(queue)?, other == id, other)));
        let Some((_, false, best)) = offers.max() else { return id };
        for (&each, pool) in self.pools.iter_mut().filter(|(each, _)| [id, best].contains(each)) {
            pool.set_in_rotation(queue, each == id);
            pool.join_if_busy(each, &mut self.busy_pools);
        }
        best
    }

    /// An estimate of the memory that it takes, beyond an entry for each part.
    pub fn bytes(&self) -> usize {
        self.lanes.len() * LANE_BYTES
    }

    /// Asks about a queue again, if it had been found closed.
    pub fn reopen(&mut self, queue: &Name) {
        for id in self.closed.remove(queue).into_iter().flatten() {
            if let Some(pool) = self.pools.get_mut(&id) {
                pool.reopen(queue);
                pool.join_if_busy(id, &mut self.busy_pools);
            }
        }
    }

    /// When [`Dispatcher::next`] may next have something; in the past if it may now.
    pub fn next_due(&self) -> Option<Micros> {
        match self.busy_pools.is_empty() {
            true => self.timers.first().map(|(due, _)| *due),
            false => Some(0),
        }
    }
}

impl Lane {
    /// Takes the first entry if it is due, and says whether the one after it is due too.
    fn take_due(&mut self, now: Micros) -> (Option<Entry>, bool) {
        let is_due = |lane: &Self| lane.entries.first().is_some_and(|&(first, _)| first <= now);
        let taken = if is_due(self) { self.entries.pop_first() } else { None };
        (taken, is_due(self))
    }
}
