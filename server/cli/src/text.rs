//! The API's values as text for people.

use std::io::{self, Write};

use belfry_client::{
    Payload,
    proto::{self, trigger::Schedule},
};
use belfry_runner::harmless;
use comfy_table::{Table, presets};
use jiff::{Timestamp, tz::TimeZone};

pub const NOTHING: &str = "-";

/// Writes `text` and a newline to standard output. Unlike `println!`, it cannot panic.
pub fn print(text: &str) -> io::Result<()> {
    writeln!(io::stdout(), "{}", harmless_lines(text))
}

pub fn harmless_lines(text: &str) -> String {
    text.lines().map(harmless).collect::<Vec<_>>().join("\n")
}

/// Aligned columns, with one line to a row.
pub fn table<const N: usize>(
    header: [&str; N],
    rows: impl IntoIterator<Item = [String; N]>,
) -> String {
    let mut table = Table::new();
    table.load_style(presets::NOTHING).set_header(header);
    for row in rows {
        table.add_row(row.map(|cell| harmless(&cell).replace('\t', " ")));
    }
    table.column_iter_mut().for_each(|column| _ = column.set_padding((0, 2)));
    table.trim_fmt()
}

/// A name and its value on each line, leaving out empty values.
pub fn fields(fields: &[(&str, String)]) -> String {
    let given = fields.iter().filter(|(_, value)| !value.is_empty());
    let lines = given.map(|(name, value)| {
        format!("{name:<13}{}", value.trim_end().replace('\n', "\n             "))
    });
    lines.collect::<Vec<_>>().join("\n")
}

/// An enum's name in lower case, such as `no_worker`.
pub fn word(name: &str) -> String {
    name.to_lowercase()
}

/// In this machine's zone, to the second.
pub fn time(time: Option<belfry_proto::Timestamp>) -> Option<String> {
    let time = time.and_then(|time| Timestamp::new(time.seconds, time.nanos).ok())?;
    Some(time.to_zoned_datetime(TimeZone::system()).strftime("%F %T %Z").to_string())
}

pub fn time_cell(value: Option<belfry_proto::Timestamp>) -> String {
    time(value).unwrap_or_else(|| NOTHING.into())
}

pub fn duration(duration: Option<belfry_proto::Duration>) -> String {
    let duration = duration.and_then(|duration| duration.try_into().ok());
    duration.map(|duration| humantime::format_duration(duration).to_string()).unwrap_or_default()
}

/// The first line of `text`, cut to `width` characters.
pub fn brief(text: &str, width: usize) -> String {
    let start: String = text.lines().next().unwrap_or_default().chars().take(width).collect();
    if start.len() < text.trim_end().len() { start + "..." } else { start }
}

pub fn payload(payload: Option<&Payload>) -> String {
    let bytes = payload.map_or(&[][..], Payload::as_bytes);
    str::from_utf8(bytes).map_or_else(|_| format!("({} bytes, not text)", bytes.len()), Into::into)
}

pub fn count(count: u64, noun: &str) -> String {
    format!("{count} {noun}{}", if count == 1 { "" } else { "s" })
}

pub fn schedule(trigger: &proto::Trigger) -> String {
    match &trigger.schedule {
        Some(Schedule::Cron(cron)) => {
            let zone = if cron.time_zone.is_empty() { "UTC" } else { &cron.time_zone };
            format!("cron {} ({zone})", cron.expression)
        }
        Some(Schedule::Interval(interval)) => format!("every {}", duration(interval.every)),
        Some(Schedule::FixedDelay(fixed)) => format!("{} after each run", duration(fixed.delay)),
        Some(Schedule::Once(once)) => format!("at {}", time_cell(once.time)),
        None => NOTHING.into(),
    }
}

pub fn schedules(job: &proto::Job) -> String {
    match &job.triggers[..] {
        [] => "on request".into(),
        [only] => schedule(only),
        [first, rest @ ..] => format!("{} and {} more", schedule(first), rest.len()),
    }
}

/// When a job fires next, or why it does not.
pub fn next(status: &proto::JobStatus) -> String {
    let times = status.triggers.iter().filter_map(|trigger| trigger.next_time);
    match time(times.min_by_key(|time| (time.seconds, time.nanos))) {
        _ if status.triggers.iter().any(|trigger| !trigger.error.is_empty()) => "in error".into(),
        Some(time) => time,
        None if status.paused => "paused".into(),
        None if status.waiting > 0 => "now".into(),
        None => NOTHING.into(),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_cell_cannot_steer_the_terminal_or_forge_a_row() {
        let shown = table(["A", "B"], [["x\ny".into(), "\x1b[2J".into()]]);
        assert_eq!(shown, "A     B\nx\\ny  \\u{1b}[2J");
    }
}
