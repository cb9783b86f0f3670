//! The cases in `tests/vectors`.

use std::collections::HashMap;

use belfry_schedule::{Cron, CronError, Dialect, Schedule};
use jiff::Timestamp;
use serde::Deserialize;

use crate::{at, dialect, parse, slots, zone};

const CRON: &str = include_str!("../vectors/cron.jsonl");
const DST: &str = include_str!("../vectors/dst.jsonl");

#[derive(Debug, Deserialize)]
struct Case {
    dialect: String,
    expr: String,
    #[serde(default)]
    invalid: bool,
    tz: Option<String>,
    after: Option<String>,
    #[serde(default)]
    next: Vec<String>,
}

fn cases(lines: &str) -> impl Iterator<Item = Case> {
    lines.lines().map(|line| serde_json::from_str(line).unwrap())
}

impl Case {
    fn found(&self, dialect: Option<Dialect>) -> Result<Vec<Timestamp>, CronError> {
        let cron = Cron::parse(&self.expr, dialect, zone(self.tz.as_ref().unwrap()))?;
        Ok(slots(&cron, at(self.after.as_ref().unwrap())).take(5).collect())
    }

    fn expected(&self) -> Vec<Timestamp> {
        self.next.iter().map(|time| at(time)).collect()
    }

    fn check(&self) {
        let dialect = Some(dialect(&self.dialect));
        if self.invalid {
            assert!(parse(&self.expr, dialect).is_err(), "{self:?}");
        } else {
            assert_eq!(self.found(dialect), Ok(self.expected()), "{self:?}");
        }
    }
}

#[test]
fn each_dialect_agrees_with_its_oracle() {
    assert_eq!(cases(CRON).inspect(Case::check).count(), 1976);
}

#[test]
fn clock_changes_follow_the_daylight_saving_rule() {
    assert_eq!(cases(DST).inspect(Case::check).count(), 713);
}

#[test]
fn an_inferred_dialect_never_changes_the_meaning() {
    for case in cases(CRON).chain(cases(DST)).filter(|case| !case.invalid) {
        match case.found(None) {
            Err(CronError::AmbiguousDialect { .. }) => assert!(case.expr.contains('?'), "{case:?}"),
            found => assert_eq!(found, Ok(case.expected()), "{case:?}"),
        }
    }
}

#[test]
fn crons_that_fire_at_different_times_are_described_differently() {
    let mut seen = HashMap::new();
    for case in cases(CRON).chain(cases(DST)).filter(|case| !case.invalid) {
        let cron = parse(&case.expr, dialect(&case.dialect)).unwrap();
        let found: Vec<_> = slots(&cron, at("2024-01-01T00:00Z")).take(40).collect();
        let first = seen.entry(Schedule::Cron(cron).describe()).or_insert_with(|| found.clone());
        assert_eq!(*first, found, "{case:?}");
    }
}
