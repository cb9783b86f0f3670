//! Workers that can all take the same runs, and whose turn it is among those runs.

use std::{
    cmp::Reverse,
    collections::{BTreeMap, BTreeSet, VecDeque},
    sync::Arc,
};

use foldhash::{HashMap, HashSet};

use super::{Entry, LaneKey, PoolId, workers::Rank};
use crate::{
    Name, WorkerId,
    record::{Labels, Route},
};

/// What a worker declared that it takes.
#[derive(Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct Skills {
    pub handlers: BTreeSet<Name>,
    /// Empty means all.
    pub queues: BTreeSet<Name>,
    pub labels: Labels,
}

impl Skills {
    /// Whether these are right for a route, apart from its handler.
    pub(super) fn suit(&self, route: &Route) -> bool {
        let mut wanted = route.labels.iter().flat_map(|labels| &labels.pairs);
        (self.queues.is_empty() || self.queues.contains(&route.queue))
            && wanted.all(|(key, value)| self.labels.pairs.get(key) == Some(value))
    }
}

#[derive(Debug)]
pub(super) struct Pool {
    pub skills: Arc<Skills>,
    pub workers: BTreeSet<WorkerId>,
    pub free: BTreeSet<Rank>,
    /// The queues in `queues` that are not closed, in the order of their turns.
    rotation: VecDeque<Name>,
    queues: HashMap<Name, QueueLanes>,
    on_offer: HashSet<LaneKey>,
    in_busy_list: bool,
}

/// A queue's lanes that were due when last seen. Another pool may have emptied one since.
#[derive(Debug, Default)]
struct QueueLanes {
    by_priority: BTreeMap<Reverse<i32>, VecDeque<LaneKey>>,
    is_closed: bool,
}

/// What a lane gave on its turn.
pub(super) struct Served {
    pub flow: u64,
    pub entry: Option<Entry>,
    /// The lane, if it is no longer on offer.
    pub no_longer_due: Option<LaneKey>,
}

impl Pool {
    pub fn new(skills: Arc<Skills>) -> Self {
        let (workers, free, rotation, queues, on_offer) = Default::default();
        Self { skills, workers, free, rotation, queues, on_offer, in_busy_list: false }
    }

    /// Adds a due lane for one of this pool's handlers, if it suits the pool.
    pub fn offer(&mut self, key: &LaneKey) {
        if self.skills.suit(&key.route) && self.on_offer.insert(key.clone()) {
            let lanes = self.queues.entry(key.route.queue.clone()).or_insert_with(|| {
                self.rotation.push_back(key.route.queue.clone());
                QueueLanes::default()
            });
            lanes
                .by_priority
                .entry(Reverse(key.route.priority))
                .or_default()
                .push_back(key.clone());
        }
    }

    /// A full pool takes no turns, so without this, lanes that come and go would pile up in it.
    pub fn forget_gone_lanes(&mut self, lanes: usize, exists: impl Fn(&LaneKey) -> bool) {
        if self.on_offer.len() <= 2 * lanes {
            return;
        }
        self.on_offer.retain(&exists);
        self.queues.retain(|_, queue| {
            queue.by_priority.values_mut().for_each(|lanes| lanes.retain(&exists));
            queue.by_priority.retain(|_, lanes| !lanes.is_empty());
            queue.is_closed || !queue.by_priority.is_empty()
        });
        self.rotation.retain(|queue| self.queues.contains_key(queue));
    }

    pub fn join_if_busy(&mut self, id: PoolId, busy: &mut VecDeque<PoolId>) {
        if !self.in_busy_list && !self.free.is_empty() && !self.rotation.is_empty() {
            self.in_busy_list = true;
            busy.push_back(id);
        }
    }

    /// For a pool just taken off the busy list: the queue whose turn it is, if a worker is free.
    /// Follow with [`Pool::serve`] or [`Pool::close`].
    pub fn take_turn(&mut self) -> Option<Name> {
        self.in_busy_list = false;
        self.free.first()?;
        self.rotation.pop_front()
    }

    /// Gives `take` the queue's next lane, which stays on offer if `take` says that it is still due.
    pub fn serve(
        &mut self,
        queue: Name,
        take: impl FnOnce(&LaneKey) -> (Option<Entry>, bool),
    ) -> Option<Served> {
        let by_priority = &mut self.queues.get_mut(&queue)?.by_priority;
        let served = by_priority.first_entry().and_then(|mut highest| {
            let key = highest.get_mut().pop_front()?;
            let (entry, is_still_due) = take(&key);
            let flow = key.flow;
            let no_longer_due = if is_still_due {
                highest.get_mut().push_back(key);
                None
            } else {
                self.on_offer.remove(&key);
                Some(key)
            };
            if highest.get().is_empty() {
                highest.remove();
            }
            Some(Served { flow, entry, no_longer_due })
        });
        if by_priority.is_empty() {
            self.queues.remove(&queue);
        } else {
            self.rotation.push_back(queue);
        }
        served
    }

    /// The highest priority that it could serve on this queue now.
    pub fn top_priority(&self, queue: &Name) -> Option<i32> {
        let lanes =
            self.queues.get(queue).filter(|lanes| !lanes.is_closed && !self.free.is_empty())?;
        lanes.by_priority.first_key_value().map(|(Reverse(priority), _)| *priority)
    }

    /// Gives back a turn that was taken, or takes one out of order.
    pub fn set_in_rotation(&mut self, queue: &Name, is_in: bool) {
        self.rotation.retain(|other| other != queue);
        self.rotation.extend(is_in.then(|| queue.clone()));
    }

    pub fn close(&mut self, queue: &Name) {
        self.queues.entry(queue.clone()).or_default().is_closed = true;
    }

    pub fn reopen(&mut self, queue: &Name) {
        if self.queues.get_mut(queue).is_some_and(|lanes| std::mem::take(&mut lanes.is_closed)) {
            self.rotation.push_back(queue.clone());
        }
    }

    pub fn closed_queues(&self) -> impl Iterator<Item = &Name> {
        self.queues.iter().filter(|(_, lanes)| lanes.is_closed).map(|(queue, _)| queue)
    }
}
