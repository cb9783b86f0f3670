//! Connections to whichever of the URL's hosts is the primary, and a bounded pool of them.

use std::{
    error::Error,
    future::poll_fn,
    sync::{
        Arc,
        atomic::{AtomicUsize, Ordering::Relaxed},
    },
    time::Duration,
};

use parking_lot::Mutex;
use tokio::{sync::Semaphore, time::timeout};
use tokio_postgres::{
    AsyncMessage, Client, Config, Row,
    error::SqlState,
    types::{ToSql, Type},
};
use tokio_postgres_rustls::MakeRustlsConnect;
use tokio_util::task::AbortOnDropHandle;

use super::url::{PostgresUrl, place};

/// How long a statement may take.
pub(super) const PATIENCE: Duration = Duration::from_secs(10);
/// A host gets this many times `connect_timeout`, for another address and for its greeting.
const TIMEOUTS_PER_HOST: u32 = 3;

pub(super) type Parameters<'a> = &'a [(&'a (dyn ToSql + Sync), Type)];

/// Why a statement has no result.
pub(super) struct Fault {
    pub cause: String,
    pub code: Option<SqlState>,
    /// It is in how the connection is set up.
    pub is_mistake: bool,
}

impl Fault {
    pub fn passing(cause: impl Into<String>) -> Self {
        Self { cause: cause.into(), code: None, is_mistake: false }
    }
}

impl From<tokio_postgres::Error> for Fault {
    fn from(error: tokio_postgres::Error) -> Self {
        let code = error.code().cloned();
        // The classes of failed logins, missing databases, and missing rights or tables.
        let is_refusal = |code: &SqlState| ["28", "3D", "42"].contains(&&code.code()[..2]);
        let io = error.source().and_then(|cause| cause.downcast_ref::<std::io::Error>());
        let is_tls = io.and_then(|io| io.get_ref()).is_some_and(|it| it.is::<rustls::Error>());
        let is_mistake = is_tls || code.as_ref().is_some_and(is_refusal);
        Self { cause: describe(&error), code, is_mistake }
    }
}

/// Without the database's details, which may quote data.
pub(super) fn describe(error: &tokio_postgres::Error) -> String {
    match (error.as_db_error(), error.source()) {
        (Some(refusal), _) => refusal.message().to_owned(),
        (None, Some(cause)) => format!("{error}: {cause}"),
        (None, None) => error.to_string(),
    }
}

pub(super) struct Connector {
    url: PostgresUrl,
    /// The host to try first.
    favourite: AtomicUsize,
}

impl Connector {
    pub fn new(url: PostgresUrl) -> Arc<Self> {
        Arc::new(Self { url, favourite: AtomicUsize::new(0) })
    }

    /// A primary that has been replaced may go on taking connections.
    pub fn favour_next_host(&self) {
        self.favourite.store((self.favourite.load(Relaxed) + 1) % self.url.hosts.len(), Relaxed);
    }

    pub async fn connect(&self) -> Result<Connection, Fault> {
        let tls = self.url.tls.load();
        let tls =
            tls.map_err(|cause| Fault { is_mistake: true, ..Fault::passing(cause.to_string()) })?;
        let (hosts, mut faults) = (&self.url.hosts, Vec::new());
        for index in (0..hosts.len()).cycle().skip(self.favourite.load(Relaxed)).take(hosts.len()) {
            let config = &hosts[index];
            let patience = config
                .get_connect_timeout()
                .map_or(PATIENCE, |it| it.saturating_mul(TIMEOUTS_PER_HOST));
            let tried = timeout(patience, Connection::open(config, tls.clone())).await;
            match tried.unwrap_or_else(|_| Err(Fault::passing("it does not answer"))) {
                Ok(connection) => {
                    self.favourite.store(index, Relaxed);
                    return Ok(connection);
                }
                Err(fault) if hosts.len() == 1 => return Err(fault),
                Err(fault) => faults.push((place(config), fault)),
            }
        }
        // Sorted, so that one outage is always described in the same words.
        faults.sort_by(|(one, _), (other, _)| one.cmp(other));
        let causes = faults.iter().map(|(host, fault)| format!("{host}: {}", fault.cause));
        let is_mistake = faults.iter().all(|(_, fault)| fault.is_mistake);
        Err(Fault { is_mistake, ..Fault::passing(causes.collect::<Vec<_>>().join("; ")) })
    }
}

pub(super) struct Connection {
    client: Client,
    tls: MakeRustlsConnect,
    is_busy: bool,
    _task: AbortOnDropHandle<()>,
}

impl Connection {
    async fn open(config: &Config, tls: MakeRustlsConnect) -> Result<Self, Fault> {
        let (client, mut connection) = config.connect(tls.clone()).await?;
        let task = tokio::spawn(async move {
            while let Some(Ok(message)) = poll_fn(|cx| connection.poll_message(cx)).await {
                // A commit whose wait for the standby is cancelled succeeds, with only this warning.
                if matches!(message, AsyncMessage::Notice(it) if it.file() == Some("syncrep.c")) {
                    break;
                }
            }
        });
        Ok(Self { client, tls, is_busy: false, _task: AbortOnDropHandle::new(task) })
    }

    /// One round trip, with no prepared statement for a pooler to lose.
    pub async fn query(
        &mut self,
        statement: &str,
        parameters: Parameters<'_>,
        patience: Duration,
    ) -> Result<Vec<Row>, Fault> {
        self.wait(patience, async |client| client.query_typed(statement, parameters).await).await
    }

    pub async fn execute(&mut self, script: &str, patience: Duration) -> Result<(), Fault> {
        self.wait(patience, async |client| client.batch_execute(script).await).await
    }

    async fn wait<T>(
        &mut self,
        patience: Duration,
        work: impl AsyncFnOnce(&Client) -> Result<T, tokio_postgres::Error>,
    ) -> Result<T, Fault> {
        self.is_busy = true;
        let result = timeout(patience, work(&self.client)).await;
        let result = result.map_err(|_| Fault::passing("it does not answer"))?;
        self.is_busy = false;
        Ok(result?)
    }
}

/// The database does not notice that a waiting statement's client has gone, so without this they
/// would pile up there.
impl Drop for Connection {
    fn drop(&mut self) {
        if let (true, Ok(runtime)) = (self.is_busy, tokio::runtime::Handle::try_current()) {
            let (token, tls) = (self.client.cancel_token(), self.tls.clone());
            runtime.spawn(async move { timeout(PATIENCE, token.cancel_query(tls)).await });
        }
    }
}

/// Opens connections as they are needed, and keeps those whose last statement went well.
pub(super) struct Pool {
    connector: Arc<Connector>,
    places: Semaphore,
    idle: Mutex<Vec<Connection>>,
}

impl Pool {
    pub fn new(connector: Arc<Connector>, size: usize) -> Self {
        Self { connector, places: Semaphore::new(size), idle: Mutex::default() }
    }

    pub async fn query(
        &self,
        statement: &str,
        parameters: Parameters<'_>,
        patience: Duration,
    ) -> Result<Vec<Row>, Fault> {
        self.lend(async |connection| connection.query(statement, parameters, patience).await).await
    }

    pub async fn execute(&self, script: &str, patience: Duration) -> Result<(), Fault> {
        self.lend(async |connection| connection.execute(script, patience).await).await
    }

    pub fn close_idle(&self) {
        self.idle.lock().clear();
    }

    async fn lend<T>(
        &self,
        work: impl AsyncFnOnce(&mut Connection) -> Result<T, Fault>,
    ) -> Result<T, Fault> {
        let _place = self.places.acquire().await;
        let idle = std::iter::from_fn(|| self.idle.lock().pop()).find(|it| !it.client.is_closed());
        let mut connection = match idle {
            Some(connection) => connection,
            None => self.connector.connect().await?,
        };
        let result = work(&mut connection).await?;
        self.idle.lock().push(connection);
        Ok(result)
    }
}
