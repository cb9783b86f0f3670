//! The shared store: PostgreSQL, for any number of nodes. `format_1.sql` has its half of the work.

mod connection;
mod roster;
mod schema;
mod snapshot;
mod tls;
mod url;

use std::{
    collections::HashMap,
    ops::Range,
    sync::{Arc, OnceLock},
    time::Duration,
};

use parking_lot::Mutex;
use tokio::runtime::{self, Handle, Runtime};
use tokio_postgres::{
    Row,
    error::SqlState,
    types::{FromSqlOwned, Type},
};
use tokio_util::sync::CancellationToken;

use self::connection::{Connector, Fault, PATIENCE, Parameters, Pool};
pub use self::{
    roster::{Beat, Loss, Member, NodeId, Owners, Ownership, Presence},
    snapshot::Snapshot,
    url::PostgresUrl,
};
use crate::{Batch, Entry, Epoch, Store, StoreError, limits::check_namespace};

/// A writer can hold a lock while the database waits for it only if it stopped in mid-message.
const END_STUCK_WRITERS: &str = "SELECT pg_terminate_backend(pid) FROM pg_stat_activity
    WHERE usename = session_user AND datname = current_database() AND strpos(query, '{schema}.') > 0
        AND state = 'active' AND wait_event = 'ClientRead' AND backend_xid IS NOT NULL
        AND xact_start < clock_timestamp() - interval '1 second'";

/// A [`Store`] in a schema of a PostgreSQL database.
///
/// Once it has [joined](Self::join) a cluster, it can acquire only the namespaces that it owns, and
/// those whose names start with `_`, which nobody owns.
pub struct PostgresStore {
    place: String,
    schema: String,
    node: OnceLock<NodeId>,
    /// Reads of a namespace are refused by any server but the one at which it was acquired.
    servers: Mutex<HashMap<String, i64>>,
    connector: Arc<Connector>,
    data: Pool,
    /// Apart, so that no load can hold up a heartbeat.
    roster: Pool,
    /// Ends the statements that are under way.
    interruption: Mutex<CancellationToken>,
    handle: Handle,
    runtime: Option<Runtime>,
}

impl PostgresStore {
    /// Connects, and creates the schema or brings it up to date.
    pub fn open(url: &PostgresUrl) -> Result<Self, StoreError> {
        let (place, connector) = (url.to_string(), Connector::new(url.clone()));
        let mut runtime = runtime::Builder::new_multi_thread();
        let runtime = runtime.worker_threads(1).thread_name("postgres").enable_all().build();
        let runtime = runtime.map_err(|cause| StoreError::Io { place: place.clone(), cause })?;
        let store = Self {
            place,
            schema: url.schema.clone(),
            node: OnceLock::new(),
            servers: Mutex::default(),
            data: Pool::new(connector.clone(), url.connections - 1),
            roster: Pool::new(connector.clone(), 1),
            connector,
            interruption: Mutex::default(),
            handle: runtime.handle().clone(),
            runtime: Some(runtime),
        };
        store.migrate().map(|()| store)
    }

    /// Fails every call that is under way, and closes every connection.
    pub fn disconnect(&self) {
        std::mem::take(&mut *self.interruption.lock()).cancel();
        self.data.close_idle();
        self.roster.close_idle();
    }

    /// Tries the URL's next host first from now on.
    pub fn favour_next_host(&self) {
        self.connector.favour_next_host();
    }

    /// Marks the store as one that no node may start on. False, if it is not empty or is in use.
    pub fn begin_restore(&self) -> Result<bool, StoreError> {
        self.value("SELECT {schema}.set_restoring(true)", &[])
    }

    /// Removes that mark.
    pub fn end_restore(&self) -> Result<(), StoreError> {
        self.query("SELECT {schema}.set_restoring(false)", &[]).map(drop)
    }

    /// Whether a restore has begun and not ended.
    pub fn is_restoring(&self) -> Result<bool, StoreError> {
        self.value("SELECT is_restoring FROM {schema}.deployment", &[])
    }

    /// What the entries take of the database's disk, with their index.
    pub fn disk_bytes(&self) -> Result<u64, StoreError> {
        self.value("SELECT pg_total_relation_size('{schema}.entries')", &[]).map(i64::unsigned_abs)
    }

    /// Drops the schema, and all that is in it.
    pub fn destroy(&self) -> Result<(), StoreError> {
        self.query("DROP SCHEMA {schema} CASCADE", &[]).map(drop)
    }

    fn query(&self, statement: &str, parameters: Parameters) -> Result<Vec<Row>, StoreError> {
        self.query_on(&self.data, PATIENCE, statement, parameters)
    }

    fn query_on(
        &self,
        pool: &Pool,
        patience: Duration,
        statement: &str,
        parameters: Parameters,
    ) -> Result<Vec<Row>, StoreError> {
        self.run(async {
            let result = pool.query(&self.in_schema(statement), parameters, patience).await;
            if result.as_ref().is_err_and(|it| it.code == Some(SqlState::LOCK_NOT_AVAILABLE)) {
                pool.query(&self.in_schema(END_STUCK_WRITERS), &[], patience).await?;
            }
            result
        })
    }

    fn in_schema(&self, statement: &str) -> String {
        statement.replace("{schema}", &format!("\"{}\"", self.schema))
    }

    /// The first column of each row.
    fn values<T: FromSqlOwned>(
        &self,
        statement: &str,
        parameters: Parameters,
    ) -> Result<Vec<T>, StoreError> {
        self.read(self.query(statement, parameters)?, |row| row.try_get(0))
    }

    fn value<T: FromSqlOwned>(
        &self,
        statement: &str,
        parameters: Parameters,
    ) -> Result<T, StoreError> {
        self.values(statement, parameters)?.pop().ok_or_else(|| self.lost_its_row())
    }

    fn read<T>(
        &self,
        rows: Vec<Row>,
        read: impl Fn(&Row) -> Result<T, tokio_postgres::Error>,
    ) -> Result<Vec<T>, StoreError> {
        rows.iter().map(|row| read(row).map_err(|error| self.unusable(error.to_string()))).collect()
    }

    fn run<T>(&self, work: impl Future<Output = Result<T, Fault>>) -> Result<T, StoreError> {
        let interruption = self.interruption.lock().clone();
        let result = self.handle.block_on(interruption.run_until_cancelled(work));
        result.unwrap_or_else(|| Err(Fault::passing("it does not answer"))).map_err(|fault| {
            let (place, cause, is_mistake) = (self.place.clone(), fault.cause, fault.is_mistake);
            StoreError::Database { place, cause, is_mistake }
        })
    }

    fn unusable(&self, cause: String) -> StoreError {
        StoreError::Database { place: self.place.clone(), cause, is_mistake: true }
    }

    fn lost_its_row(&self) -> StoreError {
        self.unusable("the table `deployment` has lost its row".into())
    }

    /// The start time of the server at which the namespace was last acquired.
    fn server_of(&self, namespace: &str) -> Option<i64> {
        self.servers.lock().get(namespace).copied()
    }

    fn scan_by(
        &self,
        query: impl FnOnce(&str, Parameters) -> Result<Vec<Row>, StoreError>,
        source: (&str, Option<i64>),
        range: Range<&[u8]>,
        max_bytes: usize,
    ) -> Result<Vec<Entry>, StoreError> {
        let statement = "SELECT * FROM {schema}.read_entries($1, $2, $3, $4, $5)";
        let rows = within(source, range, max_bytes, |parameters| query(statement, parameters))?;
        self.read(rows, |row| Ok((row.try_get(0)?, row.try_get(1)?)))
    }
}

/// Makes a query whose parameters are a namespace, its server, the ends of a range and a limit.
fn within<T>(
    (namespace, server): (&str, Option<i64>),
    Range { start, end }: Range<&[u8]>,
    limit: usize,
    query: impl FnOnce(Parameters) -> Result<T, StoreError>,
) -> Result<T, StoreError> {
    check_namespace(namespace)?;
    query(&[
        (&namespace.as_bytes(), Type::BYTEA),
        (&server, Type::INT8),
        (&start, Type::BYTEA),
        (&end, Type::BYTEA),
        (&i64::try_from(limit).unwrap_or(i64::MAX), Type::INT8),
    ])
}

impl Store for PostgresStore {
    fn acquire(&self, namespace: &str) -> Result<Epoch, StoreError> {
        check_namespace(namespace)?;
        let node = self.node.get().filter(|_| !namespace.starts_with('_'));
        let rows = self.query(
            "SELECT {schema}.acquire($1, $2), {schema}.micros(pg_postmaster_start_time())",
            &[(&namespace.as_bytes(), Type::BYTEA), (&node, Type::INT8)],
        )?;
        let read = |row: &Row| Ok(row.try_get::<_, Option<i64>>(0)?.zip(row.try_get(1)?));
        let (epoch, server) = self.read(rows, read)?.pop().flatten().ok_or(StoreError::Deposed)?;
        self.servers.lock().insert(namespace.into(), server);
        Ok(Epoch(epoch.cast_unsigned()))
    }

    fn commit(&self, namespace: &str, epoch: Epoch, batch: Batch) -> Result<(), StoreError> {
        check_namespace(namespace)?;
        let (mut keys, mut values, mut deleted) = (Vec::new(), Vec::new(), Vec::new());
        for (key, value) in batch.into_changes()? {
            match value {
                Some(value) => {
                    keys.push(key);
                    values.push(value);
                }
                None => deleted.push(key),
            }
        }
        let has_landed: bool = self.value(
            "SELECT {schema}.commit_batch($1, $2, $3, $4, $5)",
            &[
                (&namespace.as_bytes(), Type::BYTEA),
                (&epoch.0.cast_signed(), Type::INT8),
                (&keys, Type::BYTEA_ARRAY),
                (&values, Type::BYTEA_ARRAY),
                (&deleted, Type::BYTEA_ARRAY),
            ],
        )?;
        has_landed.then_some(()).ok_or(StoreError::Deposed)
    }

    fn get(&self, namespace: &str, key: &[u8]) -> Result<Option<Vec<u8>>, StoreError> {
        Ok(self.get_many(namespace, &[key.to_vec()])?.pop().flatten())
    }

    fn get_many(
        &self,
        namespace: &str,
        keys: &[Vec<u8>],
    ) -> Result<Vec<Option<Vec<u8>>>, StoreError> {
        check_namespace(namespace)?;
        self.values(
            "SELECT {schema}.read_values($1, $2, $3)",
            &[
                (&namespace.as_bytes(), Type::BYTEA),
                (&self.server_of(namespace), Type::INT8),
                (&keys, Type::BYTEA_ARRAY),
            ],
        )
    }

    fn scan(
        &self,
        namespace: &str,
        range: Range<&[u8]>,
        max_bytes: usize,
    ) -> Result<Vec<Entry>, StoreError> {
        let query = |statement: &str, parameters: Parameters| self.query(statement, parameters);
        self.scan_by(query, (namespace, self.server_of(namespace)), range, max_bytes)
    }

    fn keys(
        &self,
        namespace: &str,
        range: Range<&[u8]>,
        limit: usize,
    ) -> Result<Vec<Vec<u8>>, StoreError> {
        let statement = "SELECT {schema}.read_keys($1, $2, $3, $4, $5)";
        let source = (namespace, self.server_of(namespace));
        within(source, range, limit, |parameters| self.values(statement, parameters))
    }

    fn is_shared(&self) -> bool {
        true
    }
}

/// An ordinary drop would block, which an async task must not.
impl Drop for PostgresStore {
    fn drop(&mut self) {
        self.runtime.take().into_iter().for_each(Runtime::shutdown_background);
    }
}
