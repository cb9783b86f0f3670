//! Calendars that exclude times from triggers.

use std::{fs, time::SystemTime};

use belfry_client::{Calendar, Dialect, Error, Unit, Weekday};
use serde_json::Value;

use crate::harness::*;

fn word(value: &Value) -> &str {
    value.as_str().unwrap()
}

fn number(value: &Value) -> u32 {
    value.as_u64().unwrap().try_into().unwrap()
}

fn items(list: &Value) -> impl Iterator<Item = &Value> {
    list.as_array().unwrap().iter()
}

fn weekday(name: &Value) -> Weekday {
    Weekday::from_str_name(word(name)).unwrap()
}

fn calendar_of(name: &str, fields: &Value) -> Calendar {
    let calendar = Calendar::new(name).time_zone(word(&fields["tz"]));
    let (field, listed) = (|key| word(&fields[key]), || items(&fields["exclude"]));
    match field("type") {
        "holiday" => calendar.holidays(listed().map(word)),
        "annual" => calendar.annual(listed().map(word)),
        "weekly" => calendar.weekly(listed().map(weekday)),
        "monthly" => calendar.monthly(listed().map(number)),
        "daily" if fields["invert"] == true => calendar.daily_outside(field("from"), field("to")),
        "daily" => calendar.daily(field("from"), field("to")),
        "cron" => calendar.cron(field("expr")).dialect(Dialect::Quartz),
        other => panic!("unknown calendar {other}"),
    }
}

fn trigger_of(fields: &Value) -> proto::Trigger {
    let (field, every) = (|key| word(&fields[key]), || number(&fields["every"]));
    let schedule: proto::Trigger = match field("type") {
        "simple" => Trigger::every(secs(number(&fields["interval_seconds"]).into())).into(),
        "cron" => {
            Trigger::cron(field("expr")).dialect(Dialect::Quartz).time_zone(field("tz")).into()
        }
        "calendar_interval" => {
            let unit = Unit::from_str_name(&field("unit").to_uppercase()).unwrap();
            let steps = Trigger::calendar_interval(every(), unit).time_zone(field("tz"));
            let skips = fields["skip_day_if_hour_does_not_exist"] == true;
            if skips { steps.skip_missing_time() } else { steps }.into()
        }
        "daily_time_interval" => {
            let units = ["second", "minute", "hour"];
            let power = units.iter().position(|unit| *unit == field("unit")).unwrap();
            Trigger::daily_window(every() * secs(60_u64.pow(power as u32)))
                .between(field("start_time_of_day"), field("end_time_of_day"))
                .days(items(&fields["days_of_week"]).map(weekday))
                .time_zone(field("tz"))
                .into()
        }
        other => panic!("unknown trigger {other}"),
    };
    proto::Trigger {
        start_time: Some(at(field("start")).into()),
        end_time: fields["end"].as_str().map(|end| at(end).into()),
        count: fields["repeat_count"].as_u64().map(|repeats| repeats as u32 + 1),
        ..schedule
    }
}

#[tokio::test]
async fn every_trigger_vector_holds_through_the_api() {
    let server = Server::start().await;
    let vectors = repository_file("server/schedule/tests/vectors/triggers.jsonl");
    let vectors = fs::read_to_string(vectors).unwrap();
    assert!(vectors.lines().count() > 300);
    for line in vectors.lines() {
        let case: Value = serde_json::from_str(line).unwrap();
        let mut trigger = trigger_of(&case["trigger"]);
        for (index, fields) in items(&case["calendars"]).enumerate() {
            let name = index.to_string();
            server.client.set_calendar(calendar_of(&name, fields)).await.expect(line);
            trigger.calendars.push(name);
        }
        let found = server.client.preview(trigger, at(word(&case["after"])), 10).await.expect(line);
        let found: Vec<_> = found.times.iter().map(Timestamp::to_string).collect();
        assert_eq!(found, items(&case["next"]).map(word).collect::<Vec<_>>(), "{line}");
    }
}

#[tokio::test]
async fn changing_a_shared_calendar_plans_its_triggers_again() {
    let mut server = Server::start().await;
    let client = server.client.clone();
    let closed = |day: &str| Calendar::new("closed").holidays([day]);
    client.set_calendar(closed("2099-01-01")).await.unwrap();
    let start = at("2099-01-01T00:00:00Z");
    let cron = Trigger::cron("@daily").start_time(start).calendar("closed");
    let steps = Trigger::calendar_interval(1, Unit::Day).start_time(start).calendar("closed");
    let status = server.schedule(Job::new("a", "h").trigger(cron)).await;
    assert_eq!(time(status.triggers[0].next_time), start + 24 * HOUR);
    server.schedule(Job::new("b", "h").trigger(steps)).await;
    server.crash_and_revive().await;

    assert!(!client.set_calendar(closed("2099-01-01")).await.unwrap().changed);
    assert!(client.set_calendar(closed("2099-01-02")).await.unwrap().changed);
    server.crash_and_revive().await;
    let moves = server.events_of(Type::TriggerRescheduled).await;
    let moves: Vec<_> = moves.iter().map(|event| (&*event.job, time(event.next_time))).collect();
    assert_eq!(moves, [("a", start), ("b", start)]);
    assert_eq!(time(server.status("b").await.triggers[0].next_time), start);
    assert_eq!(client.get_calendar("closed").await.unwrap().jobs, 2);
    let listed: Vec<_> = client.list_calendars().try_collect().await.unwrap();
    assert_eq!(listed, [closed("2099-01-02").into()]);

    for job in ["a", "b"] {
        let refusal = client.delete_calendar("closed").await;
        assert!(matches!(refusal, Err(Error::FailedPrecondition(_))), "{refusal:?}");
        client.delete_job(job).await.unwrap();
    }
    client.delete_calendar("closed").await.unwrap();
    assert_eq!(server.events_of(Type::CalendarSet).await.len(), 2);
    assert_eq!(server.await_event(Type::CalendarDeleted).await.calendar, "closed");
}

#[tokio::test]
async fn a_calendar_that_excludes_everything_stops_a_trigger_until_it_is_changed() {
    let server = Server::start().await;
    let (client, open) = (&server.client, Calendar::new("gate"));
    client.set_calendar(open.clone()).await.unwrap();
    let trigger = || Trigger::every(millis(100)).calendar("gate");
    server.schedule(Job::new("job", "h").trigger(trigger())).await;
    let _worker = start_worker(server.rust_worker().handle("h", async |_, (): ()| ()));
    server.await_successes("job", 1).await;

    for shut in [open.clone().cron("* * * * * ?"), open.clone().monthly(1..=31)] {
        assert_eq!(client.set_calendar(shut).await.unwrap().triggers_without_slots, 1);
        assert_eq!(client.preview(trigger(), None, 5).await.unwrap().times, []);
    }
    let before = server.runs("job").await.len();
    let_pass(SystemTime::now() + millis(300)).await;
    let opened = SystemTime::now();
    client.set_calendar(open).await.unwrap();
    let runs = server.await_successes("job", before + 1).await;
    assert!(time(runs[before].scheduled_time) >= opened, "an excluded slot ran");
}
