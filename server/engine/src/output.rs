//! What the engine hands to its driver.

use std::collections::BTreeMap;

use crate::{
    AttemptId, Event, Ids, Micros, RunId, SessionId, Shared, Trace, api,
    record::{Input, Origin, RunPayload},
    time::api_time,
};

/// The result of some steps: what to store and, only once that is durable, what to send.
#[derive(Debug, Default)]
pub struct Output {
    /// To append to the log.
    pub events: Vec<Event>,
    /// Encoded [`api::Payload`]s, to store under their runs' ids in the same commit.
    pub payloads: Vec<(RunId, Vec<u8>)>,
    /// For workers, in order.
    pub messages: Vec<(SessionId, Outbound)>,
    /// For each session, the message that further parts may join.
    open: BTreeMap<SessionId, usize>,
}

impl Output {
    pub(crate) fn to(&mut self, session: SessionId) -> &mut Outbound {
        let index = *self.open.entry(session).or_insert_with(|| {
            self.messages.push((session, Outbound::default()));
            self.messages.len() - 1
        });
        &mut self.messages[index].1
    }

    /// Makes what is next sent to `session` a new message.
    pub(crate) fn end_message(&mut self, session: SessionId) {
        self.open.remove(&session);
    }
}

/// A message for a worker. Its parts go out in this order.
#[derive(Debug, Default)]
pub struct Outbound {
    /// The answer to the hello.
    pub welcome: Option<api::Welcome>,
    /// The next ping.
    pub ping: Option<api::Ping>,
    /// One for each result received.
    pub acks: Vec<Unless<api::Ack>>,
    /// Attempts to run.
    pub firings: Vec<Firing>,
    /// Attempts to stop.
    pub cancels: Vec<Unless<api::Cancel>>,
    /// The answer to a drain.
    pub draining: bool,
    /// The stream ends after this message.
    pub closing: Option<Closing>,
}

/// A part of a message, which may rest on something that only history knows.
#[derive(Debug)]
pub struct Unless<T> {
    /// What to send.
    pub part: T,
    /// An attempt of a finished run, which `part` takes to have been lost. If history shows that
    /// its result was accepted, an ack is to accept it again, and a cancel is not to be sent.
    pub reported: Option<AttemptId>,
}

/// Why a worker's stream ends.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Closing {
    /// A newer stream has its worker id.
    Replaced,
    /// Its lease has ended.
    LeaseEnded,
    /// The worker closed its side.
    Finished,
    /// There are too many workers.
    Full,
}

/// An attempt for a worker to run.
#[derive(Debug)]
pub struct Firing {
    /// The attempt.
    pub attempt: AttemptId,
    pub(crate) origin: Shared<Origin>,
    pub(crate) run_payload: Option<Shared<RunPayload>>,
    pub(crate) job_input: Option<Shared<Input>>,
    pub(crate) scheduled: Micros,
    pub(crate) fence: u64,
    pub(crate) exclusive: bool,
}

impl Firing {
    /// Whether the payload is stored under the run's id, for the sender to fill in.
    pub fn has_stored_payload(&self) -> bool {
        self.run_payload.as_ref().is_some_and(|payload| payload.stored_bytes > 0)
    }

    /// The message for the worker.
    pub fn to_api(&self, ids: &Ids) -> api::Firing {
        let input = self.job_input.as_deref();
        let job_payload = || input?.payload.as_deref().cloned();
        let Trace { parent, state } = self.origin.trace.as_deref().cloned().unwrap_or_default();
        api::Firing {
            attempt: ids.attempt(self.attempt),
            run: ids.run(self.attempt.run),
            job: (&self.origin.job).into(),
            handler: (&self.origin.route.handler).into(),
            payload: self.run_payload.as_ref().map_or_else(job_payload, |own| own.inline.clone()),
            data: input.and_then(|input| input.data.as_deref().cloned()),
            scheduled_time: Some(api_time(self.scheduled)),
            attempt_number: self.attempt.number,
            fence: self.fence,
            exclusive: self.exclusive,
            queue: (&self.origin.route.queue).into(),
            trigger: (&self.origin.trigger).into(),
            traceparent: parent,
            tracestate: state,
        }
    }
}
