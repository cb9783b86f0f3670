//! A TCP proxy in front of a test's servers, which can break or silently drop their traffic.

use tokio::{
    io::copy_bidirectional,
    net::{TcpListener, TcpStream},
    sync::watch,
    task::JoinSet,
};
use tokio_util::task::AbortOnDropHandle;

use super::Server;

pub struct Proxy {
    /// One for each server, with commas between them.
    pub address: String,
    doors: Vec<Door>,
}

struct Door {
    is_dropping: watch::Sender<bool>,
    _listener: AbortOnDropHandle<()>,
}

impl Proxy {
    pub async fn to(server: &Server) -> Self {
        Self::to_each(&server.address).await
    }

    pub async fn to_each(targets: &str) -> Self {
        let (mut addresses, mut doors) = (Vec::new(), Vec::new());
        for target in targets.split(',').map(String::from) {
            let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
            addresses.push(listener.local_addr().unwrap().to_string());
            let is_dropping = watch::Sender::new(false);
            let changes = is_dropping.clone();
            let accepting = tokio::spawn(async move {
                let mut connections = JoinSet::new();
                while let Ok((client, _)) = listener.accept().await {
                    connections.spawn(carry(client, target.clone(), changes.subscribe()));
                }
            });
            doors.push(Door { is_dropping, _listener: AbortOnDropHandle::new(accepting) });
        }
        Self { address: addresses.join(","), doors }
    }

    /// From now on nothing passes, and neither side is told.
    pub fn drop_traffic(&self) {
        (0..self.doors.len()).for_each(|server| self.drop_traffic_of(server));
    }

    pub fn drop_traffic_of(&self, server: usize) {
        self.doors[server].is_dropping.send_replace(true);
    }

    /// Closes the connections that it has, and carries new ones.
    pub fn reset(&self) {
        self.doors.iter().for_each(|door| _ = door.is_dropping.send_replace(false));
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
