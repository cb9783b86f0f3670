//! Follows the event log from its start, across every outage.

use belfry_checker::Seen;
use belfry_journal::Position;
use belfry_node::stepped::Responses;
use futures_util::TryStreamExt;
use tokio::time::sleep;
use tonic::{Code, Status};

use super::Client;
use crate::{
    api::{self, stream_events_request::Start},
    server::Running,
    world::{World, ms, trace},
};

pub async fn run(client: Client) {
    let (world, mut start) = (&*client.world, Start::FromStart(true));
    loop {
        if let Some(server) = world.server.reach_any(world) {
            tokio::select! {
                biased;
                () = server.died.cancelled() => {}
                Err(status) = follow(world, &server, &mut start) => {
                    assert!(status.code() == Code::Unavailable, "the event stream failed: {status}");
                }
            }
        }
        sleep(world.millis(20..400)).await;
    }
}

async fn follow(world: &World, server: &Running, start: &mut Start) -> Result<(), Status> {
    let mut stream = open(server, Some(start.clone())).await?;
    while let Some(batch) = stream.try_next().await? {
        for event in batch.events {
            trace!(world, "event {event:?}");
            world.history().events.push(Seen { at: world.now(), event });
        }
        world.server.read_up_to.set(position(&batch.cursor));
        *start = Start::Cursor(batch.cursor);
        // A reader that lags takes more at once, which is far cheaper.
        sleep(world.millis(1..150)).await;
    }
    panic!("the event stream ended");
}

async fn open(
    Running { process, .. }: &Running,
    start: Option<Start>,
) -> Result<Responses<api::StreamEventsResponse>, Status> {
    let request = process.request(api::StreamEventsRequest { start, ..Default::default() });
    Ok(process.scheduler().stream_events(request).await?.into_inner())
}

fn position(cursor: &str) -> Position {
    cursor.rsplit_once('e').and_then(|(_, number)| number.parse().ok()).unwrap()
}

/// Waits until the reader has all that is in the log now. The server must be up.
pub(super) async fn catch_up(world: &World) {
    let server = world.server.reach().unwrap();
    let first = open(&server, None).await.unwrap().try_next().await.unwrap().unwrap();
    while world.server.read_up_to.get() < position(&first.cursor) {
        sleep(ms(50)).await;
    }
}

/// Reads what is left of the log, as far as the reader has got. The server must be up.
pub(super) async fn read_again(world: &World) {
    let (server, end) = (world.server.reach().unwrap(), world.server.read_up_to.get());
    let mut stream = open(&server, Some(Start::FromStart(true))).await.unwrap();
    // Trimming may overtake it, and what it has read by then will do.
    while let Ok(Some(batch)) = stream.try_next().await {
        world.history().events_read_again.extend(batch.events);
        if position(&batch.cursor) >= end {
            break;
        }
    }
}
