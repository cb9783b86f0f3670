//! A worker's message in checked form.

use std::{collections::BTreeSet, sync::Arc, time::Duration};

use belfry_proto::limits;

use crate::{
    Invalid, Micros, Name,
    api::{self, attempt_result::Outcome},
    dispatch::Skills,
    time::{self, micros},
    validate,
};

/// A message from a worker that keeps to the protocol.
#[derive(Debug)]
pub struct WorkerInput {
    pub(crate) hello: Option<Hello>,
    pub(crate) pong: Option<String>,
    pub(crate) drain: bool,
    pub(crate) updates: Vec<Update>,
    pub(crate) results: Vec<Reported>,
}

#[derive(Debug)]
pub(crate) struct Hello {
    pub name: Name,
    pub skills: Arc<Skills>,
    pub slots: u32,
    pub lease: Micros,
    pub worker_id: String,
    pub holding: BTreeSet<String>,
    pub replaces: Vec<String>,
}

#[derive(Debug)]
pub(crate) struct Reported {
    pub attempt: String,
    /// A bad value fails the attempt. Refusing the message would leave the run stuck, since the
    /// worker would send the same result for ever.
    pub report: Result<Report, Invalid>,
}

#[derive(Debug, Default)]
pub(crate) struct Report {
    pub outcome: Outcome,
    pub output: Option<api::Payload>,
    pub error: String,
    pub data: Option<api::Payload>,
    pub next_delay: Option<Micros>,
    pub no_retry: bool,
    pub keep_data: bool,
    pub snooze: Option<Micros>,
}

#[derive(Debug)]
pub(crate) struct Update {
    pub attempt: String,
    pub lines: Vec<api::NewLogLine>,
    pub progress: Option<api::Progress>,
}

impl WorkerInput {
    /// Checks a stream's first message, or a later one.
    pub fn new(message: api::WorkRequest, is_first: bool) -> Result<Self, Invalid> {
        if message.hello.is_some() != is_first {
            return Err(Invalid::new("hello", "must be in a stream's first message and no other"));
        }
        let hello = message.hello.map(Hello::new).transpose();
        validate::count("results", message.results.len(), 0, limits::MAX_BATCH_ITEMS)?;
        let mut results = Vec::with_capacity(message.results.len());
        for (index, result) in message.results.into_iter().enumerate() {
            let in_result = |fault: Invalid| fault.within(format_args!("results[{index}]"));
            results.push(Reported::new(result).map_err(in_result)?);
        }
        validate::count("updates", message.updates.len(), 0, limits::MAX_BATCH_ITEMS)?;
        let updates = message.updates.into_iter().enumerate().map(|(index, update)| {
            Update::new(update).map_err(|fault| fault.within(format_args!("updates[{index}]")))
        });
        Ok(Self {
            updates: updates.collect::<Result<_, _>>()?,
            hello: hello.map_err(|fault| fault.within("hello"))?,
            pong: message.pong.map(|pong| pong.id),
            drain: message.drain.is_some(),
            results,
        })
    }
}

impl Hello {
    fn new(hello: api::Hello) -> Result<Self, Invalid> {
        validate::count("handlers", hello.handlers.len(), 1, limits::MAX_HANDLERS)?;
        validate::count("queues", hello.queues.len(), 0, limits::MAX_QUEUES)?;
        validate::count("slots", hello.slots as usize, 1, limits::MAX_SLOTS as usize)?;
        // A worker may hold a finished attempt, not yet acknowledged, for each one that it runs.
        validate::count("holding", hello.holding.len(), 0, 2 * limits::MAX_SLOTS as usize)?;
        for attempt in &hello.holding {
            validate::size("holding", attempt.len(), limits::MAX_NAME_BYTES)?;
        }
        validate::count("replaces", hello.replaces.len(), 0, limits::MAX_WORKERS)?;
        let lease = time::parse_duration("lease", hello.lease, limits::MIN_LEASE)?;
        let lease = lease.unwrap_or(micros(limits::DEFAULT_LEASE));
        if lease > micros(limits::MAX_LEASE) {
            let (max, lease) = (limits::MAX_LEASE, time::to_duration(lease));
            return Err(Invalid::new("lease", format!("must be at most {max:?}, got {lease:?}")));
        }
        let names = |field, names: &[String]| -> Result<BTreeSet<Name>, Invalid> {
            names.iter().map(|name| validate::name(field, name)).collect()
        };
        let skills = Skills {
            handlers: names("handlers", &hello.handlers)?,
            queues: names("queues", &hello.queues)?,
            labels: validate::labels("labels", &hello.labels)?,
        };
        Ok(Self {
            name: validate::name_or("name", &hello.name, "")?,
            skills: Arc::new(skills),
            slots: hello.slots,
            lease,
            worker_id: hello.worker_id,
            holding: hello.holding.into_iter().collect(),
            replaces: hello.replaces,
        })
    }
}

impl Reported {
    fn new(mut result: api::AttemptResult) -> Result<Self, Invalid> {
        validate::size("attempt", result.attempt.len(), limits::MAX_NAME_BYTES)?;
        if validate::known::<Outcome>("outcome", result.outcome)? == Outcome::Unspecified {
            return Err(Invalid::new("outcome", "is required"));
        }
        Ok(Self { attempt: std::mem::take(&mut result.attempt), report: Report::new(result) })
    }
}

impl Report {
    fn new(result: api::AttemptResult) -> Result<Self, Invalid> {
        let snooze = time::parse_duration("snooze", result.snooze, Duration::ZERO)?;
        if result.outcome() == Outcome::Snoozed && snooze.is_none() {
            return Err(Invalid::new("snooze", "is required with the outcome SNOOZED"));
        }
        Ok(Self {
            outcome: result.outcome(),
            error: validate::clipped(&result.error, limits::MAX_ERROR_BYTES).to_owned(),
            output: validate::payload("output", result.output)?,
            data: validate::payload("data", result.data)?,
            next_delay: time::parse_duration("next_delay", result.next_delay, Duration::ZERO)?,
            no_retry: result.no_retry,
            keep_data: result.keep_data,
            snooze,
        })
    }
}

impl Update {
    fn new(update: api::AttemptUpdate) -> Result<Self, Invalid> {
        let api::AttemptUpdate { attempt, mut lines, mut progress } = update;
        for line in &mut lines {
            validate::known::<api::log_source::Kind>("lines.source", line.source)?;
            line.text.truncate(line.text.floor_char_boundary(limits::MAX_LOG_LINE_BYTES));
        }
        if let Some(api::Progress { percent, message }) = &mut progress {
            if !(0.0..=100.0).contains(percent) {
                return Err(Invalid::new(
                    "progress.percent",
                    format!("expected from 0 to 100, got {percent}"),
                ));
            }
            *message = validate::clipped(message, limits::MAX_PROGRESS_MESSAGE_BYTES).to_owned();
        }
        Ok(Self { attempt, lines, progress })
    }
}
