//! Connects a [`Session`] to the network, the clock and the handlers, on a thread of its own.

use std::{io, ops::ControlFlow, pin::pin, sync::Arc, thread, time::Duration};

use futures_util::{
    StreamExt,
    stream::{self, BoxStream},
};
use tokio::{
    runtime,
    sync::{mpsc, oneshot, watch},
    time::{Instant, sleep_until},
};
use tonic::Code;

use super::{
    Context, OnJoined, Worker,
    connection::{self, Event},
    handler::{Ended, Launcher},
    lease::{self, SharedLease},
    middleware,
};
use crate::{
    Client, Error, StopReason, clock, limits,
    proto::{Hello, WorkRequest},
    protocol::{Action, Session},
};

/// Tokio's timers stand still during a system suspend, so the real clock is read this often.
const LONGEST_SLEEP: Duration = Duration::from_millis(250);

/// Asks the driver to drain. Dropping it stops the worker with no drain.
pub(super) struct ShutDown(watch::Sender<Duration>);

impl ShutDown {
    pub fn within(&self, grace: Duration) {
        self.0.send_replace(grace);
    }
}

/// Starts the driver's thread. Handlers will run on the caller's runtime.
pub(super) fn spawn(
    hello: Hello,
    worker: Worker,
) -> Result<(ShutDown, impl Future<Output = Result<(), Error>>), Error> {
    worker.client.headers()?;
    let (ended, results) = mpsc::unbounded_channel();
    let handlers = middleware::apply(worker.middleware, worker.handlers);
    let session = Session::new(hello, uuid::Uuid::new_v4().as_u64_pair().0);
    let lease = SharedLease::new(String::new(), worker.lease, session.updates().clone());
    let launcher = Launcher { handlers, stop_timeout: worker.stop_timeout, ended };
    let driver = Driver {
        session,
        client: worker.client,
        incoming: stream::pending().boxed(),
        outgoing: None,
        launcher: Arc::new(launcher),
        handler_runtime: runtime::Handle::current(),
        running: Vec::new(),
        lease: Arc::new(lease),
        shown_deadline: Instant::now().into_std(),
        on_joined: worker.on_joined,
        refusal: None,
        outage_logged: false,
    };
    let (shut_down, grace) = watch::channel(Duration::MAX);
    let (finish, finished) = oneshot::channel();
    thread::Builder::new().name("belfry-worker".into()).spawn(move || {
        match runtime::Builder::new_current_thread().enable_all().build() {
            Ok(runtime) => {
                finish.send(runtime.block_on(driver.run(results, grace))).ok();
                runtime.shutdown_background();
            }
            Err(error) => drop(finish.send(Err(error.into()))),
        }
    })?;
    let panicked = |_| io::Error::other("the worker's thread panicked");
    Ok((ShutDown(shut_down), async move { finished.await.map_err(panicked)? }))
}

struct Driver {
    session: Session,
    client: Client,
    incoming: BoxStream<'static, Result<Event, Error>>,
    outgoing: Option<mpsc::Sender<WorkRequest>>,
    launcher: Arc<Launcher>,
    handler_runtime: runtime::Handle,
    /// By slot.
    running: Vec<Option<Context>>,
    lease: Arc<SharedLease>,
    /// The lease deadline as attempts were last shown it.
    shown_deadline: std::time::Instant,
    on_joined: OnJoined,
    refusal: Option<Error>,
    outage_logged: bool,
}

impl Driver {
    async fn run(
        mut self,
        mut results: mpsc::UnboundedReceiver<Ended>,
        mut grace: watch::Receiver<Duration>,
    ) -> Result<(), Error> {
        let mut timer = pin!(sleep_until(Instant::now()));
        let mut ended = Vec::new();
        let updates = self.session.updates().clone();
        let mut added = pin!(updates.added());
        loop {
            let now = clock::now();
            self.session.handle_timeout(now);
            if let ControlFlow::Break(result) = self.act() {
                return result;
            }
            let sleep = self.session.next_timeout().saturating_sub(now).min(LONGEST_SLEEP);
            let wake = Instant::now() + sleep;
            if timer.is_elapsed() || wake < timer.deadline() {
                timer.as_mut().reset(wake);
            }
            let outgoing = self.outgoing.clone().filter(|_| self.session.has_request());
            tokio::select! {
                Some(event) = self.incoming.next() => self.receive(event),
                _ = results.recv_many(&mut ended, limits::MAX_BATCH_ITEMS) => self.end(&mut ended),
                Some(room) = async { outgoing?.reserve_owned().await.ok() } => {
                    if let Some(request) = self.session.poll_request(clock::now()) {
                        room.send(request);
                    }
                }
                asked = grace.changed() => {
                    if asked.is_err() {
                        return Ok(());
                    }
                    let grace = *grace.borrow_and_update();
                    tracing::info!(?grace, "draining");
                    self.session.handle_shutdown(clock::now(), grace);
                }
                () = &mut added => added.set(updates.added()),
                () = &mut timer => {}
            }
        }
    }

    fn receive(&mut self, event: Result<Event, Error>) {
        match event {
            Ok(Event::Connected(outgoing)) => {
                self.outgoing = Some(outgoing);
                self.session.handle_connected();
            }
            Ok(Event::Response(response)) => {
                if response.welcome.is_some() && std::mem::take(&mut self.outage_logged) {
                    tracing::info!("reached the server");
                }
                self.session.handle_response(clock::now(), response);
            }
            Err(error) if is_refusal(&error) => {
                self.disconnect();
                self.refusal = Some(error);
                self.session.handle_refused(clock::now());
            }
            Err(error) => {
                self.log_outage(&error.to_string());
                self.disconnect();
                self.session.handle_disconnected(clock::now());
            }
        }
    }

    fn end(&mut self, ended: &mut Vec<Ended>) {
        let now = clock::now();
        for (slot, result) in ended.drain(..) {
            self.running[slot] = None;
            self.session.handle_result(now, result);
        }
    }

    /// Does all that the session asks.
    fn act(&mut self) -> ControlFlow<Result<(), Error>> {
        let mut starting = Vec::new();
        while let Some(action) = self.session.poll_action() {
            match action {
                Action::Connect => self.incoming = connection::open(self.client.clone()).boxed(),
                Action::Disconnect => {
                    self.log_outage("it has stopped answering");
                    self.disconnect();
                }
                Action::CloseSending => {
                    self.outgoing = None;
                    // The end of the stream is now expected.
                    self.outage_logged = true;
                }
                Action::Joined { worker_id, lease } => {
                    tracing::debug!(worker_id, ?lease, "joined");
                    (self.on_joined)(&worker_id);
                    let updates = self.session.updates().clone();
                    self.lease = Arc::new(SharedLease::new(worker_id, lease, updates));
                }
                Action::Start { slot, firing } => {
                    let context = Context::new(firing, self.lease.clone());
                    if slot >= self.running.len() {
                        self.running.resize(slot + 1, None);
                    }
                    self.running[slot] = Some(context.clone());
                    starting.push((slot, context));
                }
                Action::Stop { slot, reason } => {
                    if let Some(context) = &self.running[slot] {
                        context.stop(reason);
                    }
                }
                Action::Note(ack) => {
                    let what = if ack.accepted { "accepted" } else { "did not accept" };
                    tracing::warn!(ack.attempt, ack.note, "the server {what} a result");
                }
                Action::Exit { unacknowledged } => {
                    return ControlFlow::Break(self.exit(unacknowledged));
                }
            }
        }
        if let Some(deadline) = self.session.deadline() {
            self.lease.set_deadline(deadline);
            if lease::show(&mut self.shown_deadline, self.lease.time_left()) {
                self.running.iter().flatten().for_each(Context::show_deadline);
            }
        }
        if !starting.is_empty() {
            // One hop to the other runtime for the whole batch.
            let launcher = self.launcher.clone();
            self.handler_runtime.spawn(async move { launcher.launch(starting) });
        }
        ControlFlow::Continue(())
    }

    fn disconnect(&mut self) {
        self.incoming = stream::pending().boxed();
        self.outgoing = None;
    }

    fn log_outage(&mut self, cause: &str) {
        if !std::mem::replace(&mut self.outage_logged, true) {
            let (server, mistake) = (self.client.nodes(), self.client.nodes().mistake());
            let cause = mistake.as_deref().unwrap_or(cause);
            tracing::warn!(%server, cause, "cannot reach the server; will keep trying");
        }
    }

    fn exit(&mut self, unacknowledged: usize) -> Result<(), Error> {
        match self.refusal.take() {
            Some(refusal) => Err(refusal),
            None if unacknowledged == 0 => Ok(()),
            None => Err(Error::Unavailable(format!(
                "the server did not acknowledge {unacknowledged} result(s) before the worker \
                 shut down; those runs may run again"
            ))),
        }
    }
}

/// With the driver gone nothing renews the lease, so nothing may carry on.
impl Drop for Driver {
    fn drop(&mut self) {
        for context in self.running.iter().flatten() {
            context.stop(StopReason::Shutdown);
        }
    }
}

/// Whether the same hello would be refused again. `ABORTED` is not such a case: a delayed hello of
/// the worker's own can cause it.
fn is_refusal(error: &Error) -> bool {
    match error {
        Error::Unavailable(_) | Error::Overloaded(_) | Error::Conflict(_) | Error::Full(_) => false,
        Error::Other { code, .. } => *code != Code::Internal,
        _ => true,
    }
}
