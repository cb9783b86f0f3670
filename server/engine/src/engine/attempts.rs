//! Starting attempts, stopping them, and losing them.

use std::time::Duration;

use belfry_proto::limits;

use super::{Engine, MAX_PER_TICK, runs::Ending};
use crate::{
    Firing, Name, RunId, SessionId, Shared, Unless, WorkerId,
    api::{self, attempt::Outcome, on_lost, run::State, stop_reason::Kind as StopReason},
    event::{AttemptLost, AttemptRef, AttemptStarted, AttemptStopping, Change},
    record::{Attempt, Origin, Run, Running, Stop, Terms},
    time::{micros, to_duration},
    view,
};

const TIME_TO_RESEND: Duration = Duration::from_millis(500);

/// Why an attempt ended with its work neither done nor failed.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Loss {
    LeaseEnded,
    Abandoned,
    /// A deploy is no fault of the run's, so this uses up none of its retries.
    AbandonedWhileDraining,
}

impl Engine {
    /// Gives runs to workers until either runs out.
    pub(super) fn dispatch(&mut self) {
        for _ in 0..MAX_PER_TICK {
            let Some((run, worker)) = self.dispatcher.assign(self.now.wall) else { break };
            self.start_attempt(run, worker);
        }
    }

    fn start_attempt(&mut self, id: RunId, worker: WorkerId) {
        let run = &self.state.runs[id];
        let job = self.rules.get(run.origin.job_id);
        let origin = match job.filter(|job| job.route != run.origin.route) {
            Some(job) => Shared::new(Origin { route: job.route.clone(), ..(*run.origin).clone() }),
            None => run.origin.clone(),
        };
        let terms = job.map_or_else(Terms::default, |job| job.terms);
        let attempt = Attempt {
            number: run.past_attempts().last().map_or(1, |last| last.number + 1),
            worker,
            worker_name: self.state.workers[&worker].name.clone(),
            fence: (self.state.counters.fence + 1).max(self.fence_floor),
            started: self.now.wall,
            ..Attempt::default()
        };
        self.track_attempt(id, &origin.job, &attempt);
        let of = AttemptRef { run: id, origin, attempt };
        self.emit(Change::AttemptStarted(AttemptStarted { of, terms }));
        if terms.timeout.is_some() {
            self.arm_timeout(id, &self.attempt(id).1.clone());
        }
        if let Some(session) = self.leases[&worker].session() {
            self.send_firing(id, session);
        }
    }

    pub(super) fn track_attempt(&mut self, id: RunId, job: &Name, attempt: &Attempt) {
        self.lease(attempt.worker).held.insert(id, None);
        if let Some(turn) = self.turns.get_mut(job) {
            turn.running += 1;
        }
    }

    pub(super) fn arm_timeout(&mut self, id: RunId, running: &Running) {
        let Some(timeout) = running.terms.timeout.filter(|_| running.stop.is_none()) else {
            return;
        };
        // Only after a restart has any time passed, and only the wall clock can say how much.
        let elapsed = (self.now.wall - running.attempt.started).clamp(0, timeout);
        let deadline = self.now.steady + timeout - elapsed;
        self.lease(running.attempt.worker).held.insert(id, Some(deadline));
        self.timeouts.insert((deadline, id));
    }

    /// Frees an attempt's slot and its job's turn, and returns it as ended now.
    pub(super) fn release_attempt(&mut self, id: RunId, outcome: Outcome) -> Attempt {
        let (run, running) = self.attempt(id);
        let (job, ended) = (run.origin.job.clone(), Some(self.now.wall));
        let attempt = Attempt { ended, outcome: outcome.into(), ..running.attempt.clone() };
        if let Some(Some(deadline)) = self.lease(attempt.worker).held.remove(&id) {
            self.timeouts.remove(&(deadline, id));
        }
        if let Some(turn) = self.turns.get_mut(&job) {
            turn.running -= 1;
        }
        attempt
    }

    /// A run that a worker holds, and its attempt.
    pub(super) fn attempt(&self, id: RunId) -> (&Run, &Running) {
        let run = &self.state.runs[id];
        (run, run.running().expect("a run that a worker holds is running"))
    }

    pub(super) fn send_firing(&mut self, id: RunId, session: SessionId) {
        let (run, running) = self.attempt(id);
        let firing = Firing {
            attempt: running.attempt.id(id),
            origin: run.origin.clone(),
            run_payload: run.payload.clone(),
            job_input: running.input.clone(),
            scheduled: run.scheduled,
            fence: running.attempt.fence,
            exclusive: running.terms.exclusive,
        };
        self.output.to(session).firings.push(firing);
    }

    /// Tells the attempt's worker to stop, if the attempt is to stop and the worker is connected.
    pub(super) fn send_stop(&mut self, id: RunId) {
        let (_, Running { attempt, stop, .. }) = self.attempt(id);
        if let Some((stop, session)) = stop.zip(self.leases[&attempt.worker].session()) {
            let attempt = self.ids().attempt(attempt.id(id));
            let part = api::Cancel { attempt, reason: stop.reason };
            self.output.to(session).cancels.push(Unless { part, reported: None });
        }
    }

    pub(super) fn stop_timed_out_attempts(&mut self) {
        while let Some(&(deadline, id)) = self.timeouts.first()
            && deadline <= self.now.steady
        {
            self.timeouts.pop_first();
            // A worker that is away may have finished in time. It is judged when it is back.
            if self.leases[&self.attempt(id).1.attempt.worker].link.is_some() {
                self.stop_attempt(id, StopReason::Timeout);
            }
        }
    }

    /// After a time in which the worker could not be heard, lets the results that it has kept
    /// arrive before any of its attempts is timed out.
    pub(super) fn postpone_timeouts(&mut self, worker: WorkerId) {
        let earliest = self.now.steady + micros(TIME_TO_RESEND);
        let Some(lease) = self.leases.get_mut(&worker) else { return };
        for (&id, deadline) in &mut lease.held {
            if let Some(deadline) = deadline.as_mut().filter(|deadline| **deadline < earliest) {
                self.timeouts.remove(&(std::mem::replace(deadline, earliest), id));
                self.timeouts.insert((earliest, id));
            }
        }
    }

    /// Asks for an attempt to stop. It keeps its turn until its worker confirms or is lost.
    pub(super) fn stop_attempt(&mut self, id: RunId, reason: StopReason) {
        let (run, running) = self.attempt(id);
        if running.stop.is_some() {
            return;
        }
        let of =
            AttemptRef { run: id, origin: run.origin.clone(), attempt: running.attempt.clone() };
        let stop = Stop { reason: reason.into(), requested: self.now.wall };
        self.emit(Change::AttemptStopping(AttemptStopping { of, stop }));
        self.send_stop(id);
    }

    /// How a run ends if its attempt has been asked to stop.
    pub(super) fn ending_of_stopped(&self, id: RunId) -> Option<Ending> {
        let (_, running) = self.attempt(id);
        Some(match (running.stop?.reason(), running.terms.timeout) {
            (StopReason::Timeout, Some(timeout)) => {
                Ending::new(State::Failed, format!("timed out after {:?}", to_duration(timeout)))
            }
            (reason, _) => Ending::new(State::Cancelled, view::stop_cause(reason)),
        })
    }

    /// Ends an attempt as lost. The run waits for another, or ends.
    pub(super) fn lose_attempt(&mut self, id: RunId, loss: Loss, reason: String) {
        let (run, running) = self.attempt(id);
        let counted = loss != Loss::AbandonedWhileDraining;
        let losses =
            run.progress.as_ref().map_or(0, |progress| progress.losses) + u32::from(counted);
        let ending = self.ending_of_stopped(id).or_else(|| {
            if running.terms.on_lost() == on_lost::Policy::Fail {
                Some(Ending::new(State::Failed, format!("{reason}, and on_lost is FAIL")))
            } else {
                let error = || format!("lost {losses} times; the last time, {reason}");
                (losses > limits::MAX_LOST_RETRIES).then(|| Ending::new(State::Failed, error()))
            }
        });

        let origin = run.origin.clone();
        let outcome = if loss == Loss::LeaseEnded { Outcome::Lost } else { Outcome::Abandoned };
        let attempt = self.release_attempt(id, outcome);
        let of = AttemptRef { run: id, origin: origin.clone(), attempt };
        self.emit(Change::AttemptLost(AttemptLost { of, counted, reason }));
        match ending {
            Some(ending) => self.finish_run(id, ending),
            None => {
                self.offer_by_id(id);
                self.offer_oldest(&origin.job);
            }
        }
    }
}
