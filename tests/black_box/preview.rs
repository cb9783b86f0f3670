//! When triggers fire, as `PreviewTrigger` tells it.

use belfry_client::{Dialect, Error, Unit, Weekday};

use crate::harness::*;

const NEW_YORK: &str = "America/New_York";

async fn preview(
    server: &Server,
    trigger: impl Into<proto::Trigger>,
    after: &str,
    count: u32,
) -> Vec<String> {
    let times = server.client.preview(trigger, at(after), count).await.unwrap().times;
    times.iter().map(Timestamp::to_string).collect()
}

#[tokio::test]
async fn a_daily_job_runs_once_on_each_day_of_a_clock_change() {
    let server = Server::start().await;
    let spring = Trigger::cron("0 30 2 * * ?").time_zone(NEW_YORK);
    assert_eq!(
        preview(&server, spring, "2027-03-13T00:00:00Z", 3).await,
        ["2027-03-13T07:30:00Z", "2027-03-14T07:00:00Z", "2027-03-15T06:30:00Z"]
    );
    let autumn = Trigger::cron("0 30 1 * * ?").time_zone(NEW_YORK);
    assert_eq!(
        preview(&server, autumn, "2027-11-06T00:00:00Z", 3).await,
        ["2027-11-06T05:30:00Z", "2027-11-07T05:30:00Z", "2027-11-08T06:30:00Z"]
    );
}

#[tokio::test]
async fn a_frequent_cron_keeps_its_pace_through_the_repeated_hour() {
    let server = Server::start().await;
    let trigger = Trigger::cron("*/15 * * * * ?").time_zone(NEW_YORK);
    let trigger = trigger.end_time(at("2027-11-07T07:00:00Z"));
    let times = preview(&server, trigger, "2027-11-07T04:59:59Z", 1000).await;
    let expected: Vec<_> = (0..480).map(|n| at("2027-11-07T05:00:00Z") + secs(15 * n)).collect();
    assert_eq!(times.iter().map(|time| at(time)).collect::<Vec<_>>(), expected);
}

#[tokio::test]
async fn each_trigger_follows_its_own_zone() {
    let server = Server::start().await;
    let nine = |zone| Trigger::cron("0 0 9 * * ?").time_zone(zone);
    assert_eq!(
        preview(&server, nine("Asia/Shanghai"), "2027-03-13T00:00:00Z", 3).await,
        ["2027-03-13T01:00:00Z", "2027-03-14T01:00:00Z", "2027-03-15T01:00:00Z"]
    );
    assert_eq!(
        preview(&server, nine(NEW_YORK), "2027-03-13T00:00:00Z", 3).await,
        ["2027-03-13T14:00:00Z", "2027-03-14T13:00:00Z", "2027-03-15T13:00:00Z"]
    );
}

#[tokio::test]
async fn the_default_zone_is_utc_whatever_the_machines() {
    let server = Server::launch(Folder::new(), &["serve"], &[("TZ", "Asia/Shanghai")]).await;
    let times = preview(&server, Trigger::cron("0 9 * * *"), "2027-01-01T00:00:00Z", 1).await;
    assert_eq!(times, ["2027-01-01T09:00:00Z"]);
}

#[tokio::test]
async fn a_weekday_that_the_dialects_read_differently_is_never_guessed() {
    let server = Server::start().await;
    let (cron, after) = (|| Trigger::cron("0 30 17 ? * 2#3"), "2027-01-01T00:00:00Z");
    let quartz = preview(&server, cron().dialect(Dialect::Quartz), after, 1).await;
    let spring = preview(&server, cron().dialect(Dialect::Spring), after, 1).await;
    assert_eq!([quartz, spring].concat(), ["2027-01-18T17:30:00Z", "2027-01-19T17:30:00Z"]);
    let refusal = server.client.preview(cron(), None, 1).await.unwrap_err();
    assert!(matches!(refusal, Error::InvalidArgument { field, .. } if field.ends_with("dialect")));
}

#[tokio::test]
async fn a_fifth_monday_stays_in_its_month() {
    let server = Server::start().await;
    let times = preview(&server, Trigger::cron("0 0 8 ? * MON#5"), "2027-01-01T00:00:00Z", 2).await;
    assert_eq!(times, ["2027-03-29T08:00:00Z", "2027-05-31T08:00:00Z"]);
}

#[tokio::test]
async fn a_preview_is_strictly_after_and_ends_with_its_schedule() {
    let server = Server::start().await;
    let (start, second) = ("2020-01-01T00:00:00Z", "2020-01-01T01:00:00Z");
    let hourly = || Trigger::every(HOUR).start_time(at(start)).end_time(at(start) + 2 * HOUR);
    assert_eq!(preview(&server, hourly(), "2019-01-01T00:00:00Z", 5).await, [start, second]);
    assert_eq!(preview(&server, hourly(), start, 5).await, [second]);
    assert_eq!(preview(&server, Trigger::once(at(second)), start, 5).await, [second]);
    assert_eq!(preview(&server, Trigger::cron("0 0 0 30 2 ?"), start, 5).await, [""; 0]);
    assert_eq!(server.history().await, []);
}

#[tokio::test]
async fn a_preview_says_the_schedule_in_words() {
    let server = Server::start().await;
    let window = Trigger::daily_window(HOUR).between("09:00", "17:00").days([Weekday::Tue]);
    for (trigger, words) in [
        (Trigger::cron("0 59 2 ? * FRI").time_zone(NEW_YORK).into(), ["02:59", "Friday"]),
        (Trigger::calendar_interval(3, Unit::Month).into(), ["Every", "3 months"]),
        (proto::Trigger::from(window), ["17:00", "Tuesday"]),
    ] {
        let description = server.client.preview(trigger, None, 1).await.unwrap().description;
        words.iter().for_each(|word| assert_has(&description, word));
    }
}

#[tokio::test]
async fn jitter_differs_between_jobs_and_is_the_same_in_a_preview_and_after_a_crash() {
    let mut server = Server::start().await;
    let trigger = || Trigger::cron("0 0 0 1 1 ? 2099").jitter(HOUR);
    let first = server.schedule(Job::new("a", "h").trigger(trigger())).await.triggers[0].next_time;
    let other = server.schedule(Job::new("b", "h").trigger(trigger())).await.triggers[0].next_time;
    assert_ne!(first, other);
    assert!(between(Some(at("2099-01-01T00:00:00Z").into()), first) < HOUR);
    server.crash_and_revive().await;
    assert_eq!(server.status("a").await.triggers[0].next_time, first);
    let previewed = server.client.preview_for("a", trigger(), None, 5).await.unwrap();
    assert_eq!(previewed.times, [first.unwrap()]);
}
