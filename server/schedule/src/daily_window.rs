//! Slots at a fixed rate within certain hours of certain days.

use std::num::NonZeroU32;
use std::sync::Arc;
use std::time::Duration;

use jiff::civil::{Time, Weekday};
use jiff::tz::TimeZone;

use crate::time::{DAY, SECOND, offset_at, on_grid, second_of_day, when_clock_reaches};
use crate::words::{every_duration, in_zone, time_of_day, week};

const EVERY_DAY: u8 = 0b111_1111;

/// On each chosen day, a slot when the window opens and then one each period of elapsed time, up to
/// and including the moment at which it closes.
///
/// It opens and closes as soon as the clock shows `from` and `to`, or later: at the end of a gap,
/// and the first time in a repeated hour.
#[derive(Clone, Debug, PartialEq)]
pub struct DailyWindow(Arc<Rule>);

#[derive(Debug, PartialEq)]
struct Rule {
    every_seconds: NonZeroU32,
    /// Seconds of the day.
    from: i64,
    to: i64,
    /// Bit 0 is Monday.
    days: u8,
    zone: TimeZone,
}

impl DailyWindow {
    /// No `days` means every day. Times are kept to the second, and a `to` that is before `from`
    /// counts as `from`.
    pub fn new(
        every_seconds: NonZeroU32,
        from: Time,
        to: Time,
        days: &[Weekday],
        zone: TimeZone,
    ) -> Self {
        let days = days.iter().map(|day| 1 << day.to_monday_zero_offset()).reduce(|a, b| a | b);
        let (from, to) = (second_of_day(from), second_of_day(to.max(from)));
        Self(Arc::new(Rule { every_seconds, from, to, days: days.unwrap_or(EVERY_DAY), zone }))
    }

    /// The zone whose clock opens and closes the window.
    pub fn zone(&self) -> &TimeZone {
        &self.0.zone
    }

    /// The microseconds between the slots of one window.
    pub(crate) fn period(&self) -> i64 {
        i64::from(self.0.every_seconds.get()) * SECOND
    }

    /// The first slot at or after `from`, and when its window closes.
    pub(crate) fn first_from(&self, from: i64) -> Option<(i64, i64)> {
        let Rule { days, zone, .. } = &*self.0;
        // Read the clock a moment earlier, in case `from` ends a gap that closes yesterday's window.
        let mut day = (from - 1 + offset_at(zone, from - 1)?).div_euclid(DAY);
        loop {
            // Day 0 was a Thursday.
            if days >> (day + 3).rem_euclid(7) & 1 == 1 {
                let at = |second| when_clock_reaches(zone, day * DAY + second * SECOND);
                let (opens, closes) = (at(self.0.from)?, at(self.0.to)?);
                let slot = on_grid(opens, self.period(), from.max(opens))?;
                if slot <= closes {
                    return Some((slot, closes));
                }
            }
            day += 1;
        }
    }

    pub(crate) fn describe(&self) -> String {
        let Rule { every_seconds, from, to, days, ref zone } = *self.0;
        let every = every_duration(Duration::from_secs(every_seconds.get().into()));
        let times = if from == to {
            format!("At {}", time_of_day(from))
        } else {
            format!("Every {every} from {} to {}", time_of_day(from), time_of_day(to))
        };
        let days =
            if days == EVERY_DAY { "every day".into() } else { format!("on {}", week(days, "")) };
        in_zone(&format!("{times} {days}"), zone)
    }
}
