//! Turning slots into runs, and moving triggers on.

use belfry_proto::limits;

use super::{Engine, MAX_PER_TICK};
use crate::{
    JobId, Micros, Name, Shared,
    api::{self, event::Type, skipped_slots::Reason},
    event::{Change, JobRef, SlotsSkipped, TriggerChanged, TriggerMoved},
    record::{Origin, Trigger},
    time::micros,
};

impl Engine {
    pub(super) fn reach_due_slots(&mut self) {
        for _ in 0..MAX_PER_TICK {
            match self.slots.first() {
                Some(&(due, job, index)) if due <= self.now.wall => {
                    self.reach_slot(job, index as usize, due);
                }
                _ => break,
            }
        }
    }

    fn reach_slot(&mut self, job: JobId, index: usize, due: Micros) {
        let slot = self.pass_over_missed_slots(job, index, due);
        let job_name = self.state.jobs[job].name.clone();
        let (rule, trigger) = self.trigger(job, index);
        let (trigger_name, start) = (trigger.name.clone(), trigger.start);
        let next = rule.periodic_slots(start).and_then(|slots| slots.next_after(slot));
        let is_fixed_delay = rule.fixed_delay().is_some();

        match self.obstacle(job, &job_name, &trigger_name) {
            Some(reason) => {
                let (slots, _) = rule.range(start, slot, slot, reason);
                self.record_skip(&job_name, &trigger_name, slots);
            }
            None => {
                let route = self.rules[job].route.clone();
                let origin = Origin {
                    job_id: job,
                    job: job_name,
                    trigger: trigger_name,
                    route,
                    trace: None,
                };
                self.create_run(Shared::new(origin), slot, None);
            }
        }
        self.move_trigger(job, index, Some(slot), next);
        if is_fixed_delay {
            self.restart_fixed_delay(job, index);
        }
    }

    /// `FIRE_ONCE`: of the slots that were missed, only the latest runs. Returns the slot to run.
    fn pass_over_missed_slots(&mut self, job: JobId, index: usize, due: Micros) -> Micros {
        let missed_until = self.now.wall - micros(limits::MISFIRE_THRESHOLD) - 1;
        if due >= missed_until {
            return due;
        }
        let (rule, trigger) = self.trigger(job, index);
        let slots = rule.periodic_slots(trigger.start);
        let Some(latest) = slots.and_then(|slots| slots.last_between(due + 1, missed_until)) else {
            return due;
        };
        self.skip_slots_until(job, index, latest - 1, Reason::Misfire);
        latest
    }

    /// Why a slot that comes now can make no run.
    fn obstacle(&self, job: JobId, job_name: &Name, trigger: &Name) -> Option<Reason> {
        let rules = &self.rules[job];
        if rules.terms.exclusive
            && self.trigger_has_run(job, job_name, trigger, |run| run.progress.is_none())
        {
            return Some(Reason::Overlap);
        }
        (self.waiting_runs(job_name) >= rules.max_waiting).then_some(Reason::MaxWaiting)
    }

    /// Skips the slots that have come but have not been reached, and goes on from the next.
    pub(super) fn skip_overdue_slots(&mut self, job: JobId, index: usize, reason: Reason) {
        self.skip_slots_until(job, index, self.now.wall, reason);
    }

    fn skip_slots_until(&mut self, job: JobId, index: usize, until: Micros, reason: Reason) {
        let (rule, trigger) = self.trigger(job, index);
        let Some(first) = trigger.next.filter(|&next| next <= until) else { return };
        let (slots, last) = rule.range(trigger.start, first, until, reason);
        let next = rule.periodic_slots(trigger.start).and_then(|slots| slots.next_after(last));
        let (job_name, trigger_name) = (self.state.jobs[job].name.clone(), trigger.name.clone());
        self.record_skip(&job_name, &trigger_name, slots);
        self.move_trigger(job, index, Some(last), next);
    }

    pub(super) fn record_skip(&mut self, job: &Name, trigger: &Name, slots: api::SkippedSlots) {
        let (job, trigger) = (job.clone(), trigger.clone());
        self.emit(Change::SlotsSkipped(SlotsSkipped { job, trigger, slots }));
    }

    /// Starts the delay of a fixed-delay trigger that has no next slot and no run left.
    pub(super) fn restart_fixed_delay(&mut self, job: JobId, index: usize) {
        let (rule, trigger) = self.trigger(job, index);
        let Some(delay) = rule.fixed_delay().filter(|_| trigger.next.is_none()) else { return };
        if !self.trigger_has_run(job, &self.state.jobs[job].name, &trigger.name, |_| true) {
            let next = trigger.after_last(self.now.wall + delay).max(trigger.start);
            self.move_trigger(job, index, trigger.last, rule.before_end(next));
        }
    }

    /// Follows a result's `next_delay`.
    pub(super) fn delay_trigger(&mut self, job: JobId, index: usize, delay: Micros) {
        let (rule, trigger) = self.trigger(job, index);
        let next = rule.before_end(trigger.after_last(self.now.wall + delay));
        let delayed = Trigger { next, ..trigger.clone() };
        self.change_trigger(job, index, delayed, Type::TriggerRescheduled);
    }

    fn move_trigger(
        &mut self,
        job: JobId,
        index: usize,
        last: Option<Micros>,
        next: Option<Micros>,
    ) {
        let moved = TriggerMoved { job, index: index as u32, last, next };
        self.rearm(job, index, Change::TriggerMoved(moved));
    }

    pub(super) fn change_trigger(
        &mut self,
        id: JobId,
        index: usize,
        trigger: Trigger,
        shown: Type,
    ) {
        let job = JobRef { id, name: self.state.jobs[id].name.clone() };
        let changed = TriggerChanged { job, index: index as u32, trigger, shown_as: shown.into() };
        self.rearm(id, index, Change::TriggerChanged(changed));
    }

    /// Makes a change to a trigger, and keeps its timer in step.
    fn rearm(&mut self, job: JobId, index: usize, change: Change) {
        if let Some(timer) = self.timer(job, index) {
            self.slots.remove(&timer);
        }
        self.emit(change);
        self.slots.extend(self.timer(job, index));
    }

    pub(super) fn arm_job(&mut self, job: JobId) {
        for index in 0..self.state.jobs[job].triggers.len() {
            self.slots.extend(self.timer(job, index));
        }
    }

    pub(super) fn disarm_job(&mut self, job: JobId) {
        for index in 0..self.state.jobs[job].triggers.len() {
            if let Some(timer) = self.timer(job, index) {
                self.slots.remove(&timer);
            }
        }
    }

    fn timer(&self, job: JobId, index: usize) -> Option<(Micros, JobId, u32)> {
        let (rule, trigger) = self.trigger(job, index);
        let is_active = !trigger.pause.is_paused() && rule.schedule.is_ok();
        Some((trigger.next.filter(|_| is_active)?, job, index as u32))
    }
}
