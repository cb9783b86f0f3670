//! What a worker's result does.

use super::{
    Engine,
    endings::{Sequel, Verdict},
};
use crate::{
    AttemptId, Invalid, Unless, WorkerId,
    api::{self, attempt::Outcome, attempt_result::Outcome as Reported, run::State},
    ids::Part,
    record,
    request::{self, Report},
    view::with_detail,
};

/// What an attempt is to the worker that names it.
pub(super) enum Claim {
    /// It holds the attempt, at this part.
    Holds(Part),
    /// Its result has been accepted.
    Reported,
    /// It has lost the attempt, or never had it; unless history says that it reported this one.
    Lost(Option<AttemptId>),
}

impl Engine {
    pub(super) fn claim(&self, worker: WorkerId, attempt: &str) -> Claim {
        let Some(id) = self.ids().parse_attempt(attempt) else { return Claim::Lost(None) };
        let run = self.state.runs.get(id.run);
        if self.is_suspect(id.run) {
            return Claim::Lost(None);
        }
        if let Some(running) =
            run.and_then(|run| run.running().find(|running| running.attempt.id(id.run) == id))
        {
            return if id.worker == worker {
                Claim::Holds(running.attempt.part(id.run))
            } else {
                Claim::Lost(None)
            };
        }
        let was_made = match run {
            Some(run) => {
                run.progress.as_ref().is_some_and(|progress| id.serial <= progress.attempts)
            }
            None => id.run <= self.state.counters.run,
        };
        let only_results_end_it =
            was_made && id.worker == worker && !self.state.workers[&worker].has_lost;
        match run.and_then(|run| record::was_reported(run.past_attempts(), id)) {
            Some(true) => Claim::Reported,
            None if only_results_end_it => Claim::Reported,
            _ => Claim::Lost(run.is_none().then_some(id)),
        }
    }

    pub(super) fn take_result(
        &mut self,
        worker: WorkerId,
        result: request::Reported,
        is_draining: bool,
    ) -> Unless<api::Ack> {
        let request::Reported { attempt, report } = result;
        let (accepted, note, reported) = match (self.claim(worker, &attempt), report) {
            (Claim::Holds(part), Ok(report)) => {
                let note = self.unused_field(part, &report).unwrap_or_default();
                self.for_run(part.run, |engine| engine.follow_report(part, report, is_draining));
                (true, note.to_owned(), None)
            }
            (Claim::Reported, Ok(_)) => (true, String::new(), None),
            (Claim::Lost(reported), Ok(_)) => {
                (false, "the worker has lost this attempt, or never had it".to_owned(), reported)
            }
            (claim, Err(fault)) => {
                if let Claim::Holds(part) = claim {
                    let report = Report {
                        outcome: Reported::Failed,
                        error: refusal(&fault),
                        ..Report::default()
                    };
                    self.for_run(part.run, |engine| {
                        engine.follow_report(part, report, is_draining)
                    });
                }
                (false, refusal(&fault), None)
            }
        };
        Unless { part: api::Ack { attempt, accepted, note }, reported }
    }

    fn follow_report(&mut self, part: Part, report: Report, is_draining: bool) {
        let Report {
            outcome: reported,
            output,
            error,
            data,
            next_delay,
            no_retry,
            keep_data,
            snooze,
        } = report;
        let run = &self.state.runs[part.run];
        let is_cancelled = run.cancel().is_some();
        // First, so that a fixed delay does not also start its usual one.
        if let Some((delay, (job, index))) =
            next_delay.filter(|_| steers(reported)).zip(self.trigger_of(&run.origin))
        {
            self.delay_trigger(job, index, delay);
        }
        let failure = if no_retry && reported == Reported::Failed {
            Sequel::End(State::Failed)
        } else {
            Sequel::Retry
        };
        let verdict = match (reported, self.timeout_error(part)) {
            (Reported::Abandoned, _) => {
                // A deploy is no fault of the run's, so it uses up none of the run's retries.
                self.loss(
                    part,
                    Outcome::Abandoned,
                    !is_draining,
                    with_detail("the worker gave it up", &error),
                )
            }
            (_, Some(timed_out)) => {
                Verdict::new(Outcome::TimedOut, failure, with_detail(&timed_out, &error))
            }
            (Reported::Succeeded, None) => {
                Verdict::new(Outcome::Succeeded, Sequel::End(State::Succeeded), error)
            }
            (_, None) if is_cancelled => {
                Verdict::new(Outcome::Cancelled, Sequel::End(State::Cancelled), error)
            }
            (Reported::TimedOut, None) => {
                Verdict::new(Outcome::TimedOut, failure, with_detail(&self.timed_out(part), &error))
            }
            (Reported::Cancelled, None) => Verdict::new(
                Outcome::Cancelled,
                Sequel::End(State::Cancelled),
                with_detail("the worker cancelled it", &error),
            ),
            (Reported::Skipped, None) => Verdict::new(
                Outcome::Skipped,
                Sequel::End(State::Skipped),
                with_detail("the worker turned it down", &error),
            ),
            (Reported::Snoozed, None) => {
                Verdict::new(Outcome::Snoozed, Sequel::Snooze(snooze.unwrap_or(0)), error)
            }
            (Reported::Failed | Reported::Unspecified, None) => {
                Verdict::new(Outcome::Failed, failure, error)
            }
        };
        let data = data.filter(|_| keep_data || verdict.outcome == Outcome::Succeeded);
        self.end_attempt(part, Verdict { output, data, ..verdict });
    }

    /// Says which field of a result will have no effect, so that none is ignored in silence.
    fn unused_field(&self, part: Part, report: &Report) -> Option<&'static str> {
        let run = &self.state.runs[part.run];
        let Report { outcome, output, data, next_delay, no_retry, keep_data, snooze, .. } = report;
        let is_stuck = |(job, index)| self.trigger(job, index).0.fault().is_some();
        Some(
            if data.is_some()
                && !keep_data
                && (*outcome != Reported::Succeeded || self.timeout_error(part).is_some())
            {
                "data was not stored: the attempt did not succeed, and keep_data was not set"
            } else if data.is_some() && self.state.jobs.get(run.origin.job_id).is_none() {
                "data was not stored: the run has no job"
            } else if data.is_some() && run.split_into().is_some() {
                "data was not stored: shards cannot write it"
            } else if next_delay.is_some() && !steers(*outcome) {
                "next_delay had no effect: it needs the outcome SUCCEEDED or FAILED"
            } else if next_delay.is_some() && self.trigger_of(&run.origin).is_none() {
                "next_delay had no effect: there is no one trigger for it to move"
            } else if next_delay.is_some() && self.trigger_of(&run.origin).is_some_and(is_stuck) {
                "next_delay had no effect: the trigger cannot be read"
            } else if output.is_some() && matches!(outcome, Reported::Abandoned | Reported::Snoozed)
            {
                "output was not stored: the attempt was abandoned or snoozed"
            } else if output.is_some() && part.shard > 0 {
                "output was not stored: only shard 0's is"
            } else if *keep_data && data.is_none() {
                "keep_data had no effect: there was no data"
            } else if *no_retry && *outcome != Reported::Failed {
                "no_retry had no effect: it needs the outcome FAILED"
            } else if snooze.is_some() && *outcome != Reported::Snoozed {
                "snooze had no effect: it needs the outcome SNOOZED"
            } else {
                return None;
            },
        )
    }
}

fn steers(outcome: Reported) -> bool {
    matches!(outcome, Reported::Succeeded | Reported::Failed)
}

fn refusal(fault: &Invalid) -> String {
    format!("the worker's result was refused: {fault}")
}
