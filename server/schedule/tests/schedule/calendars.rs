//! Calendars that exclude everything, or nearly.

use std::time::Duration;

use belfry_schedule::{Calendar, Exclusions, Schedule, Timing};
use jiff::civil::{Weekday, date};
use jiff::{Timestamp, ToSpan};

use crate::{at, cron_in, plain, zone};

const BERLIN: &str = "Europe/Berlin";
const NOW: &str = "2027-01-02T10:00Z";
const EVEN: &str = "0/2 * * * * ?";
const ODD: &str = "1/2 * * * * ?";

fn excluding(expression: &str) -> Calendar {
    let cron = Some(cron_in(expression, BERLIN));
    Calendar::new(zone(BERLIN), Exclusions { cron, ..Exclusions::default() })
}

fn every(millis: u64) -> Schedule {
    Schedule::Interval(Duration::from_millis(millis))
}

fn cron(expression: &str) -> Schedule {
    Schedule::Cron(cron_in(expression, BERLIN))
}

fn next(schedule: &Schedule, calendars: &[Calendar]) -> Option<Timestamp> {
    Timing { calendars, ..plain(schedule, at(NOW)) }.next_after(at(NOW))
}

#[test]
fn a_trigger_whose_slots_are_all_excluded_has_none() {
    let cases: [(Schedule, &[&str]); _] = [
        (every(10), &["* * * * * ?"]),
        (every(10), &["* * * * *"]),
        (every(10), &[EVEN, ODD]),
        (every(1_001), &[EVEN, ODD]),
        (every(86_400_000), &["* * 11,12 * * ?"]),
        (cron(EVEN), &[EVEN]),
        (cron("0 0 9 ? * MON-FRI"), &["* * * ? * MON-FRI"]),
    ];
    for (schedule, excluded) in cases {
        let calendars: Vec<_> = excluded.iter().copied().map(excluding).collect();
        assert_eq!(next(&schedule, &calendars), None, "{excluded:?}");
    }
}

#[test]
fn an_excluding_cron_does_not_run_out_in_2100() {
    assert!(excluding("* * * * * ?").excludes(at("2150-01-01T00:00Z")));
    assert!(!excluding("* * * * * ? 2027-2099").excludes(at("2150-01-01T00:00Z")));
}

#[test]
fn a_leap_day_is_found_even_on_one_weekday_and_among_alternating_seconds() {
    let mut calendars =
        vec![excluding("* * * 1-28,30,31 * *"), excluding("* * * * 1,3-12 *"), excluding(EVEN)];
    assert_eq!(next(&every(10), &calendars), Some(at("2028-02-29T00:00:01+01:00")));
    let weekly = Weekday::Monday.cycle_forward().take(6).collect();
    calendars.push(Calendar::new(zone(BERLIN), Exclusions { weekly, ..Exclusions::default() }));
    assert_eq!(next(&cron("1 0 9 * * ?"), &calendars), Some(at("2032-02-29T09:00:01+01:00")));
}

#[test]
fn days_that_yield_nothing_do_not_hide_one_that_differs() {
    let leap_day = Some(at("2028-02-29T00:00+01:00"));
    let others = [excluding("0/2 * * 1-28,30,31 * *"), excluding("0/2 * * * 1,3-12 *")];
    for schedule in [cron(EVEN), every(2_000)] {
        assert_eq!(next(&schedule, &others), leap_day);
    }
    // In summer, the clock shows these slots an hour later.
    let even_winter_hours = [excluding("0 0 1/2 * * ?")];
    assert_eq!(next(&every(7_200_000), &even_winter_hours), Some(at("2027-03-28T02:00Z")));
}

#[test]
fn the_longest_list_of_holidays_is_crossed() {
    let holidays: Vec<_> = date(2027, 1, 2).series(1.day()).take(10_000).collect();
    let after = holidays[9_999].tomorrow().unwrap().to_datetime(jiff::civil::Time::midnight());
    let calendar = Calendar::new(zone(BERLIN), Exclusions { holidays, ..Exclusions::default() });
    assert_eq!(next(&every(10), &[calendar]), zone(BERLIN).to_timestamp(after).ok());
}

#[test]
fn a_fixed_delay_goes_on_until_it_is_allowed_or_the_trigger_ends() {
    let (schedule, calendars) = (every(10), [excluding("* 0-11 * * *")]);
    let timing = Timing { calendars: &calendars, ..plain(&schedule, at(NOW)) };
    let noon = at("2027-01-02T12:00+01:00");
    assert_eq!(timing.first_allowed(at("2027-01-02T10:00:00.5Z")), Some(noon));
    assert_eq!(Timing { end: Some(noon), ..timing }.first_allowed(at(NOW)), None);
}

#[test]
fn calendars_are_equal_when_they_exclude_the_same() {
    let monthly =
        |monthly| Calendar::new(zone(BERLIN), Exclusions { monthly, ..Default::default() });
    assert_eq!(monthly(vec![3, 1, 3]), monthly(vec![1, 3]));
    assert_ne!(excluding("0 9 * * *"), excluding("0 0 9 * * *"));
}
