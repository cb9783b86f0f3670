//! One `Work` stream, on a TCP connection of its own.

use std::convert::Infallible;

use futures_util::{Stream, future::BoxFuture};
use tokio::sync::mpsc;
use tokio_stream::wrappers::ReceiverStream;
use tokio_util::sync::CancellationToken;
use tonic::Request;

use crate::{
    Client, Error,
    nodes::Chosen,
    proto::{WorkRequest, WorkResponse, workers_client::WorkersClient},
};

pub(super) enum Event {
    /// Comes first, with the sending side. Dropping that half-closes the stream.
    Connected(mpsc::Sender<WorkRequest>),
    Response(WorkResponse),
}

/// Connects when first polled, and ends with an error that says why. Dropping the stream closes the
/// socket at once, however much is stuck in it.
pub(super) fn open(client: Client) -> impl Stream<Item = Result<Event, Error>> {
    async_stream::try_stream! {
        let tasks = CancellationToken::new();
        let _end_tasks = tasks.clone().drop_guard();
        let headers = client.headers()?;
        let node = Leaving(client.nodes().current());
        let channel = node.0.transport().clone().on(Scoped(tasks)).connect().await?;

        // Room for one: while it is taken, results gather into a larger batch.
        let (sender, requests) = mpsc::channel(1);
        yield Event::Connected(sender);

        let request = Request::from_parts(headers, Default::default(), ReceiverStream::new(requests));
        let mut responses = WorkersClient::new(channel).work(request).await?.into_inner();
        while let Some(response) = responses.message().await.map_err(Error::in_stream)? {
            yield Event::Response(response);
        }
        Err::<Infallible, _>(Error::Unavailable("the server ended the stream".into()))?;
    }
}

/// However a stream ends, the next is tried at another node.
struct Leaving<'a>(Chosen<'a>);

impl Drop for Leaving<'_> {
    fn drop(&mut self) {
        self.0.move_on();
    }
}

/// Runs a connection's background tasks until the token is cancelled.
#[derive(Clone)]
struct Scoped(CancellationToken);

impl hyper::rt::Executor<BoxFuture<'static, ()>> for Scoped {
    fn execute(&self, task: BoxFuture<'static, ()>) {
        let dropped = self.0.clone().cancelled_owned();
        tokio::spawn(async move {
            // One more step of the task could half-close the stream, which can end the lease.
            tokio::select! {
                biased;
                () = dropped => {}
                () = task => {}
            }
        });
    }
}
