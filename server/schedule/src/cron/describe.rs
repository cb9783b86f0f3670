//! A pattern in plain English.

use super::clock::Clock;
use super::days::{Dates, Days, Weekdays, bits};
use super::field::YEAR;
use super::pattern::Pattern;
use crate::words::{WEEKDAYS, every, list, runs, time_of_day, week};

const MONTHS: [&str; 12] = [
    "January",
    "February",
    "March",
    "April",
    "May",
    "June",
    "July",
    "August",
    "September",
    "October",
    "November",
    "December",
];
const OCCURRENCES: [&str; 6] = ["first", "second", "third", "fourth", "fifth", "last"];
const EVERY_DATE: u32 = (1 << 31) - 1;

/// More times of day than this read better as a rule.
const MAX_LISTED_TIMES: usize = 6;

pub(super) fn describe(pattern: &Pattern) -> String {
    let Pattern { clock, days, .. } = pattern;
    let [seconds, minutes, hours] = [clock.seconds, clock.minutes, clock.hours].map(values);
    let listed = listed_times(&seconds, &minutes, &hours);
    let months = (clock.months.count_ones() < 12)
        .then(|| list(&runs(&values(clock.months), |month| MONTHS[month as usize].into())));
    let days = match days_of(days, months.as_deref()) {
        None if listed.is_some() => Some("every day".into()),
        days => days,
    };
    let times = listed.unwrap_or_else(|| repeating_times(&seconds, &minutes, &hours));
    [Some(times), days, years(clock)].into_iter().flatten().collect::<Vec<_>>().join(" ")
}

fn values(set: u64) -> Vec<u32> {
    bits(set).collect()
}

/// "At 09:00 and 17:30".
fn listed_times(seconds: &[u32], minutes: &[u32], hours: &[u32]) -> Option<String> {
    if seconds.len() * minutes.len() * hours.len() > MAX_LISTED_TIMES {
        return None;
    }
    let times: Vec<_> = (hours.iter())
        .flat_map(|hour| minutes.iter().map(move |minute| hour * 60 + minute))
        .flat_map(|minute| seconds.iter().map(move |second| minute * 60 + second))
        .map(|second| time_of_day(second.into()))
        .collect();
    Some(format!("At {}", list(&times)))
}

/// "Every 15 minutes from 09:00 to 17:45", "At minute 5 of every hour".
fn repeating_times(seconds: &[u32], minutes: &[u32], hours: &[u32]) -> String {
    let (second_step, minute_step) = (step(seconds, 60), step(minutes, 60));
    let first = minutes[0] * 60 + seconds[0];
    let last = minutes[minutes.len() - 1] * 60 + seconds[seconds.len() - 1];
    let spans = || {
        let at = |hour: u32, second: u32| time_of_day((hour * 3_600 + second).into());
        let span = |run: &[u32]| match (at(run[0], first), at(run[run.len() - 1], last)) {
            (from, to) if from == to => format!("at {from}"),
            (from, to) => format!("from {from} to {to}"),
        };
        list(&hours.chunk_by(|a, b| a + 1 == *b).map(span).collect::<Vec<_>>())
    };
    let rate = match (seconds, minutes, second_step, minute_step) {
        ([0], [0], ..) => match step(hours, 24) {
            Some(step) => return format!("Every {}", every(step.into(), "hour")),
            None if hours.windows(2).any(|pair| pair[0] + 1 == pair[1]) => Some("hour".into()),
            None => None,
        },
        ([0], _, _, Some(step)) => Some(every(step.into(), "minute")),
        (_, _, Some(step), Some(1)) => Some(every(step.into(), "second")),
        _ => None,
    };
    match rate {
        Some(rate) if hours.len() == 24 => return format!("Every {rate}"),
        Some(rate) => return format!("Every {rate} {}", spans()),
        None => {}
    }
    let mut parts = Vec::new();
    if seconds != [0] {
        parts.push(numbered(seconds, 60, "second"));
    }
    parts.push(numbered(minutes, 60, "minute"));
    if hours.len() < 24 || minute_step.is_none() {
        parts.push(numbered(hours, 24, "hour"));
    }
    let text = parts.join(" of ");
    text.strip_prefix("every").map_or_else(|| format!("At {text}"), |rest| format!("Every{rest}"))
}

/// The distance between values that start at 0 and stay evenly spaced as the field wraps round.
fn step(values: &[u32], size: u32) -> Option<u32> {
    let step = *values.get(1)?;
    (size.is_multiple_of(step) && values.iter().copied().eq((0..size).step_by(step as usize)))
        .then_some(step)
}

/// "every minute", "every 5th minute", "minutes 1 and 10 to 20".
fn numbered(values: &[u32], size: u32, unit: &str) -> String {
    match step(values, size) {
        Some(1) => format!("every {unit}"),
        Some(step) if values.len() > 2 => format!("every {} {unit}", ordinal(step)),
        _ => {
            let plural = if values.len() == 1 { "" } else { "s" };
            format!("{unit}{plural} {}", list(&runs(values, |value| value.to_string())))
        }
    }
}

/// The days and months, unless they are all.
fn days_of(days: &Days, months: Option<&str>) -> Option<String> {
    let every_date = days.exact.from_start == EVERY_DATE;
    let every_weekday = (0..7).all(|day| days.weekdays.occurrences(day) == Weekdays::EVERY);
    let in_months = months.map(|months| format!(" in {months}")).unwrap_or_default();
    let of_months = months.unwrap_or("the month");
    if (every_date && every_weekday) || (days.either && (every_date || every_weekday)) {
        return months.map(|_| format!("every day{in_months}"));
    }
    let dates = format!("{} of {of_months}", dates(days));
    let weekdays = weekdays(days.weekdays, &in_months, of_months);
    let mut text = match (every_date, every_weekday, days.either) {
        (true, ..) => return Some(format!("on {weekdays}")),
        (_, true, _) => format!("on {dates}"),
        (.., true) => format!("on {dates}, and also on {weekdays}"),
        (.., false) => format!("on {dates}, but only on {weekdays}"),
    };
    if days.skips_final_sunday && days.nearest_workday.from_start >> 27 != 0 {
        text.push_str(", with no workday standing in for a Sunday that ends the month");
    }
    Some(text)
}

/// "the 1st, the 15th and the last day".
fn dates(days: &Days) -> String {
    let from_start = |day| format!("the {}", ordinal(day + 1));
    let from_end = |back: u32| match back {
        0 => "the last day".to_owned(),
        _ => format!("the {}-to-last day", ordinal(back + 1)),
    };
    let Dates { from_start: nearest, from_end: nearest_end } = days.nearest_workday;
    let mut parts = runs(&values(days.exact.from_start.into()), from_start);
    parts.extend(bits(days.exact.from_end.into()).map(from_end));
    let targets =
        bits(nearest.into()).map(from_start).chain(bits((nearest_end & !1).into()).map(from_end));
    parts.extend(targets.map(|day| format!("the workday nearest {day}")));
    parts.extend((nearest_end & 1 == 1).then(|| "the last workday".to_owned()));
    list(&parts)
}

/// "Mondays to Fridays", "the third Friday of the month".
fn weekdays(weekdays: Weekdays, in_months: &str, of_months: &str) -> String {
    let mut weekly = 0;
    let mut monthly = Vec::new();
    for (day, name) in (0..).zip(WEEKDAYS) {
        match weekdays.occurrences(day + 1) {
            Weekdays::EVERY => weekly |= 1 << day,
            some => monthly.extend(
                bits(some.into()).map(|nth| format!("the {} {name}", OCCURRENCES[nth as usize])),
            ),
        }
    }
    let weekly = (weekly != 0).then(|| format!("{}{in_months}", week(weekly, "s")));
    let monthly = (!monthly.is_empty()).then(|| format!("{} of {of_months}", list(&monthly)));
    list(&[weekly, monthly].into_iter().flatten().collect::<Vec<_>>())
}

fn years(clock: &Clock) -> Option<String> {
    let years: Vec<_> = (YEAR.min..=YEAR.max).filter(|year| clock.names_year(*year)).collect();
    (clock.years != Clock::EVERY_YEAR)
        .then(|| format!("in {}", list(&runs(&years, |year| year.to_string()))))
}

fn ordinal(number: u32) -> String {
    let ending = match (number / 10, number % 10) {
        (1, _) | (_, 0 | 4..) => "th",
        (_, 1) => "st",
        (_, 2) => "nd",
        (_, 3) => "rd",
    };
    format!("{number}{ending}")
}
