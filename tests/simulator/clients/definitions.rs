//! Random jobs, triggers and runs. Names come from short lists, so that they often meet.

use std::{collections::BTreeMap, sync::LazyLock, time::Duration};

use belfry_engine::Micros;
use belfry_proto::Timestamp;

use crate::{
    api::{self, calendar_interval::Unit, trigger::Schedule},
    swarm::Feature,
    world::{World, ms},
};

pub const HANDLERS: [&str; 2] = ["work", "other"];
pub const QUEUES: [&str; 2] = ["default", "slow"];
/// A job's children come later in the list, so they make no cycle.
pub const JOBS: [&str; 4] = ["team/a", "team/b", "c", "d"];
pub const GROUP: &str = "team";
pub const TRIGGERS: [&str; 2] = ["first", "second"];
pub const CALENDARS: [&str; 2] = ["closed", "unused"];

pub fn labels() -> BTreeMap<String, String> {
    [("zone".to_owned(), "a".to_owned())].into()
}

pub fn duration(length: Duration) -> belfry_proto::Duration {
    length.try_into().unwrap()
}

/// A time this far from what the server's clock shows.
pub fn from_now(world: &World, millis: std::ops::Range<i64>) -> Timestamp {
    let offset = millis.start + world.number(0..millis.end.abs_diff(millis.start)) as Micros;
    let millis = world.server.clock.wall() / 1000 + offset;
    Timestamp { seconds: millis / 1000, nanos: (millis % 1000) as i32 * 1_000_000 }
}

/// Small ones stay in the log, and the others are stored beside it.
pub fn payload(world: &World) -> api::Payload {
    let width = if world.uses(Feature::LargePayloads, 2) { 300 } else { 0 };
    api::Payload::text(format!("{:.<width$}", world.unique("payload")))
}

/// A few of these make a commit take several of the store's batches.
pub fn huge_payload(world: &World) -> api::Payload {
    const BYTES: usize = 400 << 10;
    static NOISE: LazyLock<Vec<u8>> =
        LazyLock::new(|| (0..2 * BYTES).map(|at| (at % 251) as u8).collect());
    api::Payload::binary(&NOISE[world.number(0..251) as usize..][..BYTES])
}

/// The number of one of a policy's `values`, or else its default.
fn policy(world: &World, feature: Feature, values: u64) -> i32 {
    if world.has(feature) { world.number(1..values + 1) as i32 } else { 0 }
}

fn small(world: &World, below: u64) -> u32 {
    world.number(1..below) as u32
}

pub fn new_run(world: &World) -> api::NewRun {
    let key = || api::Concurrency {
        key: world.pick(&["disk", "disk", "net"]).into(),
        limit: Some(world.pick(&[1, 1, 2])),
    };
    let retry = || api::Retry {
        max_attempts: small(world, 5),
        initial_delay: Some(duration(world.millis(10..700))),
        ..Default::default()
    };
    api::NewRun {
        handler: world.pick(&HANDLERS).into(),
        payload: world.one_in(2).then(|| payload(world)),
        queue: if world.has(Feature::Queues) { world.pick(&QUEUES).into() } else { String::new() },
        scheduled_time: world.one_in(3).then(|| from_now(world, -1000..3000)),
        concurrency: world.uses(Feature::Keys, 2).then(key),
        unique_key: if world.uses(Feature::UniqueKeys, 2) { world.pick(&["x", "y"]) } else { "" }
            .into(),
        priority: policy(world, Feature::Priorities, 2),
        retry: world.uses(Feature::Retries, 2).then(retry),
        timeout: world.uses(Feature::Timeouts, 2).then(|| duration(world.millis(50..2000))),
        on_lost: policy(world, Feature::OnLost, 3),
        worker_labels: world.uses(Feature::Labels, 3).then(labels).unwrap_or_default(),
        routing: policy(world, Feature::Routing, 3),
    }
}

pub fn job(world: &World, place: usize) -> api::Job {
    let run = new_run(world);
    let children = || {
        let later = JOBS[place + 1..].iter().filter(|_| world.uses(Feature::Children, 4));
        later.map(|&name| name.to_owned()).collect()
    };
    let shards = world.uses(Feature::Shards, 3).then(|| small(world, 4));
    let triggers = TRIGGERS.iter().take(world.pick(&[0, 1, 1, 1, 2]));
    api::Job {
        name: JOBS[place].into(),
        handler: run.handler,
        payload: run.payload,
        queue: run.queue,
        overlap: policy(world, Feature::Overlap, 5),
        on_lost: run.on_lost,
        timeout: run.timeout,
        triggers: triggers.map(|name| trigger(world, name)).collect(),
        max_waiting: world.uses(Feature::MaxWaiting, 2).then(|| small(world, 4)),
        retry: run.retry,
        shards,
        broadcast: shards.is_none() && world.uses(Feature::Shards, 4),
        on_success: children(),
        on_failure: children(),
        concurrency: run.concurrency,
        priority: run.priority,
        worker_labels: run.worker_labels,
        routing: run.routing,
        pause_after_failures: world.uses(Feature::Pauses, 6).then(|| small(world, 3)),
        ..Default::default()
    }
}

fn trigger(world: &World, name: &str) -> api::Trigger {
    let schedule = schedule(world);
    let bounded =
        |one_in| !matches!(schedule, Schedule::Once(_)) && world.uses(Feature::Bounds, one_in);
    let start_time = bounded(5).then(|| from_now(world, -3000..2000));
    api::Trigger {
        name: name.into(),
        start_time,
        start_delay: (start_time.is_none() && bounded(5)).then(|| duration(world.millis(0..2000))),
        end_time: bounded(5).then(|| from_now(world, 3000..12_000)),
        count: bounded(4).then(|| small(world, 8)),
        misfire: policy(world, Feature::Misfire, 3),
        misfire_threshold: world
            .uses(Feature::Misfire, 2)
            .then(|| duration(world.millis(100..2000))),
        start_paused: world.uses(Feature::Pauses, 10),
        payload: world.one_in(4).then(|| payload(world)),
        jitter: world.uses(Feature::Jitter, 2).then(|| duration(ms(world.pick(&[300, 1500])))),
        calendars: world
            .uses(Feature::Calendars, 2)
            .then(|| CALENDARS[0].into())
            .into_iter()
            .collect(),
        priority: world.uses(Feature::Priorities, 3).then_some(3),
        schedule: Some(schedule),
    }
}

fn schedule(world: &World) -> Schedule {
    let seconds = small(world, 4);
    let every = Some(duration(ms(world.pick(&[400, 1000, 1500, 2500]))));
    match world.number(0..6) {
        0 if world.has(Feature::Cron) => {
            let expression = format!("*/{seconds} * * * * *");
            Schedule::Cron(api::Cron { expression, ..Default::default() })
        }
        1 if world.has(Feature::FixedDelays) => {
            Schedule::FixedDelay(api::FixedDelay { delay: every })
        }
        2 if world.has(Feature::Once) => {
            Schedule::Once(api::Once { time: Some(from_now(world, -2000..4000)) })
        }
        3 if world.has(Feature::CalendarIntervals) => {
            let unit = Unit::Second.into();
            Schedule::CalendarInterval(api::CalendarInterval {
                every: seconds,
                unit,
                ..Default::default()
            })
        }
        4 if world.has(Feature::DailyWindows) => {
            let every = Some(duration(Duration::from_secs(seconds.into())));
            Schedule::DailyWindow(api::DailyWindow { every, ..Default::default() })
        }
        _ => Schedule::Interval(api::Interval { every }),
    }
}

/// Excludes a few of the coming seconds.
pub fn calendar(world: &World, name: &str) -> api::Calendar {
    let first = from_now(world, -2000..8000).seconds % 60;
    let last = (first + world.number(0..5) as i64).min(59);
    api::Calendar {
        name: name.into(),
        cron: format!("{first}-{last} * * * * *"),
        ..Default::default()
    }
}

pub fn queue(world: &World) -> api::Queue {
    let rate =
        || api::RateLimit { starts: small(world, 5), per: Some(duration(world.millis(50..600))) };
    api::Queue {
        name: world.pick(&QUEUES).into(),
        concurrency: world.one_in(2).then(|| small(world, 4)),
        rate: world.one_in(2).then(rate),
    }
}
