//! Pausing and resuming triggers, jobs, groups and the namespace.

use std::ops::Bound;

use super::{Engine, runs::Ending};
use crate::{
    JobId, Name, PauseRequest, Refusal,
    api::{event::Type, run::State, skipped_slots::Reason, trigger::Misfire},
    event::{Change, GroupPauseSet, JobPauseSet},
    record::{Pause, Trigger},
    request::PauseTarget,
};

impl Engine {
    /// Pauses or resumes something.
    pub fn set_paused(&mut self, request: PauseRequest) -> Result<(), Refusal> {
        let PauseRequest { target, pause, catch_up, request } = request;
        let set = |engine: &mut Self| {
            match &target {
                PauseTarget::Trigger(job, trigger) => {
                    let job = engine.find_job("job", job)?;
                    let index = engine.find_trigger(&job, trigger)?;
                    engine.change_pause(job.id, index, catch_up, |old| by_name(old, &pause));
                }
                PauseTarget::Job(job) => {
                    engine.set_job_pause(engine.find_job("job", job)?.id, pause, catch_up)
                }
                PauseTarget::Group(group) => engine.set_group_pause(group, pause, catch_up)?,
                PauseTarget::Queue(queue) => engine.set_queue_pause(queue, pause)?,
            }
            Ok(())
        };
        self.once(request, set).map(drop)
    }

    pub(super) fn set_job_pause(&mut self, job: JobId, pause: Option<Name>, catch_up: bool) {
        let pause = keep_note(self.state.jobs[job].pause.as_ref(), pause);
        if self.state.jobs[job].pause != pause {
            self.emit(Change::JobPauseSet(JobPauseSet {
                job: self.job_ref(job),
                pause: pause.clone(),
            }));
            self.update_flags(job);
        }
        self.change_pauses(job, catch_up, |old| by_name(old, &pause));
    }

    fn set_group_pause(
        &mut self,
        group: &Name,
        pause: Option<Name>,
        catch_up: bool,
    ) -> Result<(), Refusal> {
        let jobs: Vec<JobId> = self.jobs_in_group(group, "").map(|(_, id)| id).collect();
        let old = self.state.paused_groups.get(group);
        if jobs.is_empty() && old.is_none() && !group.is_empty() {
            return Err(Refusal::NotFound(format!("there is no job in the group {group:?}")));
        }
        let (is_pausing, pause) = (pause.is_some(), keep_note(old, pause));
        if old != pause.as_ref() {
            self.emit(Change::GroupPauseSet(GroupPauseSet { group: group.clone(), pause }));
        }
        for job in jobs {
            // A group above or below this one may still be paused.
            let note = self.group_pause(&self.state.jobs[job].name).cloned();
            self.change_pauses(job, catch_up, |old| Pause {
                by_group: note.clone().filter(|_| is_pausing || old.by_group.is_some()),
                ..old.clone()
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
        let prefix = prefix_of(group);
        let jobs = self.job_ids.range::<str, _>(past(&prefix, after));
        let jobs = jobs.map(|(name, id)| (name, *id));
        jobs.take_while(move |(name, _)| name.starts_with(&prefix))
    }

    /// The note of the nearest paused group that the job is in, the namespace included.
    pub(super) fn group_pause(&self, job: &str) -> Option<&Name> {
        let mut groups = job.rmatch_indices('/').map(|(end, _)| &job[..end]).chain([""]);
        groups.find_map(|group| self.state.paused_groups.get(group))
    }

    pub(super) fn namespace_pause(&self) -> Option<&Name> {
        self.state.paused_groups.get("")
    }

    fn change_pauses(&mut self, job: JobId, catch_up: bool, change: impl Fn(&Pause) -> Pause) {
        for index in 0..self.state.jobs[job].triggers.len() {
            self.change_pause(job, index, catch_up, &change);
        }
    }

    fn change_pause(
        &mut self,
        job: JobId,
        index: usize,
        catch_up: bool,
        change: impl Fn(&Pause) -> Pause,
    ) {
        let (rule, trigger) = self.trigger(job, index);
        let pause = change(&trigger.pause);
        if pause == trigger.pause {
            return;
        }
        let shown = match (trigger.pause.is_paused(), pause.is_paused()) {
            (false, true) => Type::TriggerPaused,
            (true, false) => Type::TriggerResumed,
            _ => Type::Unspecified,
        };
        let is_recurring = rule.once().is_none();
        // A pause is not an outage: nothing is made up for it unless someone asks. A trigger that
        // cannot be read has no slot to go on from, and keeps its place until it can be.
        if shown == Type::TriggerResumed && rule.periodic_slots(trigger).is_some() && !catch_up {
            self.skip_overdue_slots(job, index, Reason::Paused);
        }
        let (rule, trigger) = self.trigger(job, index);
        let mut changed = Trigger { pause, ..trigger.clone() };
        if shown == Type::TriggerResumed
            && !rule.is_periodic()
            && rule.misfire == Misfire::Skip
            && !catch_up
        {
            // It is to fire now, and would otherwise count as missed.
            changed.next = changed.next.map(|next| next.max(self.now.wall));
        }
        self.change_trigger(job, index, changed, shown);
        self.update_flags(job);
        if shown == Type::TriggerPaused && is_recurring {
            self.skip_unstarted_runs(job, index, "its trigger was paused before it started");
        }
    }

    pub(super) fn skip_unstarted_runs(&mut self, job: JobId, index: usize, why: &str) {
        let runs = self.runs_of_trigger(job, &self.state.jobs[job].triggers[index].name);
        let unstarted: Vec<_> =
            runs.filter(|(_, run)| run.is_fresh_slot()).map(|(id, _)| id).collect();
        for run in unstarted {
            self.finish_waiting_run(run, Ending::new(State::Skipped, why));
        }
    }
}

/// How the names of a group's jobs start.
pub(super) fn prefix_of(group: &str) -> String {
    if group.is_empty() { String::new() } else { format!("{group}/") }
}

/// The names from the first that has `prefix` and comes after `after`.
pub(super) fn past<'a>(prefix: &'a str, after: &'a str) -> (Bound<&'a str>, Bound<&'a str>) {
    (Bound::Excluded(after.max(prefix)), Bound::Unbounded)
}

/// Whoever resumes something by name wants it to fire, whatever paused it.
fn by_name(old: &Pause, pause: &Option<Name>) -> Pause {
    let by_group = old.by_group.clone().filter(|_| pause.is_some());
    Pause { by_name: keep_note(old.by_name.as_ref(), pause.clone()), by_group }
}

/// Pausing again with no note does not wipe the one that is there.
pub(super) fn keep_note(old: Option<&Name>, new: Option<Name>) -> Option<Name> {
    new.map(|note| old.filter(|_| note.is_empty()).cloned().unwrap_or(note))
}
