//! Declares, changes and deletes jobs, calendars and queues, one call at a time.

use super::{
    Client,
    definitions::{self, CALENDARS, JOBS},
};
use crate::{api, swarm::Feature, world::World};

pub async fn run(client: Client) {
    let world = &*client.world;
    if world.has(Feature::Calendars) {
        set_calendar(&client, CALENDARS[0]).await;
    }
    let count = world.number(1..JOBS.len() as u64 + 1) as usize;
    let mut jobs: Vec<_> = (0..count).map(|place| definitions::job(world, place)).collect();
    for job in &jobs {
        declare(&client, job).await;
    }
    while client.idle(1..1000).await {
        let (place, request_id) = (world.number(0..count as u64) as usize, client.request_id());
        let job = &mut jobs[place];
        match world.number(0..12) {
            0..5 if world.has(Feature::Redeclaring) => {
                change(world, job, definitions::job(world, place));
                declare(&client, job).await;
            }
            5 if world.has(Feature::Deletes) => {
                client.change(api::DeleteJobRequest { name: job.name.clone(), request_id }).await;
                if world.one_in(2) {
                    declare(&client, job).await;
                }
            }
            6 | 7 if world.has(Feature::Queues) => {
                let queue = Some(definitions::queue(world));
                client.change(api::SetQueueRequest { queue, request_id }).await;
            }
            8 if world.has(Feature::Calendars) => set_calendar(&client, CALENDARS[0]).await,
            9 if world.uses(Feature::Calendars, 2) => {
                let name = CALENDARS[1].to_owned();
                set_calendar(&client, &name).await;
                client.change(api::DeleteCalendarRequest { name, request_id }).await;
            }
            10 | 11 => declare(&client, job).await,
            _ => {}
        }
    }
}

pub(super) async fn declare(client: &Client, job: &api::Job) {
    let (job, request_id) = (Some(job.clone()), client.request_id());
    client.change(api::ScheduleJobRequest { job, request_id, expected_revision: None }).await;
}

async fn set_calendar(client: &Client, name: &str) {
    let calendar = Some(definitions::calendar(&client.world, name));
    client.change(api::SetCalendarRequest { calendar, request_id: client.request_id() }).await;
}

/// Takes one part of `other`, or all of it.
fn change(world: &World, job: &mut api::Job, other: api::Job) {
    let part = world.number(0..12);
    match (part, job.triggers.first_mut(), other.triggers.first()) {
        (0, Some(own), Some(other)) => own.jitter = other.jitter,
        (1, Some(own), Some(other)) => own.calendars.clone_from(&other.calendars),
        (2, Some(own), Some(other)) => own.misfire = other.misfire,
        (3, Some(own), Some(other)) => own.end_time = other.end_time,
        (4, ..) => job.overlap = other.overlap,
        (5, ..) => (job.concurrency, job.on_lost) = (other.concurrency, other.on_lost),
        (6, ..) => (job.handler, job.queue) = (other.handler, other.queue),
        (7, ..) => job.triggers = other.triggers,
        (8, ..) => job.description = world.unique("version"),
        (9, ..) => *job = api::Job { triggers: std::mem::take(&mut job.triggers), ..other },
        _ => *job = other,
    }
}
