//! Turns a file's calendar into the API's.

use belfry_client::proto;
use belfry_engine::{CalendarDefinition, Invalid};

use super::{Problem, Surroundings, syntax, trigger, value::split_path, zone::Zone};
use crate::spelling;

pub fn read(
    keys: &syntax::Calendar,
    file: &syntax::File,
    surroundings: &Surroundings,
) -> Result<proto::Calendar, Problem> {
    let named = keys.time_zone.or(&file.time_zone).read("time_zone", spelling::zone)?;
    let time_zone = Zone::new(named, surroundings).name();
    let weekly = keys.weekly.set("weekly", spelling::weekdays)?;
    let calendar = proto::Calendar {
        name: keys.name.value.clone(),
        description: keys.description.owned(),
        time_zone: time_zone.map_err(|why| Problem::new(keys.name.defined.line(), why))?,
        holidays: keys.holidays.set("holidays", |text| spelling::date(text).map(Some))?,
        annual: keys.annual.set("annual", |text| spelling::annual(text).map(Some))?,
        weekly: weekly.into_iter().map(Into::into).collect(),
        monthly: keys.monthly.set("monthly", spelling::month_days)?,
        daily: daily(keys)?,
        cron: keys.cron.owned().trim().into(),
        dialect: trigger::dialect(&keys.dialect, &keys.cron)?,
    };
    CalendarDefinition::new(calendar.clone(), jiff::tz::db())
        .map_err(|invalid| place(&invalid, keys))?;
    Ok(calendar)
}

fn daily(keys: &syntax::Calendar) -> Result<Option<proto::DailyRange>, Problem> {
    let Some(range) = &keys.daily.long else {
        let hours = keys.daily.short.read("daily", spelling::hours)?;
        return Ok(hours.map(|(from, to)| proto::DailyRange { from, to, invert: false }));
    };
    let from = range.from.read("from", spelling::time_of_day)?;
    let to = range.to.read("to", spelling::time_of_day)?;
    let missing = || Problem::new(keys.daily.line.unwrap_or(0), "daily: needs both from and to");
    let (from, to) = from.zip(to).ok_or_else(missing)?;
    Ok(Some(proto::DailyRange { from, to, invert: range.invert.flag("invert")? }))
}

fn place(invalid: &Invalid, keys: &syntax::Calendar) -> Problem {
    let (key, ..) = split_path(&invalid.field);
    let line = match key {
        "description" => keys.description.line(),
        "holidays" => keys.holidays.line,
        "daily" => keys.daily.line,
        "cron" => keys.cron.line(),
        "dialect" => keys.dialect.or(&keys.cron).line(),
        _ => None,
    };
    Problem::invalid(line.unwrap_or(keys.name.defined.line()), key, invalid)
}
