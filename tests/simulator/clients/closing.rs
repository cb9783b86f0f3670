//! After the faults: lets everything finish, and takes a last look.

use std::time::Duration;

use tokio::time::{Instant, sleep};

use super::{Client, deployer, reader};
use crate::{
    api::{self, run::State},
    world::{ms, trace},
};

/// How long the runs may take to finish.
const PATIENCE: Duration = Duration::from_secs(200);
const ALL: i32 = 1000;

/// By now the operators have undone their pauses and drains. Nothing here wakes the dispatcher
/// without cause, so a run that is stuck stays stuck.
pub async fn run(client: &Client) {
    let world = &*client.world;
    client.call(api::ListWorkersRequest::default()).await;
    reader::catch_up(world).await;
    world.history().calm_from = Some(world.now());

    sleep(ms(500)).await;
    let jobs = client.call(api::ListJobsRequest::default()).await;
    for job in jobs.ok().unwrap().jobs.iter().flat_map(|listed| &listed.job) {
        if !job.triggers.is_empty() {
            deployer::declare(client, &api::Job { triggers: Vec::new(), ..job.clone() }).await;
        }
    }
    let deadline = Instant::now() + PATIENCE;
    while !has_settled(client).await && Instant::now() < deadline {
        sleep(ms(700)).await;
    }

    if world.one_in(2) {
        trace!(world, "== a last crash, to see what was stored");
        world.server.reach().unwrap().died.cancel();
    }
    client.call(api::ListRunsRequest { page_size: ALL, ..Default::default() }).await;
    reader::read_again(world).await;
    reader::catch_up(world).await;
}

/// Whether no run is unfinished. Only an operator can end a held one whose worker is dead.
async fn has_settled(client: &Client) -> bool {
    let held = api::ListRunsRequest { state: State::Held.into(), ..Default::default() };
    for id in client.call(held).await.ok().unwrap().runs.iter().map(|run| run.id.clone()) {
        let (run_again, request_id) = (client.world.one_in(2), client.request_id());
        client.call(api::ReleaseRunRequest { id, run_again, request_id }).await;
    }
    let queues = client.call(api::ListQueuesRequest::default()).await;
    let mut statuses = queues.ok().unwrap().queues.iter().flat_map(|listed| &listed.status);
    statuses.all(|status| status.unfinished == 0)
}
