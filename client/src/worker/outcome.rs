//! What a handler returns.

use std::{fmt::Display, time::Duration};

use serde::Serialize;

use crate::{
    Payload, StopReason, convert,
    limits::{MAX_ERROR_BYTES, MAX_PAYLOAD_BYTES},
    proto::{AttemptResult, attempt_result::Outcome as Kind},
    to_json,
};

/// The range of a protobuf `Duration`: 10,000 years.
const MAX_DELAY: Duration = Duration::from_secs(315_576_000_000);

/// How an attempt ended, and what it leaves behind.
///
/// A value that is over its limit, or cannot be written as JSON, turns the outcome into a failure
/// that says so.
#[derive(Clone, Debug, PartialEq)]
#[must_use]
pub struct Outcome(Box<AttemptResult>);

impl Outcome {
    /// The work is done.
    pub fn success() -> Self {
        Self(Box::new(AttemptResult { outcome: Kind::Succeeded.into(), ..Default::default() }))
    }

    /// The work went wrong. The first 4 KiB of the error are kept.
    pub fn failure(error: impl Display) -> Self {
        Self::success().fail(error)
    }

    /// The work was cut short through no fault of its own, and has stopped. The job's `on_lost`
    /// decides whether it runs again.
    pub fn abandoned(reason: impl Display) -> Self {
        Self::because(Kind::Abandoned, reason)
    }

    /// The work is turned down. The run is `SKIPPED`, with no retry and no children.
    pub fn skip(reason: impl Display) -> Self {
        Self::because(Kind::Skipped, reason)
    }

    fn because(kind: Kind, reason: impl Display) -> Self {
        let mut outcome = Self::failure(reason);
        outcome.0.set_outcome(kind);
        outcome
    }

    /// The work cannot be done yet: call again after `delay`. The run keeps its turn, and uses none
    /// of its attempts.
    pub fn snooze(delay: Duration) -> Self {
        let mut outcome = Self::success();
        outcome.0.set_outcome(Kind::Snoozed);
        outcome.delay("snooze", delay, |result| &mut result.snooze)
    }

    /// If this is a failure, the run is not tried again, whatever retries it has left.
    pub fn no_retry(mut self) -> Self {
        self.0.no_retry = true;
        self
    }

    /// Why the attempt failed or was abandoned, if it was.
    pub fn error(&self) -> Option<&str> {
        matches!(self.0.outcome(), Kind::Failed | Kind::Abandoned).then_some(&self.0.error)
    }

    /// All that it holds so far.
    pub fn as_result(&self) -> &AttemptResult {
        &self.0
    }

    /// Whether this is a success.
    pub fn is_success(&self) -> bool {
        self.0.outcome() == Kind::Succeeded
    }

    /// Keeps up to 1 MiB with the run.
    pub fn output(mut self, output: Payload) -> Self {
        self.0.output = Some(output);
        self.limit("output", |result| &mut result.output)
    }

    /// Like [`output`](Self::output), as JSON.
    pub fn output_json(self, value: &(impl Serialize + ?Sized)) -> Self {
        self.json("output", value, Self::output)
    }

    /// On success, replaces the job's data with up to 1 MiB. `Payload::default()` clears it.
    pub fn data(mut self, data: Payload) -> Self {
        self.0.data = Some(data);
        self.limit("data", |result| &mut result.data)
    }

    /// Stores the [`data`](Self::data) even if this is no success, as for a checkpoint.
    pub fn keep_data(mut self) -> Self {
        self.0.keep_data = true;
        self
    }

    /// Like [`data`](Self::data), as JSON.
    pub fn data_json(self, value: &(impl Serialize + ?Sized)) -> Self {
        self.json("data", value, Self::data)
    }

    /// Fires the run's trigger next this long from now, after a success or a failure.
    pub fn next_delay(self, delay: Duration) -> Self {
        self.delay("next_delay", delay, |result| &mut result.next_delay)
    }

    fn delay(
        mut self,
        field: &str,
        delay: Duration,
        pick: fn(&mut AttemptResult) -> &mut Option<belfry_proto::Duration>,
    ) -> Self {
        if delay > MAX_DELAY {
            return self.fail(format!("{field}: expected at most 10,000 years, got {delay:?}"));
        }
        *pick(&mut self.0) = Some(convert::duration(delay));
        self
    }

    fn json(
        self,
        field: &str,
        value: &(impl Serialize + ?Sized),
        set: fn(Self, Payload) -> Self,
    ) -> Self {
        match to_json(value) {
            Ok(payload) => set(self, payload),
            Err(error) => self.fail(format!("{field}: cannot be written as JSON: {error}")),
        }
    }

    fn limit(mut self, field: &str, pick: fn(&mut AttemptResult) -> &mut Option<Payload>) -> Self {
        match pick(&mut self.0).take_if(|payload| payload.as_bytes().len() > MAX_PAYLOAD_BYTES) {
            Some(oversize) => {
                let size = oversize.as_bytes().len();
                self.fail(format!(
                    "{field}: expected at most {MAX_PAYLOAD_BYTES} bytes, got {size}"
                ))
            }
            None => self,
        }
    }

    /// Makes this a failure, keeping any error that it already has.
    fn fail(mut self, error: impl Display) -> Self {
        let earlier = &self.0.error;
        let separator = if earlier.is_empty() { "" } else { "; " };
        // The alternate form makes anyhow show its causes.
        let mut text = format!("{earlier}{separator}{error:#}");
        text.truncate(text.floor_char_boundary(MAX_ERROR_BYTES));
        self.0.error = text;
        self.0.snooze = None;
        self.0.set_outcome(Kind::Failed);
        self
    }

    /// The result to send for `attempt`, given whether it had been told to stop.
    pub(super) fn into_result(
        mut self,
        attempt: String,
        stop: Option<StopReason>,
    ) -> Box<AttemptResult> {
        let kind = self.0.outcome();
        let no_retry = self.0.no_retry && kind == Kind::Failed;
        // Abandoning would run it again at once, against what the handler has asked for.
        let is_deliberate = no_retry || matches!(kind, Kind::Snoozed | Kind::Skipped);
        let stands = |stopped| match stopped {
            Kind::TimedOut => false,
            Kind::Abandoned => self.is_success() || is_deliberate,
            _ => self.is_success(),
        };
        match stop.map(StopReason::outcome).filter(|&stopped| !stands(stopped)) {
            Some(stopped) => Box::new(AttemptResult {
                attempt,
                outcome: stopped.into(),
                output: self.0.output,
                error: self.0.error,
                data: self.0.data.filter(|_| self.0.keep_data),
                keep_data: self.0.keep_data,
                ..Default::default()
            }),
            None => {
                (self.0.attempt, self.0.no_retry) = (attempt, no_retry);
                self.0
            }
        }
    }
}

/// A failure, so that `?` takes any error in a handler that returns `Result<_, Outcome>`.
impl<E: Display> From<E> for Outcome {
    fn from(error: E) -> Self {
        Self::failure(error)
    }
}

/// What a handler may return: `()`, an [`Outcome`], or a `Result` of either. Its error may be any
/// error, or an `Outcome` such as a snooze.
pub trait IntoOutcome {
    /// Says how the attempt ended.
    fn into_outcome(self) -> Outcome;
}

impl IntoOutcome for Outcome {
    fn into_outcome(self) -> Outcome {
        self
    }
}

impl IntoOutcome for () {
    fn into_outcome(self) -> Outcome {
        Outcome::success()
    }
}

impl<T: IntoOutcome, E: Into<Outcome>> IntoOutcome for Result<T, E> {
    fn into_outcome(self) -> Outcome {
        self.map_or_else(E::into, T::into_outcome)
    }
}
