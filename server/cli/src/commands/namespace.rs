//! `belfry namespace`

use belfry_client::{Client, Target, proto::ListJobsRequest};
use futures_util::TryStreamExt;

use crate::{
    confirm::Consent,
    connection::Connection,
    text,
    values::{self, CatchUp},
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
    /// Create an empty namespace
    Create {
        /// Lower-case letters, digits, "-", "_" and "."
        name: String,
    },
    /// List the namespaces that you may use
    List,
    /// Erase a namespace with all its jobs, runs and history, and stop its workers
    Delete {
        /// Its name
        #[arg(value_parser = values::name)]
        name: String,
        #[command(flatten)]
        consent: Consent,
    },
    /// Fire no trigger and start no run. What is running goes on
    Pause {
        /// Why, for whoever finds it paused
        #[arg(long)]
        note: Option<String>,
    },
    /// Undo the pause. What was paused by its own name stays paused
    Resume(CatchUp),
}

pub async fn run(args: Args) -> anyhow::Result<()> {
    let client = args.connection.open().await?;
    let report = match args.action {
        Action::Create { name } => {
            client.create_namespace(&name).await?;
            format!("Created the namespace {name}")
        }
        Action::List => {
            let rows = client.list_namespaces().await?.into_iter().map(|namespace| {
                let created = text::time_cell(namespace.create_time);
                [namespace.name, created, text::cell(namespace.creator)]
            });
            text::table(["NAMESPACE", "CREATED", "BY"], rows)
        }
        Action::Delete { name, consent } => {
            if !consent.allows(&deletion(&name, &client).await?)? {
                return Ok(());
            }
            client.delete_namespace(&name).await?;
            format!("Deleted the namespace {name}")
        }
        Action::Pause { note } => {
            client.pause(Target::namespace().note(note.unwrap_or_default())).await?;
            "Paused the namespace".into()
        }
        Action::Resume(catch_up) => {
            client.resume(catch_up.apply(Target::namespace())).await?;
            "Resumed the namespace".into()
        }
    };
    Ok(text::print(&report)?)
}

/// What deleting the namespace would do, in words.
async fn deletion(name: &str, client: &Client) -> anyhow::Result<String> {
    let request = ListJobsRequest { page_size: 1000, ..Default::default() };
    let jobs = client.clone().with_namespace(name).list_jobs(request);
    let jobs = jobs.try_fold(0, async |count, _| Ok(count + 1)).await?;
    Ok(format!("erase the namespace {name}, with {} and all its runs", text::count(jobs, "job")))
}
