//! The kinds of schedule, and their slots between a trigger's start and end.

use std::time::Duration;

use jiff::Timestamp;

use crate::Cron;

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
}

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

    /// The slots in `from..=until`. An interval's count is exact; any other stops at `cap`.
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

    /// The first slot in `from..=until`, all in microseconds.
    fn first_in(&self, from: i64, until: i64) -> Option<i64> {
        let start = micros(self.start);
        let from = from.max(start);
        let slot = match self.schedule {
            Schedule::Cron(cron) => {
                cron.first_from(div_ceil(from, MICROS_PER_SECOND))? * MICROS_PER_SECOND
            }
            Schedule::Interval(_) | Schedule::FixedDelay(_) => {
                let period = self.period()?;
                start.checked_add(div_ceil(from - start, period).checked_mul(period)?)?
            }
            Schedule::Once(time) => micros(*time),
        };
        (from..=self.clip(until)).contains(&slot).then_some(slot)
    }

    /// Lowers `until` to the last microsecond before the end.
    fn clip(&self, until: i64) -> i64 {
        self.end.map_or(until, |end| until.min(micros(end) - 1))
    }

    /// The microseconds between slots, if they are evenly spaced.
    fn period(&self) -> Option<i64> {
        match self.schedule {
            Schedule::Interval(every) | Schedule::FixedDelay(every) => {
                Some(i64::try_from(every.as_micros()).unwrap_or(i64::MAX).max(1))
            }
            Schedule::Cron(_) | Schedule::Once(_) => None,
        }
    }
}

const MICROS_PER_SECOND: i64 = 1_000_000;

/// Rounds down, where `as_microsecond` would round a time before 1970 up.
fn micros(time: Timestamp) -> i64 {
    time.as_second() * MICROS_PER_SECOND + i64::from(time.subsec_nanosecond().div_euclid(1_000))
}

fn timestamp(micros: i64) -> Option<Timestamp> {
    Timestamp::from_microsecond(micros).ok()
}

fn div_ceil(dividend: i64, divisor: i64) -> i64 {
    (dividend - 1).div_euclid(divisor) + 1
}
