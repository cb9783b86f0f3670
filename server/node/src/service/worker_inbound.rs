//! From a worker's stream to the engine.

use std::sync::Arc;

use belfry_engine::{Engine, Name, WorkerInput};
use belfry_proto::v1 as api;
use prost::Message;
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
        let (results, bytes) = (message.results.len() as u32, weight(&message));
        let input = WorkerInput::new(message, std::mem::take(&mut is_first)).map_err(invalid)?;
        session.room_for_acks.acquire_many(results).await.map_err(|_| unavailable())?.forget();
        let permit = in_flight.clone().acquire_owned().await.map_err(|_| unavailable())?;
        // Only the hello is marked with the token. What follows names the worker, which names it.
        let (id, caller) = (session.id, caller.take());
        let tell = move |engine: &mut Engine| engine.worker_message(id, input);
        let tell = |engine: &mut Engine| engine.on_behalf_of(caller, tell);
        session.tenure.tell((id, bytes), tell, || drop(permit)).await;
    }
    Ok(())
}

/// About the memory that a message takes. It is worked out for every result, so it is rough.
fn weight(message: &api::WorkRequest) -> usize {
    let size =
        |payload: &Option<api::Payload>| payload.as_ref().map_or(0, |own| own.as_bytes().len());
    let result = |result: &api::AttemptResult| {
        size_of_val(result) + size(&result.output) + size(&result.data) + result.error.len()
    };
    let lines = message.updates.iter().flat_map(|update| &update.lines);
    message.results.iter().map(result).sum::<usize>()
        + message
            .updates
            .iter()
            .map(|update| size_of_val(update) + update.attempt.len())
            .sum::<usize>()
        + lines.map(|line| size_of_val(line) + line.text.len()).sum::<usize>()
        + message.hello.as_ref().map_or(0, Message::encoded_len)
        + message.pong.as_ref().map_or(0, Message::encoded_len)
}
