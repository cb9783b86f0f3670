//! The API's values as text for people.

mod schedule;

use std::{
    collections::BTreeMap,
    io::{self, IsTerminal, Write},
    time::Duration,
};

use belfry_client::{Payload, proto};
use belfry_runner::harmless;
use comfy_table::{Table, presets};
use jiff::{Timestamp, tz::TimeZone};

pub use self::schedule::{next, schedule_in_full, schedules, slots, weekdays, zone};

pub const NOTHING: &str = "-";

/// Writes `text` and a newline to standard output. Unlike `println!`, it cannot panic.
pub fn print(text: &str) -> io::Result<()> {
    writeln!(io::stdout(), "{}", harmless_lines(text))
}

/// Like [`print()`], for text that must not pass for several lines.
pub fn print_line(text: &str) -> io::Result<()> {
    writeln!(io::stdout(), "{}", harmless(text))
}

/// A program gets the exact bytes, and a terminal harmless text.
pub fn print_exact(data: &Payload) -> io::Result<()> {
    let mut stdout = io::stdout();
    if stdout.is_terminal() {
        return print(&payload(Some(data)));
    }
    stdout.write_all(data.as_bytes())?;
    stdout.flush()
}

/// Writes to standard error, which leaves standard output to the answer.
pub fn remark(text: &str) {
    let _ = writeln!(io::stderr(), "{}", harmless_lines(text));
}

fn harmless_lines(text: &str) -> String {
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

/// Like [`table`], and nothing at all if there are no rows.
pub fn table_if_any<const N: usize>(
    header: [&str; N],
    rows: impl IntoIterator<Item = [String; N]>,
) -> String {
    let mut rows = rows.into_iter().peekable();
    if rows.peek().is_some() { table(header, rows) } else { String::new() }
}

/// Those that are not empty, with a blank line between them.
pub fn sections(sections: impl IntoIterator<Item = String>) -> String {
    sections.into_iter().filter(|section| !section.is_empty()).collect::<Vec<_>>().join("\n\n")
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

/// An empty cell would shift the columns for `awk`.
pub fn cell(text: String) -> String {
    if text.is_empty() { NOTHING.into() } else { text }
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

/// Nothing for `None`, so that [`fields`] leaves it out.
pub fn given(value: Option<impl ToString>) -> String {
    value.map(|value| value.to_string()).unwrap_or_default()
}

pub fn nonzero(number: impl Into<i64>) -> String {
    given(Some(number.into()).filter(|&number| number != 0))
}

pub fn labels(labels: &BTreeMap<String, String>) -> String {
    labels.iter().map(|(key, value)| format!("{key}={value}")).collect::<Vec<_>>().join(", ")
}

pub fn paused(note: &str) -> String {
    if note.is_empty() { "paused".into() } else { format!("paused: {}", brief(note, 200)) }
}

pub fn progress(progress: &proto::Progress) -> String {
    format!("{}% {}", progress.percent.floor(), progress.message).trim_end().into()
}

/// Such as `back by 1h`, to the second.
pub fn clock_step(step: belfry_proto::Duration) -> String {
    let seconds = step.seconds as f64 + f64::from(step.nanos) / 1e9;
    let length = humantime::format_duration(Duration::from_secs(seconds.abs().round() as u64));
    format!("{} by {length}", if seconds < 0.0 { "back" } else { "ahead" })
}

pub fn release_advice(run: &str, options: &str) -> String {
    format!(
        "Once you are sure that it has stopped: belfry run release {run}{options} [--run-again]"
    )
}

/// A name as it must be typed into a shell.
pub fn shell_word(name: &str) -> String {
    let plain = name.chars().all(|c| c.is_alphanumeric() || "-_./:".contains(c));
    if plain { name.into() } else { format!("'{}'", name.replace('\'', r"'\''")) }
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
