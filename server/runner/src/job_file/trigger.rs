//! Turns a job's triggers into the API's, and settles which zone each is in.

use belfry_client::proto::{self, trigger::Schedule};
use jiff::{
    Timestamp,
    tz::{Offset, TimeZone},
};

use super::{
    Problem, Surroundings,
    syntax::{self, Value},
};
use crate::spelling;

const UNUSED_ZONE: &str = "has no effect here; it is for a cron, or a time with no offset";

pub fn read_all(
    job: &syntax::Job,
    file: &syntax::File,
    surroundings: &Surroundings,
) -> Result<Vec<proto::Trigger>, Problem> {
    job.time_zone.read("time_zone", zone)?;
    let mut triggers = Vec::new();
    let mut any_uses_zone = false;
    for entry in &job.triggers {
        let (keys, line) = (&entry.value, entry.referenced.line());
        let named =
            keys.time_zone.or(&job.time_zone).or(&file.time_zone).read("time_zone", zone)?;
        let mut zone = Zone { named, surroundings, used: false };
        let trigger = read(keys, line, &mut zone)?;
        if !zone.used {
            keys.time_zone.forbid("time_zone", UNUSED_ZONE)?;
        }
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

fn read(keys: &syntax::Trigger, line: u64, zone: &mut Zone) -> Result<proto::Trigger, Problem> {
    let dialect = keys.dialect.choice("dialect", proto::cron::Dialect::as_str_name)?;
    let schedules = [
        keys.cron.read("cron", |expression| {
            let time_zone = zone.get()?.and_then(TimeZone::iana_name).unwrap_or_default().into();
            Ok(Schedule::Cron(proto::Cron {
                expression: expression.trim().into(),
                time_zone,
                dialect,
            }))
        })?,
        (keys.every.read("every", duration)?)
            .map(|every| Schedule::Interval(proto::Interval { every: Some(every) })),
        (keys.fixed_delay.read("fixed_delay", duration)?)
            .map(|delay| Schedule::FixedDelay(proto::FixedDelay { delay: Some(delay) })),
        zone.time(&keys.at, "at")?.map(|time| Schedule::Once(proto::Once { time: Some(time) })),
    ];
    let mut schedules: Vec<_> = schedules.into_iter().flatten().collect();
    if schedules.len() != 1 {
        let message = format!(
            "a trigger needs exactly one of cron, every, fixed_delay and at, and this one has {}; \
             \"- \" starts each trigger",
            schedules.len()
        );
        return Err(Problem::new(line, message));
    }
    if keys.cron.text().is_none() {
        keys.dialect.forbid("dialect", "has no effect without a cron")?;
    }
    Ok(proto::Trigger {
        name: keys.name.owned(),
        schedule: schedules.pop(),
        start_time: zone.time(&keys.start, "start")?,
        end_time: zone.time(&keys.end, "end")?,
        misfire: keys.misfire.choice("misfire", proto::trigger::Misfire::as_str_name)?,
        start_paused: keys.start_paused.read("start_paused", boolean)?.unwrap_or(false),
    })
}

pub fn is_spent(trigger: &proto::Trigger, now: Timestamp) -> bool {
    let request =
        proto::PreviewTriggerRequest { trigger: Some(trigger.clone()), after: None, count: 1 };
    let preview = belfry_engine::preview(&request, jiff::tz::db(), now.as_microsecond());
    preview.is_ok_and(|preview| preview.times.is_empty())
}

/// The key, and its line, that a field of the API's trigger came from.
pub fn key_of<'a>(field: &'a str, keys: &syntax::Trigger) -> (&'a str, Option<u64>) {
    match field.split_once('.').unwrap_or((field, "")) {
        ("name", _) => ("name", keys.name.line()),
        ("cron", "time_zone") => ("time_zone", keys.time_zone.line()),
        ("cron", "dialect") => ("dialect", keys.dialect.or(&keys.cron).line()),
        ("cron", _) => ("cron", keys.cron.line()),
        ("interval", _) => ("every", keys.every.line()),
        ("fixed_delay", _) => ("fixed_delay", keys.fixed_delay.line()),
        ("once", _) => ("at", keys.at.line()),
        ("start_time", _) => ("start", keys.start.line()),
        ("end_time", _) => ("end", keys.end.line()),
        ("", _) => ("trigger", None),
        _ => (field, None),
    }
}

/// The zone in effect for one trigger, and whether anything has needed it.
struct Zone<'a> {
    named: Option<TimeZone>,
    surroundings: &'a Surroundings,
    used: bool,
}

impl Zone<'_> {
    /// `None` is UTC by default. That is refused on a machine in another zone, since other
    /// schedulers would use its local time and the job would quietly move by some hours.
    fn get(&mut self) -> Result<Option<&TimeZone>, String> {
        self.used = true;
        let Surroundings { local_zone, now, .. } = self.surroundings;
        let on_utc = local_zone.to_offset(*now) == Offset::UTC
            && local_zone.following(*now).take(2).all(|change| change.offset() == Offset::UTC);
        if self.named.is_some() || on_utc {
            return Ok(self.named.as_ref());
        }
        Err(format!(
            "no time zone is given, and this machine is not on UTC. Add the line \
             \"time_zone: {}\" (or \"time_zone: UTC\") at the top of the file",
            local_zone.iana_name().unwrap_or("Area/City")
        ))
    }

    fn time(
        &mut self,
        value: &Value,
        key: &str,
    ) -> Result<Option<belfry_proto::Timestamp>, Problem> {
        value.read(key, |text| {
            let time = spelling::time(text, || Ok(self.get()?.cloned().unwrap_or(TimeZone::UTC)))?;
            let mut time = belfry_proto::Timestamp {
                seconds: time.as_second(),
                nanos: time.subsec_nanosecond(),
            };
            time.normalize();
            Ok(time)
        })
    }
}

pub fn zone(name: &str) -> Result<TimeZone, String> {
    let known = TimeZone::get(name.trim()).ok().filter(|zone| zone.iana_name().is_some());
    known.ok_or_else(|| format!("expected an IANA name such as Asia/Shanghai or UTC, got {name:?}"))
}

pub fn duration(text: &str) -> Result<belfry_proto::Duration, String> {
    spelling::duration(text)?.try_into().map_err(|_| format!("{text:?} is too long"))
}

fn boolean(text: &str) -> Result<bool, String> {
    match text.to_lowercase().as_str() {
        "true" | "yes" | "on" => Ok(true),
        "false" | "no" | "off" => Ok(false),
        _ => Err(format!("expected true or false, got {text:?}")),
    }
}
