//! Ends a call from outside: when its caller's secret is revoked, or the node that serves it is gone.

use std::{
    pin::Pin,
    task::{Context, Poll, ready},
};

use bytes::Bytes;
use futures_util::future::{BoxFuture, FutureExt};
use http::{HeaderMap, Request, Response};
use http_body::Frame;
use tokio_util::sync::{CancellationToken, WaitForCancellationFutureOwned};
use tonic::{Status, body::Body};

type Ending = fn(Status) -> Result<Frame<Bytes>, Status>;

/// When to end a call, and with what.
pub(crate) struct Cutoff {
    pub token: CancellationToken,
    pub status: Status,
}

impl Cutoff {
    /// Cuts the call at each of its three points: the request's stream, the wait and the response's
    /// stream. The last would not be enough, since it stands still for a peer that does not read.
    pub fn guard<E, F>(
        self,
        request: Request<Body>,
        call: impl FnOnce(Request<Body>) -> F,
    ) -> BoxFuture<'static, Result<Response<Body>, E>>
    where
        F: Future<Output = Result<Response<Body>, E>> + Send + 'static,
    {
        let response = call(request.map(|body| self.wrap(body, Err)));
        Box::pin(async move {
            match self.token.run_until_cancelled(response).await {
                Some(response) => Ok(response?.map(|body| self.wrap(body, trailers))),
                None => Ok(self.status.into_http()),
            }
        })
    }

    fn wrap(&self, body: Body, ending: Ending) -> Body {
        let cut = Box::pin(self.token.clone().cancelled_owned());
        Body::new(Guarded { body: Some(body), cut, status: self.status.clone(), ending })
    }
}

/// An error in a response's body would reset the stream, and the peer would not learn why.
fn trailers(status: Status) -> Result<Frame<Bytes>, Status> {
    let mut trailers = HeaderMap::new();
    status.add_header(&mut trailers)?;
    Ok(Frame::trailers(trailers))
}

struct Guarded {
    /// None once it has been cut, or has failed.
    body: Option<Body>,
    cut: Pin<Box<WaitForCancellationFutureOwned>>,
    status: Status,
    ending: Ending,
}

impl http_body::Body for Guarded {
    type Data = Bytes;
    type Error = Status;

    fn poll_frame(
        self: Pin<&mut Self>,
        context: &mut Context<'_>,
    ) -> Poll<Option<Result<Frame<Bytes>, Status>>> {
        let this = self.get_mut();
        let Some(body) = &mut this.body else { return Poll::Ready(None) };
        let status = match this.cut.poll_unpin(context) {
            Poll::Ready(()) => this.status.clone(),
            Poll::Pending => match ready!(Pin::new(body).poll_frame(context)) {
                Some(Err(status)) => status,
                frame => return Poll::Ready(frame),
            },
        };
        this.body = None;
        Poll::Ready(Some((this.ending)(status)))
    }

    fn is_end_stream(&self) -> bool {
        self.body.as_ref().is_none_or(Body::is_end_stream)
    }
}
