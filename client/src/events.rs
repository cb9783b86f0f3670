//! An event stream that resumes by itself.

use std::{
    collections::VecDeque,
    fmt,
    pin::Pin,
    task::{Context, Poll, ready},
};

use futures_util::{Stream, StreamExt, stream::BoxStream};
use tonic::{Response, Status, Streaming};

use crate::{
    Client, Error,
    proto::{
        Event, StreamEventsRequest, StreamEventsResponse as Batch,
        scheduler_client::SchedulerClient, stream_events_request::Start,
    },
    resume,
};

/// The server's events in order, each once, across broken connections and restarts.
///
/// An outage longer than the client's [time for retries](Client::with_retry_for) yields
/// [`Error::Unavailable`]; reading on tries again from the same place. Any other error ends the
/// stream, such as [`Error::OutOfRange`] when retention has removed events not yet read.
pub struct Events {
    batches: futures_util::stream::Fuse<BoxStream<'static, Result<Batch, Error>>>,
    unread: VecDeque<Event>,
    /// The place after the last of `unread`; `None` until the server has answered.
    batch_cursor: Option<String>,
    cursor: Option<String>,
}

impl Client {
    /// Follows the event log. Nothing happens until the stream is read, so call [`Events::ready`]
    /// before causing an event that a stream "from now" must see.
    pub fn events(&self, request: StreamEventsRequest) -> Events {
        let cursor = match &request.start {
            Some(Start::Cursor(cursor)) => Some(cursor.clone()),
            _ => None,
        };
        let (client, may_end) = (self.clone(), request.until.is_some());
        let open = move |request| open(client.clone(), request);
        let follow_on = |request: &mut StreamEventsRequest, batch: &Batch| {
            request.start = Some(Start::Cursor(batch.cursor.clone()));
        };
        let batches = resume::batches(request, may_end, open, follow_on).boxed().fuse();
        Events { batches, unread: VecDeque::new(), batch_cursor: None, cursor }
    }
}

impl Events {
    /// Waits until the stream has its place in the log: it will show all that happens afterwards.
    pub async fn ready(&mut self) -> Result<(), Error> {
        if self.batch_cursor.is_none()
            && let Some(batch) = self.batches.next().await
        {
            self.accept(batch?);
        }
        Ok(())
    }

    /// Where a later stream should start, to get what this one has not yet yielded.
    pub fn cursor(&self) -> Option<&str> {
        let caught_up = self.batch_cursor.as_deref().filter(|_| self.unread.is_empty());
        caught_up.or(self.cursor.as_deref())
    }

    fn accept(&mut self, batch: Batch) {
        if let Some(previous) = self.batch_cursor.replace(batch.cursor) {
            self.cursor = Some(previous);
        }
        self.unread = batch.events.into();
    }
}

impl Stream for Events {
    type Item = Result<Event, Error>;

    fn poll_next(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<Option<Self::Item>> {
        loop {
            if let Some(event) = self.unread.pop_front() {
                self.cursor.get_or_insert_default().clone_from(&event.cursor);
                return Poll::Ready(Some(Ok(event)));
            }
            match ready!(self.batches.poll_next_unpin(cx)) {
                Some(Ok(batch)) => self.accept(batch),
                Some(Err(error)) => return Poll::Ready(Some(Err(error))),
                None => return Poll::Ready(None),
            }
        }
    }
}

impl fmt::Debug for Events {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Events").field("cursor", &self.cursor()).finish_non_exhaustive()
    }
}

/// Opens a stream and reads its first message, which comes at once, under the retry policy.
async fn open(
    client: Client,
    request: StreamEventsRequest,
) -> Result<(Option<Batch>, Streaming<Batch>), Error> {
    let send = |channel, request| async move {
        let mut stream = SchedulerClient::new(channel).stream_events(request).await?.into_inner();
        Ok::<_, Status>(Response::new((stream.message().await?, stream)))
    };
    client.call(request, send).await
}
