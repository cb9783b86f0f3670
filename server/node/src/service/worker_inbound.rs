//! From a worker's stream to the engine.

use std::sync::Arc;

use belfry_engine::{Engine, Name, WorkerInput};
use belfry_proto::v1 as api;
use tokio::sync::Semaphore;
use tokio_util::sync::{CancellationToken, DropGuard};
use tonic::{Status, Streaming};

use super::{invalid, workers::Session};
use crate::{access::current_caller, driver::unavailable};

/// How many of one worker's messages may be on their way to a commit.
const MAX_MESSAGES_IN_FLIGHT: usize = 64;

/// Reads the stream until it ends or the guard is dropped. Either way, the engine is told.
pub(super) fn spawn(session: Arc<Session>, messages: Streaming<api::WorkRequest>) -> DropGuard {
    let stop = CancellationToken::new();
    let guard = stop.clone().drop_guard();
    let caller = current_caller();
    tokio::spawn(async move {
        let outcome = stop.run_until_cancelled(forward(&session, caller, messages)).await;
        let outcome = outcome.unwrap_or_else(|| Err(unavailable()));
        let (id, has_closed, tenure) = (session.id, outcome.is_ok(), session.tenure.clone());
        let tell = move |engine: &mut Engine| match has_closed {
            true => engine.worker_closed(id),
            false => engine.worker_disconnected(id),
        };
        // By way of the commit, so that the answers to its earlier messages go out first.
        let status = outcome.err().unwrap_or_else(|| Status::ok(""));
        session.tenure.submit(tell, move |()| tenure.sessions().end(id, status));
    });
    guard
}

async fn forward(
    session: &Session,
    mut caller: Option<Name>,
    mut messages: Streaming<api::WorkRequest>,
) -> Result<(), Status> {
    let in_flight = Arc::new(Semaphore::new(MAX_MESSAGES_IN_FLIGHT));
    let mut is_first = true;
    while let Some(message) = messages.message().await? {
        let results = message.results.len() as u32;
        let input = WorkerInput::new(message, std::mem::take(&mut is_first)).map_err(invalid)?;
        session.room_for_acks.acquire_many(results).await.map_err(|_| unavailable())?.forget();
        let permit = in_flight.clone().acquire_owned().await.map_err(|_| unavailable())?;
        // Only the hello is marked with the token. What follows names the worker, which names it.
        let (id, caller) = (session.id, caller.take());
        let tell = move |engine: &mut Engine| engine.worker_message(id, input);
        session.tenure.submit(|engine| engine.on_behalf_of(caller, tell), |()| drop(permit));
    }
    Ok(())
}
