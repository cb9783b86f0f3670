//! Pauses, cancels, retries, releases, moves and drains. Two of them work at once.

use super::{
    Client,
    definitions::{GROUP, JOBS, QUEUES, TRIGGERS, from_now},
};
use crate::{
    api::{self, event::Type},
    swarm::Feature,
};

pub async fn run(client: Client) {
    let world = &*client.world;
    while client.idle(1..800).await {
        match world.number(0..14) {
            0 if world.has(Feature::Pauses) => pause_a_while(&client).await,
            1..3 if world.has(Feature::Cancels) => drop(cancel(&client).await),
            3..6 if world.has(Feature::RetryRun) => drop(retry(&client).await),
            6..8 if world.has(Feature::Releases) => drop(release(&client).await),
            8 if world.has(Feature::Moves) => drop(move_run(&client).await),
            9 if world.uses(Feature::Drains, 2) => drop(drain(&client).await),
            10 if world.uses(Feature::Replans, 2) => {
                client.call(api::ReplanTriggersRequest::default()).await;
            }
            _ => {}
        }
    }
}

async fn pause_a_while(client: &Client) {
    let world = &*client.world;
    let mut pause =
        api::PauseTriggerRequest { request_id: client.request_id(), ..Default::default() };
    match world.number(0..6) {
        0 => pause.namespace = true,
        1 => pause.group = GROUP.into(),
        2 => pause.queue = world.pick(&QUEUES).into(),
        3 => (pause.job, pause.trigger) = (world.pick(&JOBS).into(), world.pick(&TRIGGERS).into()),
        _ => pause.job = world.pick(&JOBS).into(),
    }
    client.change(pause.clone()).await;
    client.idle(1..2500).await;
    let api::PauseTriggerRequest { job, trigger, group, queue, namespace, .. } = pause;
    let (request_id, catch_up) = (client.request_id(), queue.is_empty() && world.one_in(3));
    let resume =
        api::ResumeTriggerRequest { job, trigger, group, queue, namespace, request_id, catch_up };
    client.change(resume).await;
}

fn filter(event: &api::Event) -> Option<api::RunFilter> {
    let (job, handler) = (event.job.clone(), event.handler.clone());
    Some(api::RunFilter { job, handler, ..Default::default() })
}

async fn cancel(client: &Client) -> Option<()> {
    let (event, request_id) =
        (client.recent(&[Type::RunCreated, Type::RunStarted])?, client.request_id());
    if client.world.one_in(6) {
        client
            .change(api::CancelRunsRequest { filter: filter(&event), request_id, dry_run: false })
            .await;
    } else {
        client
            .change(api::CancelRunRequest { id: event.run, request_id, ..Default::default() })
            .await;
    }
    Some(())
}

async fn retry(client: &Client) -> Option<()> {
    let event = client.recent(&[Type::RunFailed, Type::RunCancelled, Type::RunSkipped])?;
    let request_id = client.request_id();
    if client.world.one_in(6) {
        client
            .change(api::RetryRunsRequest { filter: filter(&event), request_id, dry_run: false })
            .await;
    } else {
        client.change(api::RetryRunRequest { id: event.run, request_id }).await;
    }
    Some(())
}

async fn release(client: &Client) -> Option<()> {
    let id = client.recent(&[Type::AttemptHeld, Type::AttemptStopping])?.run;
    let (run_again, request_id) = (client.world.one_in(2), client.request_id());
    client.change(api::ReleaseRunRequest { id, run_again, request_id }).await;
    Some(())
}

async fn move_run(client: &Client) -> Option<()> {
    let id = client.recent(&[Type::RunCreated])?.run;
    let (scheduled_time, request_id) =
        (Some(from_now(&client.world, -1000..3000)), client.request_id());
    client
        .change(api::MoveRunRequest { id, scheduled_time, request_id, ..Default::default() })
        .await;
    Some(())
}

async fn drain(client: &Client) -> Option<()> {
    let id = client.recent(&[Type::WorkerJoined, Type::RunStarted])?.worker_id;
    for undo in [false, true] {
        client
            .change(api::DrainWorkerRequest {
                id: id.clone(),
                undo,
                request_id: client.request_id(),
            })
            .await;
        client.idle(1..2000).await;
    }
    Some(())
}
