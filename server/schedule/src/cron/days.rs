//! Which days of a month the two day fields name. The `cron` crate has no `L`, `W` or `#`, and
//! cannot join the fields with "or".

use std::fmt;

const SUNDAY: u32 = 0;
const SATURDAY: u32 = 6;

/// All that the day fields can depend on.
#[derive(Clone, Copy)]
pub(super) struct MonthShape {
    pub length: u32,
    /// The weekday of the 1st; 0 is Sunday.
    pub first_weekday: u32,
}

/// The two day fields.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub(super) struct Days {
    /// `15`, `L`, `L-3`.
    pub exact: Dates,
    /// `15W`, `LW`, `L-3W`.
    pub nearest_workday: Dates,
    pub weekdays: Weekdays,
    /// Unix: a day needs to match only one of the fields.
    pub either: bool,
    /// Spring: `nW` skips a month whose day n is a Sunday and the last.
    pub skips_final_sunday: bool,
}

/// Days of the month, as bits.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub(super) struct Dates {
    /// Bit 0 is the 1st.
    pub from_start: u32,
    /// Bit 0 is the last day.
    pub from_end: u32,
}

/// For each weekday from Sunday, its chosen occurrences in a month: bit 0 is the first.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub(super) struct Weekdays([u8; 7]);

impl Days {
    /// The matching days of a month. Bit 0 is the 1st.
    pub fn in_month(&self, month: MonthShape) -> u32 {
        let mut nearest = self.nearest_workday;
        if self.skips_final_sunday && month.weekday(month.length - 1) == SUNDAY {
            nearest.from_start &= !(1 << (month.length - 1));
        }
        let by_month = bits(nearest.in_month(month).into())
            .fold(self.exact.in_month(month), |days, day| days | 1 << month.nearest_workday(day));
        let by_week = self.weekdays.in_month(month);
        if self.either { by_month | by_week } else { by_month & by_week }
    }
}

impl MonthShape {
    /// The month in which `day` falls on `weekday`. Days count from 0 here and below.
    pub fn around(day: u32, weekday: u32, length: u32) -> Self {
        Self { length, first_weekday: (weekday + 7 - day % 7) % 7 }
    }

    fn weekday(self, day: u32) -> u32 {
        (self.first_weekday + day) % 7
    }

    /// Never leaves the month.
    fn nearest_workday(self, day: u32) -> u32 {
        match self.weekday(day) {
            SATURDAY if day == 0 => day + 2,
            SATURDAY => day - 1,
            SUNDAY if day == self.length - 1 => day - 2,
            SUNDAY => day + 1,
            _ => day,
        }
    }
}

impl Dates {
    fn in_month(self, month: MonthShape) -> u32 {
        let spare = u32::BITS - month.length;
        self.from_start & (u32::MAX >> spare) | self.from_end.reverse_bits() >> spare
    }
}

impl Weekdays {
    pub const LAST: u8 = 1 << 5;
    pub const EVERY: u8 = 0b11_1111;

    /// Both 0 and 7 are Sunday.
    pub fn add(&mut self, weekday: u32, occurrences: u8) {
        self.0[weekday as usize % 7] |= occurrences;
    }

    /// Both 0 and 7 are Sunday.
    pub fn occurrences(self, weekday: u32) -> u8 {
        self.0[weekday as usize % 7]
    }

    fn in_month(self, month: MonthShape) -> u32 {
        (0..month.length).fold(0, |days, day| {
            let occurrence = 1 << (day / 7) | if day + 7 >= month.length { Self::LAST } else { 0 };
            days | u32::from(self.0[month.weekday(day) as usize] & occurrence != 0) << day
        })
    }
}

impl fmt::Display for Weekdays {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        const NAMES: [&str; 7] =
            ["Sunday", "Monday", "Tuesday", "Wednesday", "Thursday", "Friday", "Saturday"];
        const ORDINALS: [&str; 6] = ["first", "second", "third", "fourth", "fifth", "last"];
        let mut parts = Vec::new();
        for (name, occurrences) in NAMES.into_iter().zip(self.0) {
            if occurrences == Self::EVERY {
                parts.push(name.to_owned());
            } else {
                parts.extend(
                    bits(occurrences.into())
                        .map(|bit| format!("the {} {name}", ORDINALS[bit as usize])),
                );
            }
        }
        f.write_str(&parts.join(" and "))
    }
}

/// The positions of the set bits, rising.
pub(super) fn bits(mut set: u64) -> impl Iterator<Item = u32> {
    std::iter::from_fn(move || {
        let bit = (set != 0).then(|| set.trailing_zeros())?;
        set &= set - 1;
        Some(bit)
    })
}
