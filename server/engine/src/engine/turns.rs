//! Which of a job's runs may start. This is where an exclusive job is kept to one at a time.

use std::collections::BTreeSet;

use foldhash::HashMap;

use super::Engine;
use crate::{
    JobId, Name, RunId,
    api::{cause, overlap, stop_reason},
    definition::Rules,
    record::{Origin, Run},
};

/// The unfinished runs under a job's name. They go by name, not by id, so that a job that is
/// deleted and declared again still waits for the old one's attempts to stop.
#[derive(Debug, Default)]
pub(super) struct Turn {
    pub runs: BTreeSet<RunId>,
    /// How many of them have an attempt that is running or held.
    pub running: usize,
    /// The only run that may start, if the job is exclusive. It keeps the turn until it finishes.
    holder: Option<RunId>,
    /// The runs of slots by their triggers, once there are too many runs to look through.
    by_trigger: Option<BTreeSet<(Name, RunId)>>,
}

/// Each slot looks for its trigger's earlier runs, among at most this many.
const MAX_UNINDEXED_RUNS: usize = 64;

fn trigger_entry(id: RunId, origin: &Origin) -> Option<(Name, RunId)> {
    (origin.cause() == cause::Kind::Slot).then(|| (origin.trigger.clone(), id))
}

pub(super) fn count_running_run(turns: &mut HashMap<Name, Turn>, job: &Name, change: isize) {
    if let Some(turn) = turns.get_mut(job) {
        turn.running = turn.running.saturating_add_signed(change);
    }
}

impl Engine {
    pub(super) fn join_turn(&mut self, id: RunId, origin: &Origin) {
        let turn = self.turns.entry(origin.job.clone()).or_default();
        turn.runs.insert(id);
        match &mut turn.by_trigger {
            Some(index) => index.extend(trigger_entry(id, origin)),
            None if turn.runs.len() > MAX_UNINDEXED_RUNS => {
                let entry = |&id: &RunId| trigger_entry(id, &self.state.runs[id].origin);
                turn.by_trigger = Some(turn.runs.iter().filter_map(entry).collect());
            }
            None => {}
        }
    }

    /// Takes a finished run out of its job's turn, and lets the next one start if it may.
    pub(super) fn leave_turn(&mut self, id: RunId, origin: &Origin) {
        let job = &origin.job;
        let Some(turn) = self.turns.get_mut(job) else { return };
        turn.runs.remove(&id);
        if let Some(index) = &mut turn.by_trigger {
            index.remove(&(origin.trigger.clone(), id));
        }
        turn.holder.take_if(|holder| *holder == id);
        if turn.runs.is_empty() {
            self.turns.remove(job);
        } else {
            self.pass_turn(job);
        }
    }

    /// Gives a turn that nobody has to the oldest run, once nothing is running.
    pub(super) fn pass_turn(&mut self, job: &Name) {
        let free =
            self.turns.get_mut(job).filter(|turn| turn.holder.is_none() && turn.running == 0);
        let Some((&oldest, holder)) =
            free.and_then(|turn| Some((turn.runs.first()?, &mut turn.holder)))
        else {
            return;
        };
        if self.rules.get(self.state.runs[oldest].origin.job_id).is_some_and(Rules::is_exclusive) {
            *holder = Some(oldest);
            self.offer_run_by_id(oldest);
        }
    }

    /// Works out who has the turn, after a load or a new definition. A run that has begun keeps it.
    pub(super) fn settle_turn(&mut self, job: &Name) {
        let is_exclusive = self.job_ids.get(job).is_some_and(|&id| self.rules[id].is_exclusive());
        let Some(turn) = self.turns.get_mut(job) else { return };
        let find = |wanted: fn(&Run) -> bool| {
            turn.runs.iter().copied().find(|&id| wanted(&self.state.runs[id]))
        };
        turn.holder = match turn.running {
            _ if !is_exclusive => None,
            0 => find(Run::has_begun).or(turn.runs.first().copied()),
            1 => find(|run| run.running_count() > 0),
            _ => None,
        };
    }

    /// Whether a run must wait for another run of its job, or is set aside.
    pub(super) fn is_blocked(&self, id: RunId, run: &Run) -> bool {
        let lacks_turn = self.rules.get(run.origin.job_id).is_some_and(Rules::is_exclusive)
            && self.turns.get(&run.origin.job).is_none_or(|turn| turn.holder != Some(id));
        lacks_turn || self.is_set_aside(id, run)
    }

    /// Whether the job's overlap policy turns away a run that comes now.
    pub(super) fn skips_new_runs(&self, job: JobId) -> bool {
        self.rules[job].overlap == overlap::Policy::Skip
            && self.turns.contains_key(&self.state.jobs[job].name)
    }

    /// Cancels the runs that a new one is to replace.
    pub(super) fn make_way(&mut self, job: JobId) {
        if self.rules[job].overlap == overlap::Policy::Replace {
            self.cancel_all(&self.state.jobs[job].name.clone(), stop_reason::Kind::Replaced);
        }
    }

    /// Whether `max_waiting` allows this many more runs. Slots and children come whatever the memory
    /// budget says, but well past it they do not add to a job's backlog.
    pub(super) fn has_room_for(&self, job: JobId, runs: usize) -> bool {
        let rules = &self.rules[job];
        let staying = match rules.overlap {
            overlap::Policy::Replace => 0,
            _ => self.waiting_runs(&self.state.jobs[job].name),
        };
        staying + runs <= rules.max_waiting && (staying == 0 || !self.is_far_past_budget())
    }

    pub(super) fn unfinished_runs(&self, job: &Name) -> Vec<RunId> {
        self.turns.get(job).map_or_else(Vec::new, |turn| turn.runs.iter().copied().collect())
    }

    pub(super) fn waiting_runs(&self, job: &Name) -> usize {
        self.turns.get(job).map_or(0, |turn| turn.runs.len() - turn.running)
    }

    /// The unfinished runs of a trigger's slots, newest first.
    pub(super) fn runs_of_trigger(
        &self,
        job: JobId,
        trigger: &Name,
    ) -> impl Iterator<Item = (RunId, &Run)> {
        let turn = self.state.jobs.get(job).and_then(|job| self.turns.get(&job.name));
        let index = turn.and_then(|turn| turn.by_trigger.as_ref());
        let own =
            index.map(|index| index.range((trigger.clone(), 0)..(trigger.clone(), RunId::MAX)));
        let all = turn.filter(|_| index.is_none()).map(|turn| &turn.runs);
        let ids = own.into_iter().flatten().map(|(_, id)| id).chain(all.into_iter().flatten());
        let runs = ids.rev().map(|&id| (id, &self.state.runs[id]));
        runs.filter(move |(_, Run { origin, .. })| {
            origin.job_id == job
                && origin.cause() == cause::Kind::Slot
                && origin.trigger == *trigger
        })
    }

    pub(super) fn has_fresh_slot(&self, job: JobId, trigger: &Name) -> bool {
        self.runs_of_trigger(job, trigger).any(|(_, run)| run.is_fresh_slot())
    }
}
