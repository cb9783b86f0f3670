//! Turning slots into runs, or into a record of why not.

use super::{Engine, MAX_PER_TICK};
use crate::{
    JobId, Micros, Shared,
    api::{self, cause, overlap, skipped_slots::Reason, trigger::Misfire},
    event::{Change, SlotsSkipped},
};

impl Engine {
    pub(super) fn reach_due_slots(&mut self) {
        for _ in 0..MAX_PER_TICK {
            match self.slots.first() {
                Some(&(due, job, index)) if due <= self.now.wall => {
                    self.for_job(job, |engine| engine.reach_slot(job, index as usize));
                }
                _ => break,
            }
        }
    }

    fn reach_slot(&mut self, job: JobId, index: usize) {
        let Some(slot) = self.slot_to_run(job, index) else { return };
        let (rule, trigger) = self.trigger(job, index);
        if let Some(reason) = self.obstacle(job, index, slot) {
            let (slots, _) = rule.range(trigger, slot, slot, reason);
            self.record_skip(job, index, slots);
        } else {
            let origin = self.origin_of(job, cause::Kind::Slot, &trigger.name);
            let payload = rule.payload.clone();
            self.make_way(job);
            self.create_run(Shared::new(origin), slot, payload);
        }
        self.pass_slot(job, index, slot);
    }

    /// Follows the misfire policy. Without a slot to run, the trigger has been moved or postponed.
    fn slot_to_run(&mut self, job: JobId, index: usize) -> Option<Micros> {
        let (rule, trigger) = self.trigger(job, index);
        let due = rule.next(trigger).expect("a trigger with a timer has a next slot");
        let missed_until = self.now.wall - rule.misfire_threshold - 1;
        let is_missed = due <= missed_until;
        match rule.misfire {
            _ if due > self.now.wall => self.resume_postponed(job, job),
            Misfire::Skip if is_missed => {
                let has_waited = self.postponed.contains_key(&(job, index as u32));
                let reason = if has_waited { Reason::NoWorker } else { Reason::Misfire };
                self.skip_slots_until(job, index, missed_until, reason);
            }
            Misfire::Skip if !self.dispatcher.has_worker(&self.rules[job].route) => {
                self.postpone(job, index, Some(due + rule.misfire_threshold + 1));
            }
            Misfire::FireAll
                if (is_missed || self.is_catching_up(job, index, due))
                    && !self.can_take_missed_slot(job, index) =>
            {
                self.postpone(job, index, None);
            }
            Misfire::FireOnce | Misfire::Unspecified if is_missed => {
                // A younger slot would be lost to the run of the missed one, so it runs instead.
                let keeps_all = matches!(
                    self.rules[job].overlap,
                    overlap::Policy::Allow | overlap::Policy::QueueAll
                );
                let until = if keeps_all { missed_until } else { self.now.wall };
                let later = rule
                    .periodic_slots(trigger)
                    .and_then(|slots| slots.last_between(due + 1, until));
                let Some(latest) = later else { return Some(due) };
                self.skip_slots_until(job, index, latest - 1, Reason::Misfire);
            }
            _ => return Some(due),
        }
        None
    }

    /// Whether `slot` had already come when the trigger made its latest run. The last few slots of an
    /// outage are too young to be missed, and must not be lost to the runs of the others.
    fn is_catching_up(&self, job: JobId, index: usize, slot: Micros) -> bool {
        let latest = self.runs_of_trigger(job, &self.trigger(job, index).1.name).next();
        latest.is_some_and(|(_, run)| run.created >= slot)
    }

    /// Whether a slot could become a run now without being skipped, replacing one or piling up.
    fn can_take_missed_slot(&self, job: JobId, index: usize) -> bool {
        let (rules, record) = (&self.rules[job], &self.state.jobs[job]);
        match rules.overlap {
            overlap::Policy::Skip | overlap::Policy::Replace => {
                !self.turns.contains_key(&record.name)
            }
            _ => {
                self.has_room_for(job, 1) && !self.has_fresh_slot(job, &record.triggers[index].name)
            }
        }
    }

    /// Why a slot that comes now can make no run.
    fn obstacle(&self, job: JobId, index: usize, slot: Micros) -> Option<Reason> {
        let (rule, trigger) = self.trigger(job, index);
        if rule.excludes(slot) {
            Some(Reason::Calendar)
        } else if self.skips_new_runs(job)
            || (self.rules[job].overlap == overlap::Policy::QueueOne
                && rule.once().is_none()
                && self.has_fresh_slot(job, &trigger.name))
        {
            Some(Reason::Overlap)
        } else {
            (!self.has_room_for(job, 1)).then_some(Reason::MaxWaiting)
        }
    }

    /// Skips the slots that have come but have not been reached, and goes on from the next.
    pub(super) fn skip_overdue_slots(&mut self, job: JobId, index: usize, reason: Reason) {
        self.skip_slots_until(job, index, self.now.wall, reason);
    }

    fn skip_slots_until(&mut self, job: JobId, index: usize, until: Micros, reason: Reason) {
        while let (rule, trigger) = self.trigger(job, index)
            && let Some(first) = rule.next(trigger).filter(|&next| next <= until)
        {
            // A count that is kept as a number goes down one slot at a time.
            let until = if trigger.slots_left.is_some() { first } else { until };
            let (slots, last) = rule.range(trigger, first, until, reason);
            self.record_skip(job, index, slots);
            self.pass_slot(job, index, last);
        }
    }

    pub(super) fn record_skip(&mut self, job: JobId, index: usize, slots: api::SkippedSlots) {
        let (_, trigger) = self.trigger(job, index);
        let skipped = SlotsSkipped {
            job: self.job_ref(job),
            trigger: trigger.name.clone(),
            slots,
            after: trigger.last,
        };
        self.emit(Change::SlotsSkipped(skipped));
    }
}
