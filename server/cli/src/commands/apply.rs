//! `belfry apply`

use std::path::PathBuf;

use belfry_client::Client;
use belfry_runner::JobFile;

use super::{calendar, queue};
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
        return Ok(text::print(&outline(&file))?);
    }
    let client = args.connection.open().await?;
    Ok(text::print(&declare(&file, &client).await?)?)
}

/// What the file declares, and what only a server can check.
fn outline(file: &JobFile) -> String {
    let calendars = file.calendars().iter().map(|own| [own.name.clone(), calendar::summary(own)]);
    let queues = file.queues().iter().map(|own| [own.name.clone(), queue::limits(own)]);
    let jobs = file.jobs().iter().map(|job| &job.definition);
    let jobs = jobs.map(|job| [job.name.clone(), text::schedules(job)]);
    let needs = [("calendar", file.outside_calendars()), ("job", file.outside_children())];
    let needs = needs.iter().flat_map(|(kind, names)| {
        names.iter().map(move |(name, line)| [format!("the {kind} {name}"), line.to_string()])
    });
    text::sections([
        text::table_if_any(["CALENDAR", "EXCLUDES"], calendars),
        text::table_if_any(["QUEUE", "LIMITS"], queues),
        text::table_if_any(["JOB", "SCHEDULE"], jobs),
        text::table_if_any(["MUST BE ON THE SERVER", "LINE"], needs),
    ])
}

/// Declares all that the file has, and returns tables of what happened to each thing.
pub async fn declare(file: &JobFile, client: &Client) -> anyhow::Result<String> {
    let applied = belfry_runner::apply(file, client).await?;
    let change = |changed| String::from(if changed { "set" } else { "unchanged" });
    let answered = || file.calendars().iter().zip(&applied.calendars);
    let calendars = answered()
        .map(|(own, answer)| [own.name.clone(), change(answer.changed), calendar::summary(own)]);
    let queues = file.queues().iter().zip(applied.queues);
    let queues =
        queues.map(|(own, changed)| [own.name.clone(), change(changed), queue::limits(own)]);
    let jobs = applied.jobs.into_iter().map(|answer| {
        let change = text::word(answer.change().as_str_name());
        let (job, status) = (answer.job.unwrap_or_default(), answer.status.unwrap_or_default());
        [job.name.clone(), change, text::schedules(&job), text::next(&status)]
    });
    let tables = [
        text::table_if_any(["CALENDAR", "CHANGE", "EXCLUDES"], calendars),
        text::table_if_any(["QUEUE", "CHANGE", "LIMITS"], queues),
        text::table_if_any(["JOB", "CHANGE", "SCHEDULE", "NEXT"], jobs),
    ];
    let warnings = answered().filter_map(|(own, answer)| calendar::warning(own, answer));
    Ok(text::sections(tables.into_iter().chain(warnings)))
}
