//! Seeded scripts of random commands, judged by their events alone.

use std::collections::{BTreeMap, BTreeSet};

use belfry_engine::{RunId, RunQuery};
use belfry_proto::v1::{self as api, event::Type};
use fastrand::Rng;

use crate::{notation::ID_PREFIX, world::World};

/// The first two are always exclusive.
const JOBS: [&str; 3] = ["g/one", "g/two", "mixed"];
const WORKERS: [&str; 3] = ["a", "b", "c"];

#[test]
fn no_sequence_of_calls_doubles_a_slot_overlaps_a_job_or_strands_a_run() {
    let mut started = 0;
    for seed in 0..150 {
        let (mut random, mut world) = (Rng::with_seed(seed), World::new());
        let mut script: Vec<String> = WORKERS.map(|name| worker(&mut random, name)).into();
        for step in 0..120 {
            if step >= script.len() {
                script.push(command(&mut random, &world));
            }
            world.play(&script[step]);
        }

        // With the faults over and no more slots coming, all that is left must finish.
        for job in JOBS {
            world.play(&format!("schedule {{name: {job}}}"));
        }
        for name in WORKERS {
            world.play(&format!("{name} freezes"));
        }
        world.play("worker last {handlers: [work, other]} works 10ms");
        world.play("wait 15s");
        let stranded = world.engine.list_runs(&RunQuery::default(), RunId::MAX, 5).items;
        assert!(stranded.is_empty(), "seed {seed}: {stranded:?}\n{}", script.join("\n"));

        if let Err(fault) = judge(&world.events) {
            panic!("seed {seed}: {fault}\n{}", script.join("\n"));
        }
        started += world.events.iter().filter(|event| event.r#type() == Type::RunStarted).count();
    }
    assert!(started > 3000, "only {started} attempts were made");
}

fn judge(events: &[api::Event]) -> Result<(), String> {
    let mut running = BTreeMap::new();
    let mut slots = BTreeSet::new();
    for event in events {
        match event.r#type() {
            Type::RunCreated if !event.trigger.is_empty() => {
                let time = event.scheduled_time.map(|time| (time.seconds, time.nanos));
                if !slots.insert((&event.job, &event.trigger, time)) {
                    return Err(format!("a slot ran twice: {event:?}"));
                }
            }
            Type::JobDeleted => slots.retain(|(job, ..)| **job != event.job),
            Type::RunStarted => {
                let is_exclusive = event.job.starts_with("g/");
                let overlaps = is_exclusive && running.values().any(|job| *job == &event.job);
                if running.insert(&event.run, &event.job).is_some() || overlaps {
                    return Err(format!("two at once: {event:?}"));
                }
            }
            Type::RunSucceeded | Type::RunFailed | Type::RunCancelled | Type::AttemptLost => {
                running.remove(&event.run);
            }
            _ => {}
        }
    }
    Ok(())
}

fn pick<'a>(random: &mut Rng, choices: &[&'a str]) -> &'a str {
    choices[random.usize(..choices.len())]
}

fn worker(random: &mut Rng, name: &str) -> String {
    let handlers = pick(random, &["work", "other", "work, other"]);
    let queues = pick(random, &["", "", "default", "q"]);
    let works = pick(random, &["", "works 100ms", "works 1500ms"]);
    let slots = random.u8(1..4);
    format!(
        "worker {name} {{handlers: [{handlers}], queues: [{queues}], slots: {slots}, lease: 2s}} {works}"
    )
}

fn job(random: &mut Rng, name: &str) -> String {
    let mut trigger = |name| {
        let schedules = [
            "interval: {every: 0.7s}",
            "interval: {every: 1s}, startTime: T+0s",
            "fixedDelay: {delay: 0.5s}",
            "cron: {expression: '*/2 * * * * *'}",
            "once: {time: T+3s}",
        ];
        format!("{{name: {name}, {}}}", pick(random, &schedules))
    };
    let triggers = [trigger("x"), trigger("z")].join(", ");
    let overlap = if name == "mixed" { pick(random, &["ALLOW", "QUEUE_ONE"]) } else { "QUEUE_ONE" };
    let (handler, queue) = (pick(random, &["work", "other"]), pick(random, &["default", "q"]));
    let extra = pick(
        random,
        &["", "timeout: 1s,", "onLost: FAIL,", "maxWaiting: 2,", "payload: {text: p},"],
    );
    format!(
        "schedule {{name: {name}, handler: {handler}, queue: {queue}, overlap: {overlap}, {extra} \
         triggers: [{triggers}]}}"
    )
}

fn command(random: &mut Rng, world: &World) -> String {
    let (name, who) = (pick(random, &JOBS), pick(random, &WORKERS));
    let attempts = &world.workers[who].attempts;
    let held =
        attempts.iter().filter(|(_, attempt)| world.workers[who].held.contains_key(*attempt));
    let held: Vec<_> = held.map(|(run, _)| &run[ID_PREFIX.len()..]).chain(["1"]).collect();
    let run = pick(random, &held);
    let target =
        [format!("{{job: {name}}}"), format!("{{job: {name}, trigger: x}}"), "{group: g}".into()];
    match random.u8(0..24) {
        0..3 => job(random, name),
        3 => format!("run {name}"),
        4 => format!(
            "enqueue {{handler: {}}} request={}",
            pick(random, &["work", "other"]),
            random.u8(..20)
        ),
        5 => format!("cancel {}", random.u64(1..=world.finished.len() as u64 + 4)),
        6 if random.bool() => format!("delete {name}"),
        6 => format!("pause {}", target[random.usize(..3)]),
        7 => format!("resume {}", target[random.usize(..3)]),
        8 => format!("{who} {}", pick(random, &["freezes", "disconnects", "drains", "closes"])),
        9..12 => format!("{who} reconnects"),
        12 => worker(random, who),
        13 => pick(random, &["restart", "restart after 8s", "stall 1s"]).into(),
        14..18 => {
            let results = [
                "{data: {text: d}}",
                "{nextDelay: 0s}",
                "{outcome: FAILED, nextDelay: 2s}",
                "{outcome: CANCELLED}",
                "{outcome: ABANDONED}",
            ];
            format!("{who} reports {run} {}", pick(random, &results))
        }
        _ => format!("wait {}ms", random.u32(1..1500)),
    }
}
