//! Common slips, for which the parser's own complaint would point at the wrong thing.

use super::field::DAY_OF_WEEK;
use super::{CronError, Dialect, parse};

/// Names the cause, if an expression that was refused shows a known slip.
pub(super) fn recognise(expression: &str) -> Option<CronError> {
    if let Some(found) = expression.chars().find(|character| !character.is_ascii()) {
        return Some(match ascii_form(found) {
            Some(ascii) => CronError::FullWidth { found, ascii },
            None => CronError::NotAscii { found },
        });
    }
    let words: Vec<&str> = expression.split_ascii_whitespace().collect();
    let first = *words.first()?;
    if first.starts_with("TZ=") || first.starts_with("CRON_TZ=") {
        return Some(CronError::ZonePrefix { prefix: first.to_owned() });
    }
    let (schedule, rest) = words.split_at_checked(if first.starts_with('@') { 1 } else { 5 })?;
    let word = *rest.first()?;
    let schedule = schedule.join(" ").to_ascii_uppercase();
    let is_crontab_line = looks_like_command(word, rest.len())
        && parse::strictly(&schedule.split(' ').collect::<Vec<_>>(), Dialect::Unix).is_ok();
    is_crontab_line.then(|| CronError::Command { word: word.to_owned() })
}

fn ascii_form(full_width: char) -> Option<char> {
    const DISTANCE: u32 = '！' as u32 - '!' as u32;
    match full_width {
        '！'..='～' => char::from_u32(u32::from(full_width) - DISTANCE),
        '\u{3000}' => Some(' '),
        '、' => Some(','),
        _ => None,
    }
}

/// Tells a command from a mistyped day-of-week field, which stands in the same place.
fn looks_like_command(word: &str, words_left: usize) -> bool {
    if !word.contains(char::is_alphabetic) {
        return false;
    }
    let is_path = word.starts_with(['/', '~', '$']) || word.contains('.');
    let upper_case = word.to_ascii_uppercase();
    let names_a_day = DAY_OF_WEEK.names.iter().any(|name| upper_case.contains(name));
    let is_word = word.starts_with(char::is_lowercase) && (word.len() > 3 || words_left > 1);
    is_path || (is_word && !names_a_day)
}
