//! Slots a number of days, weeks, months or years apart, at the same local time.

use std::num::NonZeroU32;
use std::sync::Arc;

use jiff::civil::Date;
use jiff::tz::TimeZone;

use crate::time::{DAY, SECOND, civil, offset_at, on_grid, reading, when_clock_reaches};
use crate::words::{every, in_zone};

/// Enough steps back to pass a gap or short months, and to reach a leap year.
const STEPS_BACK: i64 = 12;

/// A length of step. Up to an hour it is elapsed time; from a day on it keeps the local time.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[expect(missing_docs, reason = "the names say it all")]
pub enum Unit {
    Second,
    Minute,
    Hour,
    Day,
    Week,
    Month,
    Year,
}

/// Slots from the trigger's start on, each one step after the one before. A month's end therefore
/// drifts: 31 January, 28 February, 28 March.
#[derive(Clone, Debug, PartialEq)]
pub struct CalendarInterval(Arc<Rule>);

#[derive(Debug, PartialEq)]
struct Rule {
    every: NonZeroU32,
    unit: Unit,
    zone: TimeZone,
    skip_missing_time: bool,
}

#[derive(Clone, Copy)]
enum Step {
    Micros(i64),
    Days(i64),
    Months(i64),
}

impl CalendarInterval {
    /// A local time that a clock change leaves out fires at the end of the gap or, with
    /// `skip_missing_time`, not at all. One that it repeats fires the first time.
    pub fn new(every: NonZeroU32, unit: Unit, zone: TimeZone, skip_missing_time: bool) -> Self {
        Self(Arc::new(Rule { every, unit, zone, skip_missing_time }))
    }

    /// The zone whose local time is kept.
    pub fn zone(&self) -> &TimeZone {
        &self.0.zone
    }

    /// The microseconds between slots, if the unit is elapsed time.
    pub(crate) fn period(&self) -> Option<i64> {
        match self.step() {
            Step::Micros(period) => Some(period),
            Step::Days(_) | Step::Months(_) => None,
        }
    }

    /// The first slot at or after `from`, which is not before `start`.
    pub(crate) fn first_from(&self, start: i64, from: i64) -> Option<i64> {
        if let Some(period) = self.period() {
            return on_grid(start, period, from);
        }
        // The start is a slot even in the second copy of a repeated hour.
        if from == start {
            return Some(start);
        }
        let origin = self.reading_at(start)?;
        // Read the clock a moment earlier, in case `from` is the end of a gap.
        let mut steps = self.steps_between(origin, self.reading_at(from - 1)?)?.max(1);
        loop {
            let local = self.advance(origin, steps)?;
            let slot = when_clock_reaches(self.zone(), local)?;
            if slot >= from && !(self.0.skip_missing_time && self.reading_at(slot)? != local) {
                return Some(slot);
            }
            steps += 1;
        }
    }

    /// A start at or before `earliest` whose slots lead on to those of `start`. For local units.
    pub(crate) fn extend_back(&self, start: i64, earliest: i64) -> Option<i64> {
        let origin = self.reading_at(start)?;
        let steps = self.steps_between(origin, self.reading_at(earliest)?)?;
        (0..=STEPS_BACK).find_map(|more| {
            let local = self.advance(origin, steps - more)?;
            let earlier = when_clock_reaches(self.zone(), local)?;
            let leads_on = earlier <= earliest
                && self.reading_at(earlier)? == local
                && self.advance(local, more - steps)? == origin
                && self.first_from(earlier, start)? == start;
            leads_on.then_some(earlier)
        })
    }

    pub(crate) fn describe(&self) -> String {
        let unit = format!("{:?}", self.0.unit).to_lowercase();
        let mut text = format!("Every {}", every(self.0.every.get().into(), &unit));
        if self.period().is_some() {
            return text;
        }
        text.push_str(" at the same local time");
        if self.0.skip_missing_time {
            text.push_str(", unless a clock change leaves it out");
        }
        in_zone(&text, self.zone())
    }

    fn step(&self) -> Step {
        let every = i64::from(self.0.every.get());
        match self.0.unit {
            Unit::Second => Step::Micros(every * SECOND),
            Unit::Minute => Step::Micros(every * 60 * SECOND),
            Unit::Hour => Step::Micros(every.saturating_mul(3_600 * SECOND)),
            Unit::Day => Step::Days(every),
            Unit::Week => Step::Days(every * 7),
            Unit::Month => Step::Months(every),
            Unit::Year => Step::Months(every * 12),
        }
    }

    fn reading_at(&self, instant: i64) -> Option<i64> {
        Some(instant + offset_at(self.zone(), instant)?)
    }

    /// The whole steps from one local reading to the day or month of another, rounded down.
    fn steps_between(&self, origin: i64, other: i64) -> Option<i64> {
        let month = |reading| civil(reading).map(|civil| month_number(civil.date()));
        Some(match self.step() {
            Step::Micros(period) => (other - origin).div_euclid(period),
            Step::Days(days) => (other - origin).div_euclid(DAY).div_euclid(days),
            Step::Months(months) => (month(other)? - month(origin)?).div_euclid(months),
        })
    }

    /// The local reading `steps` steps from `origin`.
    fn advance(&self, origin: i64, steps: i64) -> Option<i64> {
        match self.step() {
            Step::Micros(period) => origin.checked_add(steps.checked_mul(period)?),
            Step::Days(days) => origin.checked_add((steps * days).checked_mul(DAY)?),
            Step::Months(months) => {
                let origin = civil(origin)?;
                reading(add_months(origin.date(), months, steps)?.to_datetime(origin.time()))
            }
        }
    }
}

/// Adds `months`, `steps` times over. The day sinks to the length of the shortest month on the way.
fn add_months(date: Date, months: i64, steps: i64) -> Option<Date> {
    let month_at = |step| first_of_month(month_number(date) + step * months);
    let mut day = date.day();
    let mut meets_february = false;
    for step in 1..=steps {
        // Twelve steps meet every month that any will, and only February changes its length.
        if day <= 28 || (step > 12 && !meets_february) {
            break;
        }
        let month = month_at(step)?;
        meets_february |= month.month() == 2;
        day = day.min(month.days_in_month());
    }
    month_at(steps)?.with().day(day).build().ok()
}

fn month_number(date: Date) -> i64 {
    i64::from(date.year()) * 12 + i64::from(date.month()) - 1
}

fn first_of_month(number: i64) -> Option<Date> {
    Date::new(number.div_euclid(12).try_into().ok()?, number.rem_euclid(12) as i8 + 1, 1).ok()
}
