//! Runs one attempt as a task: its span, its panics, and dropping it when it will not stop.

use std::{
    any::Any,
    future::poll_fn,
    panic::AssertUnwindSafe,
    pin::{Pin, pin},
    sync::Arc,
    task::Poll,
    time::{Duration, Instant},
};

use belfry_proto::trace::TraceContext;
use futures_util::{FutureExt, future::BoxFuture};
use tokio::{sync::mpsc, time::Sleep};
use tracing::{Instrument, Span, field::Empty};

use super::{Context, Outcome};
use crate::{
    StopReason,
    proto::{AttemptResult, Firing, attempt_result},
};

pub(super) type Handlers = foldhash::HashMap<String, Handler>;

/// A slot, and the result of the attempt that had it.
pub(super) type Ended = (usize, Box<AttemptResult>);

/// What becomes of a handler that has been told to stop and has not returned.
#[derive(Clone, Copy)]
pub(super) enum Stopping {
    Drop,
    Wait,
}

pub(super) type Call = dyn Fn(Context) -> BoxFuture<'static, Outcome> + Send + Sync;

pub(super) struct Handler {
    /// The future's type is hidden behind the spawn, which spares each attempt a box.
    spawn: Box<dyn Fn(Task) + Send + Sync>,
    /// The way in for middleware, which does pay for one.
    pub call: Box<Call>,
    pub stopping: Stopping,
}

impl Handler {
    pub fn new<F>(stopping: Stopping, call: impl Fn(Context) -> F + Send + Sync + 'static) -> Self
    where
        F: Future<Output = Outcome> + Send + 'static,
    {
        let call = Arc::new(call);
        let shared = call.clone();
        Self {
            spawn: Box::new(move |task| drop(tokio::spawn(task.run(stopping, shared.clone())))),
            call: Box::new(move |context| call(context).boxed()),
            stopping,
        }
    }
}

/// What all of a worker's attempts share.
pub(super) struct Launcher {
    pub handlers: Handlers,
    pub stop_timeout: Duration,
    /// Never holds more than one result for each slot.
    pub ended: mpsc::UnboundedSender<Ended>,
}

impl Launcher {
    /// Spawns the attempts on the current runtime.
    pub fn launch(self: &Arc<Self>, attempts: Vec<(usize, Context)>) {
        for (slot, context) in attempts {
            let handler = self.handlers.get(&context.firing().handler);
            let task = Task { slot, context, launcher: self.clone() };
            match handler {
                Some(handler) => (handler.spawn)(task),
                None => {
                    let name = &task.context.firing().handler;
                    task.report(Outcome::failure(format!("this worker has no handler {name:?}")));
                }
            }
        }
    }
}

struct Task {
    slot: usize,
    context: Context,
    launcher: Arc<Launcher>,
}

impl Task {
    async fn run<F>(self, stopping: Stopping, call: Arc<impl Fn(Context) -> F>)
    where
        F: Future<Output = Outcome>,
    {
        // The handler is called and dropped in here too, since either can panic.
        let attempt = async {
            if let Some(reason) = self.context.stop_reason() {
                return not_started(reason);
            }
            let mut work = pin!(call(self.context.clone()));
            let mut patience = pin!(self.patience());
            let mut timeout = self.timeout();
            poll_fn(|cx| match stopping {
                _ if timeout.take_if(|timer| timer.as_mut().poll(cx).is_ready()).is_some() => {
                    self.context.stop(StopReason::Timeout);
                    cx.waker().wake_by_ref();
                    Poll::Pending
                }
                Stopping::Wait => work.as_mut().poll(cx),
                // Checked first, so that no further step runs after a freeze or a starved runtime.
                Stopping::Drop if self.context.is_past_deadline() => Poll::Ready(self.dropped()),
                Stopping::Drop => match work.as_mut().poll(cx) {
                    Poll::Pending => patience.as_mut().poll(cx).map(|()| self.dropped()),
                    ready => ready,
                },
            })
            .await
        };
        let span = span(self.context.firing());
        let caught = AssertUnwindSafe(attempt).catch_unwind().instrument(span.clone()).await;
        let outcome = caught.unwrap_or_else(|panic| panicked(&*panic));
        if outcome.error().is_some() {
            span.record("otel.status_code", "error");
        }
        drop(span);
        self.report(outcome);
    }

    /// The server stops an attempt at its timeout too, but cannot during an outage.
    fn timeout(&self) -> Option<Pin<Box<Sleep>>> {
        let timeout = self.context.firing().timeout?.try_into().ok()?;
        Some(Box::pin(tokio::time::sleep(timeout)))
    }

    /// Completes when the attempt has been told to stop and has had its time to do so.
    async fn patience(&self) {
        self.context.stopped().await;
        // Boxed to keep the timers out of the many tasks that never need them.
        Box::pin(tokio::time::timeout(self.launcher.stop_timeout, self.lease_runs_low()))
            .await
            .ok();
    }

    async fn lease_runs_low(&self) {
        let Some(mut deadline) = self.context.lease_deadline() else {
            return std::future::pending().await;
        };
        // Half of the notice goes to the handler, and half is kept for dropping it.
        let kept = self.context.lease_length() / 10;
        while let Some(spare) = self.context.time_left().checked_sub(kept) {
            tokio::time::timeout_at((Instant::now() + spare).into(), deadline.changed()).await.ok();
        }
    }

    fn dropped(&self) -> Outcome {
        // Fixes the reason, in case the lease is renewed before the result is made.
        self.context.stop(StopReason::LeaseDeadline);
        let reason = self.context.stop_reason().unwrap_or(StopReason::LeaseDeadline);
        Outcome::failure(format!("stopped: {reason}"))
    }

    fn report(&self, outcome: Outcome) {
        let id = self.context.firing().attempt.clone();
        let result = outcome.into_result(id, self.context.stop_reason());
        if result.outcome() != attempt_result::Outcome::Succeeded {
            let (run, outcome) = (self.context.run_id(), result.outcome().as_str_name());
            tracing::debug!(run, outcome, "an attempt did not succeed");
        }
        // If the driver has gone, the server learns of the end from the lease.
        self.launcher.ended.send((self.slot, result)).ok();
    }
}

pub(super) fn not_started(reason: StopReason) -> Outcome {
    Outcome::failure(format!("not started: {reason}"))
}

pub(super) fn panicked(panic: &(dyn Any + Send)) -> Outcome {
    let literal = panic.downcast_ref::<&str>().copied();
    let message = literal.or_else(|| panic.downcast_ref::<String>().map(String::as_str));
    Outcome::failure(format!("the handler panicked: {}", message.unwrap_or("no message")))
}

fn span(firing: &Firing) -> Span {
    let span = tracing::info_span!(
        parent: None,
        "process",
        otel.name = %format_args!("process {}", firing.handler),
        otel.kind = "consumer",
        otel.status_code = Empty,
        messaging.system = "belfry",
        messaging.operation.name = "process",
        "messaging.operation.type" = "process",
        messaging.destination.name = firing.queue,
        messaging.message.id = firing.run,
        belfry.job = Some(firing.job.as_str()).filter(|job| !job.is_empty()),
        belfry.attempt = i64::from(firing.attempt_number),
    );
    if !span.is_disabled() && !firing.traceparent.is_empty() {
        let (traceparent, tracestate) = (firing.traceparent.clone(), firing.tracestate.clone());
        TraceContext { traceparent, tracestate }.adopt(&span);
    }
    span
}
