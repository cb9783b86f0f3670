//! A Belfry server: the engine's driver and the gRPC services.

mod config;
mod driver;
mod outage;
mod server;
mod service;

use std::{io, net::SocketAddr, sync::Arc, time::Duration};

use belfry_journal::JournalError;
use belfry_store::Store;
pub use config::Config;
use tokio::{net::TcpListener, task::JoinHandle};
use tokio_util::sync::{CancellationToken, DropGuard};

use crate::driver::Driver;

/// How long a stopping server waits for its connections, which a deaf peer could hold for ever.
const CONNECTION_GRACE: Duration = Duration::from_secs(1);

/// Why a server could not start.
#[derive(Debug, thiserror::Error)]
pub enum StartError {
    /// Anyone who can reach the server can control it.
    #[error(
        "refusing to listen on {0}: the server has no authentication, so it listens only on \
         loopback addresses such as 127.0.0.1"
    )]
    NotLoopback(SocketAddr),
    /// A setting is out of range.
    #[error("{0}")]
    Setting(String),
    /// The address could not be bound.
    #[error("cannot listen on {address}: {cause}")]
    Listen {
        /// The address.
        address: SocketAddr,
        /// What the system reported.
        cause: io::Error,
    },
    /// The data could not be loaded.
    #[error(transparent)]
    Failed(#[from] Failure),
}

/// Why a server cannot go on. A failed write is not such a reason: it reloads and tries again.
#[derive(Clone, Debug, thiserror::Error)]
pub enum Failure {
    /// The stored data cannot be used.
    #[error(transparent)]
    Data(Arc<JournalError>),
    /// The server stopped itself rather than go on from a state that it could not trust.
    #[error("the scheduler stopped on an internal error; all that it acknowledged is on disk")]
    Internal,
}

impl From<JournalError> for Failure {
    fn from(error: JournalError) -> Self {
        Self::Data(Arc::new(error))
    }
}

/// A running server. Dropping it stops it, without waiting.
pub struct Node {
    address: SocketAddr,
    driver: Driver,
    server: JoinHandle<()>,
    stop_server: DropGuard,
}

impl Node {
    /// Opens the data folder, recovers its state, and returns once calls are being served. On a
    /// disk that is too full for that, it waits for room.
    pub async fn start(config: Config) -> Result<Self, StartError> {
        config.check()?;
        let store = outage::open_store(&config.data_dir).await?;
        Self::start_on(Arc::new(store), &config).await
    }

    async fn start_on(store: Arc<dyn Store>, config: &Config) -> Result<Self, StartError> {
        let cannot_listen = |cause| StartError::Listen { address: config.listen, cause };
        let listener = TcpListener::bind(config.listen).await.map_err(cannot_listen)?;
        let address = listener.local_addr().map_err(cannot_listen)?;
        let driver = Driver::start(store, belfry_proto::DEFAULT_NAME, config).await?;
        let stop = CancellationToken::new();
        let server = tokio::spawn(server::serve(listener, driver.namespace(), stop.clone()));
        Ok(Self { address, driver, server, stop_server: stop.drop_guard() })
    }

    /// The address that it listens on.
    pub fn address(&self) -> SocketAddr {
        self.address
    }

    /// Resolves if the server cannot go on.
    pub async fn failed(&self) -> Failure {
        self.driver.namespace().failed().await
    }

    /// Commits and answers what has been decided, ends every stream, and closes the store.
    pub async fn stop(mut self) {
        drop(self.stop_server);
        self.driver.stop().await;
        if tokio::time::timeout(CONNECTION_GRACE, &mut self.server).await.is_err() {
            self.server.abort();
        }
    }
}

#[cfg(test)]
mod tests;
