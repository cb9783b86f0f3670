//! The layer that passes a call on to its namespace's owner, without decoding it.

use std::{
    convert::Infallible,
    error::Error,
    sync::Arc,
    task::{Context, Poll},
};

use futures_util::future::BoxFuture;
use http::{HeaderName, Request, Response};
use http_body_util::BodyExt;
use tonic::{Status, body::Body};
use tower::{Layer, Service, ServiceExt};

use super::Peer;
use crate::{
    access::{Admission, Length},
    cutoff::Cutoff,
    intake::Intake,
};

/// Has the key of the node that a call is forwarded to. Such a call is not forwarded again.
pub(crate) const KEY_HEADER: HeaderName = HeaderName::from_static("belfry-node-key");
/// Names a caller that only the forwarding node can recognise. Others' tokens go with their calls.
pub(crate) const CALLER_HEADER: HeaderName = HeaderName::from_static("belfry-node-caller");

#[derive(Clone)]
pub(crate) struct Forwarder(pub Intake);

impl<S> Layer<S> for Forwarder {
    type Service = Forwarding<S>;

    fn layer(&self, inner: S) -> Forwarding<S> {
        Forwarding { intake: self.0.clone(), inner }
    }
}

#[derive(Clone)]
pub(crate) struct Forwarding<S> {
    intake: Intake,
    inner: S,
}

impl<S> Service<Request<Body>> for Forwarding<S>
where
    S: Service<
            Request<Body>,
            Response = Response<Body>,
            Future = BoxFuture<
                'static,
                Result<Response<Body>, <S as Service<Request<Body>>>::Error>,
            >,
        >,
    S::Error: 'static,
{
    type Response = Response<Body>;
    type Error = S::Error;
    type Future = S::Future;

    fn poll_ready(&mut self, context: &mut Context<'_>) -> Poll<Result<(), S::Error>> {
        self.inner.poll_ready(context)
    }

    fn call(&mut self, mut request: Request<Body>) -> Self::Future {
        let admission: Option<&Admission> = request.extensions().get();
        let Some((admission, owner)) = admission.and_then(|it| Some((it, it.owner()?.clone())))
        else {
            return self.inner.call(request);
        };
        let (length, own_name) = (admission.length, admission.caller.own_name());
        request.extensions_mut().clear();
        let headers = request.headers_mut();
        headers.insert(KEY_HEADER, owner.key.clone());
        headers.remove(CALLER_HEADER);
        headers.extend(own_name.map(|name| (CALLER_HEADER, http::HeaderValue::from_static(name))));

        let place = self.intake.pass_through(request.uri().path());
        Box::pin(async move {
            Ok(match place {
                Ok(place) => {
                    let Ok(reply) = forward(owner, length, request).await;
                    reply.map(|body| place.carry(body))
                }
                Err(status) => status.into_http(),
            })
        })
    }
}

fn forward(
    owner: Arc<Peer>,
    length: Length,
    request: Request<Body>,
) -> BoxFuture<'static, Result<Response<Body>, Infallible>> {
    // A worker whose messages the owner has stopped reading would fill a shared connection's window.
    let channel = match Intake::has_many_requests(request.uri().path()) {
        true => owner.new_channel(),
        false => owner.shared_channel(),
    };
    let token = if length == Length::Lasting { &owner.streams_end } else { &owner.is_gone };
    let status = Status::unavailable("this node or the namespace's owner is leaving; try again");
    Cutoff { token: token.clone(), status }.guard(request, |request| async move {
        Ok(match channel.oneshot(request).await {
            Ok(reply) => {
                reply.map(|body| Body::new(body.map_err(move |error| unreachable(&owner, &error))))
            }
            Err(error) => unreachable(&owner, &error).into_http(),
        })
    })
}

fn unreachable(owner: &Peer, error: &(dyn Error + 'static)) -> Status {
    let cause =
        std::iter::successors(Some(error), |error| (*error).source()).last().unwrap_or(error);
    Status::unavailable(format!("cannot reach the namespace's owner at {}: {cause}", owner.address))
}
