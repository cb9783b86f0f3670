//! Requests in checked form. Checking needs no state, so it is done before the engine's turn.

use belfry_proto::limits;
use prost::Message;

use crate::{
    Invalid, Micros, Name, Shared, api,
    record::{Origin, Route, RunPayload},
    time, validate,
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

/// A valid `Enqueue` request.
#[derive(Debug)]
pub struct Submission {
    pub(crate) request: Option<RequestId>,
    pub(crate) runs: Vec<SubmittedRun>,
}

#[derive(Debug)]
pub(crate) struct SubmittedRun {
    pub origin: Shared<Origin>,
    pub scheduled: Option<Micros>,
    pub payload: Option<Shared<RunPayload>>,
    /// An encoded [`api::Payload`], to store under the run's id.
    pub stored_payload: Option<Vec<u8>>,
}

impl Submission {
    /// Checks `request`.
    pub fn new(request: api::EnqueueRequest, trace: Option<Trace>) -> Result<Self, Invalid> {
        validate::count("runs", request.runs.len(), 1, limits::MAX_BATCH_ITEMS)?;
        let trace = trace.map(Shared::new);
        let mut runs: Vec<SubmittedRun> = Vec::with_capacity(request.runs.len());
        for (index, run) in request.runs.into_iter().enumerate() {
            let previous = runs.last().map(|previous| &previous.origin);
            let run = SubmittedRun::new(run, previous, trace.as_ref());
            runs.push(run.map_err(|fault| fault.within(format_args!("runs[{index}]")))?);
        }
        Ok(Self { request: RequestId::new(&["Enqueue"], &request.request_id)?, runs })
    }
}

impl SubmittedRun {
    fn new(
        run: api::NewRun,
        previous: Option<&Shared<Origin>>,
        trace: Option<&Shared<Trace>>,
    ) -> Result<Self, Invalid> {
        let queue = if run.queue.is_empty() { belfry_proto::DEFAULT_NAME } else { &run.queue };
        let origin = match previous {
            Some(same) if *same.route.handler == run.handler && &*same.route.queue == queue => {
                same.clone()
            }
            _ => {
                let handler = validate::name("handler", &run.handler)?;
                let route = Route { handler, queue: validate::queue(queue)? };
                Shared::new(Origin { route, trace: trace.cloned(), ..Origin::default() })
            }
        };
        let scheduled = time::parse_timestamp("scheduled_time", run.scheduled_time)?;
        let (payload, stored_payload) = match validate::payload("payload", run.payload)? {
            None => (None, None),
            Some(large) if large.as_bytes().len() > MAX_INLINE_PAYLOAD_BYTES => {
                let encoded = large.encode_to_vec();
                (
                    Some(RunPayload { inline: None, stored_bytes: encoded.len() as u32 }),
                    Some(encoded),
                )
            }
            inline => (Some(RunPayload { inline, stored_bytes: 0 }), None),
        };
        Ok(Self { origin, scheduled, payload: payload.map(Shared::new), stored_payload })
    }
}

/// What a pause or a resume acts on.
#[derive(Clone, Debug)]
pub enum PauseTarget {
    /// A job and one of its triggers.
    Trigger(Name, Name),
    /// A job, with all of its triggers.
    Job(Name),
    /// Every job in a group or below it.
    Group(Name),
}

impl PauseTarget {
    /// Checks the fields of a `PauseTrigger` or `ResumeTrigger` request.
    pub fn new(job: &str, trigger: &str, group: &str) -> Result<Self, Invalid> {
        match (job, trigger, group) {
            ("", "", "") => Err(Invalid::new("job", "name a job or a group")),
            ("", "", _) => Ok(Self::Group(validate::path("group", group)?)),
            (_, "", "") => Ok(Self::Job(validate::name("job", job)?)),
            (_, _, "") => {
                Ok(Self::Trigger(validate::name("job", job)?, validate::name("trigger", trigger)?))
            }
            _ => Err(Invalid::new("group", "cannot be given with a job or a trigger")),
        }
    }
}
