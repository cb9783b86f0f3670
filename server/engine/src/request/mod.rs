//! Requests in checked form. Checking needs no state, so it is done before the engine's turn.

mod enqueue;
mod query;
mod worker;

use belfry_proto::limits;
pub use enqueue::Submission;
use prost::Message;
pub use query::{JobQuery, RunQuery};
pub use worker::WorkerInput;
pub(crate) use worker::{Hello, Report, Reported, Update};

use crate::{
    Ids, Invalid, Name, Refusal, RunId, Shared, api,
    record::{Labels, RunPayload},
    validate,
};

/// A payload past this size is kept out of memory, the log and checkpoints.
const MAX_INLINE_PAYLOAD_BYTES: usize = 256;

/// A hash of a call's `request_id` and of what the call is for, so that ids take little memory.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Message)]
pub struct RequestId {
    #[prost(fixed64, tag = 1)]
    high: u64,
    #[prost(fixed64, tag = 2)]
    low: u64,
}

impl RequestId {
    /// The id of a call, if it has one. `scope` is the call's name and the names that it acts on.
    pub fn new(scope: &[&str], request_id: &str) -> Result<Option<Self>, Invalid> {
        if request_id.is_empty() {
            return Ok(None);
        }
        validate::size("request_id", request_id.len(), limits::MAX_NAME_BYTES)?;
        let key = [&scope.join("\0"), request_id].join("\0");
        let hash = xxhash_rust::xxh3::xxh3_128(key.as_bytes());
        Ok(Some(Self { high: (hash >> 64) as u64, low: hash as u64 }))
    }

    /// An id for what a call that acts on many runs does to one of them.
    #[must_use]
    pub fn for_run(self, run: RunId) -> Self {
        Self { low: self.low ^ run, ..self }
    }
}

/// The W3C trace context of the call that made a run.
#[derive(Clone, PartialEq, Message)]
pub struct Trace {
    /// The `traceparent` value.
    #[prost(string, tag = 1)]
    pub parent: String,
    /// The `tracestate` value.
    #[prost(string, tag = 2)]
    pub state: String,
}

/// A payload for one run, ready to keep.
#[derive(Clone, Debug)]
pub(crate) struct OwnPayload(pub Keeping);

#[derive(Clone, Debug)]
pub(crate) enum Keeping {
    Inline(Shared<RunPayload>),
    /// An encoded [`api::Payload`].
    Stored(Vec<u8>),
}

impl OwnPayload {
    pub fn new(payload: Option<api::Payload>) -> Result<Option<Self>, Invalid> {
        Ok(validate::payload("payload", payload)?.as_ref().map(Self::of))
    }

    pub(crate) fn stored_bytes(&self) -> usize {
        match &self.0 {
            Keeping::Inline(_) => 0,
            Keeping::Stored(bytes) => bytes.len(),
        }
    }

    pub(crate) fn of(payload: &api::Payload) -> Self {
        Self(if payload.as_bytes().len() > MAX_INLINE_PAYLOAD_BYTES {
            Keeping::Stored(payload.encode_to_vec())
        } else {
            Keeping::Inline(Shared::new(RunPayload {
                inline: Some(Box::new(payload.clone())),
                ..RunPayload::default()
            }))
        })
    }
}

/// A valid `RunJob` request.
#[derive(Clone, Debug)]
pub struct JobRequest {
    pub(crate) name: Name,
    pub(crate) payload: Option<OwnPayload>,
    pub(crate) labels: Option<Shared<Labels>>,
    pub(crate) request: Option<RequestId>,
}

impl JobRequest {
    /// Checks `request`.
    pub fn new(request: api::RunJobRequest) -> Result<Self, Invalid> {
        let labels = validate::labels("worker_labels", &request.worker_labels)?;
        Ok(Self {
            name: validate::name("name", &request.name)?,
            payload: OwnPayload::new(request.payload)?,
            labels: (!labels.pairs.is_empty()).then(|| Shared::new(labels)),
            request: RequestId::new(&["RunJob", &request.name], &request.request_id)?,
        })
    }
}

/// The run that a request is about.
#[derive(Clone, Debug)]
pub enum RunTarget {
    /// The run with this id, which may have finished.
    Id(RunId),
    /// The unfinished run with this unique key.
    UniqueKey(Name),
}

impl RunTarget {
    /// Checks a request's `id` and `unique_key`.
    pub fn new(ids: &Ids, id: &str, unique_key: &str) -> Result<Self, Refusal> {
        match (id, unique_key) {
            (_, "") => Ok(Self::Id(Self::id(ids, id)?)),
            ("", _) => Ok(Self::UniqueKey(validate::name("unique_key", unique_key)?)),
            _ => Err(Invalid::new("unique_key", "cannot be given with an id").into()),
        }
    }

    /// Checks a request's `id`.
    pub fn id(ids: &Ids, id: &str) -> Result<RunId, Refusal> {
        validate::name("id", id)?;
        ids.parse_run(id).ok_or_else(|| Refusal::no_run(id))
    }
}

/// A valid `PauseTrigger` or `ResumeTrigger` request.
#[derive(Clone, Debug)]
pub struct PauseRequest {
    pub(crate) target: PauseTarget,
    /// The note, if it is to be paused.
    pub(crate) pause: Option<Name>,
    pub(crate) catch_up: bool,
    pub(crate) request: Option<RequestId>,
}

#[derive(Clone, Debug)]
pub(crate) enum PauseTarget {
    /// A job and one of its triggers.
    Trigger(Name, Name),
    Job(Name),
    /// The empty name is the whole namespace.
    Group(Name),
    Queue(Name),
}

impl PauseRequest {
    /// Checks a request to pause.
    pub fn pause(request: api::PauseTriggerRequest) -> Result<Self, Invalid> {
        let api::PauseTriggerRequest { job, trigger, group, request_id, queue, namespace, note } =
            request;
        validate::size("note", note.len(), limits::MAX_NOTE_BYTES)?;
        let target = api::ResumeTriggerRequest {
            job,
            trigger,
            group,
            request_id,
            queue,
            namespace,
            catch_up: false,
        };
        Self::new("PauseTrigger", &target, Some(note.as_str().into()))
    }

    /// Checks a request to resume.
    pub fn resume(request: &api::ResumeTriggerRequest) -> Result<Self, Invalid> {
        Self::new("ResumeTrigger", request, None)
    }

    fn new(
        call: &str,
        request: &api::ResumeTriggerRequest,
        pause: Option<Name>,
    ) -> Result<Self, Invalid> {
        let api::ResumeTriggerRequest {
            job,
            trigger,
            group,
            request_id,
            queue,
            namespace,
            catch_up,
        } = request;
        let given = [
            ("job", !job.is_empty() || !trigger.is_empty()),
            ("group", !group.is_empty()),
            ("queue", !queue.is_empty()),
            ("namespace", *namespace),
        ];
        let mut given = given.into_iter().filter(|(_, is_given)| *is_given).map(|(field, _)| field);
        let target = match (given.next(), given.next()) {
            (None, _) => {
                return Err(Invalid::new("job", "name a job, a group, a queue or the namespace"));
            }
            (Some(first), Some(second)) => {
                return Err(Invalid::new(second, format!("cannot be given with a {first}")));
            }
            (Some("job"), _) if trigger.is_empty() => PauseTarget::Job(validate::name("job", job)?),
            (Some("job"), _) => PauseTarget::Trigger(
                validate::name("job", job)?,
                validate::name("trigger", trigger)?,
            ),
            (Some("group"), _) => PauseTarget::Group(validate::path("group", group)?),
            (Some("queue"), _) => PauseTarget::Queue(validate::name("queue", queue)?),
            (Some(_), _) => PauseTarget::Group(Name::default()),
        };
        if *catch_up && matches!(target, PauseTarget::Queue(_)) {
            return Err(Invalid::new(
                "catch_up",
                "has no effect on a queue, whose pause skips nothing",
            ));
        }
        let request = RequestId::new(&[call, job, trigger, group, queue], request_id)?;
        Ok(Self { target, pause, catch_up: *catch_up, request })
    }
}
