//! Declaring and deleting jobs.

use super::{Engine, isolation::AFTER_FAULT};
use crate::{
    Definition, Invalid, JobId, Micros, Name, Refusal, RequestId,
    api::{self, schedule_job_response::Change as Effect, skipped_slots::Reason, stop_reason},
    definition::{Gap, Rules, TriggerRule, in_trigger},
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
        let effect = self.once(request, |engine| engine.declare(definition, expected_revision))?;
        let api::GetJobResponse { job, status } = self.get_job(&name)?;
        Ok(api::ScheduleJobResponse {
            job,
            status,
            change: effect.unwrap_or(Effect::Unchanged).into(),
        })
    }

    fn declare(
        &mut self,
        definition: Definition,
        expected_revision: Option<u64>,
    ) -> Result<Effect, Refusal> {
        let Definition { name, encoded, payload, mut rules } = definition;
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
        self.check_for_cycle(&name, &rules).map_err(|fault| fault.within("job"))?;
        for (index, rule) in rules.triggers.iter_mut().enumerate() {
            rule.attach(&self.calendars);
            self.check_new_schedule(existing, rule)
                .map_err(|fault| in_trigger(index, fault).within("job"))?;
        }

        let id = existing.unwrap_or(self.state.counters.job + 1);
        if existing.is_some() {
            self.skip_slots_being_dropped(id, &rules.triggers);
        }
        let triggers =
            rules.triggers.iter().map(|rule| self.plan_trigger(id, &name, rule)).collect();
        let runs = self.unfinished_runs(&name);
        runs.iter().for_each(|&run| self.withdraw_run(run));
        if existing.is_some() {
            self.uninstall_job(id);
        }
        let job = JobRef { id, name: name.clone() };
        self.emit(Change::JobDeclared(JobDeclared { job, definition: encoded, payload, triggers }));
        self.install_job(id, rules);
        runs.iter().for_each(|&run| self.follow_job(run));
        self.settle_turn(&name);
        runs.iter().for_each(|&run| self.offer_run_by_id(run));
        Ok(if existing.is_some() { Effect::Updated } else { Effect::Created })
    }

    /// Adds a stored job to the indexes.
    pub(super) fn install_job(&mut self, id: JobId, mut rules: Rules) {
        let job = &self.state.jobs[id];
        if self.set_aside.has_job(job) {
            rules.set_aside(format!("{AFTER_FAULT}, then change it or restart the server"));
        } else {
            for (rule, trigger) in rules.triggers.iter_mut().zip(&job.triggers) {
                if rule.waits_for_calendars() {
                    rule.gap = Gap::find(rule, trigger, self.now.wall).map(Box::new);
                }
            }
        }
        self.job_ids.insert(job.name.clone(), id);
        self.list_bytes += rules.list_bytes();
        self.calendar_users.extend(rules.calendar_names().map(|calendar| (calendar.clone(), id)));
        self.rules.insert(id, rules);
        self.update_flags(id);
        self.arm_job(id);
    }

    fn uninstall_job(&mut self, id: JobId) {
        self.disarm_job(id);
        self.job_ids.remove(&self.state.jobs[id].name);
        self.flags.forget(&self.state.jobs[id].name);
        self.list_bytes -= self.rules[id].list_bytes();
        for calendar in self.rules.remove(id).iter().flat_map(Rules::calendar_names) {
            self.calendar_users.remove(&(calendar.clone(), id));
        }
    }

    /// A schedule must have a slot ahead when it is new. Later it may run out, and a deploy that
    /// declares it again must not fail for that.
    fn check_new_schedule(&self, job: Option<JobId>, rule: &TriggerRule) -> Result<(), Invalid> {
        match job.and_then(|job| self.old_trigger(job, &rule.name)) {
            Some((old, _))
                if old.schedule == rule.schedule && old.calendar_names == rule.calendar_names =>
            {
                rule.check()
            }
            _ => rule.check_can_fire(Some(self.now.wall)),
        }
    }

    fn old_trigger(&self, job: JobId, name: &str) -> Option<(&TriggerRule, &Trigger)> {
        Some(self.trigger(job, self.state.jobs.get(job)?.trigger_index(name)?))
    }

    /// Records the slots that will not run because `new_rules` changes or leaves out their trigger.
    fn skip_slots_being_dropped(&mut self, job: JobId, new_rules: &[TriggerRule]) {
        for index in 0..self.state.jobs[job].triggers.len() {
            let (old, trigger) = self.trigger(job, index);
            let new = new_rules.iter().find(|rule| rule.name == old.name);
            if new.is_some_and(|new| has_same_timing(old, trigger, new)) {
                continue;
            }
            let reason =
                if trigger.pause.is_paused() { Reason::Paused } else { Reason::Redeclared };
            self.skip_overdue_slots(job, index, reason);

            let (old, trigger) = self.trigger(job, index);
            if let Some((new, time)) = new.zip(new.and_then(TriggerRule::once))
                && trigger.last.is_some_and(|last| time - new.offset < last - old.slot_offset())
            {
                let (slots, _) = new.range(trigger, time, time, Reason::Redeclared);
                self.record_skip(job, index, slots);
            }
        }
    }

    /// Where a declared trigger stands, given where its namesake stood.
    fn plan_trigger(&self, job: JobId, job_name: &Name, rule: &TriggerRule) -> Trigger {
        let now = self.now.wall;
        let old = self.old_trigger(job, &rule.name);
        let mut trigger = match old {
            Some((old, trigger)) if has_same_timing(old, trigger, rule) => {
                return self.adjusted(old, trigger, rule);
            }
            Some((old, trigger)) => {
                let is_delayed = trigger.is_delayed
                    && trigger.next.is_some()
                    && old.fixed_delay().and(rule.fixed_delay()).is_some();
                Trigger { is_delayed, ..shifted(trigger, rule, rule.offset - old.slot_offset()) }
            }
            None => {
                let of_job = self.state.jobs.get(job).and_then(|job| job.pause.clone());
                let by_name = of_job.or_else(|| rule.start_paused.then(Name::default));
                let pause = Pause { by_name, by_group: self.group_pause(job_name).cloned() };
                Trigger {
                    name: rule.name.clone(),
                    pause,
                    created: Some(now),
                    ..Trigger::starting_at(now + rule.start_delay)
                }
            }
        };
        trigger.start = rule.start.unwrap_or(trigger.start);
        trigger.created = trigger.created.filter(|_| rule.start.is_none());
        let earliest = trigger.after_last(now).max(trigger.start);
        if !old.is_some_and(|(old, trigger)| has_same_slots(old, trigger, rule)) {
            let count = rule.count.filter(|_| rule.is_periodic());
            trigger.count_end = count.and_then(|count| {
                rule.count_end(trigger.start, rule.start.unwrap_or(earliest), count)
            });
            trigger.slots_left = rule.count.filter(|_| !rule.is_periodic()).map(u32::from);
        } else if rule.is_periodic() {
            trigger = rule.counting_on_from(trigger, earliest);
        }
        let delay_began = old.and_then(|(old, trigger)| delay_began(old, trigger));
        trigger.next = if let Some(time) = rule.once() {
            Some(time).filter(|&time| trigger.last.is_none_or(|last| time > last))
        } else if let Some(delay) = rule.fixed_delay() {
            let next = match trigger.next.filter(|_| trigger.is_delayed) {
                Some(chosen) => earliest.max(chosen),
                None => {
                    delay_began.map_or(earliest + rule.offset, |began| earliest.max(began + delay))
                }
            };
            rule.before_end(&trigger, next)
                .filter(|_| self.runs_of_trigger(job, &rule.name).next().is_none())
        } else {
            rule.slots(&trigger).and_then(|slots| slots.first_from(earliest))
        };
        trigger
    }

    /// A trigger that keeps its slots, under new jitter or calendars.
    fn adjusted(&self, old: &TriggerRule, trigger: &Trigger, new: &TriggerRule) -> Trigger {
        let mut trigger = shifted(trigger, new, new.offset - old.offset);
        trigger.created = trigger.created.filter(|_| new.start.is_none());
        if old.calendar_names != new.calendar_names
            || (old.offset != new.offset && !new.calendar_names.is_empty())
        {
            trigger.next = self.next_by_calendars(new, &trigger);
        }
        trigger
    }

    /// Deletes a job and cancels its runs.
    pub fn delete_job(&mut self, name: &str, request: Option<RequestId>) -> Result<(), Refusal> {
        let delete = |engine: &mut Self| {
            let job = engine.find_job("name", name)?;
            engine.skip_slots_being_dropped(job.id, &[]);
            engine.cancel_all(&job.name, stop_reason::Kind::JobDeleted);
            engine.uninstall_job(job.id);
            engine.emit(Change::JobDeleted(job));
            Ok(())
        };
        self.once(request, delete).map(drop)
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

    pub(super) fn find_trigger(&self, job: &JobRef, name: &str) -> Result<usize, Refusal> {
        let index = self.state.jobs[job.id].trigger_index(&validate::name("trigger", name)?);
        index
            .ok_or_else(|| Refusal::NotFound(format!("job {:?} has no trigger {name:?}", job.name)))
    }
}

fn has_same_timing(old: &TriggerRule, trigger: &Trigger, new: &TriggerRule) -> bool {
    match new.once() {
        // It has one slot, so its start, end and count cannot move anything.
        Some(_) => old.schedule == new.schedule,
        None => has_same_slots(old, trigger, new) && old.end == new.end,
    }
}

/// Whether the slots and their count are the same, apart from the end and jitter.
fn has_same_slots(old: &TriggerRule, trigger: &Trigger, new: &TriggerRule) -> bool {
    (&old.schedule, old.count) == (&new.schedule, new.count)
        && new.start.is_none_or(|start| start == trigger.start)
}

/// New jitter moves slots without making others of them, so none comes twice and none is lost.
fn shifted(trigger: &Trigger, rule: &TriggerRule, by: Micros) -> Trigger {
    let shift = |time: Option<Micros>| {
        time.map(|time| if rule.fixed_delay().is_some() { time } else { time + by })
    };
    let next = if trigger.is_delayed { trigger.next } else { shift(trigger.next) };
    let next = next.and_then(|next| rule.before_end(trigger, next));
    Trigger {
        next,
        last: shift(trigger.last),
        count_end: shift(trigger.count_end),
        ..trigger.clone()
    }
}

/// For a fixed delay that is counting down, when its last run ended.
fn delay_began(rule: &TriggerRule, trigger: &Trigger) -> Option<Micros> {
    trigger.last?;
    Some(trigger.next? - rule.fixed_delay()?)
}
