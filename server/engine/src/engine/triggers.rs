//! Changing where a trigger stands, and keeping its timer in step.

use super::Engine;
use crate::{
    JobId, Micros,
    api::{event::Type, overlap},
    definition::TriggerRule,
    event::{Change, JobRef, TriggerChanged, TriggerMoved},
    record::Trigger,
};

impl Engine {
    pub(super) fn trigger(&self, job: JobId, index: usize) -> (&TriggerRule, &Trigger) {
        (&self.rules[job].triggers[index], &self.state.jobs[job].triggers[index])
    }

    pub(super) fn job_ref(&self, id: JobId) -> JobRef {
        JobRef { id, name: self.state.jobs[id].name.clone() }
    }

    /// Moves a trigger on from `slot`, which has been run or skipped.
    pub(super) fn pass_slot(&mut self, job: JobId, index: usize, slot: Micros) {
        let (rule, trigger) = self.trigger(job, index);
        let slots_left = trigger.slots_left.map(|left| left.saturating_sub(1));
        if slots_left.is_some() && rule.is_periodic() {
            let mut moved = rule.counting_on_from(
                Trigger { last: Some(slot), slots_left, ..trigger.clone() },
                slot + 1,
            );
            moved.next = rule.slots(&moved).and_then(|slots| slots.next_after(slot));
            let shown = if moved.next.is_none() { Type::TriggerEnded } else { Type::Unspecified };
            return self.change_trigger(job, index, moved, shown);
        }
        let next = rule.periodic_slots(trigger).and_then(|slots| slots.next_after(slot));
        let is_fixed_delay = rule.fixed_delay().is_some();
        let moved = TriggerMoved { job, index: index as u32, last: Some(slot), next, slots_left };
        self.rearm(job, index, Change::TriggerMoved(moved));
        if is_fixed_delay && slots_left != Some(0) {
            self.restart_fixed_delay(job, index, true);
        } else if next.is_none() {
            self.announce_end(job, index);
        }
    }

    /// Starts the delay of a fixed-delay trigger that has no next slot and no run left.
    /// `after_slot` says that one of its own slots has just been dealt with.
    pub(super) fn restart_fixed_delay(&mut self, job: JobId, index: usize, after_slot: bool) {
        let (rule, trigger) = self.trigger(job, index);
        let Some(delay) =
            rule.fixed_delay().filter(|_| trigger.next.is_none() && !trigger.is_delayed)
        else {
            return;
        };
        let next =
            rule.before_end(trigger, trigger.after_last(self.now.wall + delay).max(trigger.start));
        if self.runs_of_trigger(job, &trigger.name).next().is_some() {
            return;
        }
        let Trigger { last, slots_left, .. } = *trigger;
        if next.is_some() {
            let moved = TriggerMoved { job, index: index as u32, last, next, slots_left };
            self.rearm(job, index, Change::TriggerMoved(moved));
        } else if after_slot && slots_left != Some(0) {
            self.announce_end(job, index);
        }
    }

    fn announce_end(&mut self, job: JobId, index: usize) {
        self.change_trigger(job, index, self.trigger(job, index).1.clone(), Type::TriggerEnded);
    }

    /// Follows a result's `next_delay`.
    pub(super) fn delay_trigger(&mut self, job: JobId, index: usize, delay: Micros) {
        let (rule, trigger) = self.trigger(job, index);
        if rule.fault().is_some() {
            return;
        }
        // The count is of slots, so it cannot end at a time while the result chooses the times.
        let mut delayed = Trigger {
            is_delayed: true,
            slots_left: rule.slots_left(trigger),
            count_end: None,
            ..trigger.clone()
        };
        delayed.next = rule
            .first_allowed(&delayed, trigger.after_last(self.now.wall + delay).max(trigger.start));
        let awaited_run =
            rule.fixed_delay().is_some() && !trigger.is_delayed && trigger.slots_left != Some(0);
        let is_ended = delayed.next.is_none() && (trigger.next.is_some() || awaited_run);
        self.change_trigger(job, index, delayed, Type::TriggerRescheduled);
        if is_ended {
            self.announce_end(job, index);
        }
        // Its waiting run stands for "as soon as possible", which the result has just overruled.
        if self.rules[job].overlap == overlap::Policy::QueueOne {
            self.skip_unstarted_runs(job, index, "a result's next_delay put its trigger off");
        }
    }

    pub(super) fn change_trigger(
        &mut self,
        id: JobId,
        index: usize,
        trigger: Trigger,
        shown: Type,
    ) {
        let changed = TriggerChanged {
            job: self.job_ref(id),
            index: index as u32,
            trigger,
            shown_as: shown.into(),
        };
        self.rearm(id, index, Change::TriggerChanged(changed));
    }

    fn rearm(&mut self, job: JobId, index: usize, change: Change) {
        self.disarm(job, index);
        self.emit(change);
        self.arm(job, index);
    }

    /// Leaves a slot that has come until `until`, or else until [`Engine::resume_postponed`].
    pub(super) fn postpone(&mut self, job: JobId, index: usize, until: Option<Micros>) {
        self.disarm(job, index);
        self.postponed.insert((job, index as u32), until);
        self.arm(job, index);
    }

    /// Looks again at the postponed slots of these jobs.
    pub(super) fn resume_postponed(&mut self, first: JobId, last: JobId) {
        while let Some((&(job, index), _)) =
            self.postponed.range((first, 0)..=(last, u32::MAX)).next()
        {
            self.disarm(job, index as usize);
            self.arm(job, index as usize);
        }
    }

    pub(super) fn arm_job(&mut self, job: JobId) {
        (0..self.state.jobs[job].triggers.len()).for_each(|index| self.arm(job, index));
    }

    pub(super) fn disarm_job(&mut self, job: JobId) {
        (0..self.state.jobs[job].triggers.len()).for_each(|index| self.disarm(job, index));
    }

    pub(super) fn arm(&mut self, job: JobId, index: usize) {
        self.slots.extend(self.timer(job, index));
    }

    pub(super) fn disarm(&mut self, job: JobId, index: usize) {
        if let Some(timer) = self.timer(job, index) {
            self.slots.remove(&timer);
        }
        self.postponed.remove(&(job, index as u32));
    }

    fn timer(&self, job: JobId, index: usize) -> Option<(Micros, JobId, u32)> {
        let (rules, trigger) = (&self.rules[job], &self.state.jobs[job].triggers[index]);
        let rule = &rules.triggers[index];
        let due = match self.postponed.get(&(job, index as u32)) {
            Some(&until) => until,
            None if trigger.pause.is_paused() || rule.fault().is_some() => None,
            None if rules.fault().is_some() => None,
            None => rule.next(trigger),
        };
        Some((due?, job, index as u32))
    }
}
