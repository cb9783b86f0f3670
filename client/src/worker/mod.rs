//! The worker runtime.
//!
//! Handlers are tasks on the caller's Tokio runtime. The stream, the pings and the lease are kept
//! by a [`driver`] on a thread of its own, where no handler can hold them up.

mod connection;
mod context;
mod driver;
mod handler;
mod lease;
#[cfg(feature = "testing")]
mod local;
mod middleware;
mod outcome;
mod signals;

use std::{
    collections::{BTreeMap, hash_map::Entry},
    fmt,
    pin::pin,
    time::Duration,
};

use futures_util::{FutureExt, future};
use serde::de::DeserializeOwned;

#[cfg(feature = "testing")]
pub(crate) use self::local::LocalWorker;
pub use self::{
    context::Context,
    middleware::Next,
    outcome::{IntoOutcome, Outcome},
};
use self::{
    handler::{Handler, Handlers, Stopping},
    middleware::Middleware,
};
use crate::{Client, Error, convert, limits, proto};

const DEFAULT_SLOTS: u32 = 10;
/// Leaves time to report before the SIGKILL that Kubernetes sends after 30 s.
const DEFAULT_GRACE: Duration = Duration::from_secs(25);
const DEFAULT_STOP_TIMEOUT: Duration = Duration::from_secs(1);

type OnJoined = Box<dyn FnMut(&str) + Send>;

/// Runs handlers for a server, and looks after slots, pings, reconnects, the lease and draining.
#[must_use = "a worker does nothing until it is run"]
pub struct Worker {
    client: Client,
    name: String,
    slots: u32,
    lease: Duration,
    queues: Vec<String>,
    labels: BTreeMap<String, String>,
    replaces: Vec<String>,
    grace: Duration,
    stop_timeout: Duration,
    on_joined: OnJoined,
    handlers: Handlers,
    middleware: Vec<Middleware>,
    repeated_handler: Option<String>,
}

impl Worker {
    /// A worker for the client's server and namespace. It makes a connection of its own.
    pub fn new(client: Client) -> Self {
        Self {
            client,
            name: format!("pid-{}", std::process::id()),
            slots: DEFAULT_SLOTS,
            lease: limits::DEFAULT_LEASE,
            queues: Vec::new(),
            labels: BTreeMap::new(),
            replaces: Vec::new(),
            grace: DEFAULT_GRACE,
            stop_timeout: DEFAULT_STOP_TIMEOUT,
            on_joined: Box::new(|_| {}),
            handlers: Handlers::default(),
            middleware: Vec::new(),
            repeated_handler: None,
        }
    }

    /// Names it, for people. The default gives the process id.
    pub fn name(mut self, name: impl Into<String>) -> Self {
        self.name = name.into();
        self
    }

    /// The most attempts that it runs at once: 10 by default, and at most 100,000.
    pub fn slots(mut self, slots: u32) -> Self {
        self.slots = slots;
        self
    }

    /// How long it may go unheard before its attempts are lost: from 1 s to 1 h, 30 s by default.
    pub fn lease(mut self, lease: Duration) -> Self {
        self.lease = lease;
        self
    }

    /// Serves only these queues. With none, as by default, it serves them all.
    pub fn queues(mut self, queues: impl IntoIterator<Item: Into<String>>) -> Self {
        self.queues = queues.into_iter().map(Into::into).collect();
        self
    }

    /// Adds a label that jobs can select it by, such as `region` and `eu`. It may have 32.
    pub fn label(mut self, key: impl Into<String>, value: impl Into<String>) -> Self {
        self.labels.insert(key.into(), value.into());
        self
    }

    /// How long attempts may carry on after shutdown begins: 25 s by default.
    pub fn grace(mut self, grace: Duration) -> Self {
        self.grace = grace;
        self
    }

    /// How long a [`handle`](Self::handle) handler has to return after it is told to stop, before
    /// its future is dropped: 1 s by default. The lease deadline cuts this short.
    pub fn stop_timeout(mut self, timeout: Duration) -> Self {
        self.stop_timeout = timeout;
        self
    }

    /// Ends the leases of earlier workers at once. They and all that they ran must be known to be
    /// dead, or an exclusive job can run twice at the same time.
    pub fn replaces(mut self, worker_ids: impl IntoIterator<Item: Into<String>>) -> Self {
        self.replaces = worker_ids.into_iter().map(Into::into).collect();
        self
    }

    /// Calls `callback` with each worker id that the server gives, before any attempt starts under
    /// it: the moment to record the id for a successor's [`replaces`](Self::replaces). Pings wait
    /// for the callback, so keep it short.
    pub fn on_joined(mut self, callback: impl FnMut(&str) + Send + 'static) -> Self {
        self.on_joined = Box::new(callback);
        self
    }

    /// Adds a handler that takes its payload as JSON. No payload reads as `null`, which suits `()`.
    ///
    /// When an attempt is to stop, [`Context::stopped`] says so, and the future is dropped unless
    /// it returns within the [`stop_timeout`](Self::stop_timeout).
    ///
    /// A closure that ends in `Ok(())` must name its error type, as `anyhow::Ok(())` does.
    pub fn handle<P, F>(
        self,
        name: impl Into<String>,
        handler: impl Fn(Context, P) -> F + Send + Sync + 'static,
    ) -> Self
    where
        P: DeserializeOwned,
        F: Future<Output: IntoOutcome> + Send + 'static,
    {
        let parsing = move |context: Context| match context.payload::<P>() {
            Ok(payload) => handler(context, payload).map(IntoOutcome::into_outcome).left_future(),
            Err(error) => {
                let wanted = std::any::type_name::<P>();
                let failure = format!("payload: expected JSON for {wanted}: {error}");
                future::ready(Outcome::failure(failure)).right_future()
            }
        };
        self.add(name.into(), Handler::new(Stopping::Drop, parsing))
    }

    /// Adds a handler that reads its payload from [`Context::firing`] and stops itself.
    ///
    /// Its future is never dropped, which suits work that dropping would not stop, such as a child
    /// process. It must watch [`Context::stopped`], and have ended by [`Context::lease_deadline`].
    pub fn handle_raw<F>(
        self,
        name: impl Into<String>,
        handler: impl Fn(Context) -> F + Send + Sync + 'static,
    ) -> Self
    where
        F: Future<Output: IntoOutcome> + Send + 'static,
    {
        let converting = move |context| handler(context).map(IntoOutcome::into_outcome);
        self.add(name.into(), Handler::new(Stopping::Wait, converting))
    }

    /// Puts middleware around every handler, whenever that is added. The first is the outermost.
    ///
    /// It calls on with [`Next::run`] and may change the outcome, or returns one without calling
    /// on. It is stopped as its handler is: dropped with a [`handle`](Self::handle) handler, and
    /// never with a [`handle_raw`](Self::handle_raw) one, which it must not drop either.
    pub fn wrap<F>(mut self, layer: impl Fn(Context, Next) -> F + Send + Sync + 'static) -> Self
    where
        F: Future<Output: IntoOutcome> + Send + 'static,
    {
        let boxing =
            move |context, next| layer(context, next).map(IntoOutcome::into_outcome).boxed();
        self.middleware.push(Box::new(boxing));
        self
    }

    fn add(mut self, name: String, handler: Handler) -> Self {
        match self.handlers.entry(name) {
            Entry::Occupied(entry) => self.repeated_handler = Some(entry.key().clone()),
            Entry::Vacant(entry) => drop(entry.insert(handler)),
        }
        self
    }

    /// Works until SIGTERM or Ctrl-C, then drains. A second signal ends the grace at once.
    ///
    /// It waits for an absent server for as long as it takes. It fails if the server refuses the
    /// worker, or if a drain ends with results that the server has not acknowledged. It returns
    /// only when every handler has ended.
    pub async fn run(self) -> Result<(), Error> {
        let signals = signals::Signals::listen()?;
        self.run_until_forced(signals.next(), signals.next()).await
    }

    /// Like [`run`](Self::run), but drains when `shutdown` completes, and leaves signals alone.
    pub async fn run_until(self, shutdown: impl Future) -> Result<(), Error> {
        self.run_until_forced(shutdown, future::pending::<()>()).await
    }

    /// Like [`run_until`](Self::run_until). `force` is first polled after `shutdown` has completed,
    /// and ends the grace when it completes in turn.
    pub async fn run_until_forced(
        self,
        shutdown: impl Future,
        force: impl Future,
    ) -> Result<(), Error> {
        let grace = self.grace;
        let (shut_down, finished) = driver::spawn(self.hello()?, self)?;
        let mut finished = pin!(finished);
        let requests = async {
            shutdown.await;
            shut_down.within(grace);
            force.await;
            shut_down.within(Duration::ZERO);
        };
        tokio::select! {
            result = &mut finished => result,
            () = requests => finished.await,
        }
    }

    /// Checks here what would otherwise go unnoticed for as long as the server is away.
    fn hello(&self) -> Result<proto::Hello, Error> {
        use limits::{MAX_LABELS, MAX_LEASE, MAX_SLOTS, MIN_LEASE};
        let Self { slots, lease, .. } = *self;
        if let Some(name) = &self.repeated_handler {
            return Err(Error::invalid("handlers", format!("{name:?} was added twice")));
        }
        if self.handlers.is_empty() {
            return Err(Error::invalid("handlers", "expected at least one, got none"));
        }
        if !(1..=MAX_SLOTS).contains(&slots) {
            return Err(Error::invalid("slots", format!("expected 1 to {MAX_SLOTS}, got {slots}")));
        }
        if !(MIN_LEASE..=MAX_LEASE).contains(&lease) {
            let problem = format!("expected {MIN_LEASE:?} to {MAX_LEASE:?}, got {lease:?}");
            return Err(Error::invalid("lease", problem));
        }
        if self.labels.len() > MAX_LABELS {
            let problem = format!("expected at most {MAX_LABELS}, got {}", self.labels.len());
            return Err(Error::invalid("labels", problem));
        }
        let mut handlers: Vec<_> = self.handlers.keys().cloned().collect();
        handlers.sort_unstable();
        Ok(proto::Hello {
            name: self.name.clone(),
            handlers,
            slots,
            lease: Some(convert::duration(lease)),
            queues: self.queues.clone(),
            labels: self.labels.clone(),
            replaces: self.replaces.clone(),
            ..Default::default()
        })
    }
}

impl fmt::Debug for Worker {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Worker")
            .field("name", &self.name)
            .field("handlers", &self.handlers.keys())
            .finish_non_exhaustive()
    }
}
