//! Splitting a run into shards, and keeping a broadcast's shards for their workers.

use std::time::Duration;

use super::Engine;
use crate::{
    RunId, WorkerId,
    definition::Split,
    event::{Change, RunSplit},
    ids::Part,
    record::{Run, Standing},
    time::micros,
};

/// How long after a load a broadcast waits for the workers that were there before.
const TIME_TO_RECONNECT: Duration = Duration::from_secs(5);

impl Engine {
    /// Splits a run that has come up for dispatch, and offers its shards.
    pub(super) fn split(&mut self, run: RunId, split: Split) {
        let mut shards: Vec<Standing> = match split {
            Split::Into(count) => vec![Standing::default(); count as usize],
            Split::ByWorker if self.awaits_old_workers() => {
                self.early_broadcasts.insert(run);
                return;
            }
            Split::ByWorker => {
                let workers = self.dispatcher.workers_for(&self.state.runs[run].origin.route);
                workers
                    .map(|worker| Standing { worker: Some(worker), ..Standing::default() })
                    .collect()
            }
        };
        shards.sort_unstable_by_key(|shard| shard.worker);
        self.emit(Change::RunSplit(RunSplit { run, shards }));
        self.offer_run_by_id(run);
    }

    fn awaits_old_workers(&self) -> bool {
        self.now.steady < self.loaded_at + micros(TIME_TO_RECONNECT)
            && self.leases.values().any(|lease| lease.is_expected())
    }

    pub(super) fn offer_early_broadcasts(&mut self) {
        if !self.early_broadcasts.is_empty() && !self.awaits_old_workers() {
            std::mem::take(&mut self.early_broadcasts)
                .into_iter()
                .for_each(|run| self.offer_run_by_id(run));
        }
    }

    /// The worker that a broadcast's shard is for, unless it has gone, and whether it is free.
    pub(super) fn meant_for(&self, run: &Run, part: Part) -> Option<(WorkerId, bool)> {
        let worker = run.shards().get(part.shard as usize)?.standing.worker?;
        let is_coming_back = || self.leases.get(&worker).is_some_and(|lease| lease.is_expected());
        let is_free = self
            .dispatcher
            .is_free(worker, &run.origin.route)
            .or_else(|| is_coming_back().then_some(false));
        Some((worker, is_free?))
    }

    /// Offers the shards that were kept for a worker again, now that something has changed for it.
    pub(super) fn offer_kept_shards(&mut self, worker: WorkerId) {
        std::mem::take(&mut self.lease(worker).kept_shards)
            .into_iter()
            .for_each(|part| self.offer_part(part));
    }
}
