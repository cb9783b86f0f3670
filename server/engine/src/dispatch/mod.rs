//! Matches runs that may start with workers that have a free slot.
//!
//! Runs wait in a lane for each route, in the order of their scheduled times, so a run needs no
//! timer of its own. Workers with the same skills form a pool, which takes its due lanes in turn.
//! No step looks at a run that cannot start or at a worker that is full.

mod pool;

use std::{
    collections::{BTreeMap, BTreeSet, VecDeque},
    sync::Arc,
};

use foldhash::HashMap;
use pool::Pool;
pub(crate) use pool::Skills;

use crate::{Micros, Name, RunId, WorkerId, record::Route};

type PoolId = u64;

#[derive(Debug, Default)]
pub(crate) struct Dispatcher {
    /// Each lane is either in `timers`, or in the rotation of every pool that serves it.
    lanes: HashMap<Route, Lane>,
    timers: BTreeSet<(Micros, Route)>,
    pools: BTreeMap<PoolId, Pool>,
    pools_by_handler: HashMap<Name, Vec<PoolId>>,
    /// The pools that may have both a free worker and a due lane.
    busy_pools: VecDeque<PoolId>,
    members: HashMap<WorkerId, Member>,
    /// Counts assignments and new pools.
    sequence: u64,
}

#[derive(Debug, Default)]
struct Lane {
    runs: BTreeSet<(Micros, RunId)>,
    timer: Option<Micros>,
}

#[derive(Debug)]
struct Member {
    pool: PoolId,
    slots: usize,
    standing: Standing,
}

/// Orders free workers: the least busy first, and of those the one that has waited longest.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
struct Standing {
    load: usize,
    last_assigned: u64,
    worker: WorkerId,
}

impl Dispatcher {
    /// Lets a run start from `scheduled` on. Adding it twice changes nothing.
    pub fn add_run(&mut self, route: &Route, scheduled: Micros, run: RunId, now: Micros) {
        let lane = match self.lanes.get_mut(route) {
            Some(lane) => lane,
            None => self.lanes.entry(route.clone()).or_default(),
        };
        let is_first = lane.runs.first().is_none_or(|&first| (scheduled, run) < first);
        lane.runs.insert((scheduled, run));
        if is_first {
            self.plan(route, now);
        }
    }

    pub fn remove_run(&mut self, route: &Route, scheduled: Micros, run: RunId, now: Micros) {
        if self.lanes.get_mut(route).is_some_and(|lane| lane.runs.remove(&(scheduled, run))) {
            self.plan(route, now);
        }
    }

    /// Puts a lane where its first run says that it belongs.
    fn plan(&mut self, route: &Route, now: Micros) {
        let Some(lane) = self.lanes.get_mut(route) else { return };
        if let Some(timer) = lane.timer.take() {
            self.timers.remove(&(timer, route.clone()));
        }
        match lane.runs.first() {
            None => {
                self.lanes.remove(route);
            }
            Some(&(first, _)) if first > now => {
                lane.timer = Some(first);
                self.timers.insert((first, route.clone()));
            }
            Some(_) => {
                for id in self.pools_by_handler.get(&route.handler).into_iter().flatten() {
                    let Some(pool) = self.pools.get_mut(id) else { continue };
                    pool.offer(route);
                    pool.forget_gone_lanes(self.lanes.len(), |route| {
                        self.lanes.contains_key(route)
                    });
                    pool.join_if_busy(*id, &mut self.busy_pools);
                }
            }
        }
    }

    pub fn add_worker(
        &mut self,
        worker: WorkerId,
        skills: &Arc<Skills>,
        slots: usize,
        load: usize,
    ) {
        let existing = self.pools.iter().find(|(_, pool)| pool.skills == *skills);
        let id = existing.map(|(id, _)| *id).unwrap_or_else(|| self.add_pool(skills));
        self.pool(id).size += 1;
        let standing = Standing { load, last_assigned: 0, worker };
        self.members.insert(worker, Member { pool: id, slots, standing });
        self.set_load(worker, load);
    }

    fn add_pool(&mut self, skills: &Arc<Skills>) -> PoolId {
        self.sequence += 1;
        let id = self.sequence;
        for handler in &skills.handlers {
            self.pools_by_handler.entry(handler.clone()).or_default().push(id);
        }
        let due = self.lanes.iter().filter(|(route, lane)| {
            lane.timer.is_none() && skills.handlers.contains(&route.handler)
        });
        let mut due: Vec<_> = due.map(|(route, lane)| (lane.runs.first(), route)).collect();
        due.sort_unstable();
        let mut pool = Pool::new(skills.clone());
        for (_, route) in due {
            pool.offer(route);
        }
        self.pools.insert(id, pool);
        id
    }

    /// Gives the worker no more runs. It need not have been added.
    pub fn remove_worker(&mut self, worker: WorkerId) {
        let Some(member) = self.members.remove(&worker) else { return };
        let pool = self.pool(member.pool);
        pool.free.remove(&member.standing);
        pool.size -= 1;
        if pool.size > 0 {
            return;
        }
        let skills = pool.skills.clone();
        self.pools.remove(&member.pool);
        self.busy_pools.retain(|&id| id != member.pool);
        for handler in &skills.handlers {
            let Some(pools) = self.pools_by_handler.get_mut(handler) else { continue };
            pools.retain(|&id| id != member.pool);
            if pools.is_empty() {
                self.pools_by_handler.remove(handler);
            }
        }
    }

    /// Says how many of the worker's slots are taken. It need not have been added.
    pub fn set_load(&mut self, worker: WorkerId, load: usize) {
        self.update(worker, |standing| standing.load = load);
    }

    fn update(&mut self, worker: WorkerId, change: impl FnOnce(&mut Standing)) {
        let Some(member) = self.members.get_mut(&worker) else { return };
        let Some(pool) = self.pools.get_mut(&member.pool) else { return };
        pool.free.remove(&member.standing);
        change(&mut member.standing);
        if member.standing.load < member.slots {
            pool.free.insert(member.standing);
            pool.join_if_busy(member.pool, &mut self.busy_pools);
        }
    }

    /// Takes the next run that can start, and a slot for it.
    pub fn assign(&mut self, now: Micros) -> Option<(RunId, WorkerId)> {
        while let Some((_, route)) = self.timers.first().filter(|(due, _)| *due <= now).cloned() {
            self.plan(&route, now);
        }
        loop {
            let id = self.busy_pools.pop_front()?;
            let pool = self.pools.get_mut(&id)?;
            let Some(route) = pool.take_turn() else { continue };
            let lane = self.lanes.get_mut(&route);
            let (run, more_due) = lane.map_or((None, false), |lane| lane.take_due(now));
            let assignment = run.zip(self.best_worker(&route));

            if more_due {
                self.pool(id).end_turn(route);
            } else {
                self.pool(id).leave_rotation(&route);
                self.plan(&route, now);
            }
            if let Some(pool) = self.pools.get_mut(&id) {
                pool.join_if_busy(id, &mut self.busy_pools);
            }
            if let Some((_, worker)) = assignment {
                self.sequence += 1;
                let sequence = self.sequence;
                self.update(worker, |standing| {
                    (standing.load, standing.last_assigned) = (standing.load + 1, sequence);
                });
                return assignment;
            }
        }
    }

    fn best_worker(&self, route: &Route) -> Option<WorkerId> {
        let best = self.pools_for(route).filter_map(|pool| pool.free.first()).min();
        best.map(|standing| standing.worker)
    }

    /// Whether any worker, free or not, takes runs on this route.
    pub fn has_worker(&self, route: &Route) -> bool {
        self.pools_for(route).next().is_some()
    }

    fn pools_for(&self, route: &Route) -> impl Iterator<Item = &Pool> {
        let ids = self.pools_by_handler.get(&route.handler).into_iter().flatten();
        ids.map(|id| &self.pools[id]).filter(|pool| pool.skills.serves(&route.queue))
    }

    /// When [`Dispatcher::assign`] may next have something; in the past if it may now.
    pub fn next_due(&self) -> Option<Micros> {
        match self.busy_pools.is_empty() {
            true => self.timers.first().map(|(due, _)| *due),
            false => Some(0),
        }
    }

    fn pool(&mut self, id: PoolId) -> &mut Pool {
        self.pools.get_mut(&id).expect("a pool lasts as long as its members")
    }
}

impl Lane {
    /// Takes the first run if it is due, and says whether the one after it is due too.
    fn take_due(&mut self, now: Micros) -> (Option<RunId>, bool) {
        let is_due = |lane: &Self| lane.runs.first().is_some_and(|&(first, _)| first <= now);
        let taken = if is_due(self) { self.runs.pop_first() } else { None };
        (taken.map(|(_, run)| run), is_due(self))
    }
}
