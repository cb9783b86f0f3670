//! Ending an attempt, and what follows for its shard: another attempt, or an end.

use belfry_proto::limits;

use super::{Engine, runs::Ending};
use crate::{
    Micros, RunId, Shared,
    api::{self, attempt::Outcome, on_lost, run::State, stop_reason::Kind as StopReason},
    event::{AttemptEnded, AttemptRef, Change},
    ids::Part,
    record::{Attempt, Progress, Standing},
    time::to_duration,
    validate, view,
};

/// How an attempt ended.
pub(super) struct Verdict {
    pub outcome: Outcome,
    pub sequel: Sequel,
    pub error: String,
    pub output: Option<api::Payload>,
    pub data: Option<api::Payload>,
}

/// What is to follow an attempt, unless its run has been cancelled.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Sequel {
    End(State),
    /// Another attempt, if the retry policy allows one.
    Retry,
    /// Another attempt at once. A loss that is `counted` uses up one of a few.
    Requeue {
        counted: bool,
    },
    Snooze(Micros),
}

impl Verdict {
    pub fn new(outcome: Outcome, sequel: Sequel, error: String) -> Self {
        Self { outcome, sequel, error, output: None, data: None }
    }
}

impl Engine {
    /// If the attempt was told to stop for its timeout, says that it timed out.
    pub(super) fn timeout_error(&self, part: Part) -> Option<String> {
        let stop = self.state.attempt(part).1.stop?;
        (stop.reason() == StopReason::Timeout).then(|| self.timed_out(part))
    }

    pub(super) fn timed_out(&self, part: Part) -> String {
        let timeout = self.state.attempt(part).1.terms.timeout;
        timeout.map_or("timed out".into(), |timeout| {
            format!("timed out after {:?}", to_duration(timeout))
        })
    }

    /// What `on_lost` makes of an attempt whose work was neither done nor failed.
    pub(super) fn loss(
        &self,
        part: Part,
        outcome: Outcome,
        counted: bool,
        cause: String,
    ) -> Verdict {
        match self.timeout_error(part) {
            Some(error) => Verdict::new(outcome, Sequel::Retry, view::with_detail(&error, &cause)),
            None if self.state.attempt(part).1.terms.on_lost() == on_lost::Policy::Fail => {
                Verdict::new(outcome, Sequel::Retry, format!("{cause}, and on_lost is FAIL"))
            }
            None => Verdict::new(outcome, Sequel::Requeue { counted }, cause),
        }
    }

    pub(super) fn end_attempt(&mut self, part: Part, verdict: Verdict) {
        let Verdict { outcome, sequel, error, output, data } = verdict;
        let (standing, run_error) = self.standing_after(part, sequel, &error);
        let (run, running) = self.state.attempt(part);
        let is_split = run.split_into().is_some();
        let attempt = Attempt {
            ended: Some(self.now.wall),
            outcome: outcome.into(),
            error: (!error.is_empty())
                .then(|| validate::clipped(&error, limits::MAX_ATTEMPT_ERROR_BYTES).into()),
            ..running.attempt.clone()
        };
        let output = output.filter(|_| standing.has_ended() && part.shard == 0).map(Shared::new);
        let data = data.filter(|_| !is_split).map(Shared::new);
        self.untrack_attempt(part);

        // The usual case takes one event. A loss is worth one of its own.
        let is_loss = matches!(outcome, Outcome::Lost | Outcome::Abandoned | Outcome::Released);
        if standing.has_ended() && !is_split && !is_loss {
            let ending = Ending {
                state: standing.result(),
                error: run_error,
                attempt: Some(attempt),
                output,
                data,
            };
            return self.finish_run(part.run, ending);
        }
        let run_error = match standing.result() {
            State::Failed if is_split => format!("shard {}: {run_error}", part.shard),
            State::Failed | State::Cancelled if !is_split => run_error,
            _ => String::new(),
        };
        let origin = self.state.runs[part.run].origin.clone();
        let of = AttemptRef { run: part.run, origin: origin.clone(), attempt };
        self.emit(Change::AttemptEnded(Box::new(AttemptEnded {
            of,
            standing,
            run_error,
            run_output: output,
            data,
        })));
        if !standing.has_ended() {
            self.offer_part(part);
        }
        if !self.finish_if_over(part.run) {
            self.pass_turn(&origin.job);
        }
    }

    /// Where the shard stands once its attempt has ended and, if that is its end, with what error.
    fn standing_after(&self, part: Part, sequel: Sequel, error: &str) -> (Standing, String) {
        let (run, running) = self.state.attempt(part);
        let old = run.shards()[part.shard as usize].standing;
        let mut standing =
            Standing { attempts: old.attempts + 1, not_before: None, snoozed: false, ..old };
        let (result, error) = match (sequel, run.cancel()) {
            // A cancel that came too late does not undo the work, and history must say so.
            (Sequel::End(State::Succeeded), _) => (State::Succeeded, error.to_owned()),
            (_, Some(reason)) => {
                (State::Cancelled, view::with_detail(view::stop_cause(reason), error))
            }
            (Sequel::End(state), None) => (state, error.to_owned()),
            (Sequel::Retry, None) => {
                standing.failures += 1;
                let retry = self.policy(run).and_then(|policy| policy.retry);
                let delay = retry.and_then(|retry| {
                    retry.delay(standing.failures, &[part.run, running.attempt.serial.into()])
                });
                standing.not_before = delay.map(|delay| self.now.wall + delay);
                (if delay.is_some() { State::Unspecified } else { State::Failed }, error.to_owned())
            }
            (Sequel::Requeue { counted }, None) => {
                standing.losses += u32::from(counted);
                let result = if standing.losses > limits::MAX_LOST_RETRIES {
                    State::Failed
                } else {
                    State::Unspecified
                };
                (result, format!("lost {} times; the last time, {error}", standing.losses))
            }
            (Sequel::Snooze(delay), None) => {
                standing =
                    Standing { not_before: Some(self.now.wall + delay), snoozed: true, ..old };
                (State::Unspecified, String::new())
            }
        };
        standing.set_result(result);
        (standing, error)
    }

    /// Finishes a run that has begun, if it has no attempt and none to come.
    fn finish_if_over(&mut self, id: RunId) -> bool {
        let run = &self.state.runs[id];
        let is_over = |progress: &&Progress| {
            progress.running == 0
                && (run.cancel().is_some() || progress.ended as usize == progress.shards.len())
        };
        let Some(progress) = run.progress.as_deref().filter(is_over) else { return false };
        let has = |state| progress.shards.iter().any(|shard| shard.standing.result() == state);
        let all_are = |states: &[State]| {
            progress.shards.iter().all(|shard| states.contains(&shard.standing.result()))
        };
        let (state, error) = match run.cancel() {
            _ if all_are(&[State::Skipped]) => {
                (State::Skipped, "the workers turned down every shard")
            }
            _ if all_are(&[State::Succeeded, State::Skipped]) => (State::Succeeded, ""),
            Some(reason) if progress.is_split => (State::Cancelled, view::stop_cause(reason)),
            None if has(State::Failed) => (State::Failed, &*progress.error),
            _ if progress.is_split => (State::Cancelled, "a worker cancelled one of its shards"),
            _ => (State::Cancelled, &*progress.error),
        };
        self.finish_run(
            id,
            Ending { output: progress.output.clone(), ..Ending::new(state, error) },
        );
        true
    }
}
