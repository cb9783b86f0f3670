//! Cron expressions: parsing, the search for the next time, the description, and use as a calendar.
//!
//! An input is a byte for the dialect, one for the zone, four for a time, and then the expression.

use std::time::Duration;

use belfry_schedule::{Calendar, Cron, Dialect, Exclusions, Schedule, Timing};
use jiff::{SignedDuration, Timestamp, tz::TimeZone};

const DIALECTS: [Option<Dialect>; 4] =
    [None, Some(Dialect::Quartz), Some(Dialect::Spring), Some(Dialect::Unix)];
/// With clocks that change at midnight, by half an hour, by two hours and by a whole day.
const ZONES: [&str; 6] = [
    "UTC",
    "America/New_York",
    "America/Havana",
    "Australia/Lord_Howe",
    "Antarctica/Troll",
    "Pacific/Apia",
];

pub fn seeds() -> Vec<Vec<u8>> {
    let expressions = [
        "*/5 9-17 * JAN-MAR,12 mon-fri",
        "30 2 1,15 * 7",
        "@weekly",
        "0 59 2 ? * FRI",
        "0 0 12 L-3 * ? 2027-2031/2",
        "0 0 12 LW * ?",
        "5/20 0 22-2 15W * ?",
        "0 0 0 ? 2 FRI#5",
        "0 0 0 * * 5L",
    ];
    let seed = |(zone, text): (u8, &str)| [&[0, zone, 0x6b, 0, 0, 0], text.as_bytes()].concat();
    (0..).zip(expressions).map(seed).collect()
}

pub fn run(input: &[u8]) -> bool {
    let Some((&[dialect, zone, ref time @ ..], text)) = input.split_first_chunk::<6>() else {
        return false;
    };
    let zone = TimeZone::get(ZONES[usize::from(zone) % ZONES.len()]).unwrap();
    let dialect = DIALECTS[usize::from(dialect) % DIALECTS.len()];
    let text = String::from_utf8_lossy(text);
    let cron = match Cron::parse(&text, dialect, zone.clone()) {
        Ok(cron) => cron,
        Err(error) => {
            assert!(!error.to_string().is_empty());
            return false;
        }
    };
    assert_eq!(Cron::parse(&text, Some(cron.dialect()), zone.clone()).ok().as_ref(), Some(&cron));
    assert!(!Schedule::Cron(cron.clone()).describe().is_empty());

    let time = Timestamp::from_second(u32::from_be_bytes(*time).into()).unwrap();
    for after in [Timestamp::MIN, time, Timestamp::MAX] {
        let Some(next) = cron.next_after(after) else { continue };
        assert!(next > after);
        for between in
            [after + after.duration_until(next) / 2, next - SignedDuration::from_nanos(1)]
        {
            assert_eq!(cron.next_after(between), Some(next), "it depends on where a search starts");
        }
    }

    let calendar = Calendar::new(zone, Exclusions { cron: Some(cron), ..Exclusions::default() });
    let timing = Timing {
        schedule: &Schedule::Interval(Duration::from_secs(90)),
        start: time,
        end: Some(time + SignedDuration::from_hours(72)),
        offset: Duration::ZERO,
        calendars: std::slice::from_ref(&calendar),
    };
    assert!(timing.next_after(time).is_none_or(|slot| !calendar.excludes(slot)));
    true
}
