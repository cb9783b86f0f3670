//! A Belfry server: the engine's driver and the gRPC services.

mod access;
pub mod backup;
pub mod catalog;
mod cluster;
mod config;
mod cutoff;
mod driver;
mod intake;
mod listener;
mod memory;
mod namespaces;
mod outage;
mod server;
mod service;
mod tls;

use std::{io, net::SocketAddr, sync::Arc, time::Duration};

use belfry_journal::JournalError;
use belfry_proto::DEFAULT_NAME;
use belfry_store::Store;
use belfry_store::postgres::PostgresStore;
pub use belfry_store::postgres::PostgresUrl;
pub use cluster::Advertised;
pub use config::Config;
#[cfg(feature = "simulation")]
pub use driver::stepped;
pub use listener::{Connection, Listener, LocalDoor, Origin};
pub use tls::TlsFiles;
use tokio::{sync::watch, task::JoinHandle};
use tokio_util::sync::{CancellationToken, DropGuard};

use crate::{
    catalog::Catalog,
    cluster::Cluster,
    namespaces::{Keeper, Running},
};

/// How long a stopping server waits for its connections, which a deaf peer could hold for ever.
const CONNECTION_GRACE: Duration = Duration::from_secs(1);

/// Why a server could not start.
#[derive(Debug, thiserror::Error)]
pub enum StartError {
    /// Tokens and payloads would cross the network in the clear.
    #[error(
        "refusing to listen on {0} without TLS: any address but loopback needs a token in \
         BELFRY_TOKEN, and either --tls-cert and --tls-key or --behind-tls-proxy"
    )]
    NoTls(SocketAddr),
    /// Anyone who could reach the server would control it.
    #[error(
        "refusing to listen on {0} without a token: it can be reached from beyond loopback. Set \
         BELFRY_TOKEN or --token-file to a long random secret, as from `openssl rand -hex 32`"
    )]
    NoToken(SocketAddr),
    /// The server would have to fall open, or refuse every call.
    #[error(
        "this data has been protected by a token, and the server now has none. Set BELFRY_TOKEN or \
         --token-file; a new secret will do"
    )]
    TokenGone,
    /// The store holds only a part of a backup.
    #[error("{}", backup::Error::Unfinished)]
    UnfinishedRestore,
    /// A certificate or a key could not be loaded.
    #[error("cannot set up TLS: {0}")]
    Tls(io::Error),
    /// A setting is out of range.
    #[error("{0}")]
    Setting(String),
    /// The address could not be bound.
    #[error("{flag}: cannot listen on {address}: {cause}")]
    Listen {
        /// The setting that gave the address.
        flag: &'static str,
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
    /// One of those, in a namespace other than `default`.
    #[error("in the namespace {0:?}, {1}")]
    InNamespace(String, Box<Failure>),
}

impl Failure {
    fn in_namespace(self, name: &str) -> Self {
        if name == DEFAULT_NAME { self } else { Self::InNamespace(name.into(), Box::new(self)) }
    }

    /// The cause, if trying again could help.
    fn transient_cause(&self) -> Option<&JournalError> {
        match self {
            Self::Data(error) => error.is_transient().then_some(&**error),
            Self::InNamespace(_, failure) => failure.transient_cause(),
            Self::Internal => None,
        }
    }
}

impl From<JournalError> for Failure {
    fn from(error: JournalError) -> Self {
        Self::Data(Arc::new(error))
    }
}

/// A running server. Dropping it stops it, without waiting.
pub struct Node {
    address: SocketAddr,
    advertised: Option<String>,
    http: Option<Listener>,
    local_door: LocalDoor,
    running: watch::Receiver<Running>,
    keeper: JoinHandle<()>,
    server: JoinHandle<()>,
    stop: DropGuard,
}

impl Node {
    /// Opens the data folder or joins the cluster, recovers its state, and returns once calls are
    /// being served. On a disk that is too full for that, it waits for room.
    pub async fn start(config: Config) -> Result<Self, StartError> {
        config.check()?;
        if let Some(url) = &config.postgres {
            let store = Arc::new(outage::open_database(url).await?);
            let asked = store.clone();
            if catalog::blocking(move || Ok(asked.is_restoring()?)).await? {
                return Err(StartError::UnfinishedRestore);
            }
            return Self::start_with(store.clone(), Some(store), &config).await;
        }
        if backup::is_unfinished(&config.data_dir) {
            return Err(StartError::UnfinishedRestore);
        }
        let store = outage::open_store(&config.data_dir).await?;
        Self::start_on(Arc::new(store), &config).await
    }

    async fn start_on(store: Arc<dyn Store>, config: &Config) -> Result<Self, StartError> {
        Self::start_with(store, None, config).await
    }

    async fn start_with(
        store: Arc<dyn Store>,
        database: Option<Arc<PostgresStore>>,
        config: &Config,
    ) -> Result<Self, StartError> {
        let catalog = Catalog::open(store.clone(), config.admin_token.clone()).await?;
        config.check_tokens(&catalog.view().contents)?;
        let tls = config.tls.as_ref().map(TlsFiles::follow).transpose().map_err(StartError::Tls)?;
        let port = Listener::bind("--listen", config.listen, tls.clone(), b"h2").await?;
        let http = match config.http_listen {
            Some(address) => {
                Some(Listener::bind("--http-listen", address, tls.clone(), b"http/1.1").await?)
            }
            None => None,
        };
        if config.admin_token.is_some() && !catalog.view().contents.head.needs_tokens {
            catalog.update(|contents| contents.head.needs_tokens = true).await?;
        }

        let mut cluster = None;
        if let Some((database, url)) = database.zip(config.postgres.as_ref()) {
            let address = cluster::choose_address(config, url, port.address()).await?;
            cluster = Some(Cluster::join(database, catalog.clone(), address, tls).await?);
        }
        let advertised = cluster.as_ref().map(|cluster| cluster.me.address.clone());

        // Leases run from a namespace's load, so its workers must not wait for the others' loads.
        let mut keeper = Keeper::new(store, config.clone(), catalog.clone(), cluster.clone());
        if cluster.is_none() {
            keeper.start(DEFAULT_NAME, 0).await?;
        }
        let (address, running) = (port.address(), keeper.running());
        let (local_door, local) = LocalDoor::new();
        let stopping = CancellationToken::new();
        let stop = stopping.clone().drop_guard();
        let incoming = server::incoming(port, local);
        let server = server::serve(
            incoming,
            intake::Intake::new(config.memory_budget_bytes),
            catalog,
            running.clone(),
            cluster,
            stopping.clone(),
        );
        let server = tokio::spawn(server);
        let loading = keeper.start_all().await?;
        let keeper = tokio::spawn(keeper.run(stopping));
        loading.await;
        Ok(Self { address, advertised, http, local_door, running, keeper, server, stop })
    }

    /// The address that it listens on.
    pub fn address(&self) -> SocketAddr {
        self.address
    }

    /// The URL at which other nodes reach it, if it is in a cluster.
    pub fn advertised(&self) -> Option<&str> {
        self.advertised.as_deref()
    }

    /// The port of [`Config::http_listen`], for the caller to serve.
    pub fn take_http_listener(&mut self) -> Option<Listener> {
        self.http.take()
    }

    /// The way in for this process.
    pub fn local_door(&self) -> LocalDoor {
        self.local_door.clone()
    }

    /// Says, at any later time, whether it is answering calls.
    pub fn health(&self) -> impl Fn() -> bool + Clone + Send + Sync + use<> {
        let running = self.running.clone();
        move || running.borrow().is_serving()
    }

    /// Resolves if the server cannot go on.
    pub async fn failed(&self) -> Failure {
        let mut running = self.running.clone();
        let failed = running.wait_for(|running| running.failure().is_some()).await;
        failed.ok().and_then(|running| running.failure()).unwrap_or(Failure::Internal)
    }

    /// Commits and answers what has been decided, ends every stream, hands its namespaces to any
    /// other nodes, and closes the store.
    pub async fn stop(mut self) {
        drop(self.stop);
        self.keeper.await.ok();
        if tokio::time::timeout(CONNECTION_GRACE, &mut self.server).await.is_err() {
            self.server.abort();
        }
    }
}

#[cfg(test)]
mod isolation_tests;
#[cfg(test)]
mod tests;
