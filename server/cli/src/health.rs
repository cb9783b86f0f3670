//! The HTTP port.

use std::{net::SocketAddr, time::Duration};

use anyhow::{Context, ensure};
use axum::{Router, extract::State, http::StatusCode, routing::get};
use belfry_client::Client;
use futures_util::StreamExt;
use tokio::{net::TcpListener, time::timeout};

const PATIENCE: Duration = Duration::from_secs(2);

pub async fn bind(address: SocketAddr) -> anyhow::Result<TcpListener> {
    ensure!(
        address.ip().is_loopback(),
        "--http-listen: expected a loopback address, got {address}"
    );
    let listener = TcpListener::bind(address).await;
    listener.with_context(|| format!("--http-listen: cannot listen on {address}"))
}

pub fn spawn(listener: TcpListener, client: Client) {
    let routes = Router::new().route("/healthz", get(check)).with_state(client);
    tokio::spawn(axum::serve(listener, routes).into_future());
}

/// Healthy means that a real call gets its answer.
async fn check(State(client): State<Client>) -> (StatusCode, &'static str) {
    match timeout(PATIENCE, Box::pin(client.list_workers()).next()).await {
        Ok(None | Some(Ok(_))) => (StatusCode::OK, "ok\n"),
        _ => (StatusCode::SERVICE_UNAVAILABLE, "not serving\n"),
    }
}
