//! The connection to a server, and the one retry policy for calls.

use std::{io, path::PathBuf, sync::Arc, time::Duration};

use backon::{ExponentialBuilder, Retryable};
use belfry_proto::{NAMESPACE_HEADER, trace::TraceContext};
use tokio::io::DuplexStream;
use tonic::{Request, Status, metadata::MetadataMap, transport::Channel};
use tracing::Span;

use crate::{
    Error, Tls, calls::Merger, clock, limits, nodes::Nodes, token::Token, transport::Transport,
};

/// The server that [`Client::from_env`] uses when `BELFRY_SERVER` is not set.
pub const DEFAULT_SERVER: &str = "http://127.0.0.1:7470";

const DEFAULT_RETRY_FOR: Duration = Duration::from_secs(30);
/// Keeps the last retry well inside the time for which the server remembers a request id.
const MAX_RETRY_FOR: Duration = Duration::from_secs(limits::REQUEST_ID_LIFETIME.as_secs() / 2);
const TRY_TIMEOUT: Duration = Duration::from_secs(20);
/// For calls whose work grows with the server's state. The keep-alive still finds a dead server.
const LONG_TRY_TIMEOUT: Duration = Duration::from_secs(600);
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
    nodes: Arc<Nodes>,
    namespace: Option<Arc<str>>,
    token: Option<Arc<Token>>,
    allows_plaintext: bool,
    retry_for: Duration,
    patient: bool,
    /// Each change to the fields above starts a new one.
    merger: Arc<Merger>,
}

impl Client {
    /// A client for `http://host:port`, `https://host:port` or `host:port`, which connects when it
    /// is first used. For a cluster, give several with commas between them: it uses the first, and
    /// goes on to the next whenever one is unavailable.
    pub fn new(url: impl AsRef<str>) -> Result<Self, Error> {
        Nodes::parse(url.as_ref()).map(Self::over)
    }

    /// A client for a server in this process, whose connections `connect` makes.
    pub fn in_process(
        connect: impl Fn() -> io::Result<DuplexStream> + Send + Sync + 'static,
    ) -> Self {
        Self::over(Nodes::of(vec![Transport::in_process(connect)]))
    }

    fn over(nodes: Arc<Nodes>) -> Self {
        Self {
            nodes,
            namespace: None,
            token: None,
            allows_plaintext: false,
            retry_for: DEFAULT_RETRY_FOR,
            patient: false,
            merger: Arc::default(),
        }
    }

    /// Like [`new`](Self::new), but connects now, and fails at once if nothing is listening.
    pub async fn connect(url: impl AsRef<str>) -> Result<Self, Error> {
        Self::new(url)?.connected().await
    }

    /// Connects now, and fails at once if nothing is listening or its certificate is not accepted.
    pub async fn connected(self) -> Result<Self, Error> {
        self.headers()?;
        let (mut cause, count) = (String::new(), self.nodes.transports().len());
        for _ in 0..count {
            let node = self.nodes.current();
            match node.connect().await {
                Ok(()) => return Ok(self),
                Err(error) => cause = error.to_string(),
            }
            node.move_on();
        }
        Err(match self.nodes.mistake() {
            Some(mistake) => {
                Error::Tls(format!("cannot use the server at {}: {mistake}", self.nodes))
            }
            None => self.unreachable(&cause),
        })
    }

    /// Sends this token's secret with every call.
    pub fn with_token(self, secret: impl AsRef<str>) -> Result<Self, Error> {
        self.with(Token::new(secret.as_ref()))
    }

    /// Sends the secret that this file holds at the time, so that a rotation needs no restart.
    pub fn with_token_file(self, path: impl Into<PathBuf>) -> Result<Self, Error> {
        self.with(Token::in_file(path.into()))
    }

    fn with(self, token: Result<Token, String>) -> Result<Self, Error> {
        let token = token.map_err(|problem| Error::invalid("token", problem))?;
        Ok(Self { token: Some(Arc::new(token)), ..self.apart() })
    }

    /// Uses these files for an `https://` server. They are read again for each new connection.
    pub fn with_tls(self, tls: Tls) -> Result<Self, Error> {
        Ok(Self { nodes: self.nodes.with_tls(&tls)?, ..self.apart() })
    }

    /// Lets the token go to another machine without TLS, as inside an encrypted network.
    #[must_use]
    pub fn allow_plaintext(self) -> Self {
        Self { allows_plaintext: true, ..self.apart() }
    }

    /// Works in this namespace instead of `default`.
    #[must_use]
    pub fn with_namespace(self, namespace: impl AsRef<str>) -> Self {
        Self { namespace: Some(namespace.as_ref().into()), ..self.apart() }
    }

    /// How long a call goes on starting new tries: 30 s by default, and never more than 5 minutes.
    /// Zero means one try at each address. A try takes at most 20 s, or 10 minutes for a call that works in bulk.
    #[must_use]
    pub fn with_retry_for(self, duration: Duration) -> Self {
        Self { retry_for: duration.min(MAX_RETRY_FOR), ..self.apart() }
    }

    /// A client whose runs share no call with this one's.
    fn apart(&self) -> Self {
        Self { merger: Arc::default(), ..self.clone() }
    }

    pub(crate) fn merger(&self) -> &Arc<Merger> {
        &self.merger
    }

    pub(crate) fn retry_for(&self) -> Duration {
        self.retry_for
    }

    /// For calls that may take long: a try gets longer, and retries are timed from the first failure.
    pub(crate) fn patient(&self) -> Self {
        Self { patient: true, ..self.apart() }
    }

    pub(crate) fn nodes(&self) -> &Nodes {
        &self.nodes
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
        if let Some(token) = &self.token {
            let mut exposed = self.nodes.transports().filter(|_| !self.allows_plaintext);
            if let Some(exposed) = exposed.find(|transport| !transport.is_private()) {
                let problem = format!(
                    "the token would go to {exposed} in clear text; use https://, or say that this is \
                     meant with --allow-plaintext or BELFRY_ALLOW_PLAINTEXT=true"
                );
                return Err(Error::invalid("server", problem));
            }
            headers.insert("authorization", token.header()?);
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
        let trace = TraceContext::of(&Span::current());

        let start = clock::now();
        let elapsed = || clock::now().saturating_sub(start);
        let try_timeout = if self.patient { LONG_TRY_TIMEOUT } else { TRY_TIMEOUT };
        let mut retrying_since = (!self.patient).then_some(Duration::ZERO);
        let mut untried_nodes = self.nodes.transports().skip(1);
        let mut may_retry = || {
            let (now, has_untried) = (elapsed(), untried_nodes.next().is_some());
            now - *retrying_since.get_or_insert(now) < self.retry_for || has_untried
        };
        let try_once = || {
            let node = self.nodes.current();
            let reply = self.headers().map(|mut headers| {
                trace.write_headers(&mut headers);
                let request = Request::from_parts(headers, Default::default(), message.clone());
                send(node.channel(), request)
            });
            // A process frozen between two tries may wake after its request id is forgotten.
            let overslept = elapsed() > MAX_RETRY_FOR + TRY_TIMEOUT;
            async move {
                let reply = reply?;
                let error = if !overslept
                    && let Ok(reply) = tokio::time::timeout(try_timeout, reply).await
                {
                    match reply {
                        Ok(reply) => return Ok(reply.into_inner()),
                        Err(status) => status.into(),
                    }
                } else {
                    Error::Unavailable("it did not answer in time".into())
                };
                if error.is_unavailable() {
                    node.move_on();
                }
                Err(error)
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
            // The server may refuse a try for these without knowing that an earlier one took effect.
            Err(Error::Full(cause) | Error::Overloaded(cause) | Error::Unauthenticated(cause))
                if is_in_doubt =>
            {
                Err(self.unreachable(&cause))
            }
            outcome => outcome,
        }
    }

    fn unreachable(&self, cause: &str) -> Error {
        let (server, mistake) = (&self.nodes, self.nodes.mistake());
        let cause = mistake.as_deref().unwrap_or(cause);
        Error::Unavailable(format!("the Belfry server at {server} is unavailable: {cause}"))
    }
}
