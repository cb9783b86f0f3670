//! A calendar's definition.

use std::collections::BTreeMap;

use belfry_proto::limits::{self, MAX_CALENDAR_DAYS};
use belfry_schedule::{Calendar, DailyRange, Exclusions};
use jiff::{civil::Date, tz::TimeZoneDatabase};

use super::{schedule, survey::Surveyed};
use crate::{Invalid, JobId, Name, Shared, api, validate};

/// Has a 29 February.
const LEAP_YEAR: i16 = 2000;

/// A valid calendar.
#[derive(Clone, Debug)]
pub struct CalendarDefinition {
    pub(crate) name: Name,
    pub(crate) declared: Shared<api::Calendar>,
    pub(crate) calendar: Calendar,
    /// By job and trigger.
    pub(crate) surveyed: BTreeMap<(JobId, usize), Surveyed>,
}

/// Calendars by name, for triggers to use. A stored one may have become unreadable.
#[derive(Clone, Debug, Default)]
pub struct Calendars(pub(crate) BTreeMap<Name, Result<Calendar, Invalid>>);

impl FromIterator<CalendarDefinition> for Calendars {
    fn from_iter<I: IntoIterator<Item = CalendarDefinition>>(definitions: I) -> Self {
        Self(
            definitions
                .into_iter()
                .map(|definition| (definition.name, Ok(definition.calendar)))
                .collect(),
        )
    }
}

impl CalendarDefinition {
    /// Checks `calendar`. The field in an error is relative to the calendar.
    pub fn new(calendar: api::Calendar, zones: &TimeZoneDatabase) -> Result<Self, Invalid> {
        let name = validate::name("name", &calendar.name)?;
        validate::size("description", calendar.description.len(), limits::MAX_DESCRIPTION_BYTES)?;
        let (calendar, declared) = (parse(&calendar, zones)?, Shared::new(calendar));
        Ok(Self { name, declared, calendar, surveyed: BTreeMap::new() })
    }
}

pub(crate) fn parse(
    calendar: &api::Calendar,
    zones: &TimeZoneDatabase,
) -> Result<Calendar, Invalid> {
    let zone = schedule::zone(&calendar.time_zone, zones)?;
    let date = |text: &str, example| {
        let date = Date::strptime("%Y-%m-%d", text).ok().filter(|date| date.year() >= 1000);
        date.ok_or_else(|| Invalid::new("", format!("expected a day such as {example:?}")))
    };
    let daily = calendar.daily.as_ref().map(|daily| {
        let (from, to) = (
            schedule::time_of_day("daily.from", &daily.from)?,
            schedule::time_of_day("daily.to", &daily.to)?,
        );
        Ok(DailyRange { from, to, invert: daily.invert })
    });
    let cron = match (calendar.cron.as_str(), calendar.dialect) {
        ("", 0) => None,
        ("", _) => return Err(Invalid::new("dialect", "has no effect without a cron")),
        (expression, dialect) => Some(schedule::cron("cron", expression, dialect, zone.clone())?),
    };
    let exclusions = Exclusions {
        holidays: validate::each("holidays", &calendar.holidays, MAX_CALENDAR_DAYS, |text| {
            date(text, "2027-12-25")
        })?,
        annual: validate::each("annual", &calendar.annual, MAX_CALENDAR_DAYS, |text| {
            date(&format!("{LEAP_YEAR}-{text}"), "12-25").map(|date| (date.month(), date.day()))
        })?,
        weekly: schedule::weekdays("weekly", &calendar.weekly)?,
        monthly: validate::each("monthly", &calendar.monthly, MAX_CALENDAR_DAYS, |&day| {
            validate::count("", day as usize, 1, 31).map(|()| day as i8)
        })?,
        daily: daily.transpose()?,
        cron,
    };
    Ok(Calendar::new(zone, exclusions))
}
