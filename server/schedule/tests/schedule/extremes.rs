//! Garbage, far instants and schedules that never fire.

use std::num::NonZeroU32;
use std::time::Duration;

use belfry_schedule::{
    Calendar, CalendarInterval, Cron, DailyWindow, Exclusions, Schedule, Timing, Unit,
};
use jiff::civil::{Time, Weekday};
use jiff::tz::{Offset, TimeZone};
use jiff::{SignedDuration, Timestamp};
use proptest::prelude::*;

use crate::{DIALECTS, assert_slots, at, cron_in, parse, plain, seeded, slots, zone};

/// Mostly sound fields, so that the parser gets as far as the odd one.
fn near_miss() -> impl Strategy<Value = String> {
    let odd = r"(\*|\?|L|W|#|/|-|,|0|1|5|7|28|31|59|2099|4294967295|99999999999|SUN|JAN|@daily|？|\x1b){1,4}";
    let field = prop_oneof![4 => r"\*|1", 1 => r"\?", 2 => odd];
    prop::collection::vec(field, 4..9).prop_map(|fields| fields.join(" "))
}

proptest! {
    #![proptest_config(seeded(5_000))]

    #[test]
    fn any_text_gives_a_schedule_or_a_printable_error(text in prop_oneof![5 => near_miss(), 1 => "(?s).{0,40}"]) {
        for dialect in DIALECTS {
            match parse(&text, dialect) {
                Ok(cron) => prop_assert!(slots(&cron, Timestamp::MIN).take(3).is_sorted_by(|a, b| a < b)),
                Err(error) => prop_assert!(!error.to_string().contains(char::is_control)),
            }
        }
    }
}

#[test]
fn a_date_that_does_not_exist_never_fires() {
    for expression in
        ["0 0 0 30 2 ?", "* * * 31 4,6,9,11 *", "0 0 0 1-7 * MON#2", "* * * * * ? 2020"]
    {
        assert_eq!(cron_in(expression, "Europe/London").next_after(at("2027-01-01T00:00Z")), None);
    }
}

#[test]
fn cron_slots_lie_in_the_local_years_1970_to_2099() {
    for zone in
        [zone("Pacific/Auckland"), TimeZone::fixed(Offset::MIN), TimeZone::fixed(Offset::MAX)]
    {
        for expression in ["* * * * * *", "* 0-59 0-23 * * *"] {
            let cron = Cron::parse(expression, None, zone.clone()).unwrap();
            let local = |slot: Option<Timestamp>| zone.to_datetime(slot.unwrap()).to_string();
            assert_eq!(local(cron.next_after(Timestamp::MIN)), "1970-01-01T00:00:00");
            let schedule = Schedule::Cron(cron.clone());
            let timing = plain(&schedule, Timestamp::MIN);
            assert_eq!(
                local(timing.last_until(Timestamp::MIN, Timestamp::MAX)),
                "2099-12-31T23:59:59"
            );
            assert_eq!(cron.next_after(Timestamp::MAX), None);
        }
    }
}

#[test]
fn a_fraction_of_a_second_is_rounded_down_even_before_1970() {
    let cron = cron_in("* * * * * *", "Asia/Tokyo");
    assert_slots(&cron, "1969-12-31T20:00:00.5Z", &["1969-12-31T20:00:01Z"]);
    assert_slots(&cron, "2027-01-01T00:00:00.999999999Z", &["2027-01-01T00:00:01Z"]);
}

#[test]
fn answers_stay_right_among_more_schedules_than_are_remembered() {
    let midnight = at("2027-01-01T00:00Z");
    for second in (1..3_000).chain(1..10) {
        let cron = parse(&format!("{} {} 0 * * ?", second % 60, second / 60), None).unwrap();
        assert_eq!(cron.next_after(midnight), Some(midnight + SignedDuration::from_secs(second)));
    }
}

#[test]
fn extreme_times_and_periods_give_answers_within_bounds() {
    let times = [Timestamp::MIN, Timestamp::UNIX_EPOCH, Timestamp::MAX];
    let periods =
        [Duration::ZERO, Duration::from_nanos(1), Duration::from_secs(1 << 40), Duration::MAX];
    let crons = ["* * * * * *", "@yearly"]
        .map(|expression| Schedule::Cron(cron_in(expression, "Pacific/Apia")));
    for schedule in
        periods.map(Schedule::Interval).iter().chain(&times.map(Schedule::Once)).chain(&crons)
    {
        for (start, from, until) in (0..27).map(|n| (times[n / 9], times[n / 3 % 3], times[n % 3]))
        {
            for end in [None, Some(Timestamp::MIN), Some(Timestamp::MAX)] {
                let timing = Timing { end, ..plain(schedule, start) };
                let last = timing.last_until(from, until);
                assert!(timing.next_after(from).is_none_or(|slot| slot > from));
                assert!(last.is_none_or(|slot| slot <= until));
                assert_eq!(timing.count(from, until, 10).slots > 0, last.is_some());
            }
        }
    }
}

#[test]
fn extreme_steps_offsets_and_counts_do_not_overflow() {
    let times = [Timestamp::MIN, Timestamp::UNIX_EPOCH, Timestamp::MAX];
    let apia = zone("Pacific/Apia");
    let mut schedules = vec![Schedule::Interval(Duration::MAX), Schedule::Interval(Duration::ZERO)];
    schedules.extend([Schedule::Once(Timestamp::MAX), Schedule::Cron(cron_in("@daily", "UTC"))]);
    for every in [NonZeroU32::MIN, NonZeroU32::MAX] {
        let window = DailyWindow::new(every, Time::MIN, Time::MAX, &[], apia.clone());
        schedules.push(Schedule::DailyWindow(window));
        schedules.extend([Unit::Hour, Unit::Week, Unit::Month, Unit::Year].map(|unit| {
            Schedule::CalendarInterval(CalendarInterval::new(every, unit, apia.clone(), true))
        }));
    }
    let weekly = vec![Weekday::Wednesday, Weekday::Thursday];
    let calendars = [Calendar::new(apia, Exclusions { weekly, ..Exclusions::default() })];
    for schedule in &schedules {
        for n in 0..36 {
            let (start, from) = (times[n % 3], times[n / 3 % 3]);
            let (offset, calendars) =
                ([Duration::ZERO, Duration::MAX][n / 9 % 2], &calendars[n / 18..]);
            let timing = Timing { schedule, start, end: None, offset, calendars };
            assert!(timing.next_after(from).is_none_or(|slot| slot > from));
            assert!(timing.last_until(start, from).is_none_or(|slot| slot <= from));
            assert!(
                timing.first_allowed(from).is_none_or(|time| time.as_second() >= from.as_second())
            );
            assert!(timing.before_start(from) <= start);
            let count = NonZeroU32::new(3).unwrap();
            assert!(timing.end_of_count(from, count).is_none_or(|end| end > start));
        }
    }
}
