//! The way to another node.

use std::{
    io,
    sync::{Arc, OnceLock},
    time::Duration,
};

use belfry_proto::pem;
use belfry_store::postgres::Member;
use http::{HeaderValue, Uri};
use hyper_util::rt::TokioIo;
use rustls::{ClientConfig, pki_types::ServerName};
use tokio::{
    io::{AsyncRead, AsyncWrite},
    net::TcpStream,
};
use tokio_rustls::TlsConnector;
use tokio_util::sync::CancellationToken;
use tonic::{
    metadata::MetadataMap,
    transport::{Channel, Endpoint},
};
use tonic_health::pb::{HealthCheckRequest, health_client::HealthClient};
use tower::service_fn;

use super::{HEARTBEAT, KEY_HEADER};
use crate::tls::Tls;

const CONNECT_TIME: Duration = Duration::from_secs(2);
/// How long a connection with calls in flight may be silent before a probe, and after it.
const KEEPALIVE: Duration = Duration::from_secs(3);
/// What a forwarded call may take here if its caller does not read.
const WINDOW_BYTES: u32 = 256 * 1024;
/// As large as can be, so that unread streams never hold up the other calls.
const CONNECTION_WINDOW_BYTES: u32 = i32::MAX as u32;

trait Io: AsyncRead + AsyncWrite + Send + Unpin {}

impl<T: AsyncRead + AsyncWrite + Send + Unpin> Io for T {}

pub(crate) struct Peer {
    pub address: String,
    pub(super) key: HeaderValue,
    /// This node's own, if the peer shows a certificate that the roster has.
    tls: Option<Tls>,
    shared: OnceLock<Channel>,
    /// Ends the calls that were forwarded to it.
    pub(super) is_gone: CancellationToken,
    /// Ends those of them that would not end by themselves.
    pub(super) streams_end: CancellationToken,
}

impl Peer {
    pub(super) fn new(member: &Member, tls: Option<&Tls>) -> Arc<Self> {
        let is_gone = CancellationToken::new();
        let mut key = member.key.parse().unwrap_or(HeaderValue::from_static(""));
        key.set_sensitive(true);
        Arc::new(Self {
            address: member.address.clone(),
            key,
            tls: tls.filter(|_| member.certificate.is_some()).cloned(),
            shared: OnceLock::new(),
            streams_end: is_gone.child_token(),
            is_gone,
        })
    }

    pub(super) fn forget(&self) {
        self.is_gone.cancel();
    }

    /// For when this node stops.
    pub fn end_streams(&self) {
        self.streams_end.cancel();
    }

    /// Any call that shows its key brings its next heartbeat forward, if the call needs no token.
    pub(super) async fn nudge(self: Arc<Self>) {
        let mut request = tonic::Request::new(HealthCheckRequest::default());
        let headers = [(KEY_HEADER, self.key.clone())].into_iter().collect();
        *request.metadata_mut() = MetadataMap::from_headers(headers);
        let mut client = HealthClient::new(self.shared_channel());
        tokio::time::timeout(HEARTBEAT, client.check(request)).await.ok();
    }

    pub(super) fn shared_channel(self: &Arc<Self>) -> Channel {
        self.shared.get_or_init(|| self.new_channel()).clone()
    }

    pub(super) fn new_channel(self: &Arc<Self>) -> Channel {
        let (address, tls) = (self.address.clone(), self.tls.clone());
        // Its own URI is `http://`, or tonic would want to add the TLS itself.
        let endpoint = Endpoint::from_static("http://node")
            .origin(address.parse().unwrap_or(Uri::from_static("http://node")))
            .connect_timeout(CONNECT_TIME)
            .http2_keep_alive_interval(KEEPALIVE)
            .keep_alive_timeout(KEEPALIVE)
            .initial_stream_window_size(WINDOW_BYTES)
            .initial_connection_window_size(CONNECTION_WINDOW_BYTES);
        endpoint
            .connect_with_connector_lazy(service_fn(move |_| dial(address.clone(), tls.clone())))
    }
}

async fn dial(address: String, tls: Option<Tls>) -> io::Result<TokioIo<Box<dyn Io>>> {
    let uri: Uri = address.parse().map_err(io::Error::other)?;
    let host = uri.host().unwrap_or_default().trim_matches(['[', ']']);
    let socket = TcpStream::connect((host, uri.port_u16().unwrap_or_default())).await?;
    socket.set_nodelay(true)?;
    if uri.scheme_str() != Some("https") {
        return Ok(TokioIo::new(Box::new(socket)));
    }
    let builder = ClientConfig::builder_with_provider(pem::provider())
        .with_safe_default_protocol_versions()
        .map_err(io::Error::other)?;
    let mut config = match tls {
        Some(tls) => tls.towards_nodes(builder),
        // It is behind a proxy.
        None => builder.with_root_certificates(pem::system_authorities()).with_no_client_auth(),
    };
    config.alpn_protocols = vec![b"h2".to_vec()];
    let name = ServerName::try_from(host.to_owned()).map_err(io::Error::other)?;
    Ok(TokioIo::new(Box::new(TlsConnector::from(Arc::new(config)).connect(name, socket).await?)))
}
