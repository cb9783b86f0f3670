//! The pieces of English that descriptions share.

use std::time::Duration;

use jiff::tz::TimeZone;

pub(crate) const WEEKDAYS: [&str; 7] =
    ["Monday", "Tuesday", "Wednesday", "Thursday", "Friday", "Saturday", "Sunday"];

pub(crate) fn in_zone(text: &str, zone: &TimeZone) -> String {
    match (zone.iana_name(), zone.to_fixed_offset()) {
        (Some(name), _) => format!("{text} ({name})"),
        (None, Ok(offset)) => format!("{text} (UTC{offset})"),
        (None, Err(_)) => format!("{text} (local time)"),
    }
}

/// "1 day", "2 days".
pub(crate) fn amount(count: u128, unit: &str) -> String {
    format!("{count} {unit}{}", if count == 1 { "" } else { "s" })
}

/// What follows "every": "day", "2 days".
pub(crate) fn every(count: u128, unit: &str) -> String {
    if count == 1 { unit.into() } else { amount(count, unit) }
}

pub(crate) fn every_duration(duration: Duration) -> String {
    let (count, unit) = in_largest_unit(duration);
    every(count, unit)
}

/// Never days, which would suggest that the local time is kept.
pub(crate) fn in_largest_unit(duration: Duration) -> (u128, &'static str) {
    let micros = duration.as_micros().max(1);
    [(3_600_000_000, "hour"), (60_000_000, "minute"), (1_000_000, "second"), (1_000, "millisecond")]
        .into_iter()
        .find(|(size, _)| micros.is_multiple_of(*size))
        .map_or((micros, "microsecond"), |(size, unit)| (micros / size, unit))
}

/// "09:00", "09:00:30".
pub(crate) fn time_of_day(second: i64) -> String {
    let minute = format!("{:02}:{:02}", second / 3_600, second / 60 % 60);
    if second % 60 == 0 { minute } else { format!("{minute}:{:02}", second % 60) }
}

/// "a", "a and b", "a, b and c".
pub(crate) fn list(items: &[String]) -> String {
    match items {
        [most @ .., last] if !most.is_empty() => format!("{} and {last}", most.join(", ")),
        _ => items.concat(),
    }
}

/// Names rising values, with three or more in a row as "a to c".
pub(crate) fn runs(values: &[u32], name: impl Fn(u32) -> String) -> Vec<String> {
    let words = |run: &[u32]| match *run {
        [first, _, .., last] => vec![format!("{} to {}", name(first), name(last))],
        _ => run.iter().map(|value| name(*value)).collect(),
    };
    values.chunk_by(|a, b| a + 1 == *b).flat_map(words).collect()
}

/// Names weekdays, each with `ending`. Bit 0 is Monday.
pub(crate) fn week(days: u8, ending: &str) -> String {
    let days: Vec<_> = (0..7).filter(|day| days >> day & 1 == 1).collect();
    list(&runs(&days, |day| format!("{}{ending}", WEEKDAYS[day as usize])))
}
