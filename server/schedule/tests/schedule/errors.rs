//! What a user is told about a bad expression.

use belfry_schedule::Dialect::{self, Quartz, Spring, Unix};

use crate::parse;

#[track_caller]
fn assert_refused(expression: &str, dialect: impl Into<Option<Dialect>>, expected: &str) {
    let message = parse(expression, dialect).unwrap_err().to_string();
    assert!(message.contains(expected), "{expression}: {message}");
}

#[test]
fn a_bad_value_is_named_with_its_field_and_what_was_expected() {
    assert_refused(
        "0 5,60 * * * ?",
        None,
        r#"minute field "5,60" (Quartz): expected 0-59, got "60""#,
    );
    assert_refused(
        "0 0 * foo *",
        None,
        r#"month field "FOO" (Unix): expected 1-12 or JAN-DEC, got "FOO""#,
    );
    assert_refused(
        "0 0 0 ? * 0",
        Quartz,
        r#"day-of-week field "0" (Quartz): expected 1-7 or SUN-SAT"#,
    );
    assert_refused("0 0 0 1 1 ? 2100", None, r#"year field "2100" (Quartz): expected 1970-2099"#);
    assert_refused("0 0 0 * * 1#6", None, r##"after "#", expected 1-5, got "6""##);
    assert_refused("1,,2 * * * *", None, "expected 0-59, got nothing");
    assert_refused("+5 * * * *", None, r#"got "+5""#);
    assert_refused("*/0 * * * *", None, "expected a positive number");
    assert_refused("0 0 22-2 * * *", None, "the range 22-2 runs backwards");
}

#[test]
fn the_syntax_of_another_dialect_is_explained() {
    assert_refused("0 12 * * ?", None, r#""?" belongs to Quartz and Spring"#);
    assert_refused("0 0 0 * * *", Quartz, "exactly one of the day-of-month and day-of-week fields");
    assert_refused("0 0 0 1 JAN/3 ?", Quartz, "Quartz ignores a step after a name");
    assert_refused("* * * * *", Spring, "expected 6 fields for Spring");
    assert_refused("", None, "or 7 (Quartz), got 0");
    assert_refused("@every 5m", None, "use an interval trigger");
    assert_refused("@daily", Quartz, "Quartz has none");
    assert_refused("@daily 5", None, "a macro stands alone");
    assert_refused("CRON_TZ=Asia/Tokyo 0 9 * * *", None, "set the trigger's time zone");
}

#[test]
fn lookalike_characters_are_named() {
    assert_refused("0 0 0 * * ？", None, "'？' is a full-width character: write '?'");
    assert_refused("0 0 1，2 * * ?", Quartz, "write ','");
    assert_refused("0\u{3000}9 * * *", Unix, "write ' '");
    assert_refused("0 9 * * 1–5", None, "U+2013");
}

#[test]
fn a_crontab_line_is_told_to_drop_its_command() {
    for line in [
        "0 0 * * * /bin/true",
        "0 0 * * * root run-parts /etc/cron.daily",
        "@daily backup",
        "* * * * * monitor.sh",
        "0 0 * * * cd /srv",
    ] {
        assert_refused(line, None, "crontab line with its command");
        assert_refused(line, Unix, "crontab line with its command");
    }
}

#[test]
fn a_mistyped_weekday_is_not_taken_for_a_command() {
    for weekday in ["monday", "fry", "mon-fry", "8", "/2"] {
        assert_refused(&format!("0 0 9 * * {weekday}"), None, "day-of-week field");
    }
}

#[test]
fn an_expression_may_take_1024_bytes() {
    assert!(parse(&format!("{:1024}", "@daily"), None).is_ok());
    assert_refused(&format!("{:1025}", "@daily"), None, "expected at most 1024 bytes, got 1025");
}
