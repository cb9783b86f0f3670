//! The workers that may be given runs, and the choice between them.

use std::sync::Arc;

use xxhash_rust::xxh3::xxh3_64_with_seed;

use super::{Dispatcher, LaneKey, Pool, PoolId, Skills};
use crate::{Name, WorkerId, api::routing::Strategy, record::Route};

#[derive(Debug)]
pub(super) struct Member {
    name: Name,
    pool: PoolId,
    slots: usize,
    rank: Rank,
}

/// Orders free workers: the least busy first, and of those the one that has waited longest.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct Rank {
    load: usize,
    last_assigned: u64,
    worker: WorkerId,
}

impl Dispatcher {
    pub fn add_worker(
        &mut self,
        worker: WorkerId,
        name: &Name,
        skills: &Arc<Skills>,
        slots: usize,
    ) {
        let existing = self.pools.iter().find(|(_, pool)| pool.skills == *skills);
        let id = existing.map(|(id, _)| *id).unwrap_or_else(|| self.add_pool(skills));
        if let Some(pool) = self.pools.get_mut(&id) {
            pool.workers.insert(worker);
        }
        let rank = Rank { load: slots, last_assigned: 0, worker };
        self.members.insert(worker, Member { name: name.clone(), pool: id, slots, rank });
    }

    fn add_pool(&mut self, skills: &Arc<Skills>) -> PoolId {
        self.sequence += 1;
        let id = self.sequence;
        for handler in &skills.handlers {
            self.pools_by_handler.entry(handler.clone()).or_default().push(id);
        }
        let is_wanted = |key: &LaneKey| skills.handlers.contains(&key.route.handler);
        let due = self.lanes.iter().filter(|(key, lane)| lane.timer.is_none() && is_wanted(key));
        let mut due: Vec<_> = due.map(|(key, lane)| (lane.entries.first(), key)).collect();
        due.sort_unstable();
        let mut pool = Pool::new(skills.clone());
        for (_, key) in due {
            pool.offer(key);
        }
        self.pools.insert(id, pool);
        id
    }

    /// Gives the worker no more runs. It need not have been added.
    pub fn remove_worker(&mut self, worker: WorkerId) {
        let Some(member) = self.members.remove(&worker) else { return };
        let Some(pool) = self.pools.get_mut(&member.pool) else { return };
        pool.free.remove(&member.rank);
        pool.workers.remove(&worker);
        if !pool.workers.is_empty() {
            return;
        }
        let is_other = |id: &PoolId| *id != member.pool;
        for (lists, names) in [
            (&mut self.pools_by_handler, pool.skills.handlers.iter().collect::<Vec<_>>()),
            (&mut self.closed, pool.closed_queues().collect()),
        ] {
            for name in names {
                lists.entry(name.clone()).and_modify(|pools| pools.retain(is_other));
                if lists.get(name).is_some_and(Vec::is_empty) {
                    lists.remove(name);
                }
            }
        }
        self.pools.remove(&member.pool);
        self.busy_pools.retain(is_other);
    }

    /// Says how many of the worker's slots are taken. It need not have been added, and one that has
    /// just been counts as full until this is called.
    pub fn set_load(&mut self, worker: WorkerId, load: usize) {
        self.rerank(worker, |rank| rank.load = load);
    }

    pub fn take_slot(&mut self, worker: WorkerId) {
        self.sequence += 1;
        let sequence = self.sequence;
        self.rerank(worker, |rank| (rank.load, rank.last_assigned) = (rank.load + 1, sequence));
    }

    fn rerank(&mut self, worker: WorkerId, change: impl FnOnce(&mut Rank)) {
        let Some(member) = self.members.get_mut(&worker) else { return };
        let Some(pool) = self.pools.get_mut(&member.pool) else { return };
        pool.free.remove(&member.rank);
        change(&mut member.rank);
        if member.rank.load < member.slots {
            pool.free.insert(member.rank);
            pool.join_if_busy(member.pool, &mut self.busy_pools);
        }
    }

    /// The free worker that a lane's routing picks.
    pub fn choose(&self, route: &Route, flow: u64) -> Option<WorkerId> {
        let pools = self.pools_for(route);
        let free = || pools.clone().flat_map(|pool| &pool.free).map(|rank| rank.worker);
        match route.routing() {
            Strategy::FirstAvailable => free().min(),
            // By name, so that a worker that is restarted gets its jobs back.
            Strategy::Sticky => free().max_by_key(|worker| {
                (xxh3_64_with_seed(self.members[worker].name.as_bytes(), flow), *worker)
            }),
            Strategy::LeastBusy | Strategy::Unspecified => {
                pools.clone().filter_map(|pool| pool.free.first()).min().map(|rank| rank.worker)
            }
        }
    }

    /// Whether the worker has a free slot; nothing if it does not take runs on this route.
    pub fn is_free(&self, worker: WorkerId, route: &Route) -> Option<bool> {
        let member = self.members.get(&worker)?;
        let skills = &self.pools[&member.pool].skills;
        let takes_it = skills.handlers.contains(&route.handler) && skills.suit(route);
        takes_it.then_some(member.rank.load < member.slots)
    }

    /// The workers, free or not, that take runs on this route.
    pub fn workers_for(&self, route: &Route) -> impl Iterator<Item = WorkerId> {
        self.pools_for(route).flat_map(|pool| pool.workers.iter().copied())
    }

    pub fn has_worker(&self, route: &Route) -> bool {
        self.pools_for(route).next().is_some()
    }

    pub fn has_free_worker(&self, route: &Route) -> bool {
        self.pools_for(route).any(|pool| !pool.free.is_empty())
    }

    fn pools_for(&self, route: &Route) -> impl Iterator<Item = &Pool> + Clone {
        let ids = self.pools_by_handler.get(&route.handler).into_iter().flatten();
        ids.map(|id| &self.pools[id]).filter(|pool| pool.skills.suit(route))
    }
}
