//! Things that are too large, or too finely timed, to read well as scenarios.

use belfry_engine::{AttemptId, CalendarDefinition, RunId, RunQuery};
use belfry_proto::v1::event::Type;
use prost::Message;

use crate::{notation::read, world::World};

fn played(lines: &[&str]) -> World {
    let mut world = World::new();
    lines.iter().for_each(|line| drop(world.play(line)));
    world
}

#[test]
fn a_checkpoint_stores_an_old_payload_once_for_all_the_attempts_that_have_it() {
    let mut world = played(&[
        "worker a {slots: 200}",
        "schedule {name: j, shards: 100, overlap: ALLOW, payload: {text: 9KB}}",
        "run j",
        "run j",
        "schedule {name: j, payload: {text: new}}",
    ]);
    let bytes: usize = world.engine.snapshot().records().map(|record| record.encoded_len()).sum();
    assert!(bytes < 30_000, "{bytes}");
    // This compares the restored state with the one before.
    world.play("restart");
    let sent = world.play("a reconnects holding nothing").join("\n");
    assert_eq!((sent.matches("payload").count(), sent.matches("new").count()), (200, 0));
}

#[test]
fn a_trigger_finds_its_waiting_run_among_many_others() {
    let mut world = played(&["schedule {name: j, triggers: [{interval: {every: 1s}}]}"]);
    (0..100).for_each(|_| drop(world.play("run j")));
    for line in ["wait 1s", "restart", "wait 1s", "cancel 1", "wait 2s"] {
        world.play(line);
    }
    let of_trigger = world.events.iter().filter(|event| event.trigger == "default");
    let (made, skipped) = (Type::RunCreated, Type::SlotsSkipped);
    let story: Vec<_> = of_trigger.map(|event| event.r#type()).collect();
    assert_eq!(story, [made, skipped, skipped, Type::RunCancelled, made, skipped]);
}

#[test]
fn a_survey_counts_only_for_triggers_that_have_not_changed_since() {
    let job = |name, day| {
        format!(
            "schedule {{name: {name}, triggers: [{{cron: {{expression: '0 9 * * {day}'}}, calendars: [c]}}]}}"
        )
    };
    let mut world = played(&["calendar {name: c}", &job("kept", "SAT"), &job("changed", "SAT")]);
    let mut definition =
        CalendarDefinition::new(read("{name: c, weekly: [SAT]}"), &world.zones).unwrap();
    definition.survey(world.engine.affected_by(&definition, 0));
    world.play(&job("changed", "FRI"));
    assert_eq!(world.engine.set_calendar(definition, None).unwrap().triggers_without_slots, 1);
    let next = |name| world.engine.get_job(name).unwrap().status.unwrap().triggers[0].next_time;
    assert!(next("kept").is_none() && next("changed").is_some());
}

#[test]
fn an_attempt_with_no_payload_fails_unless_its_worker_may_have_it() {
    let mut world = played(&["worker a {slots: 2}", "enqueue {handler: work}, {handler: work}"]);
    let attempt = |run| AttemptId { run, serial: 1, worker: 1 };
    world.engine.payload_is_lost(attempt(1));
    world.play("a reconnects holding nothing");
    world.engine.payload_is_lost(attempt(2));
    world.settle();
    let types: Vec<_> = world.events.iter().rev().take(3).map(|event| event.r#type()).collect();
    assert!(types.contains(&Type::AttemptHeld), "{types:?}");
    assert!(world.finished[&1].to_api(world.engine.ids()).error.contains("payload is missing"));
    assert!(!world.finished.contains_key(&2));
}

#[test]
fn a_filter_finds_the_few_runs_that_it_wants_in_a_long_line() {
    let mut world = World::new();
    let plain = format!("enqueue {}", ["{handler: work}"; 99].join(", "));
    for _ in 0..5 {
        world.play(&plain);
        world.play("enqueue {handler: rare}");
    }
    let query = RunQuery::new(&read("{handler: rare}")).unwrap();
    let (mut found, mut before) = (Vec::new(), Some(RunId::MAX));
    while let Some(page) = before.map(|before| world.engine.list_runs(&query, before, 2)) {
        found.extend(page.items.into_iter().map(|(id, _)| id));
        before = page.resume;
    }
    assert_eq!(found, [500, 400, 300, 200, 100]);
}
