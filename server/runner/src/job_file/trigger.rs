//! Turns a job's triggers into the API's.

use belfry_client::proto::{self, trigger::Schedule};

use super::{
    Problem, Surroundings, job, syntax,
    value::{Value, split_path},
    zone::Zone,
};
use crate::spelling::{self, api_duration as duration};

const UNUSED_ZONE: &str = "has no effect here; it is for a cron, a calendar_interval, a \
                           daily_window, or a time with no offset";

pub fn read_all(
    job: &syntax::Job,
    file: &syntax::File,
    surroundings: &Surroundings,
) -> Result<Vec<proto::Trigger>, Problem> {
    let default_zone = job.time_zone.or(&file.time_zone).read("time_zone", spelling::zone)?;
    let mut triggers = Vec::new();
    let mut any_uses_zone = false;
    for entry in &job.triggers {
        let (keys, line) = (&entry.value, entry.referenced.line());
        let named = keys.time_zone.read("time_zone", spelling::zone)?;
        let mut zone = Zone::new(named.or(default_zone.clone()), surroundings);
        let trigger = read(keys, line, &mut zone)?;
        any_uses_zone |= zone.used;
        if trigger.name.is_empty() && triggers.contains(&trigger) {
            return Err(Problem::new(line, "this trigger repeats an earlier one of the same job"));
        }
        triggers.push(trigger);
        if triggers.len() > belfry_client::limits::MAX_TRIGGERS {
            let message = format!("a job may have at most {} triggers", triggers.len() - 1);
            return Err(Problem::new(line, message));
        }
    }
    if !any_uses_zone {
        job.time_zone.forbid("time_zone", UNUSED_ZONE)?;
    }
    Ok(triggers)
}

pub fn read(keys: &syntax::Trigger, line: u64, zone: &mut Zone) -> Result<proto::Trigger, Problem> {
    let trigger = proto::Trigger {
        name: keys.name.owned(),
        schedule: Some(schedule(keys, line, zone)?),
        start_time: zone.time(&keys.start, "start")?,
        end_time: zone.time(&keys.end, "end")?,
        count: keys.count.read("count", spelling::number)?,
        jitter: keys.jitter.read("jitter", duration)?,
        calendars: keys.calendars.items().iter().map(Value::owned).collect(),
        payload: job::payload(&keys.payload, &keys.payload_base64)?,
        misfire: keys.misfire.choice("misfire", proto::trigger::Misfire::as_str_name)?,
        misfire_threshold: keys.misfire_threshold.read("misfire_threshold", duration)?,
        start_paused: keys.start_paused.flag("start_paused")?,
        start_delay: keys.start_delay.read("start_delay", duration)?,
        priority: keys.priority.read("priority", spelling::number)?,
    };
    if !zone.used {
        keys.time_zone.forbid("time_zone", UNUSED_ZONE)?;
    }
    Ok(trigger)
}

fn schedule(keys: &syntax::Trigger, line: u64, zone: &mut Zone) -> Result<Schedule, Problem> {
    let dialect = dialect(&keys.dialect, &keys.cron)?;
    let skip_missing_time = keys.skip_missing_time.flag("skip_missing_time")?;
    if keys.calendar_interval.text().is_none() {
        let why = "has no effect without a calendar_interval";
        keys.skip_missing_time.forbid("skip_missing_time", why)?;
    }
    let schedules = [
        keys.cron.read("cron", |expression| {
            let (expression, time_zone) = (expression.trim().into(), zone.name()?);
            Ok(Schedule::Cron(proto::Cron { expression, time_zone, dialect }))
        })?,
        (keys.every.read("every", duration)?)
            .map(|every| Schedule::Interval(proto::Interval { every: Some(every) })),
        (keys.fixed_delay.read("fixed_delay", duration)?)
            .map(|delay| Schedule::FixedDelay(proto::FixedDelay { delay: Some(delay) })),
        zone.time(&keys.at, "at")?.map(|time| Schedule::Once(proto::Once { time: Some(time) })),
        keys.calendar_interval.read("calendar_interval", |text| {
            let ((every, unit), time_zone) = (spelling::calendar_step(text)?, zone.name()?);
            let unit = unit.into();
            let interval = proto::CalendarInterval { every, unit, time_zone, skip_missing_time };
            Ok(Schedule::CalendarInterval(interval))
        })?,
        daily_window(keys, zone)?.map(Schedule::DailyWindow),
    ];
    match <[_; 1]>::try_from(schedules.into_iter().flatten().collect::<Vec<_>>()) {
        Ok([only]) => Ok(only),
        Err(schedules) => {
            let message = format!(
                "a trigger needs exactly one of cron, every, fixed_delay, at, calendar_interval \
                 and daily_window, and this one has {}; \"- \" starts each trigger",
                schedules.len()
            );
            Err(Problem::new(line, message))
        }
    }
}

fn daily_window(
    keys: &syntax::Trigger,
    zone: &mut Zone,
) -> Result<Option<proto::DailyWindow>, Problem> {
    let example = "expected keys, as in {every: 15m, from: 9:00, to: 17:00, days: mon-fri}";
    keys.daily_window.short.forbid("daily_window", example)?;
    let (Some(window), Some(line)) = (&keys.daily_window.long, keys.daily_window.line) else {
        return Ok(None);
    };
    let refuse = |why: &str| Problem::new(line, format!("daily_window: {why}"));
    let days = window.days.set("days", spelling::weekdays)?;
    if days.is_empty() && window.days.line.is_some() {
        return Err(refuse("days is empty; name some, or remove the key for every day"));
    }
    Ok(Some(proto::DailyWindow {
        every: window.every.read("every", duration)?,
        from: window.from.read("from", spelling::time_of_day)?.unwrap_or_default(),
        to: window.to.read("to", spelling::time_of_day)?.unwrap_or_default(),
        days: days.into_iter().map(Into::into).collect(),
        time_zone: zone.name().map_err(|why| refuse(&why))?,
    }))
}

pub fn dialect(dialect: &Value, cron: &Value) -> Result<i32, Problem> {
    if cron.text().is_none() {
        dialect.forbid("dialect", "has no effect without a cron")?;
    }
    dialect.choice("dialect", proto::cron::Dialect::as_str_name)
}

/// The key, and its line, that a field of the API's trigger came from.
pub fn key_of<'a>(path: &'a str, keys: &syntax::Trigger) -> (&'a str, Option<u64>) {
    let window = |pick: fn(&syntax::DailyWindow) -> &Value| {
        keys.daily_window
            .long
            .as_ref()
            .and_then(|keys| pick(keys).line())
            .or(keys.daily_window.line)
    };
    match split_path(path) {
        (_, _, "time_zone") => ("time_zone", keys.time_zone.line()),
        ("cron", _, "dialect") => ("dialect", keys.dialect.or(&keys.cron).line()),
        ("interval", ..) => ("every", keys.every.line()),
        ("once", ..) => ("at", keys.at.line()),
        ("start_time", ..) => ("start", keys.start.line()),
        ("end_time", ..) => ("end", keys.end.line()),
        ("daily_window", _, "every") => (path, window(|keys| &keys.every)),
        ("daily_window", _, "from") => (path, window(|keys| &keys.from)),
        ("daily_window", _, "to") => (path, window(|keys| &keys.to)),
        (key @ "start_delay", ..) => (key, keys.start_delay.line()),
        (key @ "name", ..) => (key, keys.name.line()),
        (key @ "cron", ..) => (key, keys.cron.line()),
        (key @ "fixed_delay", ..) => (key, keys.fixed_delay.line()),
        (key @ "calendar_interval", ..) => (key, keys.calendar_interval.line()),
        (key @ "count", ..) => (key, keys.count.line()),
        (key @ "jitter", ..) => (key, keys.jitter.line()),
        (key @ "calendars", index, _) => (key, keys.calendars.line_of(index)),
        (key @ "payload", ..) => (key, keys.payload.or(&keys.payload_base64).line()),
        (key @ "misfire_threshold", ..) => (key, keys.misfire_threshold.line()),
        ("", ..) => ("trigger", None),
        _ => (path, None),
    }
}
