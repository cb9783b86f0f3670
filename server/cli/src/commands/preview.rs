//! `belfry preview`

use belfry_client::{
    limits,
    proto::{self, cron::Dialect, trigger::Schedule},
};
use belfry_runner::spelling;
use jiff::{Timestamp, tz::TimeZone};

use crate::{
    connection::Connection,
    exit::BadInput,
    text,
    values::{self, Direction},
};

#[derive(clap::Args)]
pub struct Args {
    /// A cron expression, or a trigger's keys as in a job file: "every: 90m, count: 3"
    #[arg(value_name = "EXPR")]
    expression: String,
    /// An IANA name [default: this machine's zone]
    #[arg(long, value_name = "ZONE", value_parser = spelling::zone)]
    time_zone: Option<TimeZone>,
    /// How to read a cron expression: unix, quartz or spring [default: inferred]
    #[arg(long, value_parser = |text: &str| spelling::choice(text, Dialect::as_str_name))]
    dialect: Option<Dialect>,
    /// Only times after this: a time, or a duration from now
    #[arg(long, value_name = "TIME", default_value = "now")]
    after: String,
    /// How many times to show
    #[arg(long, value_name = "N", default_value_t = limits::DEFAULT_PREVIEW_COUNT as i32,
          value_parser = clap::value_parser!(i32).range(1..=limits::MAX_PAGE_SIZE as i64))]
    count: i32,
    /// The job's full name, on which jitter depends
    #[arg(long)]
    job: Option<String>,
    #[command(flatten)]
    connection: Connection,
}

pub async fn run(args: Args) -> anyhow::Result<()> {
    let (zone, now) = (args.time_zone.clone().unwrap_or_else(TimeZone::system), Timestamp::now());
    let trigger = trigger(&args, &zone).map_err(BadInput)?;
    let after = values::time(&args.after, Direction::Ahead, now, &zone);
    let after = spelling::api_time(after.map_err(|why| BadInput(format!("--after: {why}")))?);
    let job = args.job.unwrap_or_default();
    let preview = if trigger.calendars.is_empty() {
        let (trigger, after) = (Some(trigger), Some(after));
        let request = proto::PreviewTriggerRequest { trigger, after, count: args.count, job };
        belfry_engine::preview(&request, jiff::tz::db(), now.as_microsecond(), &Default::default())
            .map_err(|invalid| BadInput(invalid.to_string().replacen("trigger.", "", 1)))?
    } else {
        let client = args.connection.open().await?;
        client.preview_for(job, trigger, Some(after.try_into()?), args.count.unsigned_abs()).await?
    };
    Ok(text::print(&describe(&preview, zone))?)
}

fn trigger(args: &Args, zone: &TimeZone) -> Result<proto::Trigger, String> {
    let time_zone = match zone.iana_name() {
        Some(name) => name.into(),
        None if spelling::is_utc(zone, Timestamp::now()) => String::new(),
        None => return Err("this machine's zone has no IANA name; give --time-zone".into()),
    };
    // No cron expression has a colon.
    if !args.expression.contains(':') {
        let (expression, dialect) =
            (args.expression.clone(), args.dialect.unwrap_or_default().into());
        let schedule = Some(Schedule::Cron(proto::Cron { expression, time_zone, dialect }));
        return Ok(proto::Trigger { schedule, ..Default::default() });
    }
    match args.dialect {
        Some(_) => Err("--dialect is for a bare cron expression; use the key \"dialect\"".into()),
        None => belfry_runner::read_trigger(&args.expression, zone.clone()),
    }
}

/// The times are on the schedule's own clock, if it has one.
fn describe(preview: &proto::PreviewTriggerResponse, zone: TimeZone) -> String {
    let zone = spelling::zone(&preview.time_zone).unwrap_or(zone);
    let times =
        preview.times.iter().filter_map(|time| Timestamp::new(time.seconds, time.nanos).ok());
    let times =
        times.map(|time| time.to_zoned_datetime(zone.clone()).strftime("%a %F %T %Z").to_string());
    let next = match times.collect::<Vec<_>>().join("\n") {
        none if none.is_empty() => "never".into(),
        times => times,
    };
    let dialect = (preview.dialect != 0).then(|| text::word(preview.dialect().as_str_name()));
    let schedule = preview.description.clone();
    text::fields(&[("Schedule", schedule), ("Dialect", text::given(dialect)), ("Next", next)])
}
