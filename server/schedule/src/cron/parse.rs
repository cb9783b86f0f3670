//! Reads the upper-cased fields of an expression in one dialect.

use super::clock::Clock;
use super::days::{Days, Weekdays};
use super::field::{
    DAY_OF_MONTH, DAY_OF_WEEK, Field, HOUR, MINUTE, MONTH, Problem, QUARTZ_DAY_OF_WEEK, SECOND,
    YEAR, is_name, number,
};
use super::pattern::Pattern;
use super::{CronError, Dialect};

/// Text that Quartz itself accepts, but does not do as written.
pub(super) struct Misreading {
    pub field: Field,
    pub text: String,
    /// What Quartz does, and what the text asks for.
    pub quartz: &'static str,
    pub meant: &'static str,
}

/// Refuses what Quartz would misread.
pub(super) fn strictly(fields: &[&str], dialect: Dialect) -> Result<Pattern, CronError> {
    match leniently(fields, dialect)? {
        (pattern, None) => Ok(pattern),
        (_, Some(misreading)) => Err(misreading.into()),
    }
}

/// Accepts what the dialect's own parser would, and reports any misreading beside the pattern.
pub(super) fn leniently(
    fields: &[&str],
    dialect: Dialect,
) -> Result<(Pattern, Option<Misreading>), CronError> {
    let mut all = ["0", "", "", "", "", "", "*"];
    match (dialect, fields) {
        (_, [name, ..]) if name.starts_with('@') => {
            all[1..6].copy_from_slice(&expand_macro(name, dialect)?);
            if fields.len() > 1 {
                return Err(macro_error(&fields.join(" "), dialect, "a macro stands alone"));
            }
        }
        (Dialect::Unix, _) if fields.len() == 5 => all[1..6].copy_from_slice(fields),
        (Dialect::Quartz | Dialect::Spring, _) if fields.len() == 6 => {
            all[..6].copy_from_slice(fields)
        }
        (Dialect::Quartz, _) if fields.len() == 7 => all.copy_from_slice(fields),
        _ => return Err(CronError::FieldCount { dialect: Some(dialect), found: fields.len() }),
    }
    let mut parser = Parser { dialect, misreading: None };
    Ok((parser.pattern(all)?, parser.misreading))
}

fn expand_macro(name: &str, dialect: Dialect) -> Result<[&'static str; 5], CronError> {
    let advice = match name {
        _ if dialect == Dialect::Quartz => "Quartz has none; write six fields",
        "@YEARLY" | "@ANNUALLY" => return Ok(["0", "0", "1", "1", "*"]),
        "@MONTHLY" => return Ok(["0", "0", "1", "*", "*"]),
        "@WEEKLY" => return Ok(["0", "0", "*", "*", "0"]),
        "@DAILY" | "@MIDNIGHT" => return Ok(["0", "0", "*", "*", "*"]),
        "@HOURLY" => return Ok(["0", "*", "*", "*", "*"]),
        "@EVERY" => "use an interval trigger",
        "@REBOOT" => "it names an event, not a time",
        _ => "expected @yearly, @annually, @monthly, @weekly, @daily, @midnight or @hourly",
    };
    Err(macro_error(name, dialect, advice))
}

fn macro_error(name: &str, dialect: Dialect, advice: &'static str) -> CronError {
    CronError::Macro { dialect, name: name.to_ascii_lowercase(), advice }
}

impl From<Misreading> for CronError {
    fn from(Misreading { field, text, quartz, .. }: Misreading) -> Self {
        field.error(
            &text,
            Dialect::Quartz,
            format!("Quartz {quartz}, so this would not do what it says"),
        )
    }
}

struct Parser {
    dialect: Dialect,
    misreading: Option<Misreading>,
}

impl Parser {
    fn pattern(&mut self, fields: [&str; 7]) -> Result<Pattern, CronError> {
        let [second, minute, hour, day_of_month, month, day_of_week, year] = fields;
        let [seconds] = self.set(SECOND, second)?;
        let [minutes] = self.set(MINUTE, minute)?;
        let [hours] = self.set(HOUR, hour)?;
        let [months] = self.set(MONTH, month)?;
        let days = self.days(day_of_month, day_of_week)?;
        let years = if year == "*" { Clock::EVERY_YEAR } else { self.set(YEAR, year)? };
        let repeats = |field: &str| field.starts_with(['*', '/']) || field.starts_with("0/");
        Ok(Pattern {
            clock: Clock { seconds, minutes, hours, months, years },
            days,
            elapsed: repeats(minute) || repeats(hour),
        })
    }

    /// A field with no special forms, as a set of bits from the field's minimum.
    fn set<const WORDS: usize>(
        &mut self,
        field: Field,
        text: &str,
    ) -> Result<[u64; WORDS], CronError> {
        let mut set = [0; WORDS];
        self.each_item(field, text, |item| {
            field
                .range(item, self.dialect)?
                .offsets()
                .for_each(|bit| set[bit as usize / 64] |= 1 << (bit % 64));
            Ok(())
        })?;
        self.note_step_on_name(field, text);
        Ok(set)
    }

    fn each_item(
        &self,
        field: Field,
        text: &str,
        read: impl FnMut(&str) -> Result<(), Problem>,
    ) -> Result<(), CronError> {
        text.split(',')
            .try_for_each(read)
            .map_err(|problem| field.error(text, self.dialect, problem))
    }

    fn days(&mut self, day_of_month: &str, day_of_week: &str) -> Result<Days, CronError> {
        let is_unix = self.dialect == Dialect::Unix;
        let [by_month, by_week] = [day_of_month, day_of_week]
            .map(|text| if text == "?" && !is_unix { "*" } else { text });
        let mut days = Days {
            weekdays: self.weekdays(by_week)?,
            either: is_unix && !by_month.starts_with('*') && !by_week.starts_with('*'),
            skips_final_sunday: self.dialect == Dialect::Spring && by_month.contains('W'),
            ..Days::default()
        };
        self.each_item(DAY_OF_MONTH, by_month, |item| self.add_day_of_month(&mut days, item))?;
        if self.dialect == Dialect::Quartz && (day_of_month == "?") == (day_of_week == "?") {
            return Err(CronError::DayFields {
                day_of_month: day_of_month.into(),
                day_of_week: day_of_week.into(),
            });
        }
        Ok(days)
    }

    fn add_day_of_month(&self, days: &mut Days, item: &str) -> Result<(), Problem> {
        let (day, nearest) = item.strip_suffix('W').map_or((item, false), |day| (day, true));
        let dates = if nearest { &mut days.nearest_workday } else { &mut days.exact };
        match (day.strip_prefix("L-"), self.dialect) {
            _ if day == "L" => dates.from_end |= 1,
            (None, _) if !nearest => {
                DAY_OF_MONTH
                    .range(day, self.dialect)?
                    .offsets()
                    .for_each(|bit| dates.from_start |= 1 << bit);
            }
            (_, Dialect::Unix) => return Err(format!("expected 1-31, L or LW, got {item:?}")),
            (None, _) => {
                dates.from_start |= 1 << (number(day, 1, 31).map_err(near("before \"W\""))? - 1)
            }
            (Some(_), Dialect::Spring) if nearest => return Err("only Quartz has \"L-nW\"".into()),
            (Some(back), dialect) => {
                let least = u32::from(dialect == Dialect::Spring);
                dates.from_end |= 1 << number(back, least, 30).map_err(near("after \"L-\""))?;
            }
        }
        Ok(())
    }

    fn weekdays(&mut self, text: &str) -> Result<Weekdays, CronError> {
        let is_quartz = self.dialect == Dialect::Quartz;
        let field = if is_quartz { QUARTZ_DAY_OF_WEEK } else { DAY_OF_WEEK };
        let mut weekdays = Weekdays::default();
        // To Quartz, a bare `L` is the last day of the week.
        let items = if is_quartz && text == "L" { "SAT" } else { text };
        self.each_item(field, items, |item| {
            if is_quartz && item != items && (item.ends_with('L') || items.matches('#').count() > 1)
            {
                return Err("\"L\" and \"#\" cannot be listed with other days".into());
            }
            self.add_weekday(&mut weekdays, field, item)
        })?;
        self.note_step_on_name(field, text);
        if text.contains('#') && text.contains(',') {
            self.note(field, text, "keeps only one day of a list with \"#\"", "keeps them all");
        }
        Ok(weekdays)
    }

    fn add_weekday(
        &self,
        weekdays: &mut Weekdays,
        field: Field,
        item: &str,
    ) -> Result<(), Problem> {
        let weekday = |text| field.value(text, self.dialect).map(|value| value - field.min);
        if let Some(day) = item.strip_suffix('L') {
            if self.dialect == Dialect::Unix && is_name(day) {
                return Err(format!("expected 0-7 before \"L\", got {day:?}"));
            }
            weekdays.add(weekday(day).map_err(near("before \"L\""))?, Weekdays::LAST);
        } else if let Some((day, nth)) = item.split_once('#') {
            let nth = number(nth, 1, 5).map_err(near("after \"#\""))?;
            weekdays.add(weekday(day).map_err(near("before \"#\""))?, 1 << (nth - 1));
        } else {
            field
                .range(item, self.dialect)?
                .offsets()
                .for_each(|day| weekdays.add(day, Weekdays::EVERY));
        }
        Ok(())
    }

    fn note_step_on_name(&mut self, field: Field, text: &str) {
        if !field.names.is_empty()
            && text.split(',').any(|item| is_name(item) && item.contains('/'))
        {
            self.note(field, text, "ignores a step after a name", "applies it");
        }
    }

    fn note(&mut self, field: Field, text: &str, quartz: &'static str, meant: &'static str) {
        if self.dialect == Dialect::Quartz {
            self.misreading = Some(Misreading { field, text: text.to_owned(), quartz, meant });
        }
    }
}

/// Says where in an item a problem lies.
fn near(place: &'static str) -> impl Fn(Problem) -> Problem {
    move |problem| format!("{place}, {problem}")
}
