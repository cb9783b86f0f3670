//! Why an expression is refused. The user's text is always quoted and escaped.

use super::{Dialect, MAX_EXPRESSION_BYTES};

/// Why a cron expression is refused.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
pub enum CronError {
    /// The expression is longer than any schedule needs.
    #[error("expected at most {MAX_EXPRESSION_BYTES} bytes, got {bytes}")]
    TooLong {
        /// Its length.
        bytes: usize,
    },
    /// There are too few or too many fields.
    #[error("expected {}, got {found}", expected_fields(*.dialect))]
    FieldCount {
        /// The dialect, if one was named.
        dialect: Option<Dialect>,
        /// The number of fields.
        found: usize,
    },
    /// One field cannot be read.
    #[error("{field} field {text:?} ({dialect}): {problem}")]
    Field {
        /// The dialect that it was read in.
        dialect: Dialect,
        /// The field's name, such as "day-of-week".
        field: &'static str,
        /// The field, in upper case.
        text: String,
        /// What is wrong with it.
        problem: String,
    },
    /// Quartz's rule for the two day fields is broken.
    #[error(
        "Quartz needs \"?\" in exactly one of the day-of-month and day-of-week fields, \
         got {day_of_month:?} and {day_of_week:?}"
    )]
    DayFields {
        /// The day-of-month field.
        day_of_month: String,
        /// The day-of-week field.
        day_of_week: String,
    },
    /// A word that starts with `@` is not a macro of the dialect.
    #[error("{name:?} is not a {dialect} macro: {advice}")]
    Macro {
        /// The dialect that it was read in.
        dialect: Dialect,
        /// The word.
        name: String,
        /// What to write instead.
        advice: &'static str,
    },
    /// A full-width form, as typed by a Chinese or Japanese input method.
    #[error("{found:?} is a full-width character: write {ascii:?} instead")]
    FullWidth {
        /// The character.
        found: char,
        /// The character that it resembles.
        ascii: char,
    },
    /// Any other character outside ASCII, such as a dash from a word processor.
    #[error("expected only ASCII, got {found:?} (U+{:04X})", u32::from(*.found))]
    NotAscii {
        /// The character.
        found: char,
    },
    /// A whole crontab line was given.
    #[error("this looks like a crontab line with its command: leave out {word:?} and what follows")]
    Command {
        /// The first word after the schedule.
        word: String,
    },
    /// The expression starts with `TZ=` or `CRON_TZ=`.
    #[error("leave out {prefix:?}, and set the trigger's time zone instead")]
    ZonePrefix {
        /// The assignment.
        prefix: String,
    },
    /// No dialect was named, and Quartz and Spring read the expression differently.
    #[error(
        "the dialect is in doubt: in the {field} field {text:?}, Quartz {quartz}, but Spring \
         {spring}; set the dialect to Quartz or Spring"
    )]
    AmbiguousDialect {
        /// The name of the field on which they differ.
        field: &'static str,
        /// The field, in upper case.
        text: String,
        /// What Quartz does with it.
        quartz: String,
        /// What Spring does with it.
        spring: String,
    },
}

fn expected_fields(dialect: Option<Dialect>) -> &'static str {
    match dialect {
        Some(Dialect::Quartz) => {
            "6 or 7 fields for Quartz (second minute hour day-of-month month day-of-week [year])"
        }
        Some(Dialect::Spring) => {
            "6 fields for Spring (second minute hour day-of-month month day-of-week)"
        }
        Some(Dialect::Unix) => "5 fields for Unix (minute hour day-of-month month day-of-week)",
        None => "5 fields (Unix), 6 (Quartz or Spring) or 7 (Quartz)",
    }
}
