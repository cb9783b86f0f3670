//! Records and events as the API shows them.

mod event;
mod explain;

use belfry_proto::limits;
pub(crate) use explain::explain_job;
pub use explain::explain_runs;
use prost::Message;

use crate::{
    Ids, RunId,
    api::{self, skipped_slots::Reason, stop_reason::Kind as StopReason},
    definition::TriggerRule,
    record::{Attempt, FinishedRun, Job, Origin, Trigger},
    time::api_time,
};

pub(crate) fn definition(job: &Job) -> api::Job {
    let declared = api::Job::decode(&*job.definition)
        .unwrap_or_else(|_| api::Job { name: (&job.name).into(), ..api::Job::default() });
    api::Job { payload: job.payload().map(|payload| (**payload).clone()), ..declared }
}

pub(crate) fn trigger(
    trigger: &Trigger,
    rule: &TriggerRule,
    is_parked: bool,
) -> api::TriggerStatus {
    let paused = trigger.pause.is_paused();
    let (time_zone, dialect) = rule.reading();
    let parked =
        "the clock has gone back; if it was wrong before and is right now, run `belfry replan`";
    api::TriggerStatus {
        name: (&trigger.name).into(),
        paused,
        next_time: rule.next(trigger).filter(|_| !paused).map(api_time),
        last_time: trigger.last.map(api_time),
        time_zone,
        dialect: dialect.into(),
        error: rule
            .fault()
            .map(ToString::to_string)
            .or_else(|| is_parked.then(|| parked.into()))
            .unwrap_or_default(),
        pause_note: trigger.pause.note().map(String::from).unwrap_or_default(),
    }
}

/// The fields that unfinished and finished runs fill in the same way.
pub(crate) fn run<'a>(
    ids: &Ids,
    id: RunId,
    origin: &Origin,
    attempts: impl DoubleEndedIterator<Item = &'a Attempt>,
) -> api::Run {
    let attempts = attempts.rev().take(limits::MAX_SHARDS as usize).map(|attempt| api::Attempt {
        number: attempt.number,
        worker_id: ids.worker(attempt.worker),
        worker_name: (&attempt.worker_name).into(),
        fence: attempt.fence,
        start_time: Some(api_time(attempt.started)),
        end_time: attempt.ended.map(api_time),
        outcome: attempt.outcome,
        shard: attempt.shard,
        error: attempt.error.as_ref().map(String::from).unwrap_or_default(),
        progress: attempt.progress.as_deref().cloned(),
    });
    let mut attempts: Vec<_> = attempts.collect();
    attempts.sort_unstable_by_key(|attempt| attempt.fence);
    api::Run {
        id: ids.run(id),
        job: (&origin.job).into(),
        trigger: (&origin.trigger).into(),
        handler: (&origin.route.handler).into(),
        queue: (&origin.route.queue).into(),
        attempts,
        cause: origin.cause,
        parent_run: origin.parent.as_ref().map(|parent| ids.run(parent.run)).unwrap_or_default(),
        priority: origin.route.priority,
        unique_key: origin.unique_key.as_ref().map(String::from).unwrap_or_default(),
        ..api::Run::default()
    }
}

impl FinishedRun {
    /// With its payload, unless that is stored.
    pub fn to_api(&self, ids: &Ids) -> api::Run {
        api::Run {
            state: self.state,
            scheduled_time: Some(api_time(self.scheduled)),
            create_time: Some(api_time(self.created)),
            end_time: Some(api_time(self.ended)),
            payload: self.payload.as_ref().and_then(|payload| payload.inline.as_deref().cloned()),
            output: self.output.as_deref().cloned(),
            error: self.error.clone(),
            shards: self.shards,
            shards_ended: self.shards,
            ..run(ids, self.id, &self.origin, self.attempts.iter())
        }
    }
}

pub(crate) fn with_detail(cause: &str, detail: &str) -> String {
    if detail.is_empty() { cause.to_owned() } else { format!("{cause}: {detail}") }
}

pub(crate) fn stop_cause(reason: StopReason) -> &'static str {
    match reason {
        StopReason::Timeout => "timed out",
        StopReason::JobDeleted => "its job was deleted",
        StopReason::Lost => "its worker was lost",
        StopReason::Replaced => "replaced by a newer run",
        StopReason::Cancelled | StopReason::Unspecified => "cancelled on request",
    }
}

fn skip_cause(reason: Reason) -> &'static str {
    match reason {
        Reason::Overlap => "an earlier run of the job was unfinished",
        Reason::Misfire => "the server was down or behind",
        Reason::Paused => "the trigger was paused",
        Reason::MaxWaiting => {
            "the job had as many runs waiting as max_waiting, or the memory budget, allows"
        }
        Reason::NoWorker => "no worker for the job was connected",
        Reason::Calendar => "a calendar excludes that time",
        Reason::Redeclared | Reason::Unspecified => "the trigger was changed or removed",
    }
}
