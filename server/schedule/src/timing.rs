//! A schedule's slots as a trigger has them: moved by jitter, between a start and an end, and
//! without those that calendars exclude.

use std::num::NonZeroU32;
use std::time::Duration;

use jiff::Timestamp;

use crate::calendar::first_allowed;
use crate::rhythm::Rhythm;
use crate::time::{SECOND, micros, on_grid, timestamp};
use crate::{Calendar, Schedule};

/// Longer than the whole range of time, and short enough to add to any instant.
const MAX_OFFSET: i64 = i64::MAX / 4;

/// A schedule confined to `start..end`.
///
/// Every time is first rounded down to the microsecond, so a slot that was stored at that
/// precision is never taken for a new one.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Timing<'a> {
    /// The rule.
    pub schedule: &'a Schedule,
    /// No slot comes before this. An interval counts from here.
    pub start: Timestamp,
    /// No slot comes at or after this.
    pub end: Option<Timestamp>,
    /// Jitter: each slot that the schedule names from `start` on comes this much later. The end
    /// and the calendars judge the later time.
    pub offset: Duration,
    /// A time that any of these excludes is not a slot. A search gives up, as if the schedule had
    /// ended, once it has found nothing on 10,500 days (over 28 years) or in a million leaps.
    pub calendars: &'a [Calendar],
}

/// How many slots a span holds.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Count {
    /// The slots that were counted.
    pub slots: u64,
    /// Counting stopped at the cap, and there are more.
    pub capped: bool,
}

impl Timing<'_> {
    /// The first slot strictly after `after`.
    pub fn next_after(&self, after: Timestamp) -> Option<Timestamp> {
        timestamp(self.first_in(micros(after) + 1, i64::MAX)?)
    }

    /// The latest slot in `from..=until`, in work logarithmic in the span.
    pub fn last_until(&self, from: Timestamp, until: Timestamp) -> Option<Timestamp> {
        let mut until = self.clip(micros(until));
        let mut last = self.first_in(micros(from), until)?;
        if let Some(period) = self.period() {
            return timestamp(until - (until - last) % period);
        }
        while let Some(next) = self.first_in(last + 1, until) {
            let middle = next.midpoint(until);
            match self.first_in(middle, until) {
                Some(later) => last = later,
                None => (last, until) = (next, middle - 1),
            }
        }
        timestamp(last)
    }

    /// The slots in `from..=until`. The count is exact for an interval with no calendars; any
    /// other stops at `cap`.
    pub fn count(&self, from: Timestamp, until: Timestamp, cap: u64) -> Count {
        let until = self.clip(micros(until));
        let mut next = self.first_in(micros(from), until);
        if let (Some(first), Some(period)) = (next, self.period()) {
            return Count { slots: ((until - first) / period).unsigned_abs() + 1, capped: false };
        }
        let mut slots = 0;
        while let Some(slot) = next
            && slots < cap
        {
            slots += 1;
            next = self.first_in(slot + 1, until);
        }
        Count { slots, capped: next.is_some() }
    }

    /// An exclusive end that leaves exactly `count` slots at or after `from`, or `None` if there
    /// are fewer. Calendars have no say: a time that they exclude uses up the count.
    ///
    /// Evenly spaced slots take constant time; any others are walked through.
    pub fn end_of_count(&self, from: Timestamp, count: NonZeroU32) -> Option<Timestamp> {
        let (first, more) = (self.slot_from(micros(from))?, count.get() - 1);
        let last = match self.schedule.period() {
            Some(period) => first.checked_add(period.checked_mul(more.into())?)?,
            None => (0..more).try_fold(first, |slot, _| self.slot_from(slot + 1))?,
        };
        (last <= self.clip(last)).then(|| timestamp(last.checked_add(1)?))?
    }

    /// The first instant from `from` on, and before the end, that no calendar excludes. The
    /// schedule, the start and the offset play no part.
    pub fn first_allowed(&self, from: Timestamp) -> Option<Timestamp> {
        let span = (micros(from), self.clip(i64::MAX));
        let always = |_| Some(Rhythm::even(SECOND, i64::MAX));
        timestamp(first_allowed(self.calendars, span, Some, always)?)
    }

    /// A start that reaches back to the slots from `earliest` on, and leaves later ones as they
    /// are. A calendar interval keeps its start if no earlier one leads to it, as on 31 March.
    pub fn before_start(&self, earliest: Timestamp) -> Timestamp {
        let start = micros(self.start);
        let earliest = (micros(earliest) - self.delay()).max(micros(Timestamp::MIN));
        let earlier = match (self.schedule, self.schedule.period()) {
            _ if start <= earliest => None,
            (_, Some(period)) => {
                on_grid(start, period, earliest + 1).and_then(|slot| slot.checked_sub(period))
            }
            (Schedule::CalendarInterval(interval), _) => interval.extend_back(start, earliest),
            _ => Some(earliest),
        };
        earlier.and_then(timestamp).unwrap_or(self.start)
    }

    /// The first slot in `from..=until`, all in microseconds.
    fn first_in(&self, from: i64, until: i64) -> Option<i64> {
        let until = self.clip(until);
        if self.calendars.is_empty() {
            return self.slot_from(from).filter(|slot| *slot <= until);
        }
        let delay = self.delay();
        let rhythm = |slot| Some(self.schedule.rhythm(slot - delay)?.delayed(delay));
        first_allowed(self.calendars, (from, until), |from| self.slot_from(from), rhythm)
    }

    /// The first slot at or after `from`, whatever the end and the calendars say.
    fn slot_from(&self, from: i64) -> Option<i64> {
        let delay = self.delay();
        self.schedule.first_from(micros(self.start), from - delay)?.checked_add(delay)
    }

    fn delay(&self) -> i64 {
        self.offset.as_micros().min(MAX_OFFSET as u128) as i64
    }

    /// Lowers `until` to the last microsecond before the end.
    fn clip(&self, until: i64) -> i64 {
        self.end.map_or(until, |end| until.min(micros(end) - 1))
    }

    /// The microseconds between slots, if they are evenly spaced and none is excluded.
    fn period(&self) -> Option<i64> {
        self.schedule.period().filter(|_| self.calendars.is_empty())
    }
}
