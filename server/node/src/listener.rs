//! Where connections come from: a port, with or without TLS, or this process.

use std::{collections::VecDeque, io, net::SocketAddr, sync::Arc, time::Duration};

use tokio::{
    io::{AsyncRead, AsyncWrite, AsyncWriteExt, DuplexStream},
    net::{TcpListener, TcpStream},
    sync::mpsc,
    task::{AbortHandle, JoinSet},
    time::{Instant, sleep, sleep_until, timeout},
};
use tokio_rustls::{TlsAcceptor, server::TlsStream};
use tonic::transport::server::Connected;

use crate::{
    StartError,
    intake::{Connections, Counted},
    tls::Tls,
};

const HANDSHAKE_TIMEOUT: Duration = Duration::from_secs(10);
/// With this many under way, each new one ends the oldest, so idle peers cannot keep others out.
const MAX_HANDSHAKES: usize = 256;
/// The oldest is given this long even then, so that a crowd of real clients makes progress.
const HANDSHAKE_GRACE: Duration = Duration::from_millis(500);
/// After an error such as too many open files, which would otherwise spin.
const ACCEPT_PAUSE: Duration = Duration::from_millis(50);
const LOCAL_BUFFER_BYTES: usize = 256 * 1024;
const LOCAL_BACKLOG: usize = 64;

/// Who is at the other end of a connection.
#[derive(Clone, Copy)]
pub enum Origin {
    /// Anyone.
    Network,
    /// The server's own process, which needs no token.
    ThisProcess,
}

/// An accepted connection.
pub trait Connection: AsyncRead + AsyncWrite + Send + Unpin {
    /// Who is at its other end.
    fn origin(&self) -> Origin {
        Origin::Network
    }
}

impl Connection for Counted {}

impl Connection for TlsStream<Counted> {}

impl Connection for DuplexStream {
    fn origin(&self) -> Origin {
        Origin::ThisProcess
    }
}

impl Connected for Box<dyn Connection> {
    type ConnectInfo = Origin;

    fn connect_info(&self) -> Origin {
        self.origin()
    }
}

/// Connects this process to its own server, as an admin, with no port, token or certificate.
#[derive(Clone)]
pub struct LocalDoor(mpsc::Sender<DuplexStream>);

impl LocalDoor {
    pub(crate) fn new() -> (Self, mpsc::Receiver<DuplexStream>) {
        let (sender, receiver) = mpsc::channel(LOCAL_BACKLOG);
        (Self(sender), receiver)
    }

    /// Makes a new connection.
    pub fn connect(&self) -> io::Result<DuplexStream> {
        let (near, far) = tokio::io::duplex(LOCAL_BUFFER_BYTES);
        self.0.try_send(far).map_err(|_| io::ErrorKind::ConnectionRefused)?;
        Ok(near)
    }
}

/// A port. Handshakes run side by side, so a slow one holds up no other.
pub struct Listener {
    port: TcpListener,
    address: SocketAddr,
    connections: Connections,
    tls: Option<Tls>,
    /// What is spoken inside TLS, as ALPN names it.
    protocol: &'static [u8],
    handshakes: JoinSet<Option<TlsStream<Counted>>>,
    begun: VecDeque<(Instant, AbortHandle)>,
}

impl Listener {
    pub(crate) async fn bind(
        flag: &'static str,
        address: SocketAddr,
        tls: Option<Tls>,
        protocol: &'static [u8],
    ) -> Result<Self, StartError> {
        let cannot_listen = |cause| StartError::Listen { flag, address, cause };
        let port = TcpListener::bind(address).await.map_err(cannot_listen)?;
        let address = port.local_addr().map_err(cannot_listen)?;
        let (handshakes, begun) = Default::default();
        Ok(Self {
            port,
            address,
            connections: Connections::default(),
            tls,
            protocol,
            handshakes,
            begun,
        })
    }

    /// The address that it is bound to.
    pub fn address(&self) -> SocketAddr {
        self.address
    }

    /// The next connection that is ready for use. Dropping the future loses none.
    pub async fn accept(&mut self) -> Box<dyn Connection> {
        loop {
            self.begun.retain(|(_, handshake)| !handshake.is_finished());
            let oldest = self.begun.front().filter(|_| self.begun.len() >= MAX_HANDSHAKES);
            let room_at = oldest.map(|(began, _)| *began + HANDSHAKE_GRACE);
            let socket = tokio::select! {
                biased;
                Some(ended) = self.handshakes.join_next() => match ended {
                    Ok(Some(connection)) => return Box::new(connection),
                    _ => continue,
                },
                socket = next_socket(&self.port, room_at) => socket,
            };
            let Some(socket) = self.connections.admit(socket) else { continue };
            let Some(tls) = &self.tls else { return Box::new(socket) };
            if let Some((_, oldest)) = self.begun.pop_front_if(|_| room_at.is_some()) {
                oldest.abort();
            }
            let mut config = tls.server_config();
            config.alpn_protocols = vec![self.protocol.to_vec()];
            let handshake = timeout(HANDSHAKE_TIMEOUT, handshake(Arc::new(config).into(), socket));
            let handshake = self.handshakes.spawn(async { handshake.await.ok().flatten() });
            self.begun.push_back((Instant::now(), handshake));
        }
    }
}

async fn next_socket(port: &TcpListener, not_before: Option<Instant>) -> TcpStream {
    if let Some(time) = not_before {
        sleep_until(time).await;
    }
    loop {
        match port.accept().await {
            Ok((socket, _)) => {
                // It fails only on a socket that has closed, which its reader will find out.
                socket.set_nodelay(true).ok();
                return socket;
            }
            Err(error) => {
                tracing::debug!(%error, "cannot accept a connection");
                sleep(ACCEPT_PAUSE).await;
            }
        }
    }
}

async fn handshake(acceptor: TlsAcceptor, socket: Counted) -> Option<TlsStream<Counted>> {
    let (error, mut socket) = match acceptor.accept(socket).into_fallible().await {
        Ok(connection) => return Some(connection),
        Err(failed) => failed,
    };
    tracing::info!(%error, peer = ?socket.socket().peer_addr().ok(), "a TLS handshake failed");
    // Closing with input unread would reset the connection, and lose the alert that says why.
    socket.shutdown().await.ok();
    tokio::io::copy(&mut socket, &mut tokio::io::sink()).await.ok();
    None
}
