//! Reading every namespace as it was at one moment.

use std::ops::Range;

use super::{
    PostgresStore,
    connection::{Connection, PATIENCE, Parameters},
};
use crate::{Entry, StoreError};

/// The store as a crash at one moment would have left it. It has a connection of its own, and holds
/// back the database's vacuuming until it is dropped.
pub struct Snapshot<'a> {
    store: &'a PostgresStore,
    connection: Connection,
}

impl PostgresStore {
    /// Its moment is that of its first scan.
    pub fn snapshot(&self) -> Result<Snapshot<'_>, StoreError> {
        self.run(async {
            let mut connection = self.connector.connect().await?;
            connection.execute("BEGIN ISOLATION LEVEL REPEATABLE READ READ ONLY", PATIENCE).await?;
            Ok(Snapshot { store: self, connection })
        })
    }
}

impl Snapshot<'_> {
    /// As [`Store::scan`](crate::Store::scan).
    pub fn scan(
        &mut self,
        namespace: &str,
        range: Range<&[u8]>,
        max_bytes: usize,
    ) -> Result<Vec<Entry>, StoreError> {
        let Self { store, connection } = self;
        let query = |statement: &str, parameters: Parameters| {
            store.run(connection.query(&store.in_schema(statement), parameters, PATIENCE))
        };
        store.scan_by(query, (namespace, None), range, max_bytes)
    }
}
