//! `belfry calendar`

use anyhow::bail;
use belfry_client::proto::{self, cron::Dialect, weekday::Day};
use belfry_runner::spelling;
use futures_util::TryStreamExt;
use jiff::{Timestamp, tz::TimeZone};

use crate::{connection::Connection, exit::BadInput, text};

#[derive(clap::Args)]
pub struct Args {
    #[command(subcommand)]
    action: Action,
    #[command(flatten)]
    connection: Connection,
}

#[derive(clap::Subcommand)]
enum Action {
    /// List calendars by name
    List,
    /// Show what a calendar excludes
    Show { name: String },
    /// Create a calendar, or replace all of it. Each option names times to exclude
    Set(Box<Rules>),
    /// Delete a calendar that no trigger uses
    Delete { name: String },
}

#[derive(clap::Args)]
struct Rules {
    name: String,
    /// For people
    #[arg(long)]
    description: Option<String>,
    /// An IANA name. Required on a machine that is not on UTC
    #[arg(long, value_name = "ZONE", value_parser = spelling::zone)]
    time_zone: Option<TimeZone>,
    /// Dates, such as 2027-12-24,2027-12-31
    #[arg(long, value_name = "DATES", value_delimiter = ',', value_parser = spelling::date)]
    holidays: Vec<String>,
    /// Days of every year, such as 12-25,01-01
    #[arg(long, value_name = "DAYS", value_delimiter = ',', value_parser = spelling::annual)]
    annual: Vec<String>,
    /// Days of every week, such as sat,sun or fri-mon
    #[arg(long, value_name = "DAYS", value_delimiter = ',', value_parser = spelling::weekdays)]
    weekly: Vec<Days<Day>>,
    /// Days of every month, such as 1,28-31
    #[arg(long, value_name = "DAYS", value_delimiter = ',', value_parser = spelling::month_days)]
    monthly: Vec<Days<u32>>,
    /// A part of every day, such as 22:00-06:00
    #[arg(long, value_name = "FROM-TO", value_parser = spelling::hours)]
    daily: Option<(String, String)>,
    /// Exclude the rest of the day instead
    #[arg(long, requires = "daily")]
    invert: bool,
    /// The times that a cron expression matches
    #[arg(long, value_name = "EXPR")]
    cron: Option<String>,
    /// How to read it: unix, quartz or spring [default: inferred]
    #[arg(long, requires = "cron", value_parser = |text: &str| spelling::choice(text, Dialect::as_str_name))]
    dialect: Option<Dialect>,
}

/// What one value stands for. clap would take a plain `Vec` to mean several values.
type Days<T> = Vec<T>;

pub async fn run(args: Args) -> anyhow::Result<()> {
    let client = args.connection.open().await?;
    let report = match args.action {
        Action::List => {
            let rows = client.list_calendars().map_ok(|calendar| {
                let zone = text::zone(&calendar.time_zone).into();
                let (excludes, description) =
                    (summary(&calendar), text::brief(&calendar.description, 60));
                [calendar.name, zone, excludes, description]
            });
            let header = ["CALENDAR", "ZONE", "EXCLUDES", "DESCRIPTION"];
            text::table(header, rows.try_collect::<Vec<_>>().await?)
        }
        Action::Show { name } => describe(client.get_calendar(&name).await?),
        Action::Set(rules) => {
            let calendar = rules.calendar()?;
            let answer = client.set_calendar(calendar.clone()).await?;
            let now = if answer.changed { "now" } else { "already" };
            let mut report =
                format!("The calendar {} {now} excludes {}", calendar.name, summary(&calendar));
            report.extend(warning(&calendar, &answer).map(|warning| format!("\n{warning}")));
            report
        }
        Action::Delete { name } => {
            client.delete_calendar(&name).await?;
            format!("Deleted the calendar {name}")
        }
    };
    Ok(text::print(&report)?)
}

impl Rules {
    fn calendar(self) -> anyhow::Result<proto::Calendar> {
        let local = TimeZone::system();
        if self.time_zone.is_none() && !spelling::is_utc(&local, Timestamp::now()) {
            bail!(BadInput(format!(
                "this machine is not on UTC, so give --time-zone {} (or --time-zone UTC)",
                local.iana_name().unwrap_or("Area/City")
            )));
        }
        Ok(proto::Calendar {
            name: self.name,
            description: self.description.unwrap_or_default(),
            time_zone: text::given(self.time_zone.as_ref().and_then(TimeZone::iana_name)),
            holidays: spelling::in_order(self.holidays),
            annual: spelling::in_order(self.annual),
            weekly: spelling::in_order(self.weekly.concat().into_iter().map(Into::into).collect()),
            monthly: spelling::in_order(self.monthly.concat()),
            daily: self.daily.map(|(from, to)| proto::DailyRange { from, to, invert: self.invert }),
            cron: self.cron.unwrap_or_default(),
            dialect: self.dialect.unwrap_or_default().into(),
        })
    }
}

fn describe(found: proto::GetCalendarResponse) -> String {
    let calendar = found.calendar.unwrap_or_default();
    let in_lines = |days: &[String]| days.chunks(8).map(|line| line.join(", ") + "\n").collect();
    let monthly: Vec<_> = calendar.monthly.iter().map(u32::to_string).collect();
    let dialect = (calendar.dialect != 0).then(|| text::word(calendar.dialect().as_str_name()));
    text::fields(&[
        ("Calendar", calendar.name.clone()),
        ("Description", calendar.description.clone()),
        ("Zone", text::zone(&calendar.time_zone).into()),
        ("Used by", text::count(found.jobs, "job")),
        ("Holidays", in_lines(&calendar.holidays)),
        ("Annual", in_lines(&calendar.annual)),
        ("Weekly", text::weekdays(calendar.weekly())),
        ("Monthly", monthly.join(", ")),
        ("Daily", text::given(calendar.daily.as_ref().map(daily))),
        ("Cron", calendar.cron.clone()),
        ("Dialect", text::given(dialect)),
    ])
}

/// What a calendar excludes, in a few words.
pub fn summary(calendar: &proto::Calendar) -> String {
    let count = |count, noun| text::given((count > 0).then(|| text::count(count as u64, noun)));
    let mut parts = vec![
        count(calendar.holidays.len(), "holiday"),
        count(calendar.annual.len(), "annual day"),
        count(calendar.monthly.len(), "monthly day"),
        text::weekdays(calendar.weekly()),
        text::given(calendar.daily.as_ref().map(daily)),
        text::given((!calendar.cron.is_empty()).then(|| format!("cron {}", calendar.cron))),
    ];
    parts.retain(|part| !part.is_empty());
    if parts.is_empty() { "nothing".into() } else { parts.join("; ") }
}

pub fn warning(calendar: &proto::Calendar, answer: &proto::SetCalendarResponse) -> Option<String> {
    let triggers = text::count(answer.triggers_without_slots, "trigger");
    (answer.triggers_without_slots > 0).then(|| {
        format!("Warning: the calendar {} leaves {triggers} with no slot ahead", calendar.name)
    })
}

fn daily(range: &proto::DailyRange) -> String {
    format!("{}{}-{}", if range.invert { "all but " } else { "" }, range.from, range.to)
}
