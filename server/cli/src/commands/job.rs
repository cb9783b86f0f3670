//! `belfry job`

use std::{
    io::{self, IsTerminal, Write},
    time::Duration,
};

use anyhow::ensure;
use belfry_client::{
    Client, Payload, Target,
    proto::{self, ListJobsRequest, run::State},
};
use futures_util::TryStreamExt;

use crate::{commands::run, connection::Connection, text};

const WAIT_POLL_PERIOD: Duration = Duration::from_millis(200);

#[derive(clap::Args)]
pub struct Args {
    #[command(subcommand)]
    action: Action,
    #[command(flatten)]
    connection: Connection,
}

#[derive(clap::Subcommand)]
enum Action {
    /// List jobs by name
    List {
        /// Only jobs in this group or below it
        #[arg(long)]
        group: Option<String>,
        /// Only jobs that have failed since their last success
        #[arg(long)]
        failing: bool,
        /// Only jobs that are paused or have a paused trigger
        #[arg(long)]
        paused: bool,
        /// Only jobs with a run that is overdue
        #[arg(long)]
        late: bool,
    },
    /// Show a job and its triggers
    Show {
        name: String,
        /// Print only the job's data, as it is
        #[arg(long)]
        data: bool,
    },
    /// Pause a job, one of its triggers, or a group
    Pause(Selection),
    /// Resume a job, one of its triggers, or a group
    Resume(Selection),
    /// Run a job now, or as soon as its overlap policy allows
    Run {
        name: String,
        /// Wait for the run to end, and fail unless it succeeds
        #[arg(long)]
        wait: bool,
    },
    /// Delete a job and cancel its runs
    Delete { name: String },
}

#[derive(clap::Args)]
struct Selection {
    /// The job
    #[arg(required_unless_present = "group")]
    name: Option<String>,
    /// Only this one of the job's triggers
    #[arg(long, value_parser = clap::builder::NonEmptyStringValueParser::new())]
    trigger: Option<String>,
    /// Every job in this group or below it
    #[arg(long, conflicts_with_all = ["name", "trigger"])]
    group: Option<String>,
}

impl Selection {
    /// The target, and what to call it.
    fn target(self) -> (Target, String) {
        let name = self.name.unwrap_or_default();
        match (self.group, self.trigger) {
            (Some(group), _) => (Target::group(&group), format!("the group {group}")),
            (_, Some(trigger)) => {
                (Target::trigger(&name, &trigger), format!("the trigger {trigger} of {name}"))
            }
            _ => (Target::job(&name), name),
        }
    }
}

pub async fn run(args: Args) -> anyhow::Result<()> {
    let client = args.connection.open().await?;
    let report = match args.action {
        Action::List { group, failing, paused, late } => {
            let group = group.unwrap_or_default();
            list(&client, ListJobsRequest { group, failing, paused, late, ..Default::default() })
                .await?
        }
        Action::Show { name, data } => {
            let found = client.get_job(&name).await?;
            let (job, status) = (found.job.unwrap_or_default(), found.status.unwrap_or_default());
            if data {
                return Ok(print_data(&status.data.unwrap_or_default())?);
            }
            describe(&job, &status)
        }
        Action::Pause(selection) => {
            let (target, name) = selection.target();
            client.pause(target).await?;
            format!("Paused {name}")
        }
        Action::Resume(selection) => {
            let (target, name) = selection.target();
            client.resume(target).await?;
            format!("Resumed {name}")
        }
        Action::Run { name, wait } => {
            let run = client.run_job(&name).await?;
            if wait {
                return wait_for(&client, run).await;
            }
            run::describe(&run)
        }
        Action::Delete { name } => {
            client.delete_job(&name).await?;
            format!("Deleted {name}")
        }
    };
    Ok(text::print(&report)?)
}

async fn list(client: &Client, request: ListJobsRequest) -> anyhow::Result<String> {
    let rows = client.list_jobs(request).map_ok(|listed| {
        let (job, status) = (listed.job.unwrap_or_default(), listed.status.unwrap_or_default());
        let (running, waiting) = (status.running.to_string(), status.waiting.to_string());
        [
            job.name.clone(),
            text::schedules(&job),
            text::next(&status),
            running,
            waiting,
            last_run(&status),
        ]
    });
    let header = ["JOB", "SCHEDULE", "NEXT", "RUNNING", "WAITING", "LAST RUN"];
    Ok(text::table(header, rows.try_collect::<Vec<_>>().await?))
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

fn describe(job: &proto::Job, status: &proto::JobStatus) -> String {
    let policy = |name, default| text::word(if name == "UNSPECIFIED" { default } else { name });
    let fields = text::fields(&[
        ("Job", job.name.clone()),
        ("Description", job.description.clone()),
        ("Handler", job.handler.clone()),
        ("Queue", job.queue.clone()),
        ("Overlap", policy(job.overlap().as_str_name(), "QUEUE_ONE")),
        ("On lost", policy(job.on_lost().as_str_name(), "RETRY")),
        ("Timeout", text::duration(job.timeout)),
        ("Max waiting", job.max_waiting.map(|most| most.to_string()).unwrap_or_default()),
        ("Revision", status.revision.to_string()),
        ("Next", text::next(status)),
        ("Runs", format!("{} running, {} waiting", status.running, status.waiting)),
        ("Last run", last_run(status)),
        ("Last run id", status.last_run.as_ref().map(|last| last.id.clone()).unwrap_or_default()),
        ("Payload", text::payload(job.payload.as_ref())),
        ("Data", text::payload(status.data.as_ref())),
    ]);
    if job.triggers.is_empty() {
        return fields;
    }
    let rows = job.triggers.iter().zip(&status.triggers).map(|(trigger, status)| {
        let mut schedule = text::schedule(trigger);
        schedule.extend(text::time(trigger.start_time).map(|start| format!(", from {start}")));
        schedule.extend(text::time(trigger.end_time).map(|end| format!(", until {end}")));
        let next = match status {
            _ if !status.error.is_empty() => format!("in error: {}", status.error),
            _ if status.paused => "paused".into(),
            _ => text::time_cell(status.next_time),
        };
        [status.name.clone(), schedule, text::time_cell(status.last_time), next]
    });
    format!("{fields}\n\n{}", text::table(["TRIGGER", "SCHEDULE", "LAST", "NEXT"], rows))
}

/// A program gets the exact bytes, and a terminal harmless text.
fn print_data(data: &Payload) -> io::Result<()> {
    let mut stdout = io::stdout();
    if stdout.is_terminal() {
        return text::print(&text::payload(Some(data)));
    }
    stdout.write_all(data.as_bytes())?;
    stdout.flush()
}

async fn wait_for(client: &Client, mut run: proto::Run) -> anyhow::Result<()> {
    while matches!(run.state(), State::Waiting | State::Running) {
        tokio::time::sleep(WAIT_POLL_PERIOD).await;
        run = client.get_run(&run.id).await?;
    }
    // The run's failure must decide the exit code even if nobody reads this.
    let printed = text::print(&run::describe(&run));
    ensure!(run.state() == State::Succeeded, "the run did not succeed");
    Ok(printed?)
}
