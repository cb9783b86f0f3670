//! Slots between a start and an end.

use std::time::Duration;

use belfry_schedule::{Count, Schedule, Timing};
use jiff::{SignedDuration, Timestamp};
use proptest::prelude::*;

use crate::{at, cron_in, plain, seeded, slots};

const START: &str = "2027-01-01T00:00:00Z";

fn endless(schedule: &Schedule) -> Timing<'_> {
    plain(schedule, at(START))
}

#[test]
fn a_schedule_is_small_and_can_cross_threads() {
    fn size<T: Send + Sync>() -> usize {
        size_of::<T>()
    }
    assert!(size::<Schedule>() <= 24);
}

#[test]
fn the_start_is_a_slot_and_the_end_is_not() {
    let minute = Duration::from_secs(60);
    let cron = Schedule::Cron(cron_in("* * * * *", "UTC"));
    for schedule in [Schedule::Interval(minute), Schedule::FixedDelay(minute), cron] {
        let timing = Timing { end: Some(at("2027-01-01T00:02Z")), ..endless(&schedule) };
        assert_eq!(timing.next_after(Timestamp::MIN), Some(at(START)));
        assert_eq!(timing.next_after(at(START)), Some(at("2027-01-01T00:01Z")));
        assert_eq!(timing.next_after(at("2027-01-01T00:01Z")), None);
    }
}

#[test]
fn a_slot_stored_to_the_microsecond_does_not_come_again() {
    let schedule = Schedule::Interval(Duration::from_nanos(10_000_999));
    let timing = plain(&schedule, at("2027-01-01T00:00:00.000001999Z"));
    let first = at("2027-01-01T00:00:00.000001Z");
    assert_eq!(timing.next_after(at(START)), Some(first));
    assert_eq!(timing.next_after(first), Some(at("2027-01-01T00:00:00.010001Z")));
}

#[test]
fn ten_years_of_missed_slots_are_not_walked_through() {
    let (from, until) = (at(START), at("2037-01-01T00:00:00.5Z"));
    let cron = Schedule::Cron(cron_in("* * * * * *", "America/New_York"));
    let interval = Schedule::Interval(Duration::from_secs(1));
    for schedule in [&cron, &interval] {
        assert_eq!(endless(schedule).last_until(from, until), Some(at("2037-01-01T00:00Z")));
    }
    assert_eq!(endless(&cron).count(from, until, 100), Count { slots: 100, capped: true });
    assert_eq!(
        endless(&interval).count(from, until, 100),
        Count { slots: 3653 * 86_400 + 1, capped: false }
    );
}

/// Half seconds over two minutes, so that bounds often fall on slots.
fn time() -> impl Strategy<Value = Timestamp> {
    (-120..120_i64)
        .prop_map(|half| at("2027-11-07T05:00Z") + SignedDuration::from_millis(half * 500))
}

fn schedule() -> impl Strategy<Value = Schedule> {
    prop_oneof![
        (1..40_u64).prop_map(|quarters| Schedule::Interval(Duration::from_millis(quarters * 250))),
        time().prop_map(Schedule::Once),
        r"(\*|\*/7|3,4,50|0) (\*|0|59) \* \* \* \?"
            .prop_map(|expression| Schedule::Cron(cron_in(&expression, "America/New_York"))),
    ]
}

fn every_slot(timing: Timing) -> Vec<Timestamp> {
    let end = timing.end.unwrap_or(at("2027-11-07T06:01Z"));
    let all: Box<dyn Iterator<Item = Timestamp>> = match timing.schedule {
        Schedule::Cron(cron) => Box::new(slots(cron, at("2027-11-07T04:58Z"))),
        Schedule::Interval(every) | Schedule::FixedDelay(every) => {
            Box::new((0..).map(|n| timing.start + *every * n))
        }
        Schedule::Once(time) => Box::new([*time].into_iter()),
        other => unreachable!("{other:?} is held against the model"),
    };
    all.skip_while(|slot| *slot < timing.start).take_while(|slot| *slot < end).take(500).collect()
}

proptest! {
    #![proptest_config(seeded(1_000))]

    #[test]
    fn next_last_and_count_agree_with_a_list_of_every_slot(
        schedule in schedule(),
        (start, end, from, until) in (time(), prop::option::of(time()), time(), time()),
        cap in 0..20_u64,
    ) {
        let timing = Timing { end, ..plain(&schedule, start) };
        let all = every_slot(timing);
        let within: Vec<_> = all.iter().copied().filter(|slot| (from..=until).contains(slot)).collect();
        prop_assert_eq!(timing.next_after(from), all.into_iter().find(|slot| *slot > from));
        prop_assert_eq!(timing.last_until(from, until), within.last().copied());
        let total = within.len() as u64;
        let slots = if matches!(schedule, Schedule::Interval(_)) { total } else { total.min(cap) };
        prop_assert_eq!(timing.count(from, until, cap), Count { slots, capped: slots < total });
    }
}
