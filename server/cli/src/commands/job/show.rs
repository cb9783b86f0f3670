//! A job as a row and as a page.

use belfry_client::{limits, proto};

use crate::text;

pub const HEADER: [&str; 6] = ["JOB", "SCHEDULE", "NEXT", "RUNNING", "WAITING", "LAST RUN"];

pub fn row(listed: proto::ListedJob) -> [String; 6] {
    let (job, status) = (listed.job.unwrap_or_default(), listed.status.unwrap_or_default());
    let (schedules, next) = (text::schedules(&job), text::next(&status));
    let (running, waiting) = (status.running.to_string(), status.waiting.to_string());
    [job.name, schedules, next, running, waiting, last_run(&status)]
}

pub fn describe(job: &proto::Job, status: &proto::JobStatus) -> String {
    let policy = |name, default| text::word(if name == "UNSPECIFIED" { default } else { name });
    let shards = if job.broadcast { "one for each worker".into() } else { text::given(job.shards) };
    let concurrency = job
        .concurrency
        .as_ref()
        .map(|c| format!("{} at once with the key {}", c.limit.unwrap_or(1), c.key));
    let pauses_after = job.pause_after_failures.map(|runs| text::count(runs.into(), "failure"));
    let fields = text::fields(&[
        ("Job", job.name.clone()),
        ("Description", job.description.clone()),
        ("Handler", job.handler.clone()),
        ("Queue", job.queue.clone()),
        ("Priority", text::nonzero(job.priority)),
        ("Labels", text::labels(&job.worker_labels)),
        ("Routing", policy(job.routing().as_str_name(), "")),
        ("Shards", shards),
        ("Overlap", policy(job.overlap().as_str_name(), "QUEUE_ONE")),
        ("Concurrency", text::given(concurrency)),
        ("On lost", policy(job.on_lost().as_str_name(), "RETRY")),
        ("Timeout", text::duration(job.timeout)),
        ("Retry", text::given(job.retry.as_ref().map(retry))),
        ("Pause after", text::given(pauses_after)),
        ("On success", job.on_success.join(", ")),
        ("On failure", job.on_failure.join(", ")),
        ("Max waiting", text::given(job.max_waiting)),
        ("Revision", status.revision.to_string()),
        ("Next", text::next(status)),
        ("Error", status.error.clone()),
        ("Pause note", status.pause_note.clone()),
        ("Runs", format!("{} running, {} waiting", status.running, status.waiting)),
        ("Last run", last_run(status)),
        ("Last run id", text::given(status.last_run.as_ref().map(|last| &last.id))),
        ("Payload", text::payload(job.payload.as_ref())),
        ("Data", text::payload(status.data.as_ref())),
    ]);
    let rows = job.triggers.iter().zip(&status.triggers).map(|(trigger, status)| {
        let next = match status {
            _ if !status.error.is_empty() => format!("in error: {}", status.error),
            _ if status.paused => text::paused(&status.pause_note),
            _ => text::time_cell(status.next_time),
        };
        let schedule = text::schedule_in_full(trigger);
        [status.name.clone(), schedule, text::time_cell(status.last_time), next]
    });
    text::sections([fields, text::table_if_any(["TRIGGER", "SCHEDULE", "LAST", "NEXT"], rows)])
}

fn retry(retry: &proto::Retry) -> String {
    let first = retry.initial_delay.or(limits::DEFAULT_RETRY_DELAY.try_into().ok());
    let attempts = text::count(retry.max_attempts.into(), "attempt");
    let mut line = format!("{attempts}, the second after {}", text::duration(first));
    line.extend(retry.multiplier.map(|times| format!(", each delay {times} times the last")));
    line.extend(retry.max_delay.map(|most| format!(", at most {}", text::duration(Some(most)))));
    line
}

fn last_run(status: &proto::JobStatus) -> String {
    let Some(last) = &status.last_run else { return text::NOTHING.into() };
    let ending =
        format!("{} {}", text::word(last.state().as_str_name()), text::time_cell(last.end_time));
    match status.consecutive_failures {
        0 | 1 => ending,
        failures => format!("{ending} ({failures} failures in a row)"),
    }
}
