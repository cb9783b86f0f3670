//! Which of a job's runs may start. This is where an exclusive job is kept to one at a time.

use std::collections::BTreeSet;

use super::Engine;
use crate::{
    JobId, Name, RunId,
    record::{Route, Run},
};

/// The unfinished runs under a job's name. They go by name, not by id, so that a job that is
/// deleted and declared again still waits for the old one's attempts to stop.
#[derive(Debug, Default)]
pub(super) struct Turn {
    pub runs: BTreeSet<RunId>,
    pub running: usize,
}

impl Engine {
    pub(super) fn join_turn(&mut self, id: RunId, run: &Run) {
        if !run.origin.job.is_empty() {
            self.turns.entry(run.origin.job.clone()).or_default().runs.insert(id);
        }
    }

    /// Takes a finished run out of its job's turn, and lets the next one start if it may.
    pub(super) fn leave_turn(&mut self, id: RunId, job: &Name) {
        let Some(turn) = self.turns.get_mut(job) else { return };
        turn.runs.remove(&id);
        if turn.runs.is_empty() {
            self.turns.remove(job);
        } else {
            self.offer_oldest(job);
        }
    }

    /// Whether a waiting run must wait for another run of its job.
    pub(super) fn is_blocked(&self, id: RunId, run: &Run) -> bool {
        let is_exclusive = self.rules.get(run.origin.job_id).is_some_and(|job| job.terms.exclusive);
        let is_next = |turn: &Turn| turn.running == 0 && turn.runs.first() == Some(&id);
        is_exclusive && !self.turns.get(&run.origin.job).is_some_and(is_next)
    }

    /// Hands a waiting run to the dispatcher, unless it is blocked.
    pub(super) fn offer(&mut self, id: RunId, run: &Run) {
        if !self.is_blocked(id, run) {
            let route =
                self.rules.get(run.origin.job_id).map_or(&run.origin.route, |job| &job.route);
            self.dispatcher.add_run(route, run.scheduled, id, self.now.wall);
        }
    }

    pub(super) fn offer_by_id(&mut self, id: RunId) {
        let run = &self.state.runs[id];
        if run.running().is_none() {
            self.offer(id, &run.clone());
        }
    }

    /// Offers the run that has the job's turn once nothing is running.
    pub(super) fn offer_oldest(&mut self, job: &Name) {
        if let Some(&oldest) = self.turns.get(job).and_then(|turn| turn.runs.first()) {
            self.offer_by_id(oldest);
        }
    }

    pub(super) fn offer_waiting_runs(&mut self, job: &Name) {
        for id in self.unfinished_runs(job) {
            self.offer_by_id(id);
        }
    }

    /// Takes a run back from the dispatcher, if it is there.
    pub(super) fn withdraw(&mut self, id: RunId) {
        let run = &self.state.runs[id];
        let route = self.route(run).clone();
        self.dispatcher.remove_run(&route, run.scheduled, id, self.now.wall);
    }

    pub(super) fn withdraw_waiting_runs(&mut self, job: &Name) {
        for id in self.unfinished_runs(job) {
            self.withdraw(id);
        }
    }

    /// Where a run is running or, if it waits, where its job now sends it.
    pub(super) fn route<'a>(&'a self, run: &'a Run) -> &'a Route {
        let job = self.rules.get(run.origin.job_id).filter(|_| run.running().is_none());
        job.map_or(&run.origin.route, |job| &job.route)
    }

    pub(super) fn unfinished_runs(&self, job: &Name) -> Vec<RunId> {
        self.turns.get(job).map_or_else(Vec::new, |turn| turn.runs.iter().copied().collect())
    }

    pub(super) fn waiting_runs(&self, job: &Name) -> usize {
        self.turns.get(job).map_or(0, |turn| turn.runs.len() - turn.running)
    }

    /// A trigger's unfinished runs, newest first.
    pub(super) fn runs_of_trigger(
        &self,
        job: JobId,
        job_name: &Name,
        trigger: &Name,
    ) -> impl Iterator<Item = (RunId, &Run)> {
        let ids = self.turns.get(job_name).into_iter().flat_map(|turn| turn.runs.iter().rev());
        ids.map(|&id| (id, &self.state.runs[id]))
            .filter(move |(_, run)| run.origin.job_id == job && run.origin.trigger == *trigger)
    }

    pub(super) fn trigger_has_run(
        &self,
        job: JobId,
        job_name: &Name,
        trigger: &Name,
        wanted: impl Fn(&Run) -> bool,
    ) -> bool {
        self.runs_of_trigger(job, job_name, trigger).any(|(_, run)| wanted(run))
    }
}
