//! The layer that every call passes before any of its messages is read.

use std::{
    sync::Arc,
    task::{Context, Poll},
    time::Duration,
};

use futures_util::future::BoxFuture;
use http::{Request, Response, request::Parts};
use tokio::{
    sync::Semaphore,
    time::{Instant, sleep},
};
use tonic::{Status, body::Body};
use tower::{Layer, Service};

use super::{
    Admission, Length,
    admission::{Judge, Verdict},
};

/// How long a call waits for its namespace to have an owner that serves it.
const PATIENCE: Duration = Duration::from_secs(4);
const MAX_WAITING: usize = 1024;
const LOOK_AGAIN: Duration = Duration::from_millis(20);

#[derive(Clone)]
pub(crate) struct Gate(Arc<(Judge, Semaphore)>);

impl Gate {
    pub fn new(judge: Judge) -> Self {
        Self(Arc::new((judge, Semaphore::new(MAX_WAITING))))
    }

    fn judge(&self, head: &Parts) -> Verdict {
        self.0.0.judge(head).unwrap_or_else(Verdict::No)
    }

    async fn judge_patiently(&self, head: &Parts) -> Verdict {
        let (place, deadline) = (self.0.1.try_acquire(), Instant::now() + PATIENCE);
        loop {
            match self.judge(head) {
                Verdict::NotYet(_) if place.is_ok() && Instant::now() < deadline => {
                    sleep(LOOK_AGAIN).await;
                }
                verdict => return verdict,
            }
        }
    }
}

impl<S> Layer<S> for Gate {
    type Service = Gated<S>;

    fn layer(&self, inner: S) -> Gated<S> {
        Gated { gate: self.clone(), inner }
    }
}

#[derive(Clone)]
pub(crate) struct Gated<S> {
    gate: Gate,
    inner: S,
}

impl<S> Service<Request<Body>> for Gated<S>
where
    S: Service<Request<Body>, Response = Response<Body>> + Clone + Send + 'static,
    S::Future: Send + 'static,
{
    type Response = Response<Body>;
    type Error = S::Error;
    type Future = BoxFuture<'static, Result<Response<Body>, S::Error>>;

    fn poll_ready(&mut self, context: &mut Context<'_>) -> Poll<Result<(), S::Error>> {
        self.inner.poll_ready(context)
    }

    fn call(&mut self, request: Request<Body>) -> Self::Future {
        let (head, body) = request.into_parts();
        match self.gate.judge(&head) {
            Verdict::NotYet(_) => {
                let mut own = self.clone();
                Box::pin(async move {
                    let verdict = own.gate.judge_patiently(&head).await;
                    own.follow(verdict, Request::from_parts(head, body)).await
                })
            }
            verdict => self.follow(verdict, Request::from_parts(head, body)),
        }
    }
}

impl<S> Gated<S>
where
    S: Service<Request<Body>, Response = Response<Body>>,
    S::Future: Send + 'static,
{
    fn follow(
        &mut self,
        verdict: Verdict,
        mut request: Request<Body>,
    ) -> BoxFuture<'static, Result<Response<Body>, S::Error>> {
        let admission: Admission = match verdict {
            Verdict::Yes(admission) => admission,
            Verdict::Open => return Box::pin(self.inner.call(request)),
            Verdict::No(status) | Verdict::NotYet(status) => return refuse(status),
        };
        let (caller, length) = (admission.caller.clone(), admission.length);
        request.extensions_mut().insert(admission);
        let mut call = |request| caller.serve(self.inner.call(request));
        match length {
            Length::Brief => Box::pin(call(request)),
            Length::Lasting => caller.cutoff().guard(request, call),
        }
    }
}

fn refuse<E>(status: Status) -> BoxFuture<'static, Result<Response<Body>, E>> {
    Box::pin(async { Ok(status.into_http()) })
}
