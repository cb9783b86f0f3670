//! A cheap stand-in for a schedule, with which a search crosses the times that calendars exclude.

use crate::Cron;
use crate::cron::TimesOfDay;
use crate::time::{DAY, SECOND, change_after, div_ceil, offset_at, on_grid};

/// A cron's rhythm knows nothing of dates, so a search consults the cron itself this often.
const DAILY_REACH: i64 = 32 * DAY;

/// Beats that go on from a slot until `end`. Each second that holds a slot holds a beat no later
/// than that slot, but a beat need not be a slot.
#[derive(Clone, Copy)]
pub(crate) struct Rhythm {
    pub beat: Beat,
    pub end: i64,
}

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub(crate) enum Beat {
    /// At least once a second, which is as finely as a calendar excludes.
    Constant,
    Every(i64),
    /// At these times of every day, on a clock that is this far ahead of UTC.
    Daily(TimesOfDay, i64),
}

impl Rhythm {
    pub fn even(period: i64, end: i64) -> Self {
        Self { beat: if period <= SECOND { Beat::Constant } else { Beat::Every(period) }, end }
    }

    pub fn daily(cron: &Cron, slot: i64) -> Option<Self> {
        Some(Self {
            beat: Beat::Daily(cron.times_of_day(), offset_at(cron.zone(), slot)?),
            end: change_after(cron.zone(), slot).min(slot + DAILY_REACH),
        })
    }

    /// The same rhythm, `delay` later.
    pub fn delayed(mut self, delay: i64) -> Self {
        if let Beat::Daily(_, ahead) = &mut self.beat {
            *ahead -= delay;
        }
        Self { end: self.end.saturating_add(delay), ..self }
    }

    /// The first beat at or after `from`, given an earlier one.
    pub fn first_from(&self, earlier: i64, from: i64) -> i64 {
        match self.beat {
            Beat::Constant => from,
            Beat::Every(period) => on_grid(earlier, period, from).unwrap_or(i64::MAX),
            Beat::Daily(times, ahead) => {
                times.first_from(div_ceil(from + ahead, SECOND)) * SECOND - ahead
            }
        }
    }
}
