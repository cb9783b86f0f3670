//! Every kind of schedule, with jitter and calendars, against a slow and plain model.

use std::num::NonZeroU32;
use std::time::Duration;

use belfry_schedule::{
    Calendar, CalendarInterval, Cron, DailyRange, DailyWindow, Dialect, Exclusions, Schedule,
    Timing, Unit,
};
use jiff::civil::{DateTime, Time, Weekday};
use jiff::tz::TimeZone;
use jiff::{SignedDuration, Timestamp, ToSpan};
use proptest::prelude::*;
use proptest::sample::{select, subsequence};

use crate::{at, plain, seeded, slots, upcoming, zone};

/// A little before a change of the clock, among them a lost day and changes at midnight.
const PLACES: [(&str, &str); 8] = [
    ("America/New_York", "2027-03-12T00:00Z"),
    ("America/New_York", "2027-11-05T00:00Z"),
    ("America/Santiago", "2025-04-04T00:00Z"),
    ("America/Santiago", "2025-09-05T00:00Z"),
    ("America/Nuuk", "2025-03-28T00:00Z"),
    ("Australia/Lord_Howe", "2025-10-02T12:00Z"),
    ("Pacific/Apia", "2011-12-28T00:00Z"),
    ("UTC", "2028-02-26T00:00Z"),
];

const SECOND: SignedDuration = SignedDuration::from_secs(1);

fn days(count: i64) -> SignedDuration {
    SignedDuration::from_hours(24 * count)
}

/// The earliest instant at which the clock shows `local` or later.
fn reached(zone: &TimeZone, local: DateTime) -> Timestamp {
    let mut time = zone.to_ambiguous_timestamp(local).earlier().unwrap();
    while zone.to_datetime(time) < local {
        time += SECOND;
    }
    time
}

#[derive(Clone, Debug)]
enum Kind {
    Interval(u64),
    Cron(String),
    Steps(u32, Unit, bool),
    Window(u32, Time, Time, Vec<Weekday>),
}

impl Kind {
    fn schedule(&self, zone: TimeZone) -> Schedule {
        let positive = |every| NonZeroU32::new(every).unwrap();
        match *self {
            Self::Interval(millis) => Schedule::Interval(Duration::from_millis(millis)),
            Self::Cron(ref text) => Schedule::Cron(Cron::parse(text, None, zone).unwrap()),
            Self::Steps(every, unit, skip) => {
                Schedule::CalendarInterval(CalendarInterval::new(positive(every), unit, zone, skip))
            }
            Self::Window(every, from, to, ref days) => {
                Schedule::DailyWindow(DailyWindow::new(positive(every), from, to, days, zone))
            }
        }
    }

    /// The slots in `start..end`, one step at a time.
    fn listed(&self, zone: &TimeZone, start: Timestamp, end: Timestamp) -> Vec<Timestamp> {
        let grid = |first: Timestamp, millis: u64| {
            (0..).map(move |n| first + Duration::from_millis(millis * n))
        };
        let (local, cron) = (zone.to_datetime(start), self.schedule(zone.clone()));
        let all: Box<dyn Iterator<Item = Timestamp>> = match (self, &cron) {
            (_, Schedule::Cron(cron)) => Box::new(slots(cron, start - SECOND)),
            (&Self::Interval(millis), _) => Box::new(grid(start, millis)),
            (&Self::Steps(every, Unit::Hour, _), _) => {
                Box::new(grid(start, u64::from(every) * 3_600_000))
            }
            (&Self::Steps(every, unit, skip), _) => {
                let step = match (i64::from(every), unit) {
                    (every, Unit::Day) => every.days(),
                    (every, Unit::Week) => every.weeks(),
                    (every, Unit::Month) => every.months(),
                    (every, _) => every.years(),
                };
                let later = std::iter::successors(Some(local + step), move |at| Some(*at + step))
                    .map(|local| (local, reached(zone, local)))
                    .filter(move |(local, slot)| !skip || zone.to_datetime(*slot) == *local);
                Box::new([start].into_iter().chain(later.map(|(_, slot)| slot)))
            }
            (&Self::Window(every, from, to, ref days), _) => Box::new(
                ((local.date() - 2.days()).series(1.day()))
                    .filter(|date| days.is_empty() || days.contains(&date.weekday()))
                    .flat_map(move |date| {
                        let [opens, closes] =
                            [from, to].map(|at| reached(zone, date.to_datetime(at)));
                        grid(opens, u64::from(every) * 1_000).take_while(move |at| *at <= closes)
                    }),
            ),
            (Self::Cron(_), _) => unreachable!(),
        };
        let mut all: Vec<_> = all.filter(|at| *at >= start).take_while(|at| *at < end).collect();
        all.dedup();
        all
    }
}

fn excludes(zone: &TimeZone, rules: &Exclusions, time: Timestamp) -> bool {
    let local = zone.to_datetime(time).with().subsec_nanosecond(0).build().unwrap();
    let in_range = |DailyRange { from, to, invert }| {
        let (after, before) = (local.time() >= from, local.time() <= to);
        invert != if from <= to { after && before } else { after || before }
    };
    // These crons are in UTC, so they match bare readings.
    let matches = |cron: &Cron| {
        let second = if cron.dialect() == Dialect::Unix { 0 } else { local.second() };
        let reading = TimeZone::UTC.to_timestamp(local.with().second(second).build().unwrap());
        cron.next_after(reading.clone().unwrap() - SECOND) == reading.ok()
    };
    rules.holidays.contains(&local.date())
        || rules.annual.contains(&(local.month(), local.day()))
        || rules.weekly.contains(&local.weekday())
        || rules.monthly.contains(&local.day())
        || rules.daily.is_some_and(in_range)
        || rules.cron.as_ref().is_some_and(matches)
}

/// Mostly around the hours at which clocks change.
fn time_of_day() -> impl Strategy<Value = Time> {
    (select(&[0, 1, 2, 3, 12, 23]), select(&[0, 15, 30, 59]), select(&[0, 0, 59]))
        .prop_map(|(hour, minute, second)| Time::constant(hour, minute, second, 0))
}

fn weekdays() -> impl Strategy<Value = Vec<Weekday>> {
    subsequence(Weekday::Monday.cycle_forward().take(7).collect::<Vec<_>>(), 0..4)
}

fn kind() -> impl Strategy<Value = Kind> {
    let every = select(&[600, 1_799, 3_600, 18_000, 86_400]);
    prop_oneof![
        select(&[600_000, 420_500, 3_600_000, 86_400_000]).prop_map(Kind::Interval),
        r"(0|7,30) (\*/20|0|30|5,59) (\*|0-23|2|23|0,1) \? \* (\*|SAT|SUN|MON-FRI)"
            .prop_map(Kind::Cron),
        (1..3_u32, select(&[Unit::Hour, Unit::Day]), any::<bool>())
            .prop_map(|(every, unit, skip)| Kind::Steps(every, unit, skip)),
        (every, time_of_day(), time_of_day(), weekdays())
            .prop_map(|(every, a, b, days)| Kind::Window(every, a.min(b), a.max(b), days)),
    ]
}

prop_compose! {
    fn rules()(
        weekly in weekdays(),
        monthly in prop::collection::vec(1..32_i8, 0..4),
        annual in prop::collection::vec((select(&[2, 3, 4, 11]), 1..30_i8), 0..6),
        daily in prop::option::of((time_of_day(), time_of_day(), any::<bool>())),
        cron in prop::option::of(
            r"(\* |\* |0 |0/2 |0-29,59 |)(\*|\*|\*/2|0-29|0,20-59) (\*|\*|0-7|2,23) (\*|\*|1-15,L) \* (\*|\*|SAT,SUN)"
        ),
    ) -> Exclusions {
        Exclusions {
            holidays: vec![jiff::civil::date(2027, 11, 7), jiff::civil::date(2025, 9, 7)],
            annual,
            weekly,
            monthly,
            daily: daily.map(|(from, to, invert)| DailyRange { from, to, invert }),
            cron: cron.map(|text| Cron::parse(&text, None, TimeZone::UTC).unwrap()),
        }
    }
}

proptest! {
    #![proptest_config(seeded(600))]

    #[test]
    fn slots_rise_and_are_those_of_the_model_that_no_calendar_excludes(
        (name, eve) in select(&PLACES),
        kind in kind(),
        quarters in 0..300_i64,
        offset in select(&[0, 0, 250, 61_000, 90_000_000]).prop_map(Duration::from_millis),
        rules in prop::collection::vec((select(&[None, None, Some("Asia/Kathmandu")]), rules()), 0..3),
        probe in 0..900_000_i64,
    ) {
        let start = at(eve) + SignedDuration::from_mins(15 * quarters);
        let (end, probe) = (start + days(10), start + SignedDuration::from_secs(probe));
        let rules: Vec<_> = rules.into_iter().map(|(own, rules)| (zone(own.unwrap_or(name)), rules)).collect();
        let calendars: Vec<_> = rules.iter().cloned().map(|(zone, rules)| Calendar::new(zone, rules)).collect();
        let excluded = |time| rules.iter().any(|(zone, rules)| excludes(zone, rules, time));
        let moved: Vec<_> = kind.listed(&zone(name), start, end - offset).into_iter().map(|slot| slot + offset).collect();
        let expected: Vec<_> = moved.iter().copied().filter(|slot| !excluded(*slot)).collect();

        let schedule = kind.schedule(zone(name));
        let timing = Timing { schedule: &schedule, start, end: Some(end), offset, calendars: &calendars };
        let found: Vec<_> = upcoming(timing, Timestamp::MIN).collect();
        prop_assert!(found.is_sorted_by(|a, b| a < b));
        prop_assert_eq!(&found, &expected);
        let (before, after) = expected.split_at(expected.partition_point(|slot| *slot <= probe));
        prop_assert_eq!(timing.next_after(probe), after.first().copied());
        prop_assert_eq!(timing.last_until(start, probe), before.last().copied());
        prop_assert_eq!(timing.count(start, probe, u64::MAX).slots, before.len() as u64);
        prop_assert_eq!(calendars.iter().any(|calendar| calendar.excludes(probe)), excluded(probe));
        if let Some(allowed) = timing.first_allowed(probe) {
            prop_assert!(!excluded(allowed) && (allowed == probe || excluded(allowed - SECOND)));
            prop_assert!(after.first().is_none_or(|slot| allowed <= *slot));
        } else {
            prop_assert!(after.is_empty());
        }
        let fifth = moved.get(4).map(|slot| *slot + Duration::from_micros(1));
        prop_assert_eq!(timing.end_of_count(start, NonZeroU32::new(5).unwrap()), fifth);
    }

    #[test]
    fn a_calendar_interval_is_where_decades_of_steps_would_take_it(
        (name, _) in select(&PLACES),
        every in select(&[1, 2, 3, 4, 5, 6, 12, 48]),
        unit in select(&[Unit::Week, Unit::Month, Unit::Month, Unit::Year]),
        skip in any::<bool>(),
        (month, back, time) in (0..60_i64, 1..30_i64, time_of_day()),
        probe in 0..30_000_i64,
    ) {
        let date = jiff::civil::date(2024, 1, 1) + month.months() - (back % 5 + back / 25 * 20).days();
        let start = reached(&zone(name), date.to_datetime(time));
        let (end, probe) = (start + days(30_000), start + days(probe));
        let kind = Kind::Steps(every, unit, skip);
        let schedule = kind.schedule(zone(name));
        let timing = Timing { end: Some(end), ..plain(&schedule, start) };
        let expected = kind.listed(&zone(name), start, end).into_iter().filter(|slot| *slot > probe);
        prop_assert!(upcoming(timing, probe).take(9).eq(expected.take(9)));

        let earlier = Timing { start: timing.before_start(start - days(900)), ..timing };
        prop_assert!(earlier.start <= start - days(900) || (earlier.start == start && date.day() > 28));
        prop_assert!(upcoming(earlier, start - SECOND).take(60).eq(upcoming(timing, start - SECOND).take(60)));
    }

    #[test]
    fn an_earlier_start_leaves_the_later_slots_alone(
        (name, eve) in select(&PLACES),
        kind in kind(),
        back in 1..900_000_i64,
    ) {
        let (schedule, start) = (kind.schedule(zone(name)), at(eve) + days(6));
        let (timing, earliest) = (plain(&schedule, start), start - SignedDuration::from_secs(back));
        let earlier = Timing { start: timing.before_start(earliest), ..timing };
        prop_assert!(earlier.start <= earliest);
        prop_assert!(upcoming(earlier, start - Duration::from_micros(1)).take(20).eq(upcoming(timing, earliest).take(20)));
    }
}
