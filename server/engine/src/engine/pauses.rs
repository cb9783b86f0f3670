//! Pausing and resuming triggers, jobs and groups.

use std::ops::Bound;

use super::{Engine, runs::Ending};
use crate::{
    JobId, Name, PauseTarget, Refusal, RequestId,
    api::{event::Type, run::State, skipped_slots::Reason},
    event::{Change, GroupPauseSet, JobPauseSet},
    record::{Pause, Trigger},
};

impl Engine {
    /// Pauses or resumes `target`.
    pub fn set_paused(
        &mut self,
        target: &PauseTarget,
        paused: bool,
        request: Option<RequestId>,
    ) -> Result<(), Refusal> {
        if self.earlier(request).is_some() {
            return Ok(());
        }
        let events_before = self.pending_events();
        // Whoever resumes something by name wants it to fire, whatever paused it.
        let by_name = |old: Pause| Pause { by_name: paused, by_group: paused && old.by_group };
        match target {
            PauseTarget::Trigger(job, trigger) => {
                let id = self.find_job("job", job)?.id;
                let index = self.state.jobs[id].trigger_index(trigger).ok_or_else(|| {
                    Refusal::NotFound(format!("job {job:?} has no trigger {trigger:?}"))
                })?;
                self.change_pause(id, index, by_name);
            }
            PauseTarget::Job(name) => {
                let job = self.find_job("job", name)?;
                let id = job.id;
                if self.state.jobs[id].paused != paused {
                    self.emit(Change::JobPauseSet(JobPauseSet { job, paused }));
                }
                self.change_pauses(id, by_name);
            }
            PauseTarget::Group(group) => self.set_group_paused(group, paused)?,
        }
        if self.pending_events() > events_before {
            self.remember(request, 0);
        }
        Ok(())
    }

    fn set_group_paused(&mut self, group: &Name, paused: bool) -> Result<(), Refusal> {
        let jobs: Vec<JobId> = self.jobs_in_group(group, "").map(|(_, id)| id).collect();
        let was_paused = self.state.paused_groups.contains(group);
        if jobs.is_empty() && !was_paused {
            return Err(Refusal::NotFound(format!("there is no job in the group {group:?}")));
        }
        if was_paused != paused {
            self.emit(Change::GroupPauseSet(GroupPauseSet { group: group.clone(), paused }));
        }
        for job in jobs {
            // A group above or below this one may still be paused.
            let by_group = self.is_in_paused_group(&self.state.jobs[job].name);
            self.change_pauses(job, |old| Pause {
                by_group: by_group && (paused || old.by_group),
                ..old
            });
        }
        Ok(())
    }

    /// The jobs in or below `group` (all, if it is empty) whose names come after `after`.
    pub(super) fn jobs_in_group(
        &self,
        group: &str,
        after: &str,
    ) -> impl Iterator<Item = (&Name, JobId)> + use<'_> {
        let prefix = if group.is_empty() { String::new() } else { format!("{group}/") };
        let range = (Bound::Excluded(after.max(prefix.as_str())), Bound::Unbounded);
        let jobs = self.job_ids.range::<str, _>(range).map(|(name, id)| (name, *id));
        jobs.take_while(move |(name, _)| name.starts_with(&prefix))
    }

    pub(super) fn is_in_paused_group(&self, job: &str) -> bool {
        job.match_indices('/').any(|(end, _)| self.state.paused_groups.contains(&job[..end]))
    }

    fn change_pauses(&mut self, job: JobId, change: impl Fn(Pause) -> Pause) {
        for index in 0..self.state.jobs[job].triggers.len() {
            self.change_pause(job, index, &change);
        }
    }

    fn change_pause(&mut self, job: JobId, index: usize, change: impl Fn(Pause) -> Pause) {
        let (rule, trigger) = self.trigger(job, index);
        let (old, pause) = (trigger.pause, change(trigger.pause));
        if pause == old {
            return;
        }
        let shown = match (old.is_paused(), pause.is_paused()) {
            (false, true) => Type::TriggerPaused,
            (true, false) => Type::TriggerResumed,
            _ => Type::Unspecified,
        };
        let is_recurring = rule.once().is_none();
        // A pause is not an outage: nothing is made up for it.
        if shown == Type::TriggerResumed && rule.periodic_slots(trigger.start).is_some() {
            self.skip_overdue_slots(job, index, Reason::Paused);
        }
        let changed = Trigger { pause, ..self.trigger(job, index).1.clone() };
        self.change_trigger(job, index, changed, shown);
        if shown == Type::TriggerPaused && is_recurring {
            self.skip_unstarted_runs(job, index);
        }
    }

    fn skip_unstarted_runs(&mut self, job: JobId, index: usize) {
        let job = &self.state.jobs[job];
        let runs = self.runs_of_trigger(job.id, &job.name, &job.triggers[index].name);
        let unstarted = runs.filter(|(_, run)| run.progress.is_none()).map(|(id, _)| id);
        for run in unstarted.collect::<Vec<_>>() {
            let error = "its trigger was paused before it started";
            self.finish_waiting_run(run, Ending::new(State::Skipped, error));
        }
    }
}
