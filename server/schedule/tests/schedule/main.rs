//! Tests of the public API.

mod brute_force;
mod calendars;
mod daylight_saving;
mod describe;
mod dialects;
mod errors;
mod extremes;
mod manual;
mod model;
mod timing;
mod trigger_vectors;
mod vectors;

use std::time::Duration;

use belfry_schedule::{Cron, CronError, Dialect, Schedule, Timing};
use jiff::Timestamp;
use jiff::tz::{TimeZone, TimeZoneDatabase};
use proptest::test_runner::{Config, RngSeed};

const DIALECTS: [Option<Dialect>; 4] =
    [None, Some(Dialect::Quartz), Some(Dialect::Spring), Some(Dialect::Unix)];

fn at(time: &str) -> Timestamp {
    time.parse().unwrap()
}

/// From the bundled database, so that no test depends on the machine's.
fn zone(name: &str) -> TimeZone {
    TimeZoneDatabase::bundled().get(name).unwrap()
}

fn dialect(name: &str) -> Dialect {
    DIALECTS
        .into_iter()
        .flatten()
        .find(|dialect| dialect.to_string().eq_ignore_ascii_case(name))
        .unwrap()
}

fn parse(expression: &str, dialect: impl Into<Option<Dialect>>) -> Result<Cron, CronError> {
    Cron::parse(expression, dialect.into(), TimeZone::UTC)
}

fn cron_in(expression: &str, zone_name: &str) -> Cron {
    Cron::parse(expression, None, zone(zone_name)).unwrap()
}

fn slots(cron: &Cron, after: Timestamp) -> impl Iterator<Item = Timestamp> {
    std::iter::successors(cron.next_after(after), |slot| cron.next_after(*slot))
}

/// With no end, jitter or calendars.
fn plain(schedule: &Schedule, start: Timestamp) -> Timing<'_> {
    Timing { schedule, start, end: None, offset: Duration::ZERO, calendars: &[] }
}

fn upcoming(timing: Timing, after: Timestamp) -> impl Iterator<Item = Timestamp> {
    std::iter::successors(timing.next_after(after), move |slot| timing.next_after(*slot))
}

#[track_caller]
fn assert_slots(cron: &Cron, after: &str, expected: &[&str]) {
    let found: Vec<_> = slots(cron, at(after)).take(expected.len()).collect();
    assert_eq!(found, expected.iter().map(|time| at(time)).collect::<Vec<_>>());
}

fn seeded(cases: u32) -> Config {
    Config { cases, rng_seed: RngSeed::Fixed(7470), failure_persistence: None, ..Config::default() }
}
