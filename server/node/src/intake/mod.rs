//! Which calls the server takes on, so that no load can exhaust its memory or starve its workers.
//!
//! Each kind of call has a [`Lane`] of its own, with so many places and so much memory, and is shed
//! when those run out. A request is read whole and weighed before it is decoded. It then waits, not
//! for long, in its namespace's line, which keeps the work ahead of the engine small.

mod connections;
mod lane;
mod line;
mod messages;
mod methods;

use std::{
    sync::Arc,
    task::{Context, Poll},
    time::Duration,
};

use belfry_proto::{ERROR_DOMAIN, OVERLOADED_REASON, limits};
pub(crate) use connections::{Connections, Counted};
use futures_util::future::BoxFuture;
use http::{HeaderMap, Request, Response};
use http_body_util::Full;
use lane::{Charge, Lane, Lanes, Place};
use line::Ticket;
use messages::Messages;
use methods::Method;
use tokio::time::timeout;
use tonic::{Code, Status, body::Body};
use tonic_types::{ErrorDetails, StatusExt};
use tower::{Layer, Service, ServiceExt};

/// How long the rest of a request that has been shed is read and thrown away.
const DISCARD_TIME: Duration = Duration::from_secs(5);

tokio::task_local! {
    static WORKING: Option<Arc<Working>>;
}

/// What a call takes up while it is being carried out.
pub(crate) struct Working {
    _turn: Ticket,
    _request: Option<Charge>,
}

impl Working {
    /// The present call's. Work that would go on if its caller gave up must hold this.
    pub fn current() -> Option<Arc<Self>> {
        WORKING.try_with(Clone::clone).ok().flatten()
    }
}

#[derive(Clone)]
pub(crate) struct Intake(Arc<Lanes>);

impl Intake {
    pub fn new(memory_budget_bytes: u64) -> Self {
        Self(Arc::new(Lanes::new(memory_budget_bytes)))
    }

    /// A place for a call that another node will weigh and carry out.
    pub fn pass_through(&self, path: &str) -> Result<Place, Status> {
        self.0.of(Method::at(path).kind).enter()
    }

    pub fn has_many_requests(path: &str) -> bool {
        Method::at(path).has_many_requests
    }
}

impl<S> Layer<S> for Intake {
    type Service = Taking<S>;

    fn layer(&self, inner: S) -> Taking<S> {
        Taking { lanes: self.0.clone(), inner }
    }
}

#[derive(Clone)]
pub(crate) struct Taking<S> {
    lanes: Arc<Lanes>,
    inner: S,
}

impl<S> Service<Request<Body>> for Taking<S>
where
    S: Service<Request<Body>, Response = Response<Body>> + Clone + Send + 'static,
    S::Future: Send,
    S::Error: Send,
{
    type Response = Response<Body>;
    type Error = S::Error;
    type Future = BoxFuture<'static, Result<Response<Body>, S::Error>>;

    fn poll_ready(&mut self, _: &mut Context<'_>) -> Poll<Result<(), S::Error>> {
        Poll::Ready(Ok(()))
    }

    fn call(&mut self, request: Request<Body>) -> Self::Future {
        let method = Method::at(request.uri().path());
        let (lane, inner) = (self.lanes.of(method.kind).clone(), self.inner.clone());
        Box::pin(async move {
            let (head, body) = request.into_parts();
            let mut messages = Messages::new(body, method, lane.clone());
            if method.has_many_requests {
                let place = match lane.enter() {
                    Ok(place) => place,
                    Err(status) => return Ok(status.into_http()),
                };
                let reply = inner.oneshot(Request::from_parts(head, messages.into_body())).await?;
                return Ok(reply.map(|body| place.carry(body)));
            }

            let (place, ticket, message) = match receive(&lane, &head.headers, &mut messages).await
            {
                Ok(received) => received,
                Err(status) => return Ok(status.into_http()),
            };
            let weight = message.weight().max(method.least_weight);
            let turn = match ticket {
                Some(ticket) => match ticket.wait_for_turn(weight).await {
                    Some(_turn) => Some(Arc::new(Working { _turn, _request: message.charge })),
                    None => return Ok(lane.too_busy().into_http()),
                },
                None => None,
            };
            let request = Request::from_parts(head, Body::new(Full::new(message.bytes)));
            let reply = WORKING.scope(turn, inner.oneshot(request)).await?;
            Ok(reply.map(|body| place.carry(body)))
        })
    }
}

/// Takes a place in the lane and in line, and reads a call's only request.
async fn receive(
    lane: &Arc<Lane>,
    headers: &HeaderMap,
    messages: &mut Messages,
) -> Result<(Place, Option<Ticket>, messages::Message), Status> {
    let received = async {
        Ok::<_, Status>((lane.enter()?, lane.join_line(headers)?, messages.only().await?))
    };
    let received = timeout(limits::MAX_ARRIVAL_TIME, received).await;
    let received = received.unwrap_or_else(|_| Err(messages::too_slow()));
    if received.as_ref().is_err_and(|status| status.code() == Code::ResourceExhausted) {
        // Answering first would reset the stream, and HTTP/2 ends a connection that has many resets.
        timeout(DISCARD_TIME, messages.discard()).await.ok();
    }
    received
}

/// The refusal of a call that has had no effect, and may well succeed a little later.
fn shed(why: std::fmt::Arguments) -> Status {
    let message = format!("the server is overloaded: {why}; try again after a pause");
    let details = ErrorDetails::with_error_info(OVERLOADED_REASON, ERROR_DOMAIN, []);
    Status::with_error_details(Code::ResourceExhausted, message, details)
}
