//! Compares the search with one that shares no code with it, and simply watches the clock.

use std::collections::BTreeSet;

use belfry_schedule::{Cron, Dialect};
use jiff::civil::{Date, DateTime, Weekday};
use jiff::tz::TimeZone;
use jiff::{SignedDuration, Timestamp, ToSpan};
use proptest::prelude::*;
use proptest::sample::select;

use crate::{at, parse, seeded, slots, zone};

const MINUTE: SignedDuration = SignedDuration::from_mins(1);

/// Each with a date after which its changes are odd: by half an hour, two hours or a whole day, at
/// midnight or 02:45, or beyond the database's table.
const ZONES: [(&str, &str); 10] = [
    ("Australia/Lord_Howe", "2026"),
    ("Pacific/Chatham", "2026"),
    ("Pacific/Apia", "2011"),
    ("Pacific/Kwajalein", "1993"),
    ("America/Sao_Paulo", "2017"),
    ("America/St_Johns", "2006"),
    ("America/Havana", "2026"),
    ("Antarctica/Troll", "2026"),
    ("Africa/Casablanca", "2024"),
    ("Europe/Dublin", "2090"),
];

/// A field's text, and the values that it stands for.
#[derive(Clone, Debug)]
struct Field(String, BTreeSet<i8>);

fn field(min: i8, max: i8, likely: &'static [i8]) -> impl Strategy<Value = Field> {
    let list = prop::collection::btree_set(prop_oneof![select(likely), min..=max], 1..5)
        .prop_map(|set| Field(set.iter().map(i8::to_string).collect::<Vec<_>>().join(","), set));
    let step = (1..5_usize)
        .prop_map(move |step| Field(format!("*/{step}"), (min..=max).step_by(step).collect()));
    prop_oneof![4 => list, 1 => step, 1 => Just(Field(format!("{min}-{max}"), (min..=max).collect()))]
}

fn clock_change() -> impl Strategy<Value = (TimeZone, Timestamp)> {
    (select(&ZONES[..]), 0..4_usize).prop_map(|((name, year), nth)| {
        let zone = zone(name);
        let change = zone
            .following(at(&format!("{year}-01-01T00:00Z")))
            .take(nth + 1)
            .last()
            .unwrap()
            .timestamp();
        (zone, change)
    })
}

/// Reads the clock once a minute and applies the daylight-saving rule to the letter.
fn watch(
    zone: &TimeZone,
    span: [Timestamp; 2],
    elapsed: bool,
    matches: impl Fn(DateTime) -> bool,
) -> Vec<Timestamp> {
    let mut latest_reading = zone.to_datetime(span[0]);
    let minutes = span[0].series(1.minute()).skip(1).take_while(|now| *now <= span[1]);
    minutes
        .filter(|now| {
            let reading = zone.to_datetime(*now);
            let mut newly_reached = false;
            while latest_reading < reading {
                latest_reading += MINUTE;
                newly_reached |= matches(latest_reading);
            }
            if elapsed { matches(reading) } else { newly_reached }
        })
        .collect()
}

/// A pair of Quartz day fields.
#[derive(Clone, Copy, Debug)]
enum DayRule {
    Date(i8),
    BeforeLast(i8),
    Workday(i8),
    WorkdayBeforeLast(i8),
    Nth(i8, i8),
    Last(i8),
}

impl DayRule {
    fn fields(self) -> (String, String) {
        match self {
            Self::Date(day) => (day.to_string(), "?".into()),
            Self::BeforeLast(back) => (format!("L-{back}"), "?".into()),
            Self::Workday(day) => (format!("{day}W"), "?".into()),
            Self::WorkdayBeforeLast(back) => (format!("L-{back}W"), "?".into()),
            Self::Nth(weekday, nth) => ("?".into(), format!("{weekday}#{nth}")),
            Self::Last(weekday) => ("?".into(), format!("{weekday}L")),
        }
    }

    fn in_month(self, first: Date) -> Option<Date> {
        let length = first.days_in_month();
        let date = |day| Date::new(first.year(), first.month(), day).ok();
        let nearest_workday = |target: i8| {
            date(target)?;
            let workdays = (1..=length)
                .filter_map(date)
                .filter(|day| day.weekday().to_monday_one_offset() <= 5);
            workdays.min_by_key(|day| (day.day() - target).abs())
        };
        let nth = |nth, weekday| {
            first.nth_weekday_of_month(nth, Weekday::from_sunday_one_offset(weekday).unwrap()).ok()
        };
        match self {
            Self::Date(day) => date(day),
            Self::BeforeLast(back) => date(length - back),
            Self::Workday(day) => nearest_workday(day),
            Self::WorkdayBeforeLast(back) => nearest_workday(length - back),
            Self::Nth(weekday, n) => nth(n, weekday),
            Self::Last(weekday) => nth(-1, weekday),
        }
    }
}

proptest! {
    #![proptest_config(seeded(400))]

    #[test]
    fn slots_match_a_watched_clock_across_odd_changes(
        (zone, change) in clock_change(),
        minutes in field(0, 59, &[0, 1, 15, 30, 45, 59]),
        hours in field(0, 23, &[0, 1, 2, 3, 23]),
        weekdays in field(0, 6, &[0, 5, 6]),
        probes in prop::collection::vec(prop_oneof![-2..2_i64, -8_000..8_000_i64], 20),
    ) {
        let cron = Cron::parse(&format!("{} {} * * {}", minutes.0, hours.0, weekdays.0), None, zone.clone()).unwrap();
        let elapsed = minutes.0.starts_with('*') || hours.0.starts_with('*');
        let span = [change - 60.hours(), change + 30.hours()];
        let expected = watch(&zone, span, elapsed, |reading| {
            minutes.1.contains(&reading.minute())
                && hours.1.contains(&reading.hour())
                && weekdays.1.contains(&reading.weekday().to_sunday_zero_offset())
        });
        let found: Vec<_> = slots(&cron, span[0]).take_while(|slot| *slot <= span[1]).take(10_000).collect();
        prop_assert!(found.is_sorted_by(|a, b| a < b));
        prop_assert_eq!(&found, &expected);
        for after in probes.into_iter().map(|seconds| change + seconds.seconds()) {
            let next = cron.next_after(after).filter(|slot| *slot <= span[1]);
            prop_assert_eq!(next, expected.iter().copied().find(|slot| *slot > after));
        }
    }

    #[test]
    fn a_slot_is_the_same_from_years_away_as_from_nearby(
        (zone, change) in clock_change(),
        minutes in field(0, 59, &[0, 30]),
        hours in field(0, 23, &[0, 1, 2, 23]),
        days_before in 3..5_000_i64,
    ) {
        let date = zone.to_datetime(change).date();
        let expression = format!("0 {} {} {} {} ? {}", minutes.0, hours.0, date.day(), date.month(), date.year());
        let cron = Cron::parse(&expression, None, zone).unwrap();
        prop_assert_eq!(cron.next_after(change - (days_before * 24).hours()), cron.next_after(change - 50.hours()));
    }

    #[test]
    fn day_rules_match_the_calendar(
        rule in prop_oneof![
            (1..=31_i8).prop_map(DayRule::Date),
            (0..=30_i8).prop_map(DayRule::BeforeLast),
            (1..=31_i8).prop_map(DayRule::Workday),
            (0..=30_i8).prop_map(DayRule::WorkdayBeforeLast),
            (1..=7_i8, 1..=5_i8).prop_map(|(weekday, nth)| DayRule::Nth(weekday, nth)),
            (1..=7_i8).prop_map(DayRule::Last),
        ],
        months in field(1, 12, &[2]),
        year in 1970..2100_i16,
    ) {
        let (day_of_month, day_of_week) = rule.fields();
        let cron = parse(&format!("0 0 12 {day_of_month} {} {day_of_week}", months.0), Dialect::Quartz).unwrap();
        let found = slots(&cron, at(&format!("{year}-01-01T00:00Z"))).map(|slot| TimeZone::UTC.to_datetime(slot).date());
        let firsts = (year..2100).flat_map(|year| months.1.iter().map(move |month| jiff::civil::date(year, *month, 1)));
        let expected = firsts.filter_map(|first| rule.in_month(first));
        prop_assert_eq!(found.take(100).collect::<Vec<_>>(), expected.take(100).collect::<Vec<_>>());
    }
}
