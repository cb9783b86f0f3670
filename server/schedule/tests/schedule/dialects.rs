//! Where the dialects differ, inference, and equality.

use belfry_schedule::CronError;
use belfry_schedule::Dialect::{Quartz, Spring, Unix};

use crate::{assert_slots, cron_in, parse};

const NEW_YEAR: &str = "2027-01-01T00:00Z";

#[test]
fn a_weekday_number_is_never_guessed() {
    let expression = "0 30 17 ? * 2#3";
    assert_slots(&parse(expression, Quartz).unwrap(), NEW_YEAR, &["2027-01-18T17:30Z"]);
    assert_slots(&parse(expression, Spring).unwrap(), NEW_YEAR, &["2027-01-19T17:30Z"]);
    assert_eq!(
        parse(expression, None).unwrap_err().to_string(),
        "the dialect is in doubt: in the day-of-week field \"2#3\", Quartz means the third Monday, \
         but Spring means the third Tuesday; set the dialect to Quartz or Spring"
    );
}

#[test]
fn a_fifth_monday_never_spills_into_the_next_month() {
    for dialect in [None, Some(Quartz), Some(Spring)] {
        let cron = parse("0 0 8 ? * MON#5", dialect).unwrap();
        assert_slots(&cron, NEW_YEAR, &["2027-03-29T08:00Z", "2027-05-31T08:00Z"]);
    }
}

#[test]
fn a_final_sunday_moves_to_friday_in_quartz_and_skips_the_month_in_spring() {
    assert_slots(
        &parse("0 0 9 31W * ?", Quartz).unwrap(),
        NEW_YEAR,
        &["2027-01-29T09:00Z", "2027-03-31T09:00Z"],
    );
    assert_slots(&parse("0 0 9 31W * ?", Spring).unwrap(), NEW_YEAR, &["2027-03-31T09:00Z"]);
    assert_slots(&parse("0 0 9 LW * ?", Spring).unwrap(), NEW_YEAR, &["2027-01-29T09:00Z"]);
}

#[test]
fn the_dialect_is_inferred_when_there_is_one_meaning() {
    let cases = [
        (Unix, &["0 9 * * 1", "@daily"][..]),
        (
            Spring,
            &[
                "0 0 9 * * 1",
                "0 0 9 ? * ?",
                "0 0 9 ? * 0",
                "0 */60 * * * ?",
                "0 0 9 ? * 1#1,1#3",
                "0 0 9 ? * 1L,2",
            ],
        ),
        (
            Quartz,
            &[
                "0 0 9 ? * 2 2030",
                "0/2 * * * * ? ",
                "0 0 9 ? * 1-7",
                "0 0 9 ? * SAT-SUN",
                "0 0 22-2 ? * 2",
            ],
        ),
        (
            Quartz,
            &["0 0 9 27W * ?", "0 0 9 28W JAN ?", "0 0 9 LW * ?", "0 0 9 L-27 * ?", "0 0 9 ? * L"],
        ),
    ];
    for (dialect, expressions) in cases {
        for expression in expressions {
            assert_eq!(
                parse(expression, None).map(|cron| cron.dialect()),
                Ok(dialect),
                "{expression}"
            );
        }
    }
}

#[test]
fn two_meanings_are_refused() {
    let weekdays = [
        "? * 2",
        "? * 6L",
        "? * 6#3",
        "? * */2",
        "? * 2-6",
        "? * MON/2",
        "? * MON-FRI/2",
        "? * MON,FRI#1",
    ];
    let dates = ["28W * ?", "29W * ?", "30W * ?", "31W * ?", "L-28 * ?", "L-30 * ?", "1 JAN/3 ?"];
    for days in weekdays.iter().chain(&dates) {
        let result = parse(&format!("0 0 9 {days}"), None);
        assert!(matches!(result, Err(CronError::AmbiguousDialect { .. })), "{days}: {result:?}");
    }
}

#[test]
fn spelling_and_dialect_play_no_part_in_equality() {
    for (left, right) in [
        ("0 0 9 ? * MON-FRI", " 0\t9 * *  1,2,3-5 "),
        ("@daily", "0 0 0 1-31 jan-dec ? 1970-2099"),
        ("@hourly", "0 0 0/1 * * ?"),
        ("0 0 9 * * 0", "0 0 9 * * 7"),
        ("0 0 9 1-7 * MON", "0 0 9 ? * MON#1"),
        ("0 9 1-31 * MON", "0 9 * * *"),
        ("0 9 L 1 *", "0 9 31 1 *"),
    ] {
        assert_eq!(
            cron_in(left, "Europe/Paris"),
            cron_in(right, "Europe/Paris"),
            "{left} and {right}"
        );
    }
}

#[test]
fn any_change_of_meaning_breaks_equality() {
    for (left, right) in [
        ("0 0 9 * * ?", "1 0 9 * * ?"),
        ("0 0 9 * * ?", "0 0 9 * * ? 2030"),
        ("0 9 13 * FRI", "0 0 9 13 * FRI"),
        ("0 9 L 2 *", "0 9 28 2 *"),
        ("30 * * * *", "30 0-23 * * *"),
    ] {
        assert_ne!(
            cron_in(left, "Europe/Paris"),
            cron_in(right, "Europe/Paris"),
            "{left} and {right}"
        );
    }
    assert_ne!(cron_in("@daily", "Europe/Paris"), cron_in("@daily", "Asia/Tokyo"));
}
