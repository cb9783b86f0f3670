//! Asks for runs.

use super::{
    Client,
    definitions::{self, JOBS, from_now},
};
use crate::{api, swarm::Feature, world::World};

pub async fn run(client: Client) {
    let world = &*client.world;
    while client.idle(1..900).await {
        let (name, request_id) = (world.pick(&JOBS).to_owned(), client.request_id());
        match world.number(0..6) {
            0..3 if world.has(Feature::Enqueue) => {
                client.change(api::EnqueueRequest { runs: runs(world), request_id }).await;
            }
            3 | 4 if world.has(Feature::RunJob) => {
                let payload = world.one_in(3).then(|| definitions::payload(world));
                let worker_labels = world.uses(Feature::Labels, 4).then(definitions::labels);
                let worker_labels = worker_labels.unwrap_or_default();
                client
                    .change(api::RunJobRequest { name, request_id, payload, worker_labels })
                    .await;
            }
            5 if world.has(Feature::Backfill) => {
                let backfill = api::BackfillRequest {
                    job: name,
                    start_time: Some(from_now(world, -4000..-2000)),
                    end_time: Some(from_now(world, -1500..1000)),
                    request_id,
                    ..Default::default()
                };
                client.change(backfill).await;
            }
            _ => {}
        }
    }
}

fn runs(world: &World) -> Vec<api::NewRun> {
    let mut runs: Vec<_> = (0..world.number(1..5)).map(|_| definitions::new_run(world)).collect();
    if runs.len() > 2 && world.uses(Feature::LargePayloads, 12) {
        runs.iter_mut().for_each(|run| run.payload = Some(definitions::huge_payload(world)));
    }
    runs
}
