//! Holds the examples in `docs/schedules.md` true.

use belfry_schedule::Cron;

use crate::{at, cron_in, dialect, parse, slots, zone};

/// The cells, without backticks, of the table whose header starts with `header`.
fn table(header: &str) -> Vec<Vec<String>> {
    let page =
        std::fs::read_to_string(concat!(env!("CARGO_MANIFEST_DIR"), "/../../docs/schedules.md"))
            .unwrap();
    let rows = page
        .lines()
        .skip_while(|line| !line.starts_with(header))
        .skip(2)
        .take_while(|line| line.starts_with('|'));
    let rows: Vec<_> = rows
        .map(|row| {
            row.trim_matches('|').split('|').map(|cell| cell.trim().replace('`', "")).collect()
        })
        .collect();
    assert!(!rows.is_empty(), "no table starts with {header}");
    rows
}

#[track_caller]
fn assert_listed(cron: &Cron, after: &str, format: &str, listed: &str) {
    let local = |slot: jiff::Timestamp| {
        slot.to_zoned_datetime(cron.zone().clone()).strftime(format).to_string()
    };
    let found: Vec<_> =
        slots(cron, at(after)).take(listed.split(", ").count()).map(local).collect();
    assert_eq!(found.join(", "), listed);
}

#[test]
fn the_examples_fire_when_the_page_says() {
    for row in table("| Expression | Dialect | Meaning |") {
        let cron = Cron::parse(&row[0], Some(dialect(&row[1])), zone("UTC")).unwrap();
        assert_listed(&cron, "2027-01-01T00:00Z", "%a %-d %b %T", &row[3]);
    }
}

#[test]
fn dialects_are_inferred_as_the_page_says() {
    for row in table("| Shape |") {
        let outcome = parse(&row[1], None).map_or_else(
            |error| {
                if error.to_string().contains("in doubt") {
                    "Refused".into()
                } else {
                    error.to_string()
                }
            },
            |cron| cron.dialect().to_string(),
        );
        assert_eq!(outcome, row[2], "{}", row[1]);
    }
}

#[test]
fn clock_changes_go_as_the_page_says() {
    for row in table("| Expression | Kind |") {
        let cron = cron_in(&row[0], "America/New_York");
        assert_listed(&cron, "2027-03-14T00:59:59-05:00", "%H:%M %Z", &row[2]);
        assert_listed(&cron, "2027-11-07T00:59:59-04:00", "%H:%M %Z", &row[3]);
    }
}
