//! Seeded scripts of random commands, judged by their events alone.

use std::collections::{BTreeMap, BTreeSet};

use belfry_engine::{RunId, RunQuery};
use belfry_proto::v1::{self as api, event::Type};
use fastrand::Rng;

use crate::{notation::ID_PREFIX, world::World};

/// The first two are always exclusive, and the last always has the key.
const JOBS: [&str; 4] = ["g/one", "g/two", "mixed", "keyed"];
const WORKERS: [&str; 3] = ["a", "b", "c"];
/// Only runs with the key use this handler, and only they and the limited queue have limits.
const KEYED: &str = "handler: locked, concurrency: {key: k, limit: 2}";
const KEY_LIMIT: usize = 2;
const QUEUE_LIMIT: usize = 2;

#[test]
fn no_sequence_of_calls_doubles_a_slot_passes_a_limit_or_strands_a_run() {
    let seeds = std::env::var("BELFRY_SEEDS").map_or(150, |seeds| seeds.parse().unwrap());
    let mut seen = BTreeSet::new();
    for seed in 0..seeds {
        let (mut random, mut world) = (Rng::with_seed(seed), World::new());
        let mut script: Vec<String> = WORKERS.map(|name| worker(&mut random, name)).into();
        script.push(format!("queue {{name: q, concurrency: {QUEUE_LIMIT}}}"));
        script.push("calendar {name: c}".into());
        let outcome = std::panic::catch_unwind(std::panic::AssertUnwindSafe(|| {
            for step in 0..150 {
                if step >= script.len() {
                    script.push(command(&mut random, &world));
                }
                world.play(&script[step]);
            }
            assert_all_finish(&mut world);
            judge(&world.events);
        }));
        assert!(outcome.is_ok(), "seed {seed} failed:\n{}", script.join("\n"));
        seen.extend(world.events.iter().map(api::Event::r#type));
    }
    let all = (1..).map_while(|number| Type::try_from(number).ok());
    let unseen: Vec<_> = all.filter(|kind| !seen.contains(kind)).collect();
    assert_eq!(
        unseen,
        [Type::CalendarDeleted],
        "the scripts should reach every other kind of event"
    );
}

/// With the faults over and no more slots coming, all that is left must finish.
fn assert_all_finish(world: &mut World) {
    for job in JOBS {
        let rest = if job == "keyed" { KEYED } else { "" };
        world.play(&format!("schedule {{name: {job}, {rest}}}"));
    }
    for line in [
        "a freezes",
        "b freezes",
        "c freezes",
        "resume {queue: q}",
        "resume {namespace: true}",
        "wait 5s",
    ] {
        world.play(line);
    }
    let unfinished =
        |world: &World| world.engine.list_runs(&RunQuery::default(), RunId::MAX, 1000).items;
    for (id, _) in unfinished(world) {
        world.play(&format!("release {id} to run again"));
    }
    world.play(
        "worker last {handlers: [work, other, locked], labels: {zone: eu}, slots: 3} works 10ms",
    );
    world.play("wait 30s");
    assert_eq!(unfinished(world), []);
    assert_eq!(
        world
            .engine
            .list_queues("", 10)
            .items
            .iter()
            .map(|queue| queue.status.as_ref().unwrap().running)
            .sum::<u64>(),
        0
    );
}

fn judge(events: &[api::Event]) {
    let mut running: BTreeMap<(&str, u32), &api::Event> = BTreeMap::new();
    let mut slots = BTreeSet::new();
    for event in events {
        match event.r#type() {
            Type::RunCreated if event.trigger.starts_with('x') => {
                let time = event.scheduled_time.map(|time| (time.seconds, time.nanos));
                assert!(
                    slots.insert((&event.job, &event.trigger, time)),
                    "a slot ran twice: {event:?}"
                );
            }
            Type::JobDeleted => slots.retain(|(job, ..)| **job != event.job),
            Type::RunStarted => {
                assert!(
                    running.insert((&event.run, event.shard), event).is_none(),
                    "started twice: {event:?}"
                );
                let count = |wanted: &dyn Fn(&api::Event) -> bool| {
                    running.values().filter(|other| wanted(other)).count()
                };
                let others_of_job =
                    count(&|other| other.job == event.job && other.run != event.run);
                assert!(
                    !event.job.starts_with("g/") || others_of_job == 0,
                    "two at once: {event:?}"
                );
                assert!(
                    count(&|other| other.handler == "locked") <= KEY_LIMIT,
                    "past the key's limit: {event:?}"
                );
                assert!(
                    count(&|other| other.queue == "q") <= QUEUE_LIMIT,
                    "past the queue's limit: {event:?}"
                );
            }
            Type::AttemptLost
            | Type::AttemptFailed
            | Type::AttemptSnoozed
            | Type::AttemptReleased
            | Type::ShardEnded => {
                assert!(
                    running.remove(&(&event.run, event.shard)).is_some(),
                    "ended twice: {event:?}"
                );
            }
            Type::RunSucceeded | Type::RunFailed | Type::RunCancelled | Type::RunSkipped => {
                running.remove(&(&event.run, 0));
                assert!(
                    running.keys().all(|(run, _)| *run != event.run),
                    "ended before its shards: {event:?}"
                );
            }
            _ => {}
        }
    }
}

fn pick<'a>(random: &mut Rng, choices: &[&'a str]) -> &'a str {
    choices[random.usize(..choices.len())]
}

fn worker(random: &mut Rng, name: &str) -> String {
    let handlers = pick(random, &["work, locked", "other", "work, other, locked"]);
    let extra =
        pick(random, &["", "", "queues: [default],", "queues: [q],", "labels: {zone: eu},"]);
    let works = pick(random, &["", "works 100ms", "works 1500ms"]);
    format!(
        "worker {name} {{handlers: [{handlers}], {extra} slots: {}, lease: 2s}} {works}",
        random.u8(1..4)
    )
}

/// What jobs and enqueued runs have in common.
fn settings(random: &mut Rng, is_keyed: bool) -> String {
    let handler = if is_keyed { KEYED } else { pick(random, &["handler: work", "handler: other"]) };
    let choices = [
        ["", "", "queue: q,"],
        ["", "timeout: 1s,", "priority: 5,"],
        ["", "onLost: FAIL,", "onLost: HOLD,"],
        ["", "payload: {text: p},", "retry: {maxAttempts: 3, initialDelay: 0.2s},"],
        ["", "routing: STICKY,", "workerLabels: {zone: eu},"],
    ];
    format!("{} {handler}", choices.map(|choices| pick(random, &choices)).concat())
}

fn job(random: &mut Rng, name: &str) -> String {
    let mut trigger = |name| {
        let schedules = [
            "interval: {every: 0.7s}",
            "interval: {every: 0.7s}, count: 5, endTime: T+20s",
            "interval: {every: 1s}, startTime: T+0s, count: 9",
            "fixedDelay: {delay: 0.5s}",
            "cron: {expression: '*/2 * * * * *'}",
            "once: {time: T+3s}",
        ];
        let extra = [
            "",
            "",
            "misfire: FIRE_ALL,",
            "misfire: SKIP, misfireThreshold: 1s,",
            "calendars: [c],",
            "jitter: 1s, priority: 2,",
        ];
        format!("{{name: {name}, {} {}}}", pick(random, &extra), pick(random, &schedules))
    };
    let triggers =
        [trigger("x1"), trigger("x2"), "{name: filled, interval: {every: 5s}}".into()].join(", ");
    let overlaps = ["QUEUE_ONE", "QUEUE_ALL", "SKIP", "REPLACE", "ALLOW", "ALLOW"];
    let overlap = pick(random, if name.starts_with("g/") { &overlaps[..4] } else { &overlaps });
    let split = pick(random, &["", "", "shards: 3,", "broadcast: true,"]);
    let extra = pick(
        random,
        &[
            "",
            "maxWaiting: 2,",
            "onSuccess: [keyed],",
            "onFailure: [g/one],",
            "pauseAfterFailures: 1,",
        ],
    );
    let settings = settings(random, name == "keyed");
    format!(
        "schedule {{name: {name}, overlap: {overlap}, {split} {extra} {settings}, triggers: [{triggers}]}}"
    )
}

fn command(random: &mut Rng, world: &World) -> String {
    let (name, who) = (pick(random, &JOBS), pick(random, &WORKERS));
    let held = world.workers[who].held.keys().map(|attempt| &attempt[ID_PREFIX.len()..]);
    let attempt = pick(random, &held.chain(["1"]).collect::<Vec<_>>());
    let run = random.u64(1..=world.finished.len() as u64 + 6);
    let (whole, one) = (format!("{{job: {name}}}"), format!("{{job: {name}, trigger: x1}}"));
    let pausable = pick(random, &[&whole, &one, "{group: g}", "{queue: q}", "{namespace: true}"]);
    match random.u8(0..36) {
        0..4 => job(random, name),
        4 => format!("run {name}"),
        5 | 6 => {
            let (is_keyed, unique) = (random.bool(), pick(random, &["", "uniqueKey: u,"]));
            format!(
                "enqueue {{{unique} {}}} request={}",
                settings(random, is_keyed),
                random.u8(..20)
            )
        }
        7 => format!("cancel {run}"),
        8 => pick(
            random,
            &[
                &format!("delete {name}"),
                &format!("pause {pausable}"),
                "cancel-all {queue: q}",
                "move u T+2s",
            ],
        )
        .into(),
        9 | 10 => format!("resume {pausable}"),
        11 => format!("{who} {}", pick(random, &["freezes", "disconnects", "drains", "closes"])),
        12..15 => format!("{who} reconnects"),
        15 => worker(random, who),
        16 => pick(
            random,
            &[
                "restart",
                "restart after 8s",
                "restore-backup 1s",
                "stall 1s",
                "step-clock -3s",
                "step-clock +9s",
            ],
        )
        .into(),
        17 => format!(
            "release {} {}",
            attempt.split('.').next().unwrap(),
            pick(random, &["", "to run again"])
        ),
        18 => format!("retry {run}"),
        19 => {
            let backfill = format!(
                "backfill {{job: {name}, trigger: filled, startTime: T-10s, endTime: T+0s}}"
            );
            let calendars = ["calendar {name: c}", "calendar {name: c, cron: '0-9 * * * * ?'}"];
            let rate = "queue {name: default, rate: {starts: 20, per: 1s}}";
            pick(
                random,
                &[
                    &backfill,
                    calendars[0],
                    calendars[1],
                    rate,
                    &format!("drain {who}"),
                    &format!("restore {who}"),
                ],
            )
            .into()
        }
        20 => format!(
            "{who} updates {attempt} {{lines: [{{text: hello}}], progress: {{percent: {}}}}}",
            random.u8(..100)
        ),
        21..27 => {
            let results = [
                "{data: {text: d}, output: {text: o}}",
                "{nextDelay: 0s}",
                "{outcome: FAILED, nextDelay: 2s}",
                "{outcome: FAILED, noRetry: true}",
                "{outcome: CANCELLED}",
                "{outcome: SKIPPED}",
                "{outcome: TIMED_OUT, keepData: true, data: {text: k}}",
                "{outcome: ABANDONED}",
                "{outcome: SNOOZED, snooze: 1s}",
            ];
            format!("{who} reports {attempt} {}", pick(random, &results))
        }
        _ => format!("wait {}ms", random.u32(1..1500)),
    }
}
