//! `belfry run`

use belfry_client::proto::{
    self, ListRunsRequest, attempt::Outcome, run::State, wait_reason::Kind,
};
use futures_util::{StreamExt, TryStreamExt};

use crate::{connection::Connection, text};

#[derive(clap::Args)]
pub struct Args {
    #[command(subcommand)]
    action: Action,
    #[command(flatten)]
    connection: Connection,
}

#[derive(clap::Subcommand)]
enum Action {
    /// List runs, the latest first
    List {
        /// Only this job's runs
        #[arg(long)]
        job: Option<String>,
        /// Only runs that are waiting, running, succeeded, failed, cancelled or skipped
        #[arg(long, value_parser = state)]
        state: Option<State>,
        /// The most runs to list
        #[arg(long, default_value_t = 20, value_parser = clap::value_parser!(i32).range(1..=100_000))]
        limit: i32,
    },
    /// Show a run and its attempts
    Show { id: String },
    /// Cancel a run. One that is running ends once its worker has stopped it
    Cancel { id: String },
}

pub async fn run(args: Args) -> anyhow::Result<()> {
    let client = args.connection.open().await?;
    let report = match args.action {
        Action::List { job, state, limit } => {
            let runs = client.list_runs(ListRunsRequest {
                job: job.unwrap_or_default(),
                state: state.unwrap_or_default().into(),
                page_size: limit.min(belfry_client::limits::MAX_PAGE_SIZE as i32),
                ..Default::default()
            });
            let rows: Vec<_> = runs.take(limit as usize).map_ok(row).try_collect().await?;
            text::table(["RUN", "JOB", "STATE", "SCHEDULED", "ENDED", "DETAIL"], rows)
        }
        Action::Show { id } => describe(&client.get_run(&id).await?),
        Action::Cancel { id } => describe(&client.cancel_run(&id).await?),
    };
    Ok(text::print(&report)?)
}

fn state(text: &str) -> Result<State, &'static str> {
    let state =
        State::from_str_name(&text.to_uppercase()).filter(|&state| state != State::Unspecified);
    state.ok_or("expected waiting, running, succeeded, failed, cancelled or skipped")
}

fn row(run: proto::Run) -> [String; 6] {
    let detail = text::brief(&progress(&run).unwrap_or_else(|| run.error.clone()), 60);
    let state = text::word(run.state().as_str_name());
    let job = if run.job.is_empty() { format!("({})", run.handler) } else { run.job };
    [run.id, job, state, text::time_cell(run.scheduled_time), text::time_cell(run.end_time), detail]
}

/// Why a run is waiting, or that it is being stopped.
fn progress(run: &proto::Run) -> Option<String> {
    if let Some(stopping) = &run.stopping {
        let overdue = if stopping.overdue { ", and its worker is ignoring that" } else { "" };
        return Some(format!(
            "told to stop ({}){overdue}",
            text::word(stopping.reason().as_str_name())
        ));
    }
    let why = match run.wait_reason() {
        Kind::Unspecified => return None,
        Kind::NotDue => "it is not due yet",
        Kind::NoWorker => "no connected worker has its handler and queue",
        Kind::NoFreeSlot => "no worker has a free slot",
        Kind::Overlap => "an earlier run of its job is unfinished",
    };
    Some(why.into())
}

pub fn describe(run: &proto::Run) -> String {
    let mut state = text::word(run.state().as_str_name());
    state.extend(progress(run).map(|detail| format!(": {detail}")));
    let fields = text::fields(&[
        ("Run", run.id.clone()),
        ("State", state),
        ("Job", run.job.clone()),
        ("Trigger", run.trigger.clone()),
        ("Handler", run.handler.clone()),
        ("Queue", run.queue.clone()),
        ("Scheduled", text::time_cell(run.scheduled_time)),
        ("Ended", text::time(run.end_time).unwrap_or_default()),
        ("Payload", text::payload(run.payload.as_ref())),
        ("Output", text::payload(run.output.as_ref())),
        ("Error", run.error.clone()),
    ]);
    if run.attempts.is_empty() {
        return fields;
    }
    let rows = run.attempts.iter().map(|attempt| {
        let outcome = match attempt.outcome() {
            Outcome::Unspecified => "running".into(),
            outcome => text::word(outcome.as_str_name()),
        };
        let (start, end) = (text::time_cell(attempt.start_time), text::time_cell(attempt.end_time));
        let (number, fence) = (attempt.number.to_string(), attempt.fence.to_string());
        [number, attempt.worker_name.clone(), fence, start, end, outcome]
    });
    let header = ["ATTEMPT", "WORKER", "FENCE", "STARTED", "ENDED", "OUTCOME"];
    format!("{fields}\n\n{}", text::table(header, rows))
}
