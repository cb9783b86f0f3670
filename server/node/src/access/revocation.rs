//! Ends a lasting call when its caller's secret is revoked.

use std::{
    pin::Pin,
    sync::Arc,
    task::{Context, Poll},
};

use bytes::Bytes;
use futures_util::future::{BoxFuture, FutureExt};
use http::{HeaderMap, Request, Response};
use http_body::Frame;
use tokio_util::sync::WaitForCancellationFutureOwned;
use tonic::{Status, body::Body};

use super::Caller;

type Ending = fn(Status) -> Result<Frame<Bytes>, Status>;

/// Cuts the call at each of its three points: the request's stream, the wait and the response's
/// stream. The last would not be enough, since it stands still for a peer that does not read.
pub(super) fn until_revoked<E, F>(
    caller: Arc<Caller>,
    request: Request<Body>,
    call: impl FnOnce(Request<Body>) -> F,
) -> BoxFuture<'static, Result<Response<Body>, E>>
where
    F: Future<Output = Result<Response<Body>, E>> + Send + 'static,
{
    let response = call(request.map(|body| Revocable::wrap(body, &caller, Err)));
    Box::pin(async move {
        match caller.revoked.run_until_cancelled(response).await {
            Some(response) => Ok(response?.map(|body| Revocable::wrap(body, &caller, trailers))),
            None => Ok(caller.revocation().into_http()),
        }
    })
}

/// An error in a response's body would reset the stream, and the peer would not learn why.
fn trailers(status: Status) -> Result<Frame<Bytes>, Status> {
    let mut trailers = HeaderMap::new();
    status.add_header(&mut trailers)?;
    Ok(Frame::trailers(trailers))
}

struct Revocable {
    /// None once it has been cut.
    body: Option<Body>,
    caller: Arc<Caller>,
    revoked: Pin<Box<WaitForCancellationFutureOwned>>,
    ending: Ending,
}

impl Revocable {
    fn wrap(body: Body, caller: &Arc<Caller>, ending: Ending) -> Body {
        let revoked = Box::pin(caller.revoked.clone().cancelled_owned());
        Body::new(Self { body: Some(body), caller: caller.clone(), revoked, ending })
    }
}

impl http_body::Body for Revocable {
    type Data = Bytes;
    type Error = Status;

    fn poll_frame(
        self: Pin<&mut Self>,
        context: &mut Context<'_>,
    ) -> Poll<Option<Result<Frame<Bytes>, Status>>> {
        let this = self.get_mut();
        let Some(body) = &mut this.body else { return Poll::Ready(None) };
        if this.revoked.poll_unpin(context).is_pending() {
            return Pin::new(body).poll_frame(context);
        }
        this.body = None;
        Poll::Ready(Some((this.ending)(this.caller.revocation())))
    }

    fn is_end_stream(&self) -> bool {
        self.body.as_ref().is_none_or(Body::is_end_stream)
    }
}
