//! Handing runs to the dispatcher, and taking them back.

use super::Engine;
use crate::{
    RunId, Shared,
    api::routing::Strategy,
    definition::Rules,
    dispatch::{Entry, LaneKey},
    event::{Change, RunMoved},
    ids::Part,
    record::{Origin, Policy, Run},
};

/// The flow of every job that has at most one part on offer, and so can flood nothing.
const SINGLE_RUNS: u64 = u64::MAX;

impl Engine {
    /// Offers a run's waiting parts, unless it is blocked. Doing so twice changes nothing.
    pub(super) fn offer_run(&mut self, id: RunId, run: &Run) {
        if !self.is_blocked(id, run) {
            let lane = self.lane(run);
            for shard in waiting_shards(run) {
                self.dispatcher.add(&lane, self.entry(Part { run: id, shard }, run), self.now.wall);
            }
        }
    }

    pub(super) fn offer_run_by_id(&mut self, id: RunId) {
        self.offer_run(id, &self.state.runs[id].clone());
    }

    /// Offers one part that is waiting again.
    pub(super) fn offer_part(&mut self, part: Part) {
        self.follow_job(part.run);
        let run = &self.state.runs[part.run];
        if !self.is_blocked(part.run, run) {
            self.dispatcher.add(&self.lane(run), self.entry(part, run), self.now.wall);
        }
    }

    /// Takes a run's waiting parts back, wherever they are.
    pub(super) fn withdraw_run(&mut self, id: RunId) {
        let run = &self.state.runs[id];
        if self.is_set_aside(id, run) {
            return;
        }
        let (lane, class) = (self.lane(run), self.key_class(run));
        for shard in waiting_shards(run) {
            let entry @ (_, part) = self.entry(Part { run: id, shard }, run);
            self.dispatcher.remove(&lane, entry, self.now.wall);
            if let Some(class) = class.clone() {
                self.keys.leave(class, lane.route.priority, entry);
            }
            let worker = run.shards().get(shard as usize).and_then(|shard| shard.standing.worker);
            if let Some(lease) = worker.and_then(|worker| self.leases.get_mut(&worker)) {
                lease.kept_shards.remove(&part);
            }
        }
        self.early_broadcasts.remove(&id);
        if let Some(wait) = &mut self.restore_wait {
            wait.runs.remove(&id);
        }
    }

    /// Sends a run that has parts waiting, and none on offer, where its job now says.
    pub(super) fn follow_job(&mut self, id: RunId) {
        let run = &self.state.runs[id];
        let job = self.rules.get(run.origin.job_id).filter(|job| job.fault().is_none());
        let route =
            job.map(|job| job.route_for(&run.origin.trigger, run.origin.extra_labels.as_deref()));
        if let Some(route) = route.filter(|route| *route != run.origin.route)
            && waiting_shards(run).next().is_some()
        {
            let origin = Shared::new(Origin { route, ..(*run.origin).clone() });
            let (from, scheduled) = (run.origin.route.queue.clone(), run.scheduled);
            self.queue_loads.change(&from, |load| load.unfinished -= 1);
            self.queue_loads.change(&origin.route.queue, |load| load.unfinished += 1);
            self.emit(Change::RunMoved(RunMoved { run: id, origin, scheduled }));
        }
    }

    /// What its job now says or, for an enqueued run, what it came with.
    pub(super) fn policy<'a>(&'a self, run: &'a Run) -> Option<&'a Policy> {
        self.rules.get(run.origin.job_id).map_or(run.origin.policy.as_deref(), Rules::policy)
    }

    fn lane(&self, run: &Run) -> LaneKey {
        let Origin { job_id, job, route, .. } = &*run.origin;
        let flow = if route.routing() == Strategy::Sticky {
            let by = if job.is_empty() {
                self.key(run).map_or(&route.handler, |(key, _)| key)
            } else {
                job
            };
            xxhash_rust::xxh3::xxh3_64(by.as_bytes())
        } else if self
            .rules
            .get(*job_id)
            .is_some_and(|job| job.is_exclusive() && job.split().is_none())
        {
            SINGLE_RUNS
        } else {
            *job_id
        };
        LaneKey { route: route.clone(), flow }
    }

    pub(super) fn entry(&self, part: Part, run: &Run) -> Entry {
        let not_before =
            run.shards().get(part.shard as usize).and_then(|shard| shard.standing.not_before);
        (not_before.unwrap_or_else(|| self.steps.due(part.run, run)), part)
    }
}

/// A run that has not begun is offered whole, as its shard 0.
pub(super) fn waiting_shards(run: &Run) -> impl Iterator<Item = u32> {
    let shards =
        (0..).zip(run.shards()).filter(|(_, shard)| shard.is_waiting()).map(|(index, _)| index);
    shards.chain((!run.has_begun()).then_some(0)).filter(|_| run.cancel().is_none())
}
