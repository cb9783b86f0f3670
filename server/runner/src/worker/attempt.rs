//! One attempt at a command, from the firing to the outcome.

use std::{
    io,
    os::unix::process::ExitStatusExt,
    process::ExitStatus,
    sync::Arc,
    time::{Duration, Instant},
};

use belfry_client::{Context, Outcome, StopReason};
use belfry_proto::variables;
use tokio::time::timeout;

use super::{
    Runnable, Shared,
    result_file::Returned,
    supervised::{self, Finished},
    workspace::Workspace,
};
use crate::{
    Ledger,
    supervisor::protocol::{Cause, Ending, Launch},
};

const WAKING_TIME: Duration = Duration::from_secs(1);

pub async fn run(context: Context, runnable: Arc<Runnable>, shared: Arc<Shared>) -> Outcome {
    let firing = context.firing();
    let job = if firing.job.is_empty() { &firing.handler } else { &firing.job };
    let job = &firing.shard.map_or(job.clone(), |shard| format!("{job}[{}]", shard.index));
    let again = match firing.attempt_number {
        0 | 1 => String::new(),
        number => format!(", attempt {number}"),
    };
    shared.options.screen.news(job, &format!("started (run {}{again})", firing.run)).await;

    let start = Instant::now();
    let finished = execute(&context, job, &runnable, &shared).await;
    let took =
        humantime::format_duration(Duration::from_millis(start.elapsed().as_millis() as u64));
    let Finished { ending, stderr, returned } = finished.unwrap_or_else(|error| Finished {
        ending: Ending::NotStarted(error.to_string()),
        stderr: String::new(),
        returned: Ok(Returned::default()),
    });

    if let Ending::Exited { stopped_leftovers: true, .. } = ending {
        let advice = "left processes in the background, which were stopped; end it with `wait`";
        shared.options.screen.news(job, advice).await;
    }
    let (line, outcome) = match ending {
        Ending::Exited { status, .. } => match judge(ExitStatus::from_raw(status), returned) {
            (_, returned @ Returned { snooze: Some(delay), .. }) => (
                format!("snoozed for {}", humantime::format_duration(delay)),
                with(Outcome::snooze(delay), returned),
            ),
            (_, ref returned @ Returned { skip: Some(ref why), .. }) => {
                (format!("skipped: {why:.500}"), with(Outcome::skip(why), returned.clone()))
            }
            (None, returned) => {
                (format!("succeeded in {took}"), with(Outcome::success(), returned))
            }
            (Some(why), returned) => (
                format!("failed after {took}: {why}"),
                with(Outcome::failure(with_tail(&why, &stderr)), returned),
            ),
        },
        Ending::NotStarted(why) => {
            (format!("failed to start: {why}"), Outcome::failure(format!("failed to start: {why}")))
        }
        Ending::Stopped(cause) => {
            let why = explain(cause, &context).await;
            let outcome = match context.stop_reason() {
                // The server names its own reasons.
                Some(
                    StopReason::Cancelled
                    | StopReason::Timeout
                    | StopReason::JobDeleted
                    | StopReason::Replaced,
                ) => Outcome::failure(&stderr),
                None if cause == Cause::Timeout => Outcome::failure(with_tail(&why, &stderr)),
                _ => Outcome::abandoned(with_tail(&why, &stderr)),
            };
            // A command that is cut short can still leave a checkpoint.
            let Returned { data, keep_data, .. } = returned.unwrap_or_default();
            let checkpoint = Returned { data, keep_data, ..Returned::default() };
            (format!("stopped after {took}: {why}"), with(outcome, checkpoint))
        }
    };
    shared.options.screen.news(job, &format!("{line} (run {})", firing.run)).await;
    outcome
}

async fn execute(
    context: &Context,
    job: &str,
    runnable: &Arc<Runnable>,
    shared: &Shared,
) -> io::Result<Finished> {
    let credentials = runnable.account.as_ref().and_then(|account| account.credentials.clone());
    let workspace = Arc::new(Workspace::new(&std::env::temp_dir(), credentials.clone())?);

    let defaults = runnable.account.iter().flat_map(|account| account.env.clone());
    let defaults = defaults.chain([
        (variables::SERVER, shared.options.server.clone()),
        (variables::NAMESPACE, shared.options.namespace.clone()),
    ]);
    let env = (defaults.map(|(name, value)| (name.to_owned(), value)))
        .chain(runnable.command.env.clone())
        .map(|(name, value)| (name, Some(value)))
        .chain(workspace.variables(context.firing()));
    let launch = Launch {
        argv: runnable.command.argv.clone(),
        env: env.collect(),
        dir: runnable.command.dir.clone(),
        stdin: workspace.stdin(),
        credentials,
        open_files: shared.open_files,
        lease: shared.options.lease,
        timeout: context.firing().timeout.and_then(|timeout| timeout.try_into().ok()),
        workspace: workspace.path().into(),
        record: shared.options.ledger.as_ref().map(Ledger::new_record_path),
    };
    supervised::run(&launch, &workspace, context, job, &shared.options.screen).await
}

/// Why the command was cut short. The worker runtime turns a failure into a cancel or an
/// abandonment by its own reason, so after a freeze it is given a moment to arrive at one.
async fn explain(cause: Cause, context: &Context) -> String {
    let unconfirmed = match cause {
        Cause::Ordered => return context.stopped().await.to_string(),
        Cause::WorkerDied | Cause::SupervisorDied => return "its supervisor was killed".into(),
        Cause::Timeout => StopReason::Timeout,
        Cause::Deadline => StopReason::LeaseDeadline,
    };
    timeout(WAKING_TIME, context.stopped()).await.unwrap_or(unconfirmed).to_string()
}

/// Why the run failed, if it did, and what of the result file counts.
fn judge(status: ExitStatus, returned: Result<Returned, String>) -> (Option<String>, Returned) {
    let failed = match status.code() {
        Some(0) => None,
        Some(code) => Some(format!("exit status {code}")),
        None => Some(format!("killed by {status}")),
    };
    match (failed, returned) {
        (failed, Ok(returned)) => (failed, returned),
        (failed, Err(flaw)) => {
            let exit = failed.map(|why| why + "; ").unwrap_or_default();
            (Some(format!("{exit}BELFRY_RESULT is malformed: {flaw:.500}")), Returned::default())
        }
    }
}

fn with_tail(why: &str, stderr: &str) -> String {
    if stderr.is_empty() { why.to_owned() } else { format!("{why}: {stderr}") }
}

fn with(mut outcome: Outcome, returned: Returned) -> Outcome {
    match returned.data {
        Some(data) if returned.keep_data => outcome = outcome.data(data).keep_data(),
        Some(data) if outcome.is_success() => outcome = outcome.data(data),
        _ => {}
    }
    if let Some(output) = returned.output {
        outcome = outcome.output(output);
    }
    if let Some(delay) = returned.next_delay {
        outcome = outcome.next_delay(delay);
    }
    if returned.no_retry && !outcome.is_success() {
        outcome = outcome.no_retry();
    }
    outcome
}
