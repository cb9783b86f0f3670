//! What one calendar excludes on one local day.

use jiff::civil::Date;

use super::{DailyRange, Exclusions, Rules};
use crate::cron::TimesOfDay;
use crate::time::{DAY, SECOND, change_after, civil, offset_at, second_of_day};

const SECONDS_PER_DAY: i64 = DAY / SECOND;

/// A calendar from some instant until its next midnight or clock change.
pub(super) struct Day<'a> {
    rules: &'a Rules,
    offset: i64,
    /// When the offset changes.
    change: i64,
    /// The instant at which a clock at this offset began the day.
    midnight: i64,
    closed: bool,
    /// What the cron excludes, if it matches this date.
    cron: Option<TimesOfDay>,
}

impl<'a> Day<'a> {
    pub fn at(rules: &'a Rules, time: i64) -> Option<Self> {
        Self::with_offset(
            rules,
            offset_at(&rules.zone, time)?,
            change_after(&rules.zone, time),
            time,
        )
    }

    /// Moves forward to the day that holds `time`.
    pub fn advance(&mut self, time: i64) -> Option<()> {
        if time >= self.change {
            *self = Self::at(self.rules, time)?;
        } else if time >= self.end() {
            *self = Self::with_offset(self.rules, self.offset, self.change, time)?;
        }
        Some(())
    }

    pub fn end(&self) -> i64 {
        self.change.min(self.midnight + DAY)
    }

    /// Open days of one calendar that are alike in this exclude the same times of the UTC day.
    pub fn likeness(&self) -> (i64, bool) {
        (self.offset, self.cron.is_some())
    }

    /// `time` if it is allowed. Otherwise a later time, up to the end, before which nothing is.
    pub fn excluded_until(&self, time: i64) -> i64 {
        if self.closed {
            return self.end();
        }
        let second = (time - self.midnight) / SECOND;
        let by_range = self.rules.exclusions.daily.map_or(second, |range| range.first_miss(second));
        let by_cron = self.cron.map_or(second, |times| times.first_miss(second));
        (self.midnight + by_range.max(by_cron) * SECOND).clamp(time, self.end())
    }

    fn with_offset(rules: &'a Rules, offset: i64, change: i64, time: i64) -> Option<Self> {
        let date = civil(time + offset)?.date();
        let closed = rules.exclusions.closes(date);
        let cron = (rules.exclusions.cron.as_ref())
            .filter(|cron| !closed && cron.matches_date(date))
            .map(|cron| cron.times_of_day())
            .map(|times| if rules.whole_minutes { times.whole_minutes() } else { times });
        let midnight = time - (time + offset).rem_euclid(DAY);
        Some(Self { rules, offset, change, midnight, closed, cron })
    }
}

impl Exclusions {
    fn closes(&self, date: Date) -> bool {
        self.weekly.contains(&date.weekday())
            || self.monthly.contains(&date.day())
            || self.annual.binary_search(&(date.month(), date.day())).is_ok()
            || self.holidays.binary_search(&date).is_ok()
    }
}

impl DailyRange {
    /// The first second from `second` on that is allowed, which may lie in the next day.
    fn first_miss(self, second: i64) -> i64 {
        let from = second_of_day(self.from);
        let since_from = |second: i64| (second - from).rem_euclid(SECONDS_PER_DAY);
        let (position, length) = (since_from(second), since_from(second_of_day(self.to)) + 1);
        match (position < length, self.invert) {
            (true, false) => second + length - position,
            (false, true) => second + SECONDS_PER_DAY - position,
            _ => second,
        }
    }
}
