//! Steps of the wall clock.

use std::time::Duration;

use belfry_proto::limits;

use super::Engine;
use crate::{
    JobId, Micros, Now, RunId,
    api::event::Type,
    definition::TriggerRule,
    event::Change,
    record::{Job, Run, Trigger},
    time::micros,
};

/// The two clocks drift apart by far less than this between ticks.
const MIN_STEP: Micros = micros(Duration::from_secs(1));

/// What the engine keeps in mind about the wall clock's past.
#[derive(Clone, Copy, Debug)]
pub(super) struct Steps {
    /// The last run that was made before the load or the latest step back, and the time then.
    last_earlier_run: RunId,
    time_then: Micros,
    /// After a step, request ids only seem old, so until this steady time none is forgotten.
    pub keep_requests_until: Micros,
}

impl Steps {
    pub fn at_load(last_run: RunId, now: Now) -> Self {
        Self { last_earlier_run: last_run, time_then: now.wall, keep_requests_until: Micros::MIN }
    }

    /// When a run may start. One that was due when it was made stays due, whatever the clock does.
    pub fn due(self, id: RunId, run: &Run) -> Micros {
        let was_due = id <= self.last_earlier_run && run.scheduled <= run.created;
        if was_due { run.scheduled.min(self.time_then) } else { run.scheduled }
    }
}

impl Engine {
    pub(super) fn allow_for_step(&mut self, step: Micros) {
        if step.abs() <= MIN_STEP {
            return;
        }
        self.steps.keep_requests_until = self.now.steady + micros(limits::REQUEST_ID_LIFETIME);
        if step > 0 {
            return self.emit(Change::ClockStepped(step));
        }
        // Nothing but slots and times that users chose should wait for the clock to come back.
        let new = Steps {
            last_earlier_run: self.state.counters.run,
            time_then: self.now.wall,
            ..self.steps
        };
        let is_moved = |(id, run): &(RunId, &Run)| {
            run.is_delayed() || new.due(*id, run) != self.steps.due(*id, run)
        };
        let moved: Vec<RunId> = self.state.runs.iter().filter(is_moved).map(|(id, _)| id).collect();
        moved.iter().for_each(|&id| self.withdraw_run(id));
        self.emit(Change::ClockStepped(step));
        self.steps = new;
        moved.iter().for_each(|&id| self.offer_run_by_id(id));
        self.reopen_queues_due_by(Micros::MAX);
    }

    /// Whether a clock that was ahead has left this trigger waiting for a time that it has had.
    pub(super) fn is_parked(&self, job: &Job, rule: &TriggerRule, trigger: &Trigger) -> bool {
        let is_ahead = |time: Micros| time > self.now.wall + MIN_STEP;
        let delay_began_ahead =
            rule.fixed_delay().is_some() && job.last_run.is_some_and(|last| is_ahead(last.ended));
        rule.once().is_none()
            && (trigger.last.is_some_and(|last| is_ahead(last - rule.offset))
                || trigger.created.is_some_and(is_ahead)
                || (delay_began_ahead
                    && trigger
                        .next
                        .is_some_and(|next| is_ahead(next - rule.fixed_delay().unwrap_or(0)))))
    }

    /// Answers `ReplanTriggers` with its count.
    pub fn replan_triggers(&mut self, dry_run: bool) -> u64 {
        let parked = self.state.jobs.iter().flat_map(|(id, job)| {
            let triggers = self.rules[id].triggers.iter().zip(&job.triggers).enumerate();
            triggers
                .filter(|(_, (rule, trigger))| self.is_parked(job, rule, trigger))
                .map(move |(index, _)| (id, index))
        });
        let parked: Vec<(JobId, usize)> = parked.collect();
        for &(job, index) in parked.iter().filter(|_| !dry_run) {
            let (rule, old) = self.trigger(job, index);
            let now = self.now.wall;
            let start = old.start - old.created.map_or(0, |created| (created - now).max(0));
            let (last, created) =
                (old.last.map(|last| last.min(now)), old.created.map(|created| created.min(now)));
            let mut trigger = Trigger { start, last, created, ..old.clone() };
            let earliest = trigger.after_last(now);
            // A count that began in the future begins now, or it would last until then.
            let anew =
                rule.count.and_then(|count| rule.count_end(start, earliest.max(start), count));
            trigger.count_end = trigger.count_end.map(|end| end.min(anew.unwrap_or(end)));
            trigger.next = match rule.periodic_slots(&trigger) {
                Some(slots) => slots.first_from(earliest),
                None => old.next.map(|_| earliest.max(start)),
            };
            self.change_trigger(job, index, trigger, Type::TriggerRescheduled);
        }
        parked.len() as u64
    }
}
