//! What clients and workers saw.

use std::time::Duration;

use crate::api;

/// True time: how long since the test began, on one clock that no fault touches.
pub type Time = Duration;

/// All that was seen of one namespace, from its creation on.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct History {
    /// The whole of an unfiltered `StreamEvents`, in order. Read to its end after all else is over.
    pub events: Vec<Seen>,
    /// Optional: what a second `StreamEvents` from the start gave at the end.
    pub events_read_again: Vec<api::Event>,
    /// Every call of a kind that [`Exchange`] has and that could have changed something, and any reads.
    pub calls: Vec<Call>,
    /// Every time that a handler ran.
    pub executions: Vec<Execution>,
    /// Optional: the firings that workers received, repeats too.
    pub firings: Vec<api::Firing>,
    /// Optional: the results that workers sent.
    pub reports: Vec<Report>,
    /// Optional: the acks that workers received.
    pub acks: Vec<Ack>,
    /// When workers were frozen.
    pub freezes: Vec<Freeze>,
    /// Retention was short enough to remove finished runs, though not the failed ones.
    pub is_trimmed: bool,
    /// From this time on there were no faults, nothing was paused, and the test waited for every
    /// run to finish. Without it, unfinished runs are not held against the server.
    pub calm_from: Option<Time>,
}

/// An event, and when its reader got it.
#[derive(Clone, Debug, PartialEq)]
pub struct Seen {
    /// No earlier than it really arrived.
    pub at: Time,
    /// As it came.
    pub event: api::Event,
}

/// A call. Its retries may be recorded as further calls, or all as one with the last answer.
#[derive(Clone, Debug, PartialEq)]
pub struct Call {
    /// No later than it really left.
    pub sent: Time,
    /// What was asked and answered.
    pub exchange: Exchange,
}

/// A request and its answer.
///
/// Events do not carry definitions, so the checker works them out from the calls. For that, calls
/// that declare or delete one job, or set one queue, must be made one at a time, each retried with
/// its request id until it is answered. Backfills must be retried until answered too.
#[derive(Clone, Debug, PartialEq)]
#[allow(missing_docs, clippy::large_enum_variant, reason = "each is the API call of that name")]
pub enum Exchange {
    ScheduleJob(api::ScheduleJobRequest, Answer<api::ScheduleJobResponse>),
    DeleteJob(api::DeleteJobRequest, Answer<api::DeleteJobResponse>),
    SetQueue(api::SetQueueRequest, Answer<api::SetQueueResponse>),
    SetCalendar(api::SetCalendarRequest, Answer<api::SetCalendarResponse>),
    ReplanTriggers(api::ReplanTriggersRequest, Answer<api::ReplanTriggersResponse>),
    Enqueue(api::EnqueueRequest, Answer<api::EnqueueResponse>),
    RunJob(api::RunJobRequest, Answer<api::RunJobResponse>),
    Backfill(api::BackfillRequest, Answer<api::BackfillResponse>),
    CancelRun(api::CancelRunRequest, Answer<api::CancelRunResponse>),
    RetryRun(api::RetryRunRequest, Answer<api::RetryRunResponse>),
    RetryRuns(api::RetryRunsRequest, Answer<api::RetryRunsResponse>),
    GetRun(api::GetRunRequest, Answer<api::GetRunResponse>),
    ListRuns(api::ListRunsRequest, Answer<api::ListRunsResponse>),
}

/// How a call ended.
#[derive(Clone, Debug, PartialEq)]
pub enum Answer<T> {
    /// It succeeded.
    Ok(T),
    /// `NOT_FOUND`.
    NotFound,
    /// Any other error that says that nothing has changed.
    Refused,
    /// `UNAVAILABLE`, a timeout or a broken connection: it may have taken effect, or may yet.
    Unknown,
}

impl<T> Answer<T> {
    /// The response, if there was one.
    pub fn ok(&self) -> Option<&T> {
        match self {
            Self::Ok(response) => Some(response),
            _ => None,
        }
    }
}

/// A handler's work on one attempt.
#[derive(Clone, Debug, PartialEq)]
pub struct Execution {
    /// From the firing.
    pub run: String,
    /// From the firing.
    pub fence: u64,
    /// When the handler really began.
    pub started: Time,
    /// When it really returned, was dropped or was killed. [`Time::MAX`] if it never stopped.
    pub stopped: Time,
    /// Whether it returned success.
    pub succeeded: bool,
}

/// A result that a worker sent.
#[derive(Clone, Debug, PartialEq)]
pub struct Report {
    /// Of the attempt that it is for.
    pub fence: u64,
    /// As it was sent.
    pub result: api::AttemptResult,
}

/// The server's answer to a result.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Ack {
    /// Of the attempt that it is for.
    pub fence: u64,
    /// As in the ack.
    pub accepted: bool,
}

/// A time in which a worker could not stop its handlers.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Freeze {
    /// The name in its hello.
    pub worker: String,
    /// When it was frozen.
    pub from: Time,
    /// When it was thawed, plus any time that it needs to wake and stop them.
    pub until: Time,
}

impl History {
    pub(crate) fn log(&self) -> impl Iterator<Item = (usize, &api::Event)> {
        self.events.iter().map(|seen| &seen.event).enumerate()
    }

    pub(crate) fn exchanges(&self) -> impl Iterator<Item = &Exchange> {
        self.calls.iter().map(|call| &call.exchange)
    }
}
