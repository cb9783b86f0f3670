//! Attempts while workers hold them: what they take up, their timeouts, and asking them to stop.

use std::time::Duration;

use super::{Engine, turns::count_running_run};
use crate::{
    Firing, Shared, Unless, WorkerId,
    api::{self, event::Type, stop_reason::Kind as StopReason},
    event::{AttemptChanged, AttemptRef, Change},
    ids::Part,
    record::{Origin, Run, Running, Stop},
    time::micros,
};

const TIME_TO_RESEND: Duration = Duration::from_millis(500);

/// Where the run stood when this attempt started.
pub(super) fn origin_at_start<'a>(run: &'a Run, running: &'a Running) -> &'a Shared<Origin> {
    running.origin.as_ref().unwrap_or(&run.origin)
}

impl Engine {
    /// Counts an attempt against its worker, its queue and its key, and starts its timeout.
    pub(super) fn track_attempt(&mut self, part: Part) {
        let (run, running @ Running { attempt, terms, stop, .. }) = self.state.attempt(part);
        let deadline = terms.timeout.filter(|_| stop.is_none()).map(|timeout| {
            // Only after a restart has any time passed, and only the wall clock can say how much.
            self.now.steady + timeout - (self.now.wall - attempt.started).clamp(0, timeout)
        });
        self.timeouts.extend(deadline.map(|deadline| (deadline, part)));
        let queue = &origin_at_start(run, running).route.queue;
        self.queue_loads.change(queue, |load| load.running += 1);
        if let Some(key) = &terms.key {
            self.keys.take(key.clone());
        }
        self.lease(attempt.worker).held.insert(part, deadline);
    }

    /// Frees all that an attempt takes up, just before the event that ends it.
    pub(super) fn untrack_attempt(&mut self, part: Part) {
        let (run, running) = self.state.attempt(part);
        let origin = origin_at_start(run, running);
        if run.running_count() == 1 {
            count_running_run(&mut self.turns, &origin.job, -1);
        }
        self.queue_loads.change(&origin.route.queue, |load| load.running -= 1);
        self.dispatcher.reopen(&origin.route.queue);
        if let Some(key) = &running.terms.key {
            self.keys.release(key.clone());
        }
        if let Some(Some(deadline)) = self.lease(running.attempt.worker).held.remove(&part) {
            self.timeouts.remove(&(deadline, part));
        }
    }

    /// Sends an attempt to its worker, if that is connected.
    pub(super) fn send_firing(&mut self, part: Part) {
        let (run, running) = self.state.attempt(part);
        let Some(session) = self.leases[&running.attempt.worker].session() else { return };
        let firing = Firing {
            attempt: running.attempt.id(part.run),
            origin: origin_at_start(run, running).clone(),
            run_payload: run.payload.clone(),
            job_input: running.input.clone(),
            scheduled: run.scheduled,
            fence: running.attempt.fence,
            exclusive: running.terms.exclusive,
            number: running.attempt.number,
            timeout: running.terms.timeout,
            shard: run.split_into().map(|count| api::Shard { index: part.shard, count }),
        };
        self.output.to(session).firings.push(firing);
    }

    /// Tells the attempt's worker to stop, if the attempt is to stop and the worker is connected.
    pub(super) fn send_stop(&mut self, part: Part) {
        let (_, Running { attempt, stop, .. }) = self.state.attempt(part);
        if let Some((stop, session)) = stop.zip(self.leases[&attempt.worker].session()) {
            let part = api::Cancel {
                attempt: self.ids().attempt(attempt.id(part.run)),
                reason: stop.reason,
            };
            self.output.to(session).cancels.push(Unless { part, reported: None });
        }
    }

    pub(super) fn stop_timed_out_attempts(&mut self) {
        while let Some(&(deadline, part)) = self.timeouts.first()
            && deadline <= self.now.steady
        {
            self.timeouts.pop_first();
            // A worker that is away may have finished in time. It is judged when it is back.
            if self.leases[&self.state.attempt(part).1.attempt.worker].link.is_some() {
                self.for_run(part.run, |engine| engine.stop_attempt(part, StopReason::Timeout));
            }
        }
    }

    /// After a time in which the worker could not be heard, lets the results that it has kept
    /// arrive before any of its attempts is timed out.
    pub(super) fn postpone_timeouts(&mut self, worker: WorkerId) {
        let earliest = self.now.steady + micros(TIME_TO_RESEND);
        let Some(lease) = self.leases.get_mut(&worker) else { return };
        for (&part, deadline) in &mut lease.held {
            if let Some(deadline) = deadline.as_mut().filter(|deadline| **deadline < earliest) {
                self.timeouts.remove(&(std::mem::replace(deadline, earliest), part));
                self.timeouts.insert((earliest, part));
            }
        }
    }

    /// Asks for an attempt to stop. It keeps its turn until its worker confirms or is lost.
    pub(super) fn stop_attempt(&mut self, part: Part, reason: StopReason) {
        if self.state.attempt(part).1.stop.is_none() {
            let stop = Some(Stop { reason: reason.into(), requested: self.now.wall });
            self.change_attempt(part, Type::AttemptStopping, |changed| changed.stop = stop);
            self.send_stop(part);
        }
    }

    pub(super) fn set_held(&mut self, part: Part, held: bool) {
        if self.state.attempt(part).1.held != held {
            let shown = if held { Type::AttemptHeld } else { Type::AttemptResumed };
            self.change_attempt(part, shown, |changed| changed.held = held);
        }
    }

    pub(super) fn change_attempt(
        &mut self,
        part: Part,
        shown: Type,
        change: impl FnOnce(&mut AttemptChanged),
    ) {
        let (run, running) = self.state.attempt(part);
        let of = AttemptRef {
            run: part.run,
            origin: run.origin.clone(),
            attempt: running.attempt.clone(),
        };
        let mut changed =
            AttemptChanged { of, stop: running.stop, held: running.held, shown_as: shown.into() };
        change(&mut changed);
        self.emit(Change::AttemptChanged(changed));
    }
}
