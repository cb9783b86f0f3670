//! `belfry run`

mod enqueue;
mod filter;
mod logs;
mod show;

use std::time::Duration;

use anyhow::{bail, ensure};
use belfry_client::{Client, RunRef, Timestamp, limits::MAX_PAGE_SIZE, proto::run::State};
use belfry_runner::spelling;
use futures_util::{StreamExt, TryStreamExt};

use self::filter::Filter;
pub use self::{
    filter::check_job,
    show::{HEADER, describe, row},
};
use crate::{confirm::Consent, connection::Connection, text, values};

#[derive(clap::Args)]
pub struct Args {
    #[command(subcommand)]
    action: Action,
    #[command(flatten)]
    connection: Connection,
}

#[derive(clap::Subcommand)]
enum Action {
    /// Submit a run that belongs to no job, and print its id
    Enqueue(Box<enqueue::Args>),
    /// List runs, the latest first
    List {
        #[command(flatten)]
        filter: Filter,
        /// The most runs to list
        #[arg(long, default_value_t = 20, value_parser = clap::value_parser!(u32).range(1..=100_000))]
        limit: u32,
    },
    /// Show a run, why it waits, and its attempts
    #[command(mut_group("Which", |group| group.required(true)))]
    Show {
        #[command(flatten)]
        which: Which,
        /// Print only the run's output, as it is
        #[arg(long)]
        output: bool,
    },
    /// Print a run's log
    Logs(logs::Args),
    /// Wait for a run to end, and fail unless it succeeds
    Wait {
        id: String,
        /// Fail if it has not ended after this long
        #[arg(long, value_name = "DURATION", value_parser = spelling::duration)]
        timeout: Option<Duration>,
    },
    /// Start a finished run again, or all that a filter picks (by default, failed ones)
    #[command(
        override_usage = "belfry run retry <ID>\n       belfry run retry <--job|--state|--queue|--handler|--since|--until>... [--yes|--dry-run]"
    )]
    Retry {
        /// The run
        #[arg(required_unless_present = "Filter", conflicts_with_all = ["Filter", "dry_run"])]
        id: Option<String>,
        #[command(flatten)]
        filter: Filter,
        #[command(flatten)]
        consent: Consent,
    },
    /// Cancel a run, or all that a filter picks. One that is running ends once it has stopped
    #[command(
        override_usage = "belfry run cancel <ID|--unique-key KEY>\n       belfry run cancel <--job|--state|--queue|--handler|--since|--until>... [--yes|--dry-run]",
        mut_group("Which", |group| group.conflicts_with_all(["Filter", "dry_run"])),
        mut_arg("id", |id| id.required_unless_present_any(["unique_key", "Filter"])),
    )]
    Cancel {
        #[command(flatten)]
        which: Which,
        #[command(flatten)]
        filter: Filter,
        #[command(flatten)]
        consent: Consent,
    },
    /// End a held or stopping run's attempts. First make sure that the work has really stopped
    Release {
        id: String,
        /// Start another attempt. By default the run fails
        #[arg(long)]
        run_again: bool,
    },
    /// Give an enqueued run that has not started another time
    #[command(mut_group("Which", |group| group.required(true)))]
    Move {
        #[command(flatten)]
        which: Which,
        /// A time, or a duration from now
        #[arg(long, visible_alias = "at", value_name = "TIME", value_parser = values::future)]
        to: Timestamp,
    },
}

#[derive(clap::Args)]
#[group(multiple = false)]
struct Which {
    /// The run
    #[arg(value_parser = values::name)]
    id: Option<String>,
    /// Instead of an id: the unfinished run with this unique key
    #[arg(long, value_name = "KEY", value_parser = values::name)]
    unique_key: Option<String>,
}

impl Which {
    fn get(self) -> RunRef {
        self.unique_key.map_or_else(|| self.id.unwrap_or_default().into(), RunRef::unique_key)
    }
}

pub async fn run(args: Args) -> anyhow::Result<()> {
    let client = args.connection.open().await?;
    let report = match args.action {
        Action::Enqueue(args) => return enqueue::run(*args, &client).await,
        Action::List { filter, limit } => {
            filter.check_job(&client).await?;
            let runs = client.list_runs(filter.listing(limit.min(MAX_PAGE_SIZE as u32)));
            let rows: Vec<_> = runs.take(limit as usize).map_ok(row).try_collect().await?;
            text::table(HEADER, rows)
        }
        Action::Show { which, output } => {
            let run = client.get_run(which.get()).await?;
            if output {
                return Ok(text::print_exact(&run.output.unwrap_or_default())?);
            }
            describe(&run)
        }
        Action::Logs(args) => return logs::run(args, &client).await,
        Action::Wait { id, timeout } => return wait(&client, &id, timeout).await,
        Action::Retry { id: Some(id), .. } => describe(&client.retry_run(id).await?),
        Action::Retry { filter, consent, .. } => return filter.retry(&consent, &client).await,
        Action::Cancel { which: Which { id: None, unique_key: None }, filter, consent } => {
            return filter.cancel(&consent, &client).await;
        }
        Action::Cancel { which, .. } => describe(&client.cancel_run(which.get()).await?),
        Action::Release { id, run_again } => describe(&client.release_run(id, run_again).await?),
        Action::Move { which, to } => {
            describe(&client.move_run(which.get(), to.try_into()?).await?)
        }
    };
    Ok(text::print(&report)?)
}

/// Shows a run once it has ended, and fails unless it succeeded.
pub async fn wait(client: &Client, id: &str, timeout: Option<Duration>) -> anyhow::Result<()> {
    let run = client.wait_run(id, timeout).await?;
    // The run's failure must decide the exit code even if nobody reads this.
    let printed = text::print(&describe(&run));
    if matches!(run.state(), State::Waiting | State::Running | State::Held) {
        bail!("the run has not ended in time");
    }
    ensure!(run.state() == State::Succeeded, "the run did not succeed");
    Ok(printed?)
}
