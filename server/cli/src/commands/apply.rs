//! `belfry apply`

use std::path::PathBuf;

use belfry_client::Client;
use belfry_runner::JobFile;

use crate::{connection::Connection, text};

#[derive(clap::Args)]
pub struct Args {
    /// The job file
    file: PathBuf,
    /// Only check the file; no server is needed
    #[arg(long)]
    check: bool,
    #[command(flatten)]
    connection: Connection,
}

pub async fn run(args: Args) -> anyhow::Result<()> {
    let file = JobFile::load(&args.file)?;
    if args.check {
        let jobs = file.jobs().iter().map(|job| &job.definition);
        let rows = jobs.map(|job| [job.name.clone(), text::schedules(job)]);
        return Ok(text::print(&text::table(["JOB", "SCHEDULE"], rows))?);
    }
    let client = args.connection.open().await?;
    Ok(text::print(&declare(&file, &client).await?)?)
}

/// Declares all of the file's jobs, and returns a table of what happened to each.
pub async fn declare(file: &JobFile, client: &Client) -> anyhow::Result<String> {
    let rows = belfry_runner::apply(file, client).await?.into_iter().map(|answer| {
        let change = text::word(answer.change().as_str_name());
        let (job, status) = (answer.job.unwrap_or_default(), answer.status.unwrap_or_default());
        [job.name.clone(), change, text::schedules(&job), text::next(&status)]
    });
    Ok(text::table(["JOB", "CHANGE", "SCHEDULE", "NEXT"], rows))
}
