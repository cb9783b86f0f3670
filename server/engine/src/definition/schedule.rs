//! The API's schedules, zones and local times, as `belfry-schedule` takes them.

use std::{num::NonZeroU32, time::Duration};

use belfry_proto::limits;
use belfry_schedule::{CalendarInterval, Cron, CronError, DailyWindow, Dialect, Schedule, Unit};
use jiff::{
    civil::{Time, Weekday},
    tz::{TimeZone, TimeZoneDatabase},
};

use crate::{
    Invalid,
    api::{
        self, calendar_interval::Unit as ApiUnit, cron::Dialect as ApiDialect,
        trigger::Schedule as Declared,
    },
    time::{self, to_duration, to_jiff},
    validate,
};

const DAY: Duration = Duration::from_secs(24 * 3600);
const _: () = assert!(belfry_schedule::MAX_EXPRESSION_BYTES == limits::MAX_CRON_BYTES);

pub(super) fn parse(
    declared: Option<&Declared>,
    zones: &TimeZoneDatabase,
) -> Result<Schedule, Invalid> {
    let period =
        |field, period| time::required_duration(field, period, limits::MIN_PERIOD).map(to_duration);
    match declared {
        Some(Declared::Cron(declared)) => {
            let zone = zone(&declared.time_zone, zones);
            let cron = zone
                .and_then(|zone| cron("expression", &declared.expression, declared.dialect, zone));
            cron.map(Schedule::Cron).map_err(|fault| fault.within("cron"))
        }
        Some(Declared::Interval(interval)) => {
            period("interval.every", interval.every).map(Schedule::Interval)
        }
        Some(Declared::FixedDelay(fixed)) => {
            period("fixed_delay.delay", fixed.delay).map(Schedule::FixedDelay)
        }
        Some(Declared::Once(once)) => {
            Ok(Schedule::Once(to_jiff(time::required_timestamp("once.time", once.time)?)))
        }
        Some(Declared::CalendarInterval(interval)) => {
            calendar_interval(interval, zones).map_err(|fault| fault.within("calendar_interval"))
        }
        Some(Declared::DailyWindow(window)) => {
            daily_window(window, zones).map_err(|fault| fault.within("daily_window"))
        }
        None => Err(Invalid::new(
            "",
            "needs one of cron, interval, fixed_delay, once, calendar_interval and daily_window",
        )),
    }
}

fn calendar_interval(
    interval: &api::CalendarInterval,
    zones: &TimeZoneDatabase,
) -> Result<Schedule, Invalid> {
    let every = NonZeroU32::new(interval.every)
        .ok_or_else(|| Invalid::new("every", "must be at least 1"))?;
    let unit = match validate::known("unit", interval.unit)? {
        ApiUnit::Unspecified => return Err(Invalid::new("unit", "is required")),
        ApiUnit::Second => Unit::Second,
        ApiUnit::Minute => Unit::Minute,
        ApiUnit::Hour => Unit::Hour,
        ApiUnit::Day => Unit::Day,
        ApiUnit::Week => Unit::Week,
        ApiUnit::Month => Unit::Month,
        ApiUnit::Year => Unit::Year,
    };
    let zone = zone(&interval.time_zone, zones)?;
    Ok(Schedule::CalendarInterval(CalendarInterval::new(
        every,
        unit,
        zone,
        interval.skip_missing_time,
    )))
}

fn daily_window(window: &api::DailyWindow, zones: &TimeZoneDatabase) -> Result<Schedule, Invalid> {
    let every =
        to_duration(time::required_duration("every", window.every, Duration::from_secs(1))?);
    let seconds = NonZeroU32::new(every.as_secs() as u32)
        .filter(|_| every <= DAY && every.subsec_nanos() == 0);
    let message = || format!("expected whole seconds up to 24 hours, got {every:?}");
    let seconds = seconds.ok_or_else(|| Invalid::new("every", message()))?;
    let from = time_of_day("from", if window.from.is_empty() { "00:00" } else { &window.from })?;
    let to = time_of_day("to", if window.to.is_empty() { "23:59:59" } else { &window.to })?;
    if to < from {
        return Err(Invalid::new(
            "to",
            "must not be before `from`; a window over midnight takes two triggers",
        ));
    }
    let days = weekdays("days", &window.days)?;
    Ok(Schedule::DailyWindow(DailyWindow::new(
        seconds,
        from,
        to,
        &days,
        zone(&window.time_zone, zones)?,
    )))
}

pub(super) fn cron(
    field: &str,
    expression: &str,
    dialect: i32,
    zone: TimeZone,
) -> Result<Cron, Invalid> {
    let dialect = match validate::known("dialect", dialect)? {
        ApiDialect::Unspecified => None,
        ApiDialect::Quartz => Some(Dialect::Quartz),
        ApiDialect::Spring => Some(Dialect::Spring),
        ApiDialect::Unix => Some(Dialect::Unix),
    };
    Cron::parse(expression, dialect, zone).map_err(|error| match error {
        CronError::AmbiguousDialect { .. } => Invalid::new("dialect", error.to_string()),
        _ => Invalid::new(field, error.to_string()),
    })
}

/// The zone and the dialect in effect, where the schedule has them.
pub(super) fn reading(schedule: &Schedule) -> (String, ApiDialect) {
    let zone = schedule.zone().map_or("", |zone| zone.iana_name().unwrap_or("UTC"));
    let dialect = match schedule {
        Schedule::Cron(cron) => match cron.dialect() {
            Dialect::Quartz => ApiDialect::Quartz,
            Dialect::Spring => ApiDialect::Spring,
            Dialect::Unix => ApiDialect::Unix,
        },
        _ => ApiDialect::Unspecified,
    };
    (zone.to_owned(), dialect)
}

pub(super) fn zone(name: &str, zones: &TimeZoneDatabase) -> Result<TimeZone, Invalid> {
    validate::size("time_zone", name.len(), limits::MAX_NAME_BYTES)?;
    if name.is_empty() {
        return Ok(TimeZone::UTC);
    }
    // Some systems keep these among their zones, and they mean something else on each.
    let is_portable = |name: &str| !["localtime", "posixrules"].contains(&name);
    zones.get(name).ok().filter(|zone| zone.iana_name().is_some_and(is_portable)).ok_or_else(|| {
        let message =
            format!("{name:?} is not a known zone; expected an IANA name such as \"Europe/Paris\"");
        Invalid::new("time_zone", message)
    })
}

pub(super) fn time_of_day(field: &str, text: &str) -> Result<Time, Invalid> {
    let time =
        ["%H:%M", "%H:%M:%S"].into_iter().find_map(|format| Time::strptime(format, text).ok());
    time.ok_or_else(|| {
        Invalid::new(
            field,
            format!("expected a time such as \"09:00\" or \"09:00:30\", got {text:.40?}"),
        )
    })
}

pub(super) fn weekdays(field: &str, days: &[i32]) -> Result<Vec<Weekday>, Invalid> {
    validate::each(field, days, limits::MAX_CALENDAR_DAYS, |&day| {
        let day = i8::try_from(day).ok().and_then(|day| Weekday::from_monday_one_offset(day).ok());
        day.ok_or_else(|| Invalid::new("", "expected a day from MON to SUN"))
    })
}
