//! What an expression means on the bare local clock, with no zone.

use chrono::{Datelike, Timelike};
use jiff::civil::Date;

use super::clock::Clock;
use super::days::{Days, MonthShape, bits};

const SECONDS_PER_DAY: i64 = 86_400;

#[derive(Clone, Copy, Debug)]
pub(super) struct Pattern {
    pub clock: Clock,
    pub days: Days,
    /// Follows elapsed time across a change of offset, rather than fixed local times.
    pub elapsed: bool,
}

impl Pattern {
    /// The first match at or after `from`. Both are local readings, in seconds since 1970.
    pub fn first_from(&self, mut from: i64) -> Option<i64> {
        loop {
            let found = self.clock.first_from(from)?;
            let day = found.day0();
            let weekday = found.weekday().num_days_from_sunday();
            let month = MonthShape::around(day, weekday, found.num_days_in_month().into());
            let days = self.days.in_month(month);
            if days == 0 && self.month_shapes().all(|month| self.days.in_month(month) == 0) {
                return None;
            }
            let days_to_wait = (days >> day).trailing_zeros().min(month.length - day);
            if days_to_wait == 0 {
                return Some(found.timestamp());
            }
            let midnight = found.timestamp() - i64::from(found.num_seconds_from_midnight());
            from = midnight + i64::from(days_to_wait) * SECONDS_PER_DAY;
        }
    }

    /// With no year named, this holds beyond 2099, so that an exclusion never runs out.
    pub fn matches_date(&self, date: Date) -> bool {
        let [day, month, weekday, length] = [
            date.day() - 1,
            date.month() - 1,
            date.weekday().to_sunday_zero_offset(),
            date.days_in_month(),
        ]
        .map(|number| u32::from(number.unsigned_abs()));
        self.clock.months >> month & 1 == 1
            && (self.clock.years == Clock::EVERY_YEAR
                || u32::try_from(date.year()).is_ok_and(|year| self.clock.names_year(year)))
            && self.days.in_month(MonthShape::around(day, weekday, length)) >> day & 1 == 1
    }

    /// Every shape that one of the pattern's months can take.
    fn month_shapes(&self) -> impl Iterator<Item = MonthShape> {
        let lengths = bits(self.clock.months).fold(0, |lengths, month| {
            lengths
                | match month + 1 {
                    2 => 1 << 28 | 1 << 29,
                    4 | 6 | 9 | 11 => 1 << 30,
                    _ => 1 << 31,
                }
        });
        bits(lengths).flat_map(|length| {
            (0..7).map(move |first_weekday| MonthShape { length, first_weekday })
        })
    }
}

/// The day fields have many spellings of one meaning, so they are compared by the days they give.
impl PartialEq for Pattern {
    fn eq(&self, other: &Self) -> bool {
        let same_days = |month| self.days.in_month(month) == other.days.in_month(month);
        self.clock == other.clock
            && self.elapsed == other.elapsed
            && (self.days == other.days || self.month_shapes().all(same_days))
    }
}
