//! The syntax that all fields share: values, names, ranges and steps.

use super::{CronError, Dialect};

/// One position in an expression, and the values that it takes.
#[derive(Clone, Copy, PartialEq)]
pub(super) struct Field {
    pub name: &'static str,
    pub min: u32,
    pub max: u32,
    /// Other spellings of the values, from `min` on.
    pub names: &'static [&'static str],
}

pub(super) const SECOND: Field = Field { name: "second", min: 0, max: 59, names: &[] };
pub(super) const MINUTE: Field = Field { name: "minute", ..SECOND };
pub(super) const HOUR: Field = Field { name: "hour", min: 0, max: 23, names: &[] };
pub(super) const DAY_OF_MONTH: Field = Field { name: "day-of-month", min: 1, max: 31, names: &[] };
pub(super) const MONTH: Field = Field {
    name: "month",
    min: 1,
    max: 12,
    names: &["JAN", "FEB", "MAR", "APR", "MAY", "JUN", "JUL", "AUG", "SEP", "OCT", "NOV", "DEC"],
};
pub(super) const DAY_OF_WEEK: Field = Field {
    name: "day-of-week",
    min: 0,
    max: 7,
    names: &["SUN", "MON", "TUE", "WED", "THU", "FRI", "SAT"],
};
pub(super) const QUARTZ_DAY_OF_WEEK: Field = Field { min: 1, ..DAY_OF_WEEK };
pub(super) const YEAR: Field = Field { name: "year", min: 1970, max: 2099, names: &[] };

/// What is wrong with a field, in words.
pub(super) type Problem = String;

/// One item of a list, such as `5`, `MON-FRI` or `*/10`.
pub(super) struct Range {
    field: Field,
    first: u32,
    /// Past the field's maximum if the range wraps.
    last: u32,
    step: u32,
}

impl Range {
    /// The values, each as its distance from the field's minimum.
    pub fn offsets(&self) -> impl Iterator<Item = u32> {
        let Field { min, max, .. } = self.field;
        (self.first..=self.last)
            .step_by(self.step as usize)
            .map(move |value| (value - min) % (max - min + 1))
    }
}

impl Field {
    pub fn error(&self, text: &str, dialect: Dialect, problem: Problem) -> CronError {
        CronError::Field { dialect, field: self.name, text: text.to_owned(), problem }
    }

    pub fn range(&self, item: &str, dialect: Dialect) -> Result<Range, Problem> {
        let (span, step) = match item.split_once('/') {
            Some((span, step)) => (span, Some(parse_step(step)?)),
            None => (item, None),
        };
        let (first, last) = match span.split_once('-') {
            Some((first, last)) => self.span(first, last, dialect)?,
            None => self.open_span(span, step, dialect)?,
        };
        Ok(Range { field: *self, first, last, step: step.unwrap_or(1) })
    }

    /// A number or a name.
    pub fn value(&self, text: &str, dialect: Dialect) -> Result<u32, Problem> {
        if text == "SUN" && self.is_spring_weekday(dialect) {
            return Ok(7);
        }
        if let Some((value, _)) = (self.min..).zip(self.names).find(|(_, name)| **name == text) {
            return Ok(value);
        }
        number(text, self.min, self.max).map_err(|problem| match (text, self.names) {
            ("?", _) if dialect == Dialect::Unix => {
                "\"?\" belongs to Quartz and Spring; write \"*\"".into()
            }
            ("?", _) => "\"?\" can only stand alone, in a day field".into(),
            (_, [first, .., last]) => format!(
                "expected {}-{} or {first}-{last}, got {}",
                self.min,
                self.max,
                quoted(text)
            ),
            _ => problem,
        })
    }

    /// `first-last`.
    fn span(
        &self,
        first_text: &str,
        last_text: &str,
        dialect: Dialect,
    ) -> Result<(u32, u32), Problem> {
        let (first, last) = (self.value(first_text, dialect)?, self.value(last_text, dialect)?);
        if dialect == Dialect::Quartz && is_name(first_text) != is_name(last_text) {
            Err(format!("{first_text}-{last_text} pairs a name with a number; use two of a kind"))
        } else if first <= last {
            Ok((first, last))
        } else if first == 7 && self.is_spring_weekday(dialect) {
            Ok((0, last))
        } else if dialect == Dialect::Quartz && *self != YEAR {
            Ok((first, last + self.max - self.min + 1))
        } else {
            Err(format!(
                "the range {first_text}-{last_text} runs backwards; write it as a list of rising ranges"
            ))
        }
    }

    /// `*` or one value. With a step, a value runs on to the field's maximum.
    fn open_span(
        &self,
        span: &str,
        step: Option<u32>,
        dialect: Dialect,
    ) -> Result<(u32, u32), Problem> {
        let is_quartz = dialect == Dialect::Quartz;
        if let Some(step) = step.filter(|step| is_quartz && *step > self.max) {
            return Err(format!("expected a step of at most {}, got {step}", self.max));
        }
        match span {
            // Spring's week starts on Monday, which shows in `*/2`.
            "*" if self.is_spring_weekday(dialect) => Ok((1, self.max)),
            "*" => Ok((self.min, self.max)),
            "" if is_quartz && step.is_some() => Ok((self.min, self.max)),
            _ => {
                let first = self.value(span, dialect)?;
                Ok((first, if step.is_some() { self.max } else { first }))
            }
        }
    }

    fn is_spring_weekday(&self, dialect: Dialect) -> bool {
        dialect == Dialect::Spring && *self == DAY_OF_WEEK
    }
}

pub(super) fn is_name(text: &str) -> bool {
    text.starts_with(char::is_alphabetic)
}

pub(super) fn number(text: &str, min: u32, max: u32) -> Result<u32, Problem> {
    digits(text)
        .filter(|number| (min..=max).contains(number))
        .ok_or_else(|| format!("expected {min}-{max}, got {}", quoted(text)))
}

fn parse_step(text: &str) -> Result<u32, Problem> {
    digits(text)
        .filter(|step| *step > 0)
        .ok_or_else(|| format!("expected a positive number after \"/\", got {}", quoted(text)))
}

/// Stricter than `str::parse`, which takes a plus sign.
fn digits(text: &str) -> Option<u32> {
    text.parse().ok().filter(|_| !text.starts_with('+'))
}

fn quoted(text: &str) -> String {
    if text.is_empty() { "nothing".into() } else { format!("{text:?}") }
}
