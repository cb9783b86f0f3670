//! The cases in `tests/vectors/triggers.jsonl`.

use std::num::NonZeroU32;
use std::time::Duration;

use belfry_schedule::{
    Calendar, CalendarInterval, Cron, DailyRange, DailyWindow, Dialect, Exclusions, Schedule,
    Timing, Unit,
};
use jiff::civil::Weekday;
use serde_json::Value;

use crate::{at, plain, upcoming, zone};

fn text(value: &Value) -> &str {
    value.as_str().unwrap()
}

fn positive(number: u64) -> NonZeroU32 {
    NonZeroU32::new(number.try_into().unwrap()).unwrap()
}

fn each<T>(list: &Value, read: impl Fn(&Value) -> T) -> Vec<T> {
    list.as_array().unwrap().iter().map(read).collect()
}

fn weekday(name: &Value) -> Weekday {
    let offset = "MON TUE WED THU FRI SAT SUN".find(text(name)).unwrap() / 4;
    Weekday::from_monday_zero_offset(offset as i8).unwrap()
}

fn cron(fields: &Value) -> Cron {
    Cron::parse(text(&fields["expr"]), Some(Dialect::Quartz), zone(text(&fields["tz"]))).unwrap()
}

fn schedule(trigger: &Value) -> Schedule {
    let number = |key| trigger[key].as_u64().unwrap();
    let time = |key| text(&trigger[key]).parse().unwrap();
    let zone = || zone(text(&trigger["tz"]));
    let unit = || match text(&trigger["unit"]) {
        "second" => (Unit::Second, 1),
        "minute" => (Unit::Minute, 60),
        "hour" => (Unit::Hour, 3_600),
        "day" => (Unit::Day, 0),
        "week" => (Unit::Week, 0),
        "month" => (Unit::Month, 0),
        "year" => (Unit::Year, 0),
        other => panic!("unknown unit {other}"),
    };
    match text(&trigger["type"]) {
        "simple" => Schedule::Interval(Duration::from_secs(number("interval_seconds"))),
        "cron" => Schedule::Cron(cron(trigger)),
        "calendar_interval" => Schedule::CalendarInterval(CalendarInterval::new(
            positive(number("every")),
            unit().0,
            zone(),
            trigger["skip_day_if_hour_does_not_exist"] == true,
        )),
        "daily_time_interval" => Schedule::DailyWindow(DailyWindow::new(
            positive(number("every") * unit().1),
            time("start_time_of_day"),
            time("end_time_of_day"),
            &each(&trigger["days_of_week"], weekday),
            zone(),
        )),
        other => panic!("unknown trigger {other}"),
    }
}

fn calendar(fields: &Value) -> Calendar {
    let mut rules = Exclusions::default();
    let listed = &fields["exclude"];
    let time = |key| text(&fields[key]).parse().unwrap();
    match text(&fields["type"]) {
        "holiday" => rules.holidays = each(listed, |date| text(date).parse().unwrap()),
        "annual" => {
            rules.annual = each(listed, |date| {
                let (month, day) = text(date).split_once('-').unwrap();
                (month.parse().unwrap(), day.parse().unwrap())
            });
        }
        "weekly" => rules.weekly = each(listed, weekday),
        "monthly" => rules.monthly = each(listed, |day| day.as_i64().unwrap() as i8),
        "daily" => {
            let invert = fields["invert"] == true;
            rules.daily = Some(DailyRange { from: time("from"), to: time("to"), invert });
        }
        "cron" => rules.cron = Some(cron(fields)),
        other => panic!("unknown calendar {other}"),
    }
    Calendar::new(zone(text(&fields["tz"])), rules)
}

fn check(line: &&str) {
    let case: Value = serde_json::from_str(line).unwrap();
    let trigger = &case["trigger"];
    let (schedule, calendars) = (schedule(trigger), each(&case["calendars"], calendar));
    let mut timing = Timing {
        end: trigger["end"].as_str().map(at),
        calendars: &calendars,
        ..plain(&schedule, at(text(&trigger["start"])))
    };
    if let Some(repeats) = trigger["repeat_count"].as_u64() {
        timing.end = timing.end_of_count(timing.start, positive(repeats + 1)).or(timing.end);
    }
    let found: Vec<_> = upcoming(timing, at(text(&case["after"]))).take(10).collect();
    assert_eq!(found, each(&case["next"], |time| at(text(time))), "{line}");
    assert!(schedule.describe().starts_with(char::is_uppercase), "{line}");
}

#[test]
fn triggers_and_calendars_agree_with_quartz() {
    assert_eq!(include_str!("../vectors/triggers.jsonl").lines().inspect(check).count(), 361);
}
