//! Chooses the dialect when none is named, and never guesses between two meanings.

use super::field::{DAY_OF_MONTH, DAY_OF_WEEK, Field};
use super::parse::{self, Misreading};
use super::pattern::Pattern;
use super::{CronError, Dialect};

pub(super) fn parse(fields: &[&str]) -> Result<(Dialect, Pattern), CronError> {
    let dialect = match *fields {
        [first, ..] if first.starts_with('@') => Dialect::Unix,
        [_, _, _, _, _] => Dialect::Unix,
        [_, _, _, day_of_month, _, day_of_week]
            if (day_of_month == "?") != (day_of_week == "?") =>
        {
            return quartz_or_spring(fields, day_of_month, day_of_week);
        }
        [_, _, _, _, _, _] => Dialect::Spring,
        [_, _, _, _, _, _, _] => Dialect::Quartz,
        _ => return Err(CronError::FieldCount { dialect: None, found: fields.len() }),
    };
    Ok((dialect, parse::strictly(fields, dialect)?))
}

fn quartz_or_spring(
    fields: &[&str],
    day_of_month: &str,
    day_of_week: &str,
) -> Result<(Dialect, Pattern), CronError> {
    match (parse::leniently(fields, Dialect::Quartz), parse::strictly(fields, Dialect::Spring)) {
        (Err(_), Ok(spring)) => Ok((Dialect::Spring, spring)),
        (Err(error), Err(_)) => Err(error),
        (Ok((_, Some(misreading))), Err(_)) => Err(misreading.into()),
        (Ok((_, Some(Misreading { field, text, quartz, meant }))), Ok(_)) => {
            Err(ambiguous(field, &text, &format!("{quartz} (so Belfry refuses it there)"), meant))
        }
        (Ok((quartz, None)), Err(_)) => Ok((Dialect::Quartz, quartz)),
        (Ok((quartz, None)), Ok(spring)) => {
            match difference(&quartz, &spring, day_of_month, day_of_week) {
                Some(error) => Err(error),
                None => Ok((Dialect::Quartz, quartz)),
            }
        }
    }
}

fn difference(
    quartz: &Pattern,
    spring: &Pattern,
    day_of_month: &str,
    day_of_week: &str,
) -> Option<CronError> {
    const SHORTEST_MONTH: u32 = 28;
    if quartz.days.weekdays != spring.days.weekdays {
        let [quartz, spring] =
            [quartz, spring].map(|pattern| format!("means {}", pattern.days.weekdays));
        Some(ambiguous(DAY_OF_WEEK, day_of_week, &quartz, &spring))
    } else if quartz != spring {
        let quartz = "fires on the Friday before a Sunday that ends the month";
        Some(ambiguous(DAY_OF_MONTH, day_of_month, quartz, "skips that month"))
    } else if quartz.days.exact.from_end >> SHORTEST_MONTH != 0 {
        let spring = "counts back into the month before (Belfry skips it in both dialects)";
        Some(ambiguous(DAY_OF_MONTH, day_of_month, "skips a month that is too short", spring))
    } else {
        None
    }
}

fn ambiguous(field: Field, text: &str, quartz: &str, spring: &str) -> CronError {
    CronError::AmbiguousDialect {
        field: field.name,
        text: text.into(),
        quartz: quartz.into(),
        spring: spring.into(),
    }
}
