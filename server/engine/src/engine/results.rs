//! What a worker's result does.

use super::{Engine, attempts::Loss, runs::Ending};
use crate::{
    AttemptId, Invalid, RunId, Unless, WorkerId,
    api::{self, attempt::Outcome, attempt_result::Outcome as Reported, run::State},
    record,
    worker_input::{self, Report},
};

/// What an attempt is to the worker that names it.
pub(super) enum Claim {
    /// It holds the attempt, of this run.
    Holds(RunId),
    /// Its result has been accepted.
    Reported,
    /// It has lost the attempt, or never had it; unless history says that it reported this one.
    Lost(Option<AttemptId>),
}

impl Engine {
    pub(super) fn claim(&self, worker: WorkerId, attempt: &str) -> Claim {
        let Some(id) = self.ids().parse_attempt(attempt) else { return Claim::Lost(None) };
        let Some(run) = self.state.runs.get(id.run) else {
            let is_own = id.worker == worker && id.run <= self.state.counters.run;
            return if is_own { Claim::Reported } else { Claim::Lost(Some(id)) };
        };
        let is_running = run.running().is_some_and(|running| running.attempt.id(id.run) == id);
        if is_running && id.worker == worker {
            Claim::Holds(id.run)
        } else if record::was_reported(run.past_attempts(), id) {
            Claim::Reported
        } else {
            Claim::Lost(None)
        }
    }

    pub(super) fn take_result(
        &mut self,
        worker: WorkerId,
        result: worker_input::Reported,
        is_draining: bool,
    ) -> Unless<api::Ack> {
        let worker_input::Reported { attempt, report } = result;
        let (accepted, note, reported) = match (self.claim(worker, &attempt), report) {
            (Claim::Holds(run), Ok(report)) => {
                let note = self.unused_fields(run, &report).unwrap_or_default();
                self.end_attempt(run, report, is_draining);
                (true, note.to_owned(), None)
            }
            (Claim::Reported, Ok(_)) => (true, String::new(), None),
            (Claim::Lost(reported), Ok(_)) => {
                (false, "the worker has lost this attempt, or never had it".to_owned(), reported)
            }
            (claim, Err(fault)) => {
                if let Claim::Holds(run) = claim {
                    let error = refusal(&fault);
                    let report = Report { outcome: Reported::Failed, error, ..Report::default() };
                    self.end_attempt(run, report, is_draining);
                }
                (false, refusal(&fault), None)
            }
        };
        Unless { part: api::Ack { attempt, accepted, note }, reported }
    }

    fn end_attempt(&mut self, id: RunId, report: Report, is_draining: bool) {
        let Report { outcome, output, error, data, next_delay } = report;
        let stopped = self.ending_of_stopped(id);
        let (outcome, ending) = match (outcome, stopped) {
            (Reported::Abandoned, _) => {
                let loss = if is_draining { Loss::AbandonedWhileDraining } else { Loss::Abandoned };
                return self.lose_attempt(id, loss, with_detail("the worker gave it up", &error));
            }
            (_, Some(timed_out @ Ending { state: State::Failed, .. })) => (
                Outcome::TimedOut,
                Ending::new(State::Failed, with_detail(&timed_out.error, &error)),
            ),
            // A cancel that came too late does not undo the work, and history must say so.
            (Reported::Succeeded, _) => {
                (Outcome::Succeeded, Ending { data, ..Ending::new(State::Succeeded, error) })
            }
            (_, Some(cancelled)) => {
                let error = with_detail(&cancelled.error, &error);
                (Outcome::Cancelled, Ending::new(State::Cancelled, error))
            }
            (Reported::Cancelled, None) => {
                let error = with_detail("the worker cancelled it", &error);
                (Outcome::Cancelled, Ending::new(State::Cancelled, error))
            }
            (Reported::Failed | Reported::Unspecified, None) => {
                (Outcome::Failed, Ending::new(State::Failed, error))
            }
        };
        let attempt = Some(self.release_attempt(id, outcome));
        let next_delay = next_delay.filter(|_| report_steers(report.outcome));
        self.finish_run(id, Ending { attempt, output, next_delay, ..ending });
    }

    /// Says which field of a result will have no effect, so that none is ignored in silence.
    fn unused_fields(&self, id: RunId, report: &Report) -> Option<&'static str> {
        let origin = &self.state.runs[id].origin;
        if report.data.is_some() {
            let timed_out =
                self.ending_of_stopped(id).is_some_and(|end| end.state == State::Failed);
            if report.outcome != Reported::Succeeded || timed_out {
                return Some("data was not stored: the attempt did not succeed");
            }
            if self.state.jobs.get(origin.job_id).is_none() {
                return Some("data was not stored: the run has no job");
            }
        }
        if report.next_delay.is_some() {
            if !report_steers(report.outcome) {
                return Some("next_delay had no effect: it needs the outcome SUCCEEDED or FAILED");
            }
            if self.trigger_of(origin).is_none() {
                return Some("next_delay had no effect: there is no one trigger for it to move");
            }
        }
        (report.output.is_some() && report.outcome == Reported::Abandoned)
            .then_some("output was not stored: the attempt was abandoned")
    }
}

fn report_steers(outcome: Reported) -> bool {
    matches!(outcome, Reported::Succeeded | Reported::Failed)
}

fn refusal(fault: &Invalid) -> String {
    format!("the worker's result was refused: {fault}")
}

fn with_detail(cause: &str, detail: &str) -> String {
    if detail.is_empty() { cause.to_owned() } else { format!("{cause}: {detail}") }
}
