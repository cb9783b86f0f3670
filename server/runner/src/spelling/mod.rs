//! Values as people write them, in a job file or on the command line.

mod days;

use std::{num::ParseIntError, str::FromStr, time::Duration};

use base64::{Engine, prelude::BASE64_STANDARD};
use belfry_client::{
    Payload,
    proto::{RateLimit, calendar_interval::Unit},
};
use jiff::{
    Span, SpanRelativeTo, Timestamp, ZonedDateTime,
    civil::DateTime,
    tz::{Offset, TimeZone},
};

pub use self::days::{annual, date, hours, in_order, month_days, time_of_day, weekdays};

/// Reads a whole number.
pub fn number<T: FromStr<Err = ParseIntError>>(text: &str) -> Result<T, String> {
    text.trim().parse().map_err(|_| match text.trim().parse::<i128>() {
        Ok(_) => format!("{text} is out of range"),
        Err(_) => format!("expected a whole number, got {text:?}"),
    })
}

/// Reads one of the API's enums, in any letter case. `name_of` is its `as_str_name`.
pub fn choice<E: TryFrom<i32>>(text: &str, name_of: fn(&E) -> &'static str) -> Result<E, String> {
    let values = || (1..).map_while(|number| E::try_from(number).ok());
    values().find(|value| letters(name_of(value)) == letters(text)).ok_or_else(|| {
        let names: Vec<_> = values().map(|value| name_of(&value).to_lowercase()).collect();
        format!("expected one of {}, got {text:?}", names.join(", "))
    })
}

/// `word` without what varies between spellings of one name.
pub(crate) fn letters(word: &str) -> String {
    word.to_lowercase().replace(['_', '-', ' '], "")
}

/// Reads `90s`, `1h 30m`, `1.5 hours`, `2d`, `01:30:00` or `PT90S`. A day is 24 hours.
pub fn duration(text: &str) -> Result<Duration, String> {
    let text = text.trim();
    let refuse =
        |why: &str| format!("expected a duration such as 30s, 5m or 1h30m, got {text:?}{why}");
    let pairs = || text.chars().zip(text.chars().skip(1).chain([' ']));
    if text == "0" {
        return Ok(Duration::ZERO);
    }
    if text.parse::<f64>().is_ok() {
        return Err(refuse(", which has no unit"));
    }
    if pairs().any(|(this, next)| this == ',' && next.is_ascii_digit()) {
        return Err(refuse("; a comma could mark thousands or decimals"));
    }
    if !text.starts_with(['P', 'p']) && text.trim_start_matches(|c: char| !c.is_alphabetic()) == "M"
    {
        return Err(refuse("; M could be minutes or months"));
    }
    let span: Span = text.to_lowercase().parse().map_err(|_| refuse(""))?;
    let length = span.to_duration(SpanRelativeTo::days_are_24_hours());
    let uneven = "; months and years vary in length, so use a cron or a calendar_interval";
    length.map_err(|_| refuse(uneven))?.try_into().map_err(|_| refuse(", which is negative"))
}

/// Like [`duration`], as the API takes it.
pub fn api_duration(text: &str) -> Result<belfry_proto::Duration, String> {
    duration(text)?.try_into().map_err(|_| format!("{text:?} is too long"))
}

/// Reads `10/s`, `100 per minute` or `5/10s`.
pub fn rate(text: &str) -> Result<RateLimit, String> {
    let expected =
        || format!("expected a rate such as 10/s, 100 per minute or 5/10s, got {text:?}");
    let (starts, per) = text.split_once('/').or(text.split_once(" per ")).ok_or_else(expected)?;
    let per = per.trim();
    let one = if per.starts_with(char::is_alphabetic) { "1" } else { "" };
    Ok(RateLimit { starts: number(starts)?, per: Some(api_duration(&format!("{one}{per}"))?) })
}

/// Reads the step of a calendar interval: `1 month`, `2 weeks` or `3d`.
pub(crate) fn calendar_step(text: &str) -> Result<(u32, Unit), String> {
    let refuse =
        || format!("expected a number and one unit, such as 1 month or 2 weeks, got {text:?}");
    let (count, unit) = text.split_at(text.find(char::is_alphabetic).ok_or_else(refuse)?);
    let unit = match unit.trim().to_lowercase().as_str() {
        "s" | "sec" | "secs" | "second" | "seconds" => Unit::Second,
        "min" | "mins" | "minute" | "minutes" => Unit::Minute,
        "h" | "hr" | "hrs" | "hour" | "hours" => Unit::Hour,
        "d" | "day" | "days" => Unit::Day,
        "w" | "wk" | "wks" | "week" | "weeks" => Unit::Week,
        "mo" | "mos" | "month" | "months" => Unit::Month,
        "y" | "yr" | "yrs" | "year" | "years" => Unit::Year,
        "m" => return Err(format!("{}; m could be minutes or months", refuse())),
        _ => return Err(refuse()),
    };
    Ok((count.trim().parse().map_err(|_| refuse())?, unit))
}

/// Reads a payload of bytes, which may be broken into lines.
pub fn base64(text: &str) -> Result<Payload, String> {
    let bytes = BASE64_STANDARD.decode(text.replace(char::is_whitespace, ""));
    bytes.map(Payload::binary).map_err(|error| format!("expected base64: {error}"))
}

/// Reads an IANA name, in any letter case.
pub fn zone(name: &str) -> Result<TimeZone, String> {
    let known = TimeZone::get(name.trim()).ok().filter(|zone| zone.iana_name().is_some());
    known.ok_or_else(|| format!("expected an IANA name such as Asia/Shanghai or UTC, got {name:?}"))
}

/// Whether `zone` keeps to UTC from `now` on, so that leaving it unnamed can mislead nobody.
pub fn is_utc(zone: &TimeZone, now: Timestamp) -> bool {
    zone.to_offset(now) == Offset::UTC
        && zone.following(now).take(2).all(|change| change.offset() == Offset::UTC)
}

/// `time` as the API takes it.
pub fn api_time(time: Timestamp) -> belfry_proto::Timestamp {
    belfry_proto::Timestamp { seconds: time.as_second(), nanos: time.subsec_nanosecond() }
        .normalized()
}

/// Reads an ISO 8601 time. One with no offset is on the local clock of `zone`.
pub fn time(
    text: &str,
    zone: impl FnOnce() -> Result<TimeZone, String>,
) -> Result<Timestamp, String> {
    let refuse = |_| {
        format!("expected a time such as 2027-03-01T09:00:00Z or 2027-03-01 09:00, got {text:?}")
    };
    let tidy = text.trim().replace(" UTC", "Z").replace(" Z", "Z");
    let tidy = tidy.replace(" +", "+").replace(" -", "-");
    if tidy.contains('[') {
        return tidy.parse().map(|time: ZonedDateTime| time.timestamp()).map_err(refuse);
    }
    if let Ok(time) = tidy.parse() {
        return Ok(time);
    }
    let local: DateTime = tidy.parse().map_err(refuse)?;
    let candidates = zone()?.to_ambiguous_timestamp(local);
    if candidates.is_ambiguous() {
        return Err(format!("a change of the clocks skips or repeats {text:?}; add its offset"));
    }
    candidates.unambiguous().map_err(refuse)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn spellings_of_one_duration_agree() {
        for text in ["90m", "1h30m", "1h 30m", "1H30M", "1.5h", "90 Minutes", "01:30:00", "PT90M"] {
            assert_eq!(duration(text), Ok(Duration::from_secs(5400)), "{text}");
        }
        assert_eq!(duration("1w 1d"), Ok(Duration::from_secs(8 * 86_400)));
        assert_eq!(duration("0.25s"), Ok(Duration::from_millis(250)));
    }

    #[test]
    fn a_duration_in_doubt_is_refused_with_the_cause() {
        for (text, cause) in [
            ("60", "no unit"),
            ("1,000s", "comma"),
            ("1M", "minutes or months"),
            ("1 month", "vary in length"),
            ("-5s", "negative"),
            ("1:30", "expected a duration"),
            ("99999999999999999999h", "expected a duration"),
        ] {
            assert!(duration(text).unwrap_err().contains(cause), "{text}");
        }
    }

    #[test]
    fn spellings_of_one_rate_agree() {
        let per = Some(belfry_proto::Duration { seconds: 60, nanos: 0 });
        for text in ["100/m", "100/min", "100 per Minute", "100 / 60s", "100/1m"] {
            assert_eq!(rate(text), Ok(RateLimit { starts: 100, per }), "{text}");
        }
        for text in ["100", "100/60", "100/M", "0.5/s", "100/month"] {
            assert!(rate(text).is_err(), "{text}");
        }
    }

    #[test]
    fn a_calendar_step_has_one_unit_that_is_not_in_doubt() {
        for text in ["2 months", "2mo", "2 Month"] {
            assert_eq!(calendar_step(text), Ok((2, Unit::Month)), "{text}");
        }
        for text in ["2m", "2", "month", "1.5 months", "1 month 2 days"] {
            assert!(calendar_step(text).is_err(), "{text}");
        }
    }

    #[test]
    fn spellings_of_one_time_agree() {
        for text in [
            "2027-03-01T09:00:00Z",
            "2027-03-01t09:00:00.000z",
            "2027-03-01 09:00:00 UTC",
            "2027-03-01 04:00:00 -05:00",
            "2027-03-01T17:00+0800",
            "2027-03-01T10:00[Europe/Paris]",
            "2027-03-01 17:00",
        ] {
            let read = time(text, || Ok(TimeZone::get("Asia/Shanghai").unwrap()));
            assert_eq!(read.unwrap().to_string(), "2027-03-01T09:00:00Z", "{text}");
        }
    }

    #[test]
    fn a_time_in_doubt_is_refused() {
        for text in
            ["2027-03-14 02:30", "2027-11-07 01:30", "01/03/2027", "2027-03-01T09:00[No/Where]"]
        {
            assert!(
                time(text, || Ok(TimeZone::get("America/New_York").unwrap())).is_err(),
                "{text}"
            );
        }
    }
}
