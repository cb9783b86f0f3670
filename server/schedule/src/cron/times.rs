//! The times of day that a cron matches, and those that it does not.

const SECONDS_PER_DAY: i64 = 86_400;

/// The second, minute and hour fields, as bits. None is empty.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) struct TimesOfDay {
    pub(super) seconds: u64,
    pub(super) minutes: u64,
    pub(super) hours: u64,
}

impl TimesOfDay {
    /// The same minutes, with all their seconds.
    pub fn whole_minutes(self) -> Self {
        Self { seconds: (1 << 60) - 1, ..self }
    }

    /// The first match at or after `from`. Both are local readings, in seconds since 1970.
    pub fn first_from(&self, from: i64) -> i64 {
        let second_of_day = from.rem_euclid(SECONDS_PER_DAY);
        let (hour, minute, second) = split(second_of_day);
        let [first_hour, first_minute, first_second] =
            [self.hours, self.minutes, self.seconds].map(|set| next(set, 0));
        let later_second = next(self.seconds, second);
        let later_minute = next(self.minutes, minute + 1);
        let later_hour = next(self.hours, hour + 1);
        let found = if has(self.hours, hour) && has(self.minutes, minute) && later_second < 60 {
            join(hour, minute, later_second)
        } else if has(self.hours, hour) && later_minute < 60 {
            join(hour, later_minute, first_second)
        } else {
            join(later_hour.min(24 + first_hour), first_minute, first_second)
        };
        from - second_of_day + found
    }

    /// The first second of the day, from `from` on, that does not match; 86,400 if all do.
    pub fn first_miss(&self, from: i64) -> i64 {
        let (hour, minute, second) = split(from);
        if !has(self.hours, hour) || !has(self.minutes, minute) {
            return from;
        }
        // The bit after each field's last value is clear, so these stop at 60, 60 and 24.
        let mut found = join(hour, minute, next(!self.seconds, second));
        if found == join(hour, minute + 1, 0) && self.seconds.count_ones() == 60 {
            found = join(hour, next(!self.minutes, minute), 0);
            if self.minutes.count_ones() == 60 {
                found = join(next(!self.hours, hour), 0, 0);
            }
        }
        // A new minute or hour may begin with a match.
        if found == from || found == SECONDS_PER_DAY { found } else { self.first_miss(found) }
    }
}

fn has(set: u64, value: i64) -> bool {
    set >> value & 1 == 1
}

/// The least member from `from` on; at least 64 if there is none.
fn next(set: u64, from: i64) -> i64 {
    from + i64::from((set >> from).trailing_zeros())
}

fn split(second: i64) -> (i64, i64, i64) {
    (second / 3_600, second / 60 % 60, second % 60)
}

fn join(hour: i64, minute: i64, second: i64) -> i64 {
    hour * 3_600 + minute * 60 + second
}
