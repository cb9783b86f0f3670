//! `belfry job`

mod backfill;
mod show;

use belfry_client::{RunJob, Target, proto::ListJobsRequest};
use futures_util::TryStreamExt;

use crate::{
    commands::run,
    connection::Connection,
    text,
    values::{self, CatchUp, PayloadArgs},
};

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
    Pause {
        #[command(flatten)]
        selection: Selection,
        /// Why, for whoever finds it paused
        #[arg(long)]
        note: Option<String>,
    },
    /// Resume a job, one of its triggers, or a group
    Resume {
        #[command(flatten)]
        selection: Selection,
        #[command(flatten)]
        catch_up: CatchUp,
    },
    /// Run a job now, or as soon as its overlap policy allows
    Run {
        name: String,
        #[command(flatten)]
        payload: PayloadArgs,
        /// Only a worker that has this label too gets it. May be repeated
        #[arg(long, value_name = "KEY=VALUE", value_parser = values::label)]
        label: Vec<(String, String)>,
        /// Wait for the run to end, and fail unless it succeeds
        #[arg(long)]
        wait: bool,
    },
    /// Make a run for each of a job's slots in a past range of time
    Backfill(backfill::Args),
    /// Delete a job and cancel its runs
    Delete { name: String },
}

#[derive(clap::Args)]
struct Selection {
    /// The job
    #[arg(required_unless_present = "group")]
    name: Option<String>,
    /// Only this one of the job's triggers
    #[arg(long, value_parser = values::name)]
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
            let request = ListJobsRequest { group, failing, paused, late, ..Default::default() };
            let rows: Vec<_> = client.list_jobs(request).map_ok(show::row).try_collect().await?;
            text::table(show::HEADER, rows)
        }
        Action::Show { name, data } => {
            let found = client.get_job(&name).await?;
            let (job, status) = (found.job.unwrap_or_default(), found.status.unwrap_or_default());
            if data {
                return Ok(text::print_exact(&status.data.unwrap_or_default())?);
            }
            show::describe(&job, &status)
        }
        Action::Pause { selection, note } => {
            let (target, name) = selection.target();
            client.pause(target.note(note.unwrap_or_default())).await?;
            format!("Paused {name}")
        }
        Action::Resume { selection, catch_up } => {
            let (target, name) = selection.target();
            client.resume(catch_up.apply(target)).await?;
            format!("Resumed {name}")
        }
        Action::Run { name, payload, label, wait } => {
            let request = payload.get().into_iter().fold(RunJob::new(name), RunJob::payload);
            let labels = values::labels(label)?.into_iter();
            let request = labels.fold(request, |run, (key, value)| run.worker_label(key, value));
            let run = client.run_job(request).await?;
            if wait {
                return run::wait(&client, &run.id, None).await;
            }
            run::describe(&run)
        }
        Action::Backfill(args) => backfill::run(args, &client).await?,
        Action::Delete { name } => {
            client.delete_job(&name).await?;
            format!("Deleted {name}")
        }
    };
    Ok(text::print(&report)?)
}
