//! Calendars: times at which triggers do not fire. `day` reads one calendar on one day, and
//! `search` finds a slot that several allow.

mod day;
mod search;

use std::sync::Arc;

use jiff::Timestamp;
use jiff::civil::{Date, Time, Weekday};
use jiff::tz::TimeZone;

use self::day::Day;
pub(crate) use self::search::first_allowed;
use crate::Cron;
use crate::time::micros;

/// A calendar's rules. A time is excluded if any of them says so.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Exclusions {
    /// Whole dates.
    pub holidays: Vec<Date>,
    /// Whole days of every year, as month and day.
    pub annual: Vec<(i8, i8)>,
    /// Whole days of every week.
    pub weekly: Vec<Weekday>,
    /// Whole days of every month.
    pub monthly: Vec<i8>,
    /// A part of every day.
    pub daily: Option<DailyRange>,
    /// Each second at which the calendar's clock shows a matching time; for Unix, each minute.
    pub cron: Option<Cron>,
}

/// A part of the day in whole seconds, with both its ends.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct DailyRange {
    /// The first second.
    pub from: Time,
    /// The last second. If it is before `from`, the range runs over midnight.
    pub to: Time,
    /// Exclude all the rest of the day instead.
    pub invert: bool,
}

/// Exclusions, read on one zone's clock. Clones share one allocation.
#[derive(Clone, Debug, PartialEq)]
pub struct Calendar(Arc<Rules>);

#[derive(Debug, PartialEq)]
struct Rules {
    zone: TimeZone,
    /// Each list is sorted, with no repeats.
    exclusions: Exclusions,
    /// Kept apart, since crons of two dialects can be equal.
    whole_minutes: bool,
}

impl Calendar {
    /// The order of each list, and any repeats in it, make no difference.
    pub fn new(zone: TimeZone, mut exclusions: Exclusions) -> Self {
        fn tidy<T: PartialEq, K: Ord>(list: &mut Vec<T>, key: impl Fn(&T) -> K) {
            list.sort_unstable_by_key(key);
            list.dedup();
        }
        tidy(&mut exclusions.holidays, |date| *date);
        tidy(&mut exclusions.annual, |date| *date);
        tidy(&mut exclusions.weekly, |day| day.to_monday_zero_offset());
        tidy(&mut exclusions.monthly, |day| *day);
        let whole_minutes =
            exclusions.cron.as_ref().is_some_and(|cron| cron.dialect() == crate::Dialect::Unix);
        Self(Arc::new(Rules { zone, exclusions, whole_minutes }))
    }

    /// Whether any rule excludes `time`.
    pub fn excludes(&self, time: Timestamp) -> bool {
        let time = micros(time);
        Day::at(&self.0, time).is_some_and(|day| day.excluded_until(time) > time)
    }
}
