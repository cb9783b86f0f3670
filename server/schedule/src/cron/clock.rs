//! The search for a matching time of day, month and year, which the `cron` crate does.
//!
//! A `cron::Schedule` is a B-tree for each field, too heavy to keep for each of a million jobs.
//! So a job keeps bits, and each thread builds the schedules that it needs and remembers a few.

use std::cell::RefCell;
use std::collections::HashMap;
use std::fmt::Write;

use chrono::{DateTime, Datelike, Utc};

use super::days::bits;
use super::field::{Field, HOUR, MINUTE, MONTH, SECOND, YEAR};

/// Jobs that fall due together mostly share a few clocks, and a miss costs only microseconds.
const MAX_REMEMBERED: usize = 1024;

thread_local! {
    static SCHEDULES: RefCell<HashMap<Clock, ::cron::Schedule>> = RefCell::default();
}

/// Every field but the days. Bit 0 of each is the field's least value.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(super) struct Clock {
    pub seconds: u64,
    pub minutes: u64,
    pub hours: u64,
    pub months: u64,
    pub years: [u64; 3],
}

impl Clock {
    pub const EVERY_YEAR: [u64; 3] =
        [u64::MAX, u64::MAX, (1 << (YEAR.max - YEAR.min + 1 - 128)) - 1];

    /// The first match at or after `from`, a local reading in seconds since 1970.
    ///
    /// `cron` is told that the clock is UTC, because it skips daylight-saving gaps and doubles
    /// repeated hours.
    pub fn first_from(&self, from: i64) -> Option<DateTime<Utc>> {
        let after = DateTime::from_timestamp(from.max(0) - 1, 0)?;
        let found = SCHEDULES.with_borrow_mut(|schedules| {
            if schedules.len() >= MAX_REMEMBERED {
                schedules.clear();
            }
            schedules.entry(*self).or_insert_with(|| self.schedule()).after(&after).next()
        })?;
        // An unrestricted `cron` goes on to 2100, a year that no field can name.
        (found.year() <= YEAR.max.cast_signed()).then_some(found)
    }

    pub fn names_year(&self, year: u32) -> bool {
        let bit = year.wrapping_sub(YEAR.min);
        self.years.get(bit as usize / 64).is_some_and(|word| word >> (bit % 64) & 1 == 1)
    }

    fn schedule(&self) -> ::cron::Schedule {
        let mut text = String::new();
        write_field(&mut text, SECOND, &[self.seconds]);
        write_field(&mut text, MINUTE, &[self.minutes]);
        write_field(&mut text, HOUR, &[self.hours]);
        text.push_str("* ");
        write_field(&mut text, MONTH, &[self.months]);
        text.push_str("* ");
        write_field(&mut text, YEAR, &self.years);
        text.try_into().expect("every field is a non-empty list of values in range")
    }
}

fn write_field(text: &mut String, field: Field, set: &[u64]) {
    if set.iter().map(|word| word.count_ones()).sum::<u32>() > field.max - field.min {
        // Far cheaper to build than the same values in a list.
        return text.push_str("* ");
    }
    for (word, least) in set.iter().zip((field.min..).step_by(64)) {
        for bit in bits(*word) {
            write!(text, "{},", least + bit).expect("a string takes any text");
        }
    }
    text.pop();
    text.push(' ');
}
