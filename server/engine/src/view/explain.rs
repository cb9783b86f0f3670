//! A job's recent past and near future, in sentences.

use super::{skip_cause, stop_cause, with_detail};
use crate::{
    api::{self, run::State, wait_reason::Kind as WaitReason},
    definition::{Rules, TriggerRule},
    record::Job,
    time::{parse_timestamp, to_jiff},
    validate,
};

/// How much of a run's error a sentence quotes.
const QUOTED_BYTES: usize = 200;

pub(crate) fn explain_job(
    job: &Job,
    rules: &Rules,
    status: api::JobStatus,
) -> api::ExplainJobResponse {
    let triggers =
        status.triggers.iter().zip(&rules.triggers).map(|(status, rule)| trigger(status, rule));
    let mut summary: Vec<String> = triggers.collect();
    if summary.is_empty() {
        summary.push(
            "It has no triggers, so it runs only on request or as another job's child.".into(),
        );
    }
    if !status.error.is_empty() {
        summary.insert(0, format!("The job cannot run: {}.", status.error));
    }
    if status.consecutive_failures > 1 {
        summary.push(format!("Its last {} runs have failed.", status.consecutive_failures));
    }
    let skips: Vec<_> = job.skips.iter().rev().cloned().collect();
    summary.extend(skips.iter().map(skip));
    api::ExplainJobResponse { summary, status: Some(status), runs: Vec::new(), skips }
}

/// Adds a job's latest runs to its explanation, the latest first. The summary tells of the latest
/// that has finished and of those that have not.
pub fn explain_runs(explanation: &mut api::ExplainJobResponse, runs: Vec<api::Run>) {
    let has_finished = |run: &&api::Run| run.end_time.is_some();
    let told = runs.iter().filter(|run| !has_finished(run)).chain(runs.iter().find(has_finished));
    let mut sentences: Vec<String> = told.map(run).collect();
    if sentences.is_empty() {
        sentences.push("It has no runs.".into());
    }
    explanation.summary.splice(..0, sentences);
    explanation.runs = runs;
}

fn trigger(status: &api::TriggerStatus, rule: &TriggerRule) -> String {
    let fate = match status.next_time {
        _ if !status.error.is_empty() => format!("is stuck: {}", status.error),
        _ if status.paused => with_detail("is paused", &status.pause_note),
        Some(_) => format!("fires next at {}", time(status.next_time)),
        None if rule.fixed_delay().is_some() => {
            "has no next slot until its run has ended, or has none left".into()
        }
        None => "has no more slots".into(),
    };
    format!("Trigger {:?} ({}) {fate}.", status.name, rule.describe())
}

fn skip(skip: &api::TriggerSkips) -> String {
    let slots = skip.slots.unwrap_or_default();
    let (first, last, cause) =
        (time(slots.first_time), time(slots.last_time), skip_cause(slots.reason()));
    let which = match (slots.count, slots.count_is_capped) {
        (1, false) => format!("its slot at {first}"),
        (count, false) => format!("{count} slots from {first} to {last}"),
        (count, true) => format!("over {count} slots from {first} to {last}"),
    };
    format!("Trigger {:?} skipped {which}, because {cause}.", skip.trigger)
}

fn run(run: &api::Run) -> String {
    let last = run.attempts.last().cloned().unwrap_or_default();
    let ended = |how: &str| {
        with_detail(
            &format!("{how} at {}", time(run.end_time)),
            validate::clipped(&run.error, QUOTED_BYTES),
        )
    };
    let fate = match (run.state(), run.stopping) {
        (State::Held, _) if !run.error.is_empty() => format!("is held: {}", run.error),
        (State::Held, _) => "is held: its worker was lost and may still be running it. Once sure that it has stopped, release it".into(),
        (State::Running, Some(stopping)) => {
            format!("was told to stop at {} ({}), and has not yet", time(stopping.request_time), stop_cause(stopping.reason()))
        }
        (State::Running, None) => format!("has been running on worker {:?} since {}", last.worker_name, time(last.start_time)),
        (State::Waiting | State::Unspecified, _) => format!("is waiting {}", wait(run)),
        (State::Succeeded, _) => ended("succeeded"),
        (State::Failed, _) => ended("failed"),
        (State::Cancelled, _) => ended("was cancelled"),
        (State::Skipped, _) => ended("was skipped"),
    };
    format!("Run {}, due at {}, {fate}.", run.id, time(run.scheduled_time))
}

fn wait(run: &api::Run) -> String {
    let (queue, next) = (&run.queue, time(run.next_attempt_time));
    match run.wait_reason() {
        WaitReason::NotDue | WaitReason::Unspecified => "for its time".into(),
        WaitReason::NoWorker => {
            format!(
                "because no connected worker has the handler {:?}, the queue {queue:?} and the job's labels",
                run.handler
            )
        }
        WaitReason::NoFreeSlot => "for a free slot on a worker".into(),
        WaitReason::Overlap => "for an earlier run of the job to finish".into(),
        WaitReason::Backoff => format!("to be tried again at {next}"),
        WaitReason::Snoozed => format!("because its handler snoozed it until {next}"),
        WaitReason::ConcurrencyKey => "because its concurrency key is at its limit".into(),
        WaitReason::QueuePaused => format!("because the queue {queue:?} is paused"),
        WaitReason::QueueConcurrency => {
            format!("because the queue {queue:?} is at its concurrency limit")
        }
        WaitReason::QueueRate => format!("because the queue {queue:?} is at its rate limit"),
        WaitReason::Restored => "until workers from before the restore must have stopped".into(),
        WaitReason::SetAside => format!("because it is set aside ({})", run.error),
        WaitReason::NamespacePaused => "because the whole namespace is paused".into(),
    }
}

fn time(time: Option<belfry_proto::Timestamp>) -> String {
    let time = parse_timestamp("", time).ok().flatten();
    time.map(|time| format!("{:.0}", to_jiff(time))).unwrap_or_default()
}
