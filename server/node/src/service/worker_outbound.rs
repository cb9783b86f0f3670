//! From the engine to a worker's stream: adds what is in the store, and keeps messages small.

use std::sync::Arc;

use belfry_engine::{AttemptId, Closing, Firing, Outbound, Unless};
use belfry_journal::{Journal, JournalError};
use belfry_proto::{limits, trace::TraceContext, v1 as api};
use prost::Message;
use tokio_util::sync::DropGuard;
use tonic::{Code, Status};

use super::{ResponseStream, unless_unreadable, workers::Session};
use crate::driver::{Mailbox, Tenure, unavailable};

/// A worker starts on one message while the next is made, and each stays in the processor's cache.
const FULL_FIRINGS: usize = 256;

/// The stream of responses. The other direction is read for as long as it lasts.
pub(super) fn stream(
    session: Arc<Session>,
    mut mailbox: Mailbox,
    reading: DropGuard,
) -> ResponseStream<api::WorkResponse> {
    Box::pin(async_stream::try_stream! {
        let _reading = reading;
        loop {
            let mut unsent = match mailbox.recv().await.unwrap_or_else(|| Err(unavailable())) {
                Err(status) if status.code() == Code::Ok => break,
                letter => Unsent::new(*letter?),
            };
            while !unsent.is_empty() {
                let response;
                (response, unsent) = next_response(&session.tenure, unsent).await?;
                for attempt in unsent.without_payload.drain(..) {
                    session.tenure.submit(move |engine| engine.payload_is_lost(attempt), |()| ());
                }
                session.room_for_acks.add_permits(response.acks.len());
                yield response;
            }
            match unsent.closing {
                None => {}
                Some(Closing::Finished) => break,
                Some(Closing::Replaced) => Err(Status::aborted("a newer stream has this worker id"))?,
                Some(Closing::LeaseEnded) => {
                    Err(Status::unavailable("the lease has ended and its attempts are lost; reconnect"))?;
                }
                Some(Closing::NoMemory) => Err(Status::resource_exhausted(
                    "the workers' handlers and queues take a quarter of the memory budget; raise \
                     --memory-budget, or let workers declare fewer or the same ones",
                ))?,
                Some(Closing::Forbidden) => Err(Status::permission_denied(
                    "hello.replaces names a worker that joined with another token",
                ))?,
                Some(Closing::Full) => Err(Status::resource_exhausted(format!(
                    "{} workers hold a lease, which is the most allowed",
                    limits::MAX_WORKERS
                )))?,
            }
        }
    })
}

async fn next_response(
    tenure: &Tenure,
    mut unsent: Unsent,
) -> Result<(api::WorkResponse, Unsent), Status> {
    if unsent.needs_store {
        return tenure.read_now(move |journal| Ok((unsent.take(journal)?, unsent))).await;
    }
    let response =
        unsent.take(tenure.journal()).map_err(|error| Status::internal(error.to_string()))?;
    Ok((response, unsent))
}

/// What is left to send of an [`Outbound`].
struct Unsent {
    first: Option<api::WorkResponse>,
    acks: std::vec::IntoIter<Unless<api::Ack>>,
    firings: std::vec::IntoIter<Firing>,
    cancels: std::vec::IntoIter<Unless<api::Cancel>>,
    draining: bool,
    closing: Option<Closing>,
    needs_store: bool,
    /// Firings that have been left out, because their payloads cannot be read.
    without_payload: Vec<AttemptId>,
}

impl Unsent {
    fn new(outbound: Outbound) -> Self {
        let Outbound { welcome, ping, acks, firings, cancels, draining, closing } = outbound;
        let needs_store = firings.iter().any(|firing| firing.stored_payload().is_some())
            || acks.iter().any(|ack| ack.reported.is_some())
            || cancels.iter().any(|cancel| cancel.reported.is_some());
        let has_first = welcome.is_some() || ping.is_some();
        Self {
            first: has_first.then(|| api::WorkResponse { welcome, ping, ..Default::default() }),
            acks: acks.into_iter(),
            firings: firings.into_iter(),
            cancels: cancels.into_iter(),
            draining,
            closing,
            needs_store,
            without_payload: Vec::new(),
        }
    }

    fn items(&self) -> usize {
        self.acks.len() + self.firings.len() + self.cancels.len()
    }

    fn is_empty(&self) -> bool {
        self.first.is_none() && self.items() == 0 && !self.draining
    }

    /// Takes as much as makes one response. It reads the store only if `needs_store`.
    fn take(&mut self, journal: &Journal) -> Result<api::WorkResponse, JournalError> {
        let mut response = self.first.take().unwrap_or_default();
        let mut bytes = 0;
        let mut payloads = Vec::new().into_iter();
        response.firings.reserve(self.firings.len().min(FULL_FIRINGS));
        while bytes < limits::RESPONSE_FULL_BYTES && response.firings.len() < FULL_FIRINGS {
            if let Some(Unless { part: mut ack, reported }) = self.acks.next() {
                if was_reported(journal, reported)? {
                    (ack.accepted, ack.note) = (true, String::new());
                }
                bytes += ack.encoded_len();
                response.acks.push(ack);
            } else if let Some(firing) = self.firings.next() {
                if firing.stored_payload().is_some() && payloads.len() == 0 {
                    let places = FULL_FIRINGS - response.firings.len();
                    let ahead =
                        std::iter::once(&firing).chain(self.firings.as_slice()).take(places);
                    let room = limits::RESPONSE_FULL_BYTES - bytes;
                    payloads = read_payloads(journal, ahead, room)?.into_iter();
                }
                let payload = firing.stored_payload().and_then(|_| payloads.next()).transpose();
                let payload = payload.map_err(|error| journal.unless_deposed(error));
                let Some(payload) = unless_unreadable(payload)? else {
                    self.without_payload.push(firing.attempt);
                    continue;
                };
                let firing = complete(journal, &firing, payload);
                bytes += firing.encoded_len();
                response.firings.push(firing);
            } else if let Some(Unless { part: cancel, reported }) = self.cancels.next() {
                if !was_reported(journal, reported)? {
                    bytes += cancel.encoded_len();
                    response.cancels.push(cancel);
                }
            } else {
                response.draining = std::mem::take(&mut self.draining).then_some(api::Draining {});
                break;
            }
        }
        Ok(response)
    }
}

fn was_reported(journal: &Journal, attempt: Option<AttemptId>) -> Result<bool, JournalError> {
    let Some(attempt) = attempt else { return Ok(false) };
    // The run may have been retried since the engine found that it had finished.
    Ok(unless_unreadable(journal.last_finish(attempt.run))?
        .flatten()
        .is_some_and(|run| run.was_reported(attempt)))
}

/// The stored payloads of as many of the firings as fill `room`, in one trip to the store.
fn read_payloads<'a>(
    journal: &Journal,
    firings: impl Iterator<Item = &'a Firing>,
    room: usize,
) -> Result<Vec<Result<api::Payload, JournalError>>, JournalError> {
    let mut bytes = 0;
    let fitting = firings.take_while(|firing| {
        let fits = bytes < room;
        bytes += firing.stored_bytes();
        fits
    });
    let blobs: Vec<_> = fitting.filter_map(Firing::stored_payload).collect();
    match journal.payloads(blobs.iter().copied()) {
        // Damage to one must not cost the others theirs.
        Err(error) if !error.is_transient() => {
            Ok(blobs.into_iter().map(|blob| journal.payload(blob)).collect())
        }
        payloads => payloads,
    }
}

/// The firing as the worker gets it, with its payload and under a span of its own.
fn complete(journal: &Journal, firing: &Firing, payload: Option<api::Payload>) -> api::Firing {
    let mut message = firing.to_api(journal.ids(), payload);
    let span = tracing::info_span!(
        parent: None,
        "send",
        otel.name = %format_args!("send {}", message.handler),
        otel.kind = "producer",
        messaging.system = "belfry",
        messaging.operation.type = "send",
        messaging.destination.name = message.queue,
        messaging.message.id = message.run,
        belfry.job = message.job,
        belfry.attempt = message.attempt_number,
    );
    if !span.is_disabled() {
        let submitter =
            TraceContext { traceparent: message.traceparent, tracestate: message.tracestate };
        let TraceContext { traceparent, tracestate } = submitter.adopt(&span);
        message = api::Firing { traceparent, tracestate, ..message };
    }
    message
}
