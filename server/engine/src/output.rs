//! What the engine hands to its driver.

use std::collections::BTreeMap;

use crate::{
    AttemptId, BlobId, Event, Ids, Micros, SessionId, Shared, api,
    record::{Input, Origin, Parent, RunPayload},
    time::{api_duration, api_time},
};

/// The result of some steps: what to store and, only once that is durable, what to send.
#[derive(Debug, Default)]
pub struct Output {
    /// To append to the log.
    pub events: Vec<Event>,
    /// Large payloads and pieces of logs, to store in the same commit.
    pub chunks: Vec<Chunk>,
    /// For workers, in order.
    pub messages: Vec<(SessionId, Outbound)>,
    /// For each session, the message that further parts may join.
    open: BTreeMap<SessionId, usize>,
}

/// A piece of a blob: see [`Blobs`](crate::record::Blobs).
#[derive(Debug)]
pub struct Chunk {
    /// The blob.
    pub blob: BlobId,
    /// Its place in the blob, from 0.
    pub number: u32,
    /// Its content.
    pub bytes: Vec<u8>,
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
    /// What the connected workers have declared takes all the memory that is allowed for it.
    NoMemory,
    /// Its hello would replace a worker that joined with another token.
    Forbidden,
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
    pub(crate) number: u32,
    pub(crate) timeout: Option<Micros>,
    pub(crate) shard: Option<api::Shard>,
}

impl Firing {
    /// Where the run's own payload is, if the sender has to read it from the store.
    pub fn stored_payload(&self) -> Option<BlobId> {
        self.run_payload.as_ref()?.blob
    }

    /// The size of that payload.
    pub fn stored_bytes(&self) -> usize {
        self.run_payload.as_ref().map_or(0, |payload| payload.stored_bytes as usize)
    }

    /// The message for the worker, given what [`Firing::stored_payload`] names.
    pub fn to_api(&self, ids: &Ids, stored_payload: Option<api::Payload>) -> api::Firing {
        let input = self.job_input.as_deref();
        let own = stored_payload.or_else(|| self.run_payload.as_ref()?.inline.as_deref().cloned());
        let of_job = || input?.payload.as_deref().cloned();
        let (payload, parent) = match self.origin.parent.as_deref() {
            None => (own.or_else(of_job), None),
            Some(Parent { run, job, error }) => {
                let (run, job, error) = (ids.run(*run), job.into(), error.clone());
                (
                    of_job().or_else(|| own.clone()),
                    Some(Box::new(api::Parent { run, job, output: own, error })),
                )
            }
        };
        let trace = self.origin.trace.as_deref().cloned().unwrap_or_default();
        api::Firing {
            attempt: ids.attempt(self.attempt),
            run: ids.run(self.attempt.run),
            job: (&self.origin.job).into(),
            handler: (&self.origin.route.handler).into(),
            payload,
            data: input.and_then(|input| input.data.as_deref().cloned()),
            scheduled_time: Some(api_time(self.scheduled)),
            attempt_number: self.number,
            fence: self.fence,
            exclusive: self.exclusive,
            queue: (&self.origin.route.queue).into(),
            trigger: (&self.origin.trigger).into(),
            traceparent: trace.parent,
            tracestate: trace.state,
            shard: self.shard,
            parent,
            timeout: self.timeout.map(api_duration),
        }
    }
}
