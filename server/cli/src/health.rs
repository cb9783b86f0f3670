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
    let check = async move || match is_serving() && answers(&client).await {
        true => (StatusCode::OK, "ok\n"),
        false => (StatusCode::SERVICE_UNAVAILABLE, "not serving\n"),
    };
    let routes = Router::new().route("/healthz", get(check));
    tokio::spawn(axum::serve(Port(listener), routes).into_future());
    Some(address)
}

/// Healthy means that a real call gets its answer.
async fn answers(client: &Client) -> bool {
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
