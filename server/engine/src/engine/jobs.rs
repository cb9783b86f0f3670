//! Declaring and deleting jobs.

use belfry_schedule::Schedule;

use super::Engine;
use crate::{
    Definition, Invalid, JobId, Micros, Name, Refusal, RequestId,
    api::{self, schedule_job_response::Change as Effect, skipped_slots::Reason, stop_reason},
    definition::{TriggerRule, in_trigger},
    event::{Change, JobDeclared, JobRef},
    record::{Pause, Trigger},
    validate,
};

impl Engine {
    /// Creates a job, or replaces its definition.
    pub fn schedule_job(
        &mut self,
        definition: Definition,
        expected_revision: Option<u64>,
        request: Option<RequestId>,
    ) -> Result<api::ScheduleJobResponse, Refusal> {
        let name = definition.name.clone();
        let effect = match self.earlier(request) {
            Some(_) => Effect::Unchanged,
            None => self.declare(definition, expected_revision)?,
        };
        if effect != Effect::Unchanged {
            self.remember(request, 0);
        }
        let api::GetJobResponse { job, status } = self.get_job(&name)?;
        Ok(api::ScheduleJobResponse { job, status, change: effect.into() })
    }

    fn declare(
        &mut self,
        definition: Definition,
        expected_revision: Option<u64>,
    ) -> Result<Effect, Refusal> {
        let Definition { name, encoded, payload, rules } = definition;
        let existing = self.job_ids.get(&name).copied();
        let old = existing.map(|id| &self.state.jobs[id]);
        let revision = old.map_or(0, |job| job.revision);
        if let Some(expected) = expected_revision.filter(|&expected| expected != revision) {
            let message = format!("job {name:?} is at revision {revision}, not {expected}");
            return Err(Refusal::Conflict(message));
        }
        if old.is_some_and(|job| job.definition == encoded && job.payload() == payload.as_ref()) {
            return Ok(Effect::Unchanged);
        }
        self.check_room()?;
        for (index, rule) in rules.triggers.iter().enumerate() {
            self.check_new_schedule(existing, rule)
                .map_err(|fault| in_trigger(index, fault).within("job"))?;
        }

        let id = existing.unwrap_or(self.state.counters.job + 1);
        if existing.is_some() {
            self.skip_slots_being_dropped(id, &rules.triggers);
            self.disarm_job(id);
            self.withdraw_waiting_runs(&name);
        }
        let triggers =
            rules.triggers.iter().map(|rule| self.plan_trigger(id, &name, rule)).collect();
        let job = JobRef { id, name: name.clone() };
        self.emit(Change::JobDeclared(JobDeclared { job, definition: encoded, payload, triggers }));
        self.job_ids.insert(name.clone(), id);
        self.rules.insert(id, rules);
        self.arm_job(id);
        self.offer_waiting_runs(&name);
        Ok(if existing.is_some() { Effect::Updated } else { Effect::Created })
    }

    /// A cron must have a slot ahead when it is new. Later it may run out, and a deploy that
    /// declares it again must not fail for that.
    fn check_new_schedule(&self, job: Option<JobId>, rule: &TriggerRule) -> Result<(), Invalid> {
        match job.and_then(|job| self.old_trigger(job, &rule.name)) {
            Some((old, _)) if old.schedule == rule.schedule => Ok(()),
            _ => rule.check_can_fire(Some(self.now.wall)),
        }
    }

    fn old_trigger(&self, job: JobId, name: &str) -> Option<(&TriggerRule, &Trigger)> {
        let record = self.state.jobs.get(job)?;
        let index = record.trigger_index(name)?;
        Some((&self.rules[job].triggers[index], &record.triggers[index]))
    }

    /// Records the overdue slots of the triggers that `new_rules` changes or leaves out.
    fn skip_slots_being_dropped(&mut self, job: JobId, new_rules: &[TriggerRule]) {
        for index in 0..self.state.jobs[job].triggers.len() {
            let (old, trigger) = self.trigger(job, index);
            let new = new_rules.iter().find(|rule| rule.name == old.name);
            if new.is_none_or(|new| !has_same_timing(old, trigger, new)) {
                let paused = trigger.pause.is_paused();
                let reason = if paused { Reason::Paused } else { Reason::Redeclared };
                self.skip_overdue_slots(job, index, reason);
            }
        }
    }

    /// Where a declared trigger stands, given where its namesake stood.
    fn plan_trigger(&mut self, job: JobId, job_name: &Name, rule: &TriggerRule) -> Trigger {
        let now = self.now.wall;
        let (mut trigger, delay_began) = match self.old_trigger(job, &rule.name) {
            Some((old, trigger)) if has_same_timing(old, trigger, rule) => return trigger.clone(),
            Some((old, trigger)) => (trigger.clone(), delay_began(old, trigger)),
            None => {
                let job_paused = self.state.jobs.get(job).is_some_and(|job| job.paused);
                let by_group = self.is_in_paused_group(job_name);
                let pause = Pause { by_name: rule.start_paused || job_paused, by_group };
                (Trigger { name: rule.name.clone(), start: now, pause, ..Trigger::default() }, None)
            }
        };
        trigger.start = rule.start.unwrap_or(trigger.start);
        let earliest = trigger.after_last(now).max(trigger.start);
        trigger.next = if let Some(time) = rule.once() {
            let is_new_slot = trigger.last.is_none_or(|last| time > last);
            if !is_new_slot && trigger.last != Some(time) {
                let (slots, _) = rule.range(trigger.start, time, time, Reason::Redeclared);
                self.record_skip(job_name, &rule.name, slots);
            }
            is_new_slot.then_some(time)
        } else if let Some(delay) = rule.fixed_delay() {
            let next = delay_began.map_or(earliest, |began| earliest.max(began + delay));
            let is_running = self.trigger_has_run(job, job_name, &rule.name, |_| true);
            rule.before_end(next).filter(|_| !is_running)
        } else {
            rule.slots(trigger.start).and_then(|slots| slots.first_from(earliest))
        };
        trigger
    }

    /// Deletes a job and cancels its runs.
    pub fn delete_job(&mut self, name: &str, request: Option<RequestId>) -> Result<(), Refusal> {
        if self.earlier(request).is_some() {
            return Ok(());
        }
        let job = self.find_job("name", name)?;
        for run in self.unfinished_runs(&job.name) {
            self.cancel(run, stop_reason::Kind::JobDeleted);
        }
        self.disarm_job(job.id);
        self.job_ids.remove(&job.name);
        self.rules.remove(job.id);
        self.emit(Change::JobDeleted(job));
        self.remember(request, 0);
        Ok(())
    }

    /// The job that a request's `field` names.
    pub(super) fn find_job(&self, field: &str, name: &str) -> Result<JobRef, Refusal> {
        match self.job_ids.get_key_value(name) {
            Some((name, &id)) => Ok(JobRef { id, name: name.clone() }),
            None => {
                validate::name(field, name)?;
                Err(Refusal::NotFound(format!("there is no job {name:?}")))
            }
        }
    }

    pub(super) fn trigger(&self, job: JobId, index: usize) -> (&TriggerRule, &Trigger) {
        (&self.rules[job].triggers[index], &self.state.jobs[job].triggers[index])
    }
}

fn has_same_timing(old: &TriggerRule, trigger: &Trigger, new: &TriggerRule) -> bool {
    // A `once` has one slot, so its start and end cannot move anything.
    let has_same_bounds = matches!(new.schedule, Ok(Schedule::Once(_)))
        || (old.end == new.end && new.start.is_none_or(|start| start == trigger.start));
    old.schedule == new.schedule && has_same_bounds
}

/// For a fixed delay that is counting down, when its last run ended.
fn delay_began(rule: &TriggerRule, trigger: &Trigger) -> Option<Micros> {
    trigger.last?;
    Some(trigger.next? - rule.fixed_delay()?)
}
