//! How connections to a server are made: by TCP, by TLS, or inside one process.

mod mistakes;
mod tls;

use std::{fmt, io, net::IpAddr, sync::Arc, time::Duration};

use futures_util::future::BoxFuture;
use hyper_util::{client::legacy::connect::HttpConnector, rt::TokioIo};
use mistakes::Mistakes;
pub use tls::Tls;
use tls::TlsSource;
use tokio::io::{AsyncRead, AsyncWrite, DuplexStream};
use tonic::transport::{Channel, Endpoint, Uri};
use tower::{Service, ServiceExt, service_fn};

use crate::{Error, error::root_cause};

const CONNECT_TIMEOUT: Duration = Duration::from_secs(5);
/// How long a connection with calls in flight may be silent before a probe, and after it.
const KEEP_ALIVE: Duration = Duration::from_secs(10);
/// The same, when there is another node to go to.
const BRISK_KEEP_ALIVE: Duration = Duration::from_millis(2500);
const WINDOW_BYTES: u32 = 8 << 20;

trait Io: AsyncRead + AsyncWrite + Send + Unpin {}

impl<T: AsyncRead + AsyncWrite + Send + Unpin> Io for T {}

type Dialled = io::Result<TokioIo<Box<dyn Io>>>;

#[derive(Clone)]
enum Route {
    Plain,
    Tls(Arc<TlsSource>),
    InProcess(Arc<dyn Fn() -> io::Result<DuplexStream> + Send + Sync>),
}

#[derive(Clone)]
pub(crate) struct Transport {
    /// Its own URI is always `http://`, or tonic would want to add the TLS itself.
    endpoint: Endpoint,
    route: Route,
    mistakes: Mistakes,
}

impl Transport {
    pub fn new(url: &str) -> Result<Self, Error> {
        let (scheme, address) = url.split_once("://").unwrap_or(("http", url));
        let bad = || {
            let forms = "http://HOST:PORT, https://HOST:PORT or HOST:PORT";
            Error::invalid("server", format!("expected {forms}, got {url:?}"))
        };
        let uri: Uri = format!("http://{address}").parse().map_err(|_| bad())?;
        let host = uri.host().unwrap_or_default();
        let address = uri.port().map_or_else(|| host.to_owned(), |port| format!("{host}:{port}"));
        if host.is_empty() || uri != *format!("http://{address}/") {
            return Err(bad());
        }
        let (route, endpoint) = match &*scheme.to_ascii_lowercase() {
            "http" => (Route::Plain, Endpoint::from(uri)),
            "https" => {
                let dialled = format!("http://{host}:{}", uri.port_u16().unwrap_or(443));
                let origin = format!("https://{address}").parse().map_err(|_| bad())?;
                let endpoint = Endpoint::from_shared(dialled).map_err(|_| bad())?.origin(origin);
                (Route::Tls(Arc::default()), endpoint)
            }
            _ => return Err(bad()),
        };
        Ok(Self::over(route, endpoint))
    }

    pub fn in_process(
        connect: impl Fn() -> io::Result<DuplexStream> + Send + Sync + 'static,
    ) -> Self {
        Self::over(Route::InProcess(Arc::new(connect)), Endpoint::from_static("http://localhost"))
    }

    fn over(route: Route, endpoint: Endpoint) -> Self {
        let endpoint = endpoint
            .connect_timeout(CONNECT_TIMEOUT)
            .http2_keep_alive_interval(KEEP_ALIVE)
            .keep_alive_timeout(KEEP_ALIVE)
            .initial_stream_window_size(WINDOW_BYTES)
            // Several streams' worth, so that an unread event stream does not hold up other calls.
            .initial_connection_window_size(WINDOW_BYTES * 32);
        Self { endpoint, route, mistakes: Mistakes::default() }
    }

    /// Gives up sooner on a node that has frozen or been cut off.
    pub fn one_of_several(self) -> Self {
        let endpoint = self.endpoint.http2_keep_alive_interval(BRISK_KEEP_ALIVE);
        Self { endpoint: endpoint.keep_alive_timeout(BRISK_KEEP_ALIVE), ..self }
    }

    pub fn with_tls(&self, tls: Tls) -> Result<Self, Error> {
        if !matches!(self.route, Route::Tls(_)) {
            let problem = format!("TLS files are given, so expected https://HOST:PORT, got {self}");
            return Err(Error::invalid("server", problem));
        }
        let source =
            TlsSource::new(tls).map_err(|error| Error::invalid("tls", error.to_string()))?;
        let (endpoint, route) = (self.endpoint.clone(), Route::Tls(Arc::new(source)));
        Ok(Self { endpoint, route, mistakes: Mistakes::default() })
    }

    /// Whether nobody on a network can read what is sent.
    pub fn is_private(&self) -> bool {
        let host = bare_host(self.endpoint.uri());
        !matches!(self.route, Route::Plain)
            || host.eq_ignore_ascii_case("localhost")
            || host.parse().is_ok_and(|address: IpAddr| address.to_canonical().is_loopback())
    }

    /// Runs the background tasks of its connections on `executor`.
    pub fn on<E>(self, executor: E) -> Self
    where
        E: hyper::rt::Executor<BoxFuture<'static, ()>> + Send + Sync + 'static,
    {
        Self { endpoint: self.endpoint.executor(executor), ..self }
    }

    pub async fn connect(&self) -> Result<Channel, Error> {
        let connected = self.endpoint.connect_with_connector(self.connector()).await;
        connected.map_err(|error| Error::Unavailable(root_cause(&error)))
    }

    pub fn connect_lazily(&self) -> Channel {
        self.endpoint.connect_with_connector_lazy(self.connector())
    }

    /// What is wrong with the set-up of TLS, if that is why connections are failing.
    pub fn mistake(&self) -> Option<String> {
        self.mistakes.latest()
    }

    fn connector(
        &self,
    ) -> impl Service<
        Uri,
        Response = TokioIo<Box<dyn Io>>,
        Error = io::Error,
        Future = BoxFuture<'static, Dialled>,
    > + Send
    + use<> {
        let (route, mistakes) = (self.route.clone(), self.mistakes.clone());
        service_fn(move |uri| Box::pin(dial(uri, route.clone(), mistakes.clone())) as BoxFuture<_>)
    }
}

async fn dial(uri: Uri, route: Route, mistakes: Mistakes) -> Dialled {
    let connect = || async {
        let mut connector = HttpConnector::new();
        connector.set_nodelay(true);
        let socket = connector.oneshot(uri.clone()).await.inspect_err(|_| mistakes.clear());
        socket.map(TokioIo::into_inner).map_err(|error| io::Error::other(root_cause(&error)))
    };
    Ok(TokioIo::new(match route {
        Route::InProcess(connect) => Box::new(connect()?),
        Route::Plain => Box::new(mistakes.watch(connect().await?)),
        Route::Tls(tls) => {
            let secured = tls.secure(bare_host(&uri), connect().await?).await;
            Box::new(mistakes.watch(secured.inspect_err(|error| mistakes.note(error))?))
        }
    }))
}

/// Without the brackets of an IPv6 address.
fn bare_host(uri: &Uri) -> &str {
    uri.host().unwrap_or_default().trim_matches(['[', ']'])
}

impl fmt::Display for Transport {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let address = self.endpoint.uri().authority().map_or("", |address| address.as_str());
        match self.route {
            Route::Plain => write!(f, "http://{address}"),
            Route::Tls(_) => write!(f, "https://{address}"),
            Route::InProcess(_) => f.write_str("this process"),
        }
    }
}

impl fmt::Debug for Transport {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(self, f)
    }
}
