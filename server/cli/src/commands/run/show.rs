//! A run as a row and as a page.

use belfry_client::proto::{self, attempt::Outcome, run::State, wait_reason::Kind};

use crate::text;

pub const HEADER: [&str; 6] = ["RUN", "JOB", "STATE", "SCHEDULED", "ENDED", "DETAIL"];
const DETAIL_WIDTH: usize = 70;

pub fn row(run: proto::Run) -> [String; 6] {
    let detail = text::brief(&standing(&run).unwrap_or_else(|| run.error.clone()), DETAIL_WIDTH);
    let state = text::word(run.state().as_str_name());
    let job = if run.job.is_empty() { format!("({})", run.handler) } else { run.job };
    [run.id, job, state, text::time_cell(run.scheduled_time), text::time_cell(run.end_time), detail]
}

pub fn describe(run: &proto::Run) -> String {
    let mut state = text::word(run.state().as_str_name());
    state.extend(standing(run).map(|detail| format!(": {detail}")));
    let stuck = run.state() == State::Held || run.stopping.is_some_and(|stop| stop.overdue);
    let fields = text::fields(&[
        ("Run", run.id.clone()),
        ("State", state),
        ("To release", text::given(stuck.then(|| text::release_advice(&run.id, "")))),
        ("Job", run.job.clone()),
        ("Made by", text::word(run.cause().as_str_name())),
        ("Trigger", run.trigger.clone()),
        ("Parent run", run.parent_run.clone()),
        ("Handler", run.handler.clone()),
        ("Queue", run.queue.clone()),
        ("Priority", text::nonzero(run.priority)),
        ("Unique key", run.unique_key.clone()),
        ("Shards", text::given(shards(run))),
        ("Scheduled", text::time_cell(run.scheduled_time)),
        ("Ended", text::given(text::time(run.end_time))),
        ("Payload", text::payload(run.payload.as_ref())),
        ("Output", text::payload(run.output.as_ref())),
        ("Error", run.error.clone()),
    ]);
    let header = ["ATTEMPT", "WORKER", "FENCE", "STARTED", "ENDED", "OUTCOME", "DETAIL"];
    let rows = run.attempts.iter().map(|attempt| attempt_row(attempt, run));
    text::sections([fields, text::table_if_any(header, rows)])
}

fn attempt_row(attempt: &proto::Attempt, run: &proto::Run) -> [String; 7] {
    let number = match run.shards {
        0 => attempt.number.to_string(),
        _ => format!("{} of shard {}", attempt.number, attempt.shard),
    };
    let outcome = match attempt.outcome() {
        Outcome::Unspecified if run.state() == State::Held => "unknown".into(),
        Outcome::Unspecified => "running".into(),
        outcome => text::word(outcome.as_str_name()),
    };
    let detail = match &attempt.progress {
        Some(progress) if attempt.error.is_empty() => text::progress(progress),
        _ => attempt.error.clone(),
    };
    let (start, end) = (text::time_cell(attempt.start_time), text::time_cell(attempt.end_time));
    let (worker, fence) = (attempt.worker_name.clone(), attempt.fence.to_string());
    [number, worker, fence, start, end, outcome, text::brief(&detail, DETAIL_WIDTH)]
}

fn shards(run: &proto::Run) -> Option<String> {
    (run.shards > 0).then(|| format!("{} of {} have ended", run.shards_ended, run.shards))
}

/// What an unfinished run is waiting for, or how far it has got.
fn standing(run: &proto::Run) -> Option<String> {
    match (run.state(), &run.stopping) {
        (State::Held, _) => Some("its worker was lost and may still be running it".into()),
        (_, Some(stopping)) => {
            let overdue = if stopping.overdue { ", and its worker is ignoring that" } else { "" };
            Some(format!("told to stop ({}){overdue}", text::word(stopping.reason().as_str_name())))
        }
        (State::Running, None) if run.shards > 0 => {
            Some(format!("{} of {} shards have ended", run.shards_ended, run.shards))
        }
        (State::Running, None) => run.attempts.last()?.progress.as_ref().map(text::progress),
        _ => wait_reason(run),
    }
}

fn wait_reason(run: &proto::Run) -> Option<String> {
    let next = text::time_cell(run.next_attempt_time);
    let why = match run.wait_reason() {
        Kind::Unspecified => return None,
        Kind::NotDue => "it is not due yet",
        Kind::NoWorker => "no connected worker has its handler, queue and labels",
        Kind::NoFreeSlot => "no worker has a free slot",
        Kind::Overlap => "an earlier run of its job is unfinished",
        Kind::Backoff => &format!("an attempt failed, and the next is at {next}"),
        Kind::Snoozed => &format!("its handler snoozed it until {next}"),
        Kind::ConcurrencyKey => "its concurrency key is at its limit",
        Kind::QueuePaused => "its queue is paused",
        Kind::QueueConcurrency => "its queue is at its concurrency limit",
        Kind::QueueRate => "its queue is at its rate limit",
        Kind::Restored => "workers from before the restore may not have stopped yet",
        Kind::SetAside => "it is set aside",
        Kind::NamespacePaused => "the namespace is paused",
    };
    Some(why.into())
}
