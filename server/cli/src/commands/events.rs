//! `belfry events`

use std::time::{Duration, SystemTime};

use belfry_client::{
    Timestamp,
    proto::{Event, StreamEventsRequest, event::Type, stream_events_request::Start},
};
use belfry_runner::spelling;
use futures_util::StreamExt;

use crate::{commands::run, connection::Connection, text, values};

const DEFAULT_REACH: Duration = Duration::from_secs(3600);
const REASON_WIDTH: usize = 200;

#[derive(clap::Args)]
pub struct Args {
    /// Go on printing new events
    #[arg(short, long)]
    follow: bool,
    /// Only this job's events
    #[arg(long, value_parser = values::name)]
    job: Option<String>,
    /// Only this run's events
    #[arg(long, value_name = "ID", value_parser = values::name)]
    run: Option<String>,
    /// Only events of these types, such as run_failed,attempt_held
    #[arg(long = "type", value_name = "TYPES", value_delimiter = ',',
          value_parser = |text: &str| spelling::choice(text, Type::as_str_name))]
    types: Vec<Type>,
    /// A time, or a duration ago [default: an hour ago; with --follow, now]
    #[arg(long, value_name = "TIME", value_parser = values::past)]
    since: Option<Timestamp>,
    /// Only events before this
    #[arg(long, value_name = "TIME", value_parser = values::past)]
    until: Option<Timestamp>,
    /// Start from the oldest event kept, as --run and --until do
    #[arg(long, conflicts_with = "since")]
    all: bool,
    #[command(flatten)]
    connection: Connection,
}

pub async fn run(args: Args) -> anyhow::Result<()> {
    let client = args.connection.open().await?;
    let now = SystemTime::now();
    let all = args.all || args.run.is_some() || args.until.is_some();
    let mut events = client.events(StreamEventsRequest {
        start: all.then_some(Start::FromStart(true)),
        job: args.job.clone().unwrap_or_default(),
        types: args.types.into_iter().map(Into::into).collect(),
        since: args.since.or((!all && !args.follow).then(|| (now - DEFAULT_REACH).into())),
        until: args.until.or((!args.follow).then(|| now.into())),
    });
    let mut found_any = false;
    while let Some(event) = events.next().await {
        found_any = true;
        match event {
            Ok(event) if args.run.as_ref().is_some_and(|run| *run != event.run) => {}
            Ok(event) => text::print_line(&line(&event))?,
            Err(error) if args.follow && error.is_unavailable() => {
                text::remark(&format!("Waiting for the server: {error}"));
            }
            Err(error) => return Err(error.into()),
        }
    }
    if let Some(job) = args.job.filter(|_| !found_any) {
        run::check_job(&job, &client).await?;
    }
    Ok(())
}

fn line(event: &Event) -> String {
    let queue = if event.queue == belfry_proto::DEFAULT_NAME && !event.run.is_empty() {
        ""
    } else {
        &event.queue
    };
    let handler = if event.job.is_empty() { &event.handler } else { "" };
    let worker = if event.worker_name.is_empty() { &event.worker_id } else { &event.worker_name };
    let facts = [
        ("job", event.job.clone()),
        ("handler", handler.into()),
        ("group", event.group.clone()),
        ("calendar", event.calendar.clone()),
        ("queue", queue.into()),
        ("trigger", event.trigger.clone()),
        ("run", event.run.clone()),
        ("parent", event.parent_run.clone()),
        ("attempt", text::nonzero(event.attempt_number)),
        ("shard", text::nonzero(event.shard)),
        ("worker", worker.clone()),
        ("next", text::given(text::time(event.next_time))),
        ("step", text::given(event.clock_step.map(text::clock_step))),
        ("slots", text::given(event.skipped.as_ref().map(text::slots))),
        ("progress", text::given(event.progress.as_ref().map(text::progress))),
        ("by", event.caller.clone()),
        ("reason", text::brief(&event.reason, REASON_WIDTH)),
    ];
    let facts = facts.iter().filter(|(_, value)| !value.is_empty()).map(|(name, value)| {
        if value.contains([' ', '"']) {
            format!(" {name}={value:?}")
        } else {
            format!(" {name}={value}")
        }
    });
    let (time, kind) = (text::time_cell(event.time), text::word(event.r#type().as_str_name()));
    format!("{time}  {kind:<19}{}", facts.collect::<String>()).trim_end().into()
}
