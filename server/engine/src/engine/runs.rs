//! Making, cancelling and finishing runs.

use std::ops::Range;

use super::Engine;
use crate::{
    Invalid, JobId, Micros, Refusal, RequestId, RunId, Shared, Submission, Trace,
    api::{self, run::State, stop_reason::Kind as StopReason},
    event::{Change, RunCreated, RunFinished},
    record::{Attempt, FinishedRun, Origin, Run, RunPayload},
    view,
};

/// How a run ends.
#[derive(Default)]
pub(super) struct Ending {
    pub state: State,
    pub error: String,
    /// The attempt that ends with it, if one was running.
    pub attempt: Option<Attempt>,
    pub output: Option<api::Payload>,
    pub data: Option<api::Payload>,
    pub next_delay: Option<Micros>,
}

impl Ending {
    pub fn new(state: State, error: impl Into<String>) -> Self {
        Self { state, error: error.into(), ..Self::default() }
    }
}

impl Engine {
    /// Makes the runs of an `Enqueue`, and returns their ids.
    pub fn enqueue(&mut self, submission: Submission) -> Result<Range<RunId>, Refusal> {
        let count = submission.runs.len();
        if let Some(earlier) = self.earlier(submission.request) {
            if earlier.runs as usize != count {
                let message = format!(
                    "was already used for a call with {} runs, and this has {count}",
                    earlier.runs
                );
                return Err(Invalid::new("request_id", message).into());
            }
            return Ok(earlier.first_run..earlier.first_run + count as u64);
        }
        self.check_room()?;
        let first = self.state.counters.run + 1;
        for run in submission.runs {
            let id =
                self.create_run(run.origin, run.scheduled.unwrap_or(self.now.wall), run.payload);
            self.output.payloads.extend(run.stored_payload.map(|payload| (id, payload)));
        }
        self.remember(submission.request, count);
        Ok(first..first + count as u64)
    }

    /// Makes a run of a job, outside its schedule.
    pub fn run_job(
        &mut self,
        name: &str,
        trace: Option<Trace>,
        request: Option<RequestId>,
    ) -> Result<RunId, Refusal> {
        if let Some(earlier) = self.earlier(request) {
            return Ok(earlier.first_run);
        }
        let job = self.find_job("name", name)?;
        let rules = &self.rules[job.id];
        if self.waiting_runs(&job.name) >= rules.max_waiting {
            let most = rules.max_waiting;
            let message =
                format!("job {name:?} already has its max_waiting of {most} runs waiting");
            return Err(Refusal::Full(message));
        }
        self.check_room()?;
        let (route, trace) = (rules.route.clone(), trace.map(Shared::new));
        let origin = Origin { job_id: job.id, job: job.name, route, trace, ..Origin::default() };
        let id = self.create_run(Shared::new(origin), self.now.wall, None);
        self.remember(request, 1);
        // So that the answer does not show it waiting for a slot that is free.
        self.dispatch();
        Ok(id)
    }

    pub(super) fn create_run(
        &mut self,
        origin: Shared<Origin>,
        scheduled: Micros,
        payload: Option<Shared<RunPayload>>,
    ) -> RunId {
        let id = self.state.counters.run + 1;
        let run = Run { origin, scheduled, created: self.now.wall, payload, progress: None };
        self.join_turn(id, &run);
        self.offer(id, &run);
        self.emit(Change::RunCreated(RunCreated { id, run }));
        id
    }

    /// Cancels a run, unless it has finished.
    pub fn cancel_run(&mut self, id: RunId) {
        if self.state.runs.get(id).is_some() {
            self.cancel(id, StopReason::Cancelled);
        }
    }

    pub(super) fn cancel(&mut self, id: RunId, reason: StopReason) {
        if self.state.runs[id].running().is_some() {
            self.stop_attempt(id, reason);
        } else {
            self.finish_waiting_run(id, Ending::new(State::Cancelled, view::stop_cause(reason)));
        }
    }

    pub(super) fn finish_waiting_run(&mut self, id: RunId, ending: Ending) {
        self.withdraw(id);
        self.finish_run(id, ending);
    }

    /// Ends a run that neither the dispatcher nor a worker has any longer.
    pub(super) fn finish_run(&mut self, id: RunId, ending: Ending) {
        let run = &self.state.runs[id];
        let origin = run.origin.clone();
        let finished = FinishedRun {
            id,
            origin: origin.clone(),
            state: ending.state.into(),
            scheduled: run.scheduled,
            created: run.created,
            ended: self.now.wall,
            payload: run.payload.clone(),
            output: ending.output,
            error: ending.error,
            attempts: run.past_attempts().iter().cloned().chain(ending.attempt).collect(),
        };
        let data = ending.data.map(Shared::new);
        self.emit(Change::RunFinished(RunFinished { run: finished, data }));
        if origin.job.is_empty() {
            return;
        }
        self.leave_turn(id, &origin.job);
        if let Some((job, index)) = self.trigger_of(&origin) {
            match ending.next_delay {
                Some(delay) => self.delay_trigger(job, index, delay),
                None => self.restart_fixed_delay(job, index),
            }
        }
    }

    /// The trigger that a run's result steers: its own, or else its job's only one.
    pub(super) fn trigger_of(&self, origin: &Origin) -> Option<(JobId, usize)> {
        let job = self.state.jobs.get(origin.job_id)?;
        let only = || (job.triggers.len() == 1).then_some(0);
        Some((job.id, job.trigger_index(&origin.trigger).or_else(only)?))
    }
}
