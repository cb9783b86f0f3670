//! A TCP proxy in front of a test's server, which can break or silently drop its traffic.

use tokio::{
    io::copy_bidirectional,
    net::{TcpListener, TcpStream},
    sync::watch,
    task::JoinSet,
};
use tokio_util::task::AbortOnDropHandle;

use super::Server;

pub struct Proxy {
    pub address: String,
    is_dropping: watch::Sender<bool>,
    _listener: AbortOnDropHandle<()>,
}

impl Proxy {
    pub async fn to(server: &Server) -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
        let address = listener.local_addr().unwrap().to_string();
        let (is_dropping, target) = (watch::Sender::new(false), server.address.clone());
        let changes = is_dropping.clone();
        let accepting = tokio::spawn(async move {
            let mut connections = JoinSet::new();
            while let Ok((client, _)) = listener.accept().await {
                connections.spawn(carry(client, target.clone(), changes.subscribe()));
            }
        });
        Self { address, is_dropping, _listener: AbortOnDropHandle::new(accepting) }
    }

    /// From now on nothing passes, and neither side is told.
    pub fn drop_traffic(&self) {
        self.is_dropping.send_replace(true);
    }

    /// Closes the connections that it has, and carries new ones.
    pub fn reset(&self) {
        self.is_dropping.send_replace(false);
    }
}

async fn carry(mut client: TcpStream, target: String, mut is_dropping: watch::Receiver<bool>) {
    let Ok(mut server) = TcpStream::connect(target).await else { return };
    for socket in [&client, &server] {
        socket.set_nodelay(true).unwrap();
    }
    if !*is_dropping.borrow() {
        tokio::select! {
            _ = copy_bidirectional(&mut client, &mut server) => return,
            _ = is_dropping.changed() => {}
        }
    }
    let _ = is_dropping.wait_for(|is_dropping| !is_dropping).await;
}
