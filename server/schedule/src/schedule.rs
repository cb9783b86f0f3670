//! The kinds of schedule, and their slots before jitter, calendars and an end have their say.

use std::time::Duration;

use jiff::Timestamp;
use jiff::tz::TimeZone;

use crate::rhythm::Rhythm;
use crate::time::{SECOND, div_ceil, micros, on_grid};
use crate::words::{amount, every_duration, in_largest_unit, in_zone};
use crate::{CalendarInterval, Cron, DailyWindow};

/// The rule that names a trigger's slots.
#[derive(Clone, Debug, PartialEq)]
pub enum Schedule {
    /// By the calendar and the local clock.
    Cron(Cron),
    /// At `start + n * every`, from n = 0. Anything below a microsecond counts as one.
    Interval(Duration),
    /// Here the same as `Interval`, as if runs took no time: only the engine knows when they end.
    FixedDelay(Duration),
    /// A single slot.
    Once(Timestamp),
    /// Every so many days, weeks, months or years, at the same local time.
    CalendarInterval(CalendarInterval),
    /// At a fixed rate within certain hours of certain days.
    DailyWindow(DailyWindow),
}

impl Schedule {
    /// The zone, for a schedule that has one.
    pub fn zone(&self) -> Option<&TimeZone> {
        match self {
            Self::Cron(cron) => Some(cron.zone()),
            Self::CalendarInterval(interval) => Some(interval.zone()),
            Self::DailyWindow(window) => Some(window.zone()),
            Self::Interval(_) | Self::FixedDelay(_) | Self::Once(_) => None,
        }
    }

    /// The schedule in plain English, with its zone where that matters:
    /// "At 02:59 on Fridays (Asia/Shanghai)".
    pub fn describe(&self) -> String {
        match self {
            Self::Cron(cron) => in_zone(&cron.describe(), cron.zone()),
            Self::Interval(every) => format!("Every {}", every_duration(*every)),
            Self::FixedDelay(delay) => {
                let (count, unit) = in_largest_unit(*delay);
                format!("{} after each run ends", amount(count, unit))
            }
            Self::Once(time) => format!("Once, at {time}"),
            Self::CalendarInterval(interval) => interval.describe(),
            Self::DailyWindow(window) => window.describe(),
        }
    }

    /// The first slot at or after both `start` and `from`.
    pub(crate) fn first_from(&self, start: i64, from: i64) -> Option<i64> {
        let from = from.max(start);
        match self {
            Self::Cron(cron) => Some(cron.first_from(div_ceil(from, SECOND))? * SECOND),
            Self::Interval(_) | Self::FixedDelay(_) => on_grid(start, self.period()?, from),
            Self::Once(time) => Some(micros(*time)).filter(|slot| *slot >= from),
            Self::CalendarInterval(interval) => interval.first_from(start, from),
            Self::DailyWindow(window) => Some(window.first_from(from)?.0),
        }
    }

    /// The microseconds between slots, if they are evenly spaced.
    pub(crate) fn period(&self) -> Option<i64> {
        match self {
            Self::Interval(every) | Self::FixedDelay(every) => {
                Some(i64::try_from(every.as_micros()).unwrap_or(i64::MAX).max(1))
            }
            Self::CalendarInterval(interval) => interval.period(),
            Self::Cron(_) | Self::Once(_) | Self::DailyWindow(_) => None,
        }
    }

    /// How the slots go on from `slot`.
    pub(crate) fn rhythm(&self, slot: i64) -> Option<Rhythm> {
        Some(match (self, self.period()) {
            (_, Some(period)) => Rhythm::even(period, i64::MAX),
            (Self::Cron(cron), _) => Rhythm::daily(cron, slot)?,
            (Self::DailyWindow(window), _) => {
                Rhythm::even(window.period(), window.first_from(slot)?.1 + 1)
            }
            _ => Rhythm::even(SECOND, slot + 1),
        })
    }
}
