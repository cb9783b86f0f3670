//! Cron schedules. `parse` turns text into a `Pattern`, which is searched on the bare local clock
//! (`clock` and `days`); `zone` then turns local readings into instants.

mod clock;
mod days;
mod describe;
mod error;
mod field;
mod infer;
mod mistakes;
mod parse;
mod pattern;
mod times;
mod zone;

use std::fmt;
use std::sync::Arc;

use jiff::Timestamp;
use jiff::civil::Date;
use jiff::tz::TimeZone;

pub use self::error::CronError;
use self::pattern::Pattern;
pub(crate) use self::times::TimesOfDay;

/// The longest cron expression: room for listing every second, minute, hour and day one by one.
pub const MAX_EXPRESSION_BYTES: usize = 1024;

/// A cron syntax.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Dialect {
    /// Six fields from seconds, or seven with a year. 1 is Sunday. Also XXL-JOB.
    Quartz,
    /// Six fields from seconds, or a macro. 0 and 7 are Sunday.
    Spring,
    /// Five fields from minutes, or a macro. 0 and 7 are Sunday.
    Unix,
}

impl fmt::Display for Dialect {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(match self {
            Self::Quartz => "Quartz",
            Self::Spring => "Spring",
            Self::Unix => "Unix",
        })
    }
}

/// A cron expression in a time zone. Its slots lie in the local years 1970 to 2099.
///
/// Two are equal when they name the same local times, in the same zone and under the same
/// daylight-saving rule, whatever their spelling or dialect. Clones share one small allocation.
#[derive(Clone, Debug)]
pub struct Cron(Arc<Parsed>);

#[derive(Debug)]
struct Parsed {
    pattern: Pattern,
    dialect: Dialect,
    zone: TimeZone,
}

impl Cron {
    /// Reads `expression`. Without a dialect, it is inferred; an expression that Quartz and Spring
    /// would read differently is then refused with [`CronError::AmbiguousDialect`].
    pub fn parse(
        expression: &str,
        dialect: Option<Dialect>,
        zone: TimeZone,
    ) -> Result<Cron, CronError> {
        if expression.len() > MAX_EXPRESSION_BYTES {
            return Err(CronError::TooLong { bytes: expression.len() });
        }
        let upper_case = expression.to_ascii_uppercase();
        let fields: Vec<&str> = upper_case.split_ascii_whitespace().collect();
        let (dialect, pattern) = match dialect {
            Some(dialect) => parse::strictly(&fields, dialect).map(|pattern| (dialect, pattern)),
            None => infer::parse(&fields),
        }
        .map_err(|error| mistakes::recognise(expression).unwrap_or(error))?;
        Ok(Cron(Arc::new(Parsed { pattern, dialect, zone })))
    }

    /// The dialect that was named or inferred.
    pub fn dialect(&self) -> Dialect {
        self.0.dialect
    }

    /// The zone whose clock the expression is read on.
    pub fn zone(&self) -> &TimeZone {
        &self.0.zone
    }

    /// The first slot strictly after `after`, or `None` if there is never another.
    pub fn next_after(&self, after: Timestamp) -> Option<Timestamp> {
        let whole_second = after.as_second() - i64::from(after.subsec_nanosecond() < 0);
        Timestamp::from_second(self.first_from(whole_second + 1)?).ok()
    }

    /// The first slot at or after `from`, both in Unix seconds.
    pub(crate) fn first_from(&self, from: i64) -> Option<i64> {
        zone::first_from(&self.0.pattern, &self.0.zone, from)
    }

    pub(crate) fn times_of_day(&self) -> TimesOfDay {
        let clock::Clock { seconds, minutes, hours, .. } = self.0.pattern.clock;
        TimesOfDay { seconds, minutes, hours }
    }

    pub(crate) fn matches_date(&self, date: Date) -> bool {
        self.0.pattern.matches_date(date)
    }

    pub(crate) fn describe(&self) -> String {
        describe::describe(&self.0.pattern)
    }
}

impl PartialEq for Cron {
    fn eq(&self, other: &Self) -> bool {
        self.0.pattern == other.0.pattern && self.0.zone == other.0.zone
    }
}
