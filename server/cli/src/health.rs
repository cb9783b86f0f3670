//! The HTTP port.

use std::{io, net::SocketAddr, time::Duration};

use axum::{Router, http::StatusCode, routing::get};
use belfry_client::Client;
use belfry_node::{Connection, Listener, Node};
use futures_util::StreamExt;
use tokio::time::timeout;

const PATIENCE: Duration = Duration::from_secs(2);

/// Serves the node's HTTP port, if it has one, and returns its address.
pub fn spawn(node: &mut Node, client: Client) -> Option<SocketAddr> {
    let listener = node.take_http_listener()?;
    let (address, is_serving) = (listener.address(), node.health());
    let is_clustered = node.advertised().is_some();
    let check = async move || match is_serving() && answers(&client, is_clustered).await {
        true => (StatusCode::OK, "ok\n"),
        false => (StatusCode::SERVICE_UNAVAILABLE, "not serving\n"),
    };
    let routes = Router::new().route("/healthz", get(check));
    tokio::spawn(axum::serve(Port(listener), routes).into_future());
    Some(address)
}

/// Healthy means that a real call gets its answer. In a cluster it must be one that no other node
/// has a part in, or one node's fault would make them all unhealthy.
async fn answers(client: &Client, is_clustered: bool) -> bool {
    if is_clustered {
        return matches!(timeout(PATIENCE, client.list_namespaces()).await, Ok(Ok(_)));
    }
    matches!(timeout(PATIENCE, client.list_workers().next()).await, Ok(None | Some(Ok(_))))
}

struct Port(Listener);

impl axum::serve::Listener for Port {
    type Io = Box<dyn Connection>;
    type Addr = ();

    async fn accept(&mut self) -> (Self::Io, ()) {
        (self.0.accept().await, ())
    }

    fn local_addr(&self) -> io::Result<()> {
        Ok(())
    }
}
