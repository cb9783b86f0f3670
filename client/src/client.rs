//! The connection to a server, and the one retry policy for calls.

use std::{
    env,
    sync::{Arc, OnceLock},
    time::Duration,
};

use backon::{ExponentialBuilder, Retryable};
use belfry_proto::{NAMESPACE_HEADER, trace::TraceContext};
use tonic::{
    Request, Status,
    metadata::MetadataMap,
    transport::{Channel, Endpoint},
};
use tracing::Span;

use crate::{Error, clock, error::root_cause, limits};

/// The server that [`Client::from_env`] uses when `BELFRY_SERVER` is not set.
pub const DEFAULT_SERVER: &str = "http://127.0.0.1:7470";

const DEFAULT_RETRY_FOR: Duration = Duration::from_secs(30);
/// Keeps the last retry well inside the time for which the server remembers a request id.
const MAX_RETRY_FOR: Duration = Duration::from_secs(limits::REQUEST_ID_LIFETIME.as_secs() / 2);
const TRY_TIMEOUT: Duration = Duration::from_secs(20);
/// For calls whose work grows with the server's state. The keep-alive still finds a dead server.
const LONG_TRY_TIMEOUT: Duration = Duration::from_secs(600);
const CONNECT_TIMEOUT: Duration = Duration::from_secs(5);
/// How long a connection with calls in flight may be silent before a probe, and after it.
const KEEP_ALIVE: Duration = Duration::from_secs(10);
const WINDOW_BYTES: u32 = 8 << 20;
const BACKOFF: ExponentialBuilder = ExponentialBuilder::new()
    .with_min_delay(Duration::from_millis(20))
    .with_max_delay(Duration::from_millis(500))
    .with_jitter()
    .without_max_times();

/// A handle on a Belfry server. Clones are cheap and share one connection.
///
/// A call that finds the server unavailable or overloaded is tried again, and never takes effect twice.
#[derive(Clone, Debug)]
pub struct Client {
    server: Arc<Server>,
    namespace: Option<Arc<str>>,
    retry_for: Duration,
    patient: bool,
}

#[derive(Debug)]
struct Server {
    endpoint: Endpoint,
    /// Made by the first call, since making it needs a Tokio runtime.
    channel: OnceLock<Channel>,
}

impl Client {
    /// A client for `http://host:port` or `host:port`, which connects when it is first used.
    pub fn new(url: impl AsRef<str>) -> Result<Self, Error> {
        let server = Server { endpoint: endpoint(url.as_ref())?, channel: OnceLock::new() };
        Ok(Self {
            server: Arc::new(server),
            namespace: None,
            retry_for: DEFAULT_RETRY_FOR,
            patient: false,
        })
    }

    /// Like [`new`](Self::new), but connects now, and fails at once if nothing is listening.
    pub async fn connect(url: impl AsRef<str>) -> Result<Self, Error> {
        let client = Self::new(url)?;
        let connected = client.server.endpoint.connect().await;
        let channel = connected.map_err(|error| client.unreachable(&root_cause(&error)))?;
        client.server.channel.get_or_init(|| channel);
        Ok(client)
    }

    /// Like [`new`](Self::new), for the server in `BELFRY_SERVER`, or else [`DEFAULT_SERVER`].
    pub fn from_env() -> Result<Self, Error> {
        match env::var_os("BELFRY_SERVER") {
            Some(url) => Self::new(url.to_string_lossy()),
            None => Self::new(DEFAULT_SERVER),
        }
    }

    /// Works in this namespace instead of `default`.
    #[must_use]
    pub fn with_namespace(mut self, namespace: impl AsRef<str>) -> Self {
        self.namespace = Some(namespace.as_ref().into());
        self
    }

    /// How long a call goes on starting new tries: 30 s by default, and never more than 5 minutes.
    /// Zero means one try. A try takes at most 20 s, or 10 minutes for a call that works in bulk.
    #[must_use]
    pub fn with_retry_for(mut self, duration: Duration) -> Self {
        self.retry_for = duration.min(MAX_RETRY_FOR);
        self
    }

    /// For calls that may take long: a try gets longer, and retries are timed from the first failure.
    pub(crate) fn patient(&self) -> Self {
        Self { patient: true, ..self.clone() }
    }

    pub(crate) fn endpoint(&self) -> &Endpoint {
        &self.server.endpoint
    }

    /// The headers that every call carries.
    pub(crate) fn headers(&self) -> Result<MetadataMap, Error> {
        let mut headers = MetadataMap::new();
        if let Some(name) = &self.namespace {
            let value = name.parse().ok().filter(|_| name.is_ascii()).ok_or_else(|| {
                Error::invalid("namespace", format!("expected printable ASCII, got {name:?}"))
            })?;
            headers.insert(NAMESPACE_HEADER, value);
        }
        Ok(headers)
    }

    /// Sends `message` through `send` until it is answered or the time for retries is up.
    pub(crate) async fn call<M, R, F>(
        &self,
        message: M,
        send: impl Fn(Channel, Request<M>) -> F,
    ) -> Result<R, Error>
    where
        M: prost::Message + Clone,
        F: Future<Output = Result<tonic::Response<R>, Status>>,
    {
        let (size, max) = (message.encoded_len(), limits::MAX_REQUEST_BYTES);
        if size > max {
            let problem = format!("expected at most {max} bytes, got {size}");
            return Err(Error::invalid("request", problem));
        }
        let mut headers = self.headers()?;
        TraceContext::of(&Span::current()).write_headers(&mut headers);
        let channel = self.server.channel.get_or_init(|| self.server.endpoint.connect_lazy());

        let start = clock::now();
        let elapsed = || clock::now().saturating_sub(start);
        let try_timeout = if self.patient { LONG_TRY_TIMEOUT } else { TRY_TIMEOUT };
        let mut retrying_since = (!self.patient).then_some(Duration::ZERO);
        let mut may_retry = || {
            let now = elapsed();
            now - *retrying_since.get_or_insert(now) < self.retry_for
        };
        let try_once = || {
            let request = Request::from_parts(headers.clone(), Default::default(), message.clone());
            let reply = send(channel.clone(), request);
            // A process frozen between two tries may wake after its request id is forgotten.
            let overslept = elapsed() > MAX_RETRY_FOR + TRY_TIMEOUT;
            async move {
                if !overslept && let Ok(reply) = tokio::time::timeout(try_timeout, reply).await {
                    return Ok(reply?.into_inner());
                }
                Err(Error::Unavailable("it did not answer in time".into()))
            }
        };
        let mut is_in_doubt = false;
        let outcome = try_once
            .retry(BACKOFF)
            .when(|error| {
                is_in_doubt |= error.is_unavailable();
                error.is_transient() && may_retry()
            })
            .notify(|error, delay| tracing::debug!(%error, ?delay, "trying the call again"))
            .await;
        match outcome {
            Err(Error::Unavailable(cause)) => Err(self.unreachable(&cause)),
            // A server that is full or busy may refuse a try without knowing that an earlier one took effect.
            Err(Error::Full(cause) | Error::Overloaded(cause)) if is_in_doubt => {
                Err(self.unreachable(&cause))
            }
            outcome => outcome,
        }
    }

    fn unreachable(&self, cause: &str) -> Error {
        let uri = self.server.endpoint.uri().to_string();
        let server = uri.trim_end_matches('/');
        Error::Unavailable(format!("the Belfry server at {server} is unavailable: {cause}"))
    }
}

fn endpoint(url: &str) -> Result<Endpoint, Error> {
    let full = if url.contains("://") { url.to_owned() } else { format!("http://{url}") };
    let is_plain = |endpoint: &Endpoint| {
        let uri = endpoint.uri();
        let host = uri.host().unwrap_or_default();
        let address = uri.port().map_or_else(|| host.to_owned(), |port| format!("{host}:{port}"));
        !host.is_empty() && *uri == *format!("http://{address}/")
    };
    let endpoint = Endpoint::from_shared(full).ok().filter(is_plain).ok_or_else(|| {
        Error::invalid("server", format!("expected http://HOST:PORT or HOST:PORT, got {url:?}"))
    })?;
    Ok(endpoint
        .tcp_nodelay(true)
        .connect_timeout(CONNECT_TIMEOUT)
        .http2_keep_alive_interval(KEEP_ALIVE)
        .keep_alive_timeout(KEEP_ALIVE)
        .initial_stream_window_size(WINDOW_BYTES)
        // Several streams' worth, so that an unread event stream does not hold up other calls.
        .initial_connection_window_size(WINDOW_BYTES * 32))
}
