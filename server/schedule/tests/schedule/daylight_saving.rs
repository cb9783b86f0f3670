//! Zones and clock changes.

use jiff::SignedDuration;

use crate::{assert_slots, at, cron_in, slots};

const NEW_YORK: &str = "America/New_York";

#[test]
fn a_daily_job_in_a_gap_fires_at_its_end() {
    let expected = ["2027-03-13T07:30Z", "2027-03-14T07:00Z", "2027-03-15T06:30Z"];
    assert_slots(&cron_in("0 30 2 * * ?", NEW_YORK), "2027-03-13T00:00Z", &expected);
}

#[test]
fn a_daily_job_in_a_repeated_hour_fires_the_first_time_only() {
    let cron = cron_in("0 30 1 * * ?", NEW_YORK);
    assert_slots(
        &cron,
        "2027-11-06T00:00Z",
        &["2027-11-06T05:30Z", "2027-11-07T05:30Z", "2027-11-08T06:30Z"],
    );
    assert_slots(&cron, "2027-11-07T06:10Z", &["2027-11-08T06:30Z"]);
}

#[test]
fn a_frequent_job_keeps_its_pace_through_a_repeated_hour() {
    let cron = cron_in("*/15 * * * * ?", NEW_YORK);
    let found: Vec<_> = slots(&cron, at("2027-11-07T04:59:59Z"))
        .take_while(|slot| *slot < at("2027-11-07T07:00Z"))
        .collect();
    assert_eq!(found.len(), 480);
    assert!(
        found
            .windows(2)
            .all(|pair| pair[1].duration_since(pair[0]) == SignedDuration::from_secs(15))
    );
}

#[test]
fn each_job_follows_the_clock_of_its_own_zone() {
    let after = "2027-03-13T00:00Z";
    let shanghai = ["2027-03-13T01:00Z", "2027-03-14T01:00Z", "2027-03-15T01:00Z"];
    let new_york = ["2027-03-13T14:00Z", "2027-03-14T13:00Z", "2027-03-15T13:00Z"];
    assert_slots(&cron_in("0 9 * * *", "Asia/Shanghai"), after, &shanghai);
    assert_slots(&cron_in("0 9 * * *", NEW_YORK), after, &new_york);
}

#[test]
fn a_schedule_that_ends_in_a_repeated_hour_fires_in_both_copies() {
    let cron = cron_in("0 */30 1 7 11 ? 2027", NEW_YORK);
    let expected =
        ["2027-11-07T05:00Z", "2027-11-07T05:30Z", "2027-11-07T06:00Z", "2027-11-07T06:30Z"];
    assert_eq!(slots(&cron, at("2020-01-01T00:00Z")).collect::<Vec<_>>(), expected.map(at));
}

#[test]
fn a_schedule_that_always_lands_in_a_gap_fires_only_if_it_is_fixed() {
    assert_eq!(cron_in("0 * 2 ? 3 SUN#2", NEW_YORK).next_after(at("2027-01-01T00:00Z")), None);
    let expected = ["2027-03-14T07:00Z", "2028-03-12T07:00Z"];
    assert_slots(&cron_in("0 0-59 2 ? 3 SUN#2", NEW_YORK), "2027-01-01T00:00Z", &expected);
}
