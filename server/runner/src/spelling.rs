//! Durations and times as people write them.

use std::time::Duration;

use jiff::{Span, SpanRelativeTo, Timestamp, ZonedDateTime, civil::DateTime, tz::TimeZone};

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
    let length = length.map_err(|_| refuse("; months and years vary in length, so use a cron"))?;
    length.try_into().map_err(|_| refuse(", which is negative"))
}

/// Reads an ISO 8601 time. One with no offset is on the local clock of `zone`.
pub(crate) fn time(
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
