//! Holds the examples in `docs/schedules.md` true.

use std::num::NonZeroU32;

use belfry_schedule::{Cron, DailyWindow, Schedule, Timing};

use crate::{at, cron_in, dialect, parse, plain, slots, upcoming, zone};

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

#[test]
fn windows_cross_clock_changes_as_the_page_says() {
    let (hour, new_york) = (NonZeroU32::new(3_600).unwrap(), zone("America/New_York"));
    for row in table("| Window |") {
        let (from, to) = row[0].split_once(" to ").unwrap();
        let (from, to) = (from.parse().unwrap(), to.parse().unwrap());
        let window = Schedule::DailyWindow(DailyWindow::new(hour, from, to, &[], new_york.clone()));
        for (date, listed) in [("2027-03-14", &row[1]), ("2027-11-07", &row[2])] {
            let [start, end] = ["00", "23"].map(|hour| at(&format!("{date}T{hour}:00Z")));
            let found: Vec<_> = upcoming(Timing { end: Some(end), ..plain(&window, start) }, start)
                .map(|slot| {
                    slot.to_zoned_datetime(new_york.clone()).strftime("%H:%M %Z").to_string()
                })
                .collect();
            assert_eq!(found.join(", "), *listed);
        }
    }
}
