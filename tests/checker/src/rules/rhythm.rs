//! How soon a trigger's next slot must come, for the schedules that are simple enough to tell
//! without the server's own code. Gaps in the others go unnoticed, though repeats do not.

use std::{collections::BTreeMap, ops::RangeInclusive};

use super::{Micros, SECOND, length};
use crate::{
    Exchange, History,
    api::{self, calendar_interval::Unit, trigger::Schedule},
};

const MINUTE: Micros = 60 * SECOND;

/// The time between the trigger's slots, if it is always the same.
fn period(trigger: &api::Trigger) -> Option<Micros> {
    let period = match trigger.schedule.as_ref()? {
        Schedule::Interval(interval) => return Some(length(interval.every)),
        Schedule::CalendarInterval(interval) if interval.unit() == Unit::Second => {
            return Some(Micros::from(interval.every) * SECOND);
        }
        Schedule::Cron(cron) => match seconds_field(&cron.expression)? {
            "*" => SECOND,
            field => field.strip_prefix("*/")?.parse::<Micros>().ok()? * SECOND,
        },
        Schedule::DailyWindow(window)
            if *window == (api::DailyWindow { every: window.every, ..Default::default() }) =>
        {
            length(window.every)
        }
        _ => return None,
    };
    (MINUTE.checked_rem(period) == Some(0)).then_some(period)
}

/// The first field of a cron expression that matches every minute.
fn seconds_field(expression: &str) -> Option<&str> {
    expression.strip_suffix(" * * * * *").or_else(|| expression.strip_suffix(" * * * * ?"))
}

/// The seconds of the minute that each calendar has excluded at some time, if that is all it did.
pub(super) struct Calendars<'a>(BTreeMap<&'a str, Option<Vec<RangeInclusive<Micros>>>>);

impl<'a> Calendars<'a> {
    pub fn of(history: &'a History) -> Self {
        let mut calendars = BTreeMap::new();
        for exchange in history.exchanges() {
            if let Exchange::SetCalendar(api::SetCalendarRequest { calendar: Some(new), .. }, _) =
                exchange
            {
                let known = calendars.entry(&*new.name).or_insert(Some(Vec::new()));
                match (known.as_mut(), excluded_seconds(new)) {
                    (Some(known), Some(seconds)) => known.push(seconds),
                    _ => *known = None,
                }
            }
        }
        Self(calendars)
    }

    /// A time by which the trigger must have a slot that is later than `after`.
    pub fn slot_by(&self, trigger: &api::Trigger, after: Micros) -> Option<Micros> {
        let period = period(trigger)?;
        let mut excluded = Vec::new();
        for name in &trigger.calendars {
            excluded.extend(self.0.get(&**name)?.as_ref()?);
        }
        let is_excluded =
            |second: Micros| excluded.iter().any(|range| range.contains(&second.rem_euclid(60)));
        let ends = (1..).map(|periods| after + periods * period);
        ends.take_while(|end| *end <= after + period + MINUTE).find(|end| {
            let from = end - period - length(trigger.jitter);
            excluded.is_empty() || !(from / SECOND..=end / SECOND).any(is_excluded)
        })
    }
}

fn excluded_seconds(calendar: &api::Calendar) -> Option<RangeInclusive<Micros>> {
    let (name, cron) = (calendar.name.clone(), calendar.cron.clone());
    let (first, last) = seconds_field(&calendar.cron)?.split_once('-')?;
    (*calendar == api::Calendar { name, cron, ..Default::default() })
        .then_some(first.parse().ok()?..=last.parse().ok()?)
}
