//! What the database knows of a cluster: its nodes, what each owns, and what has been lost.

use std::{collections::BTreeMap, ops::Range, time::Duration};

use tokio_postgres::{Row, types::Type};

use super::{PostgresStore, connection::Parameters};
use crate::{Entry, Epoch, StoreError};

/// How long a statement about the roster may take.
const PATIENCE: Duration = Duration::from_millis(2500);

/// Past this many, namespaces that have been deleted are forgotten.
const MOST_REMEMBERED: usize = 10_000;

/// One life of a node's process.
pub type NodeId = i64;

/// What a node says of itself.
#[derive(Clone, PartialEq)]
pub struct Member {
    /// Random.
    pub id: NodeId,
    /// The URL at which other nodes reach it.
    pub address: String,
    /// Whoever shows it this secret is taken for another node.
    pub key: String,
    /// The certificate that it shows, if it speaks TLS.
    pub certificate: Option<Vec<u8>>,
    /// Belfry's version.
    pub release: String,
}

/// A node as of its latest heartbeat.
#[derive(Clone)]
pub struct Presence {
    /// What it said of itself.
    pub member: Member,
    /// The revision of the catalog that it was enforcing.
    pub catalog_revision: u64,
    /// How long ago that was, by the database's clock.
    pub silent_for: Duration,
}

/// The answer to a heartbeat.
pub struct Beat {
    /// In the order of their addresses.
    pub nodes: Vec<Presence>,
    /// As in [`Owners`].
    pub revision: i64,
    /// It changes when the database is restarted, or another takes its place.
    pub server_start: i64,
    /// The value of the key that was asked about.
    pub watched: Option<Vec<u8>>,
}

/// The namespaces that have owners.
#[derive(Clone, Default, PartialEq)]
pub struct Owners {
    /// Rises with each change.
    pub revision: i64,
    /// By name.
    pub of: BTreeMap<String, Ownership>,
}

/// Who owns a namespace.
#[derive(Clone, Copy, PartialEq)]
pub struct Ownership {
    /// The owner.
    pub node: NodeId,
    /// It has been asked to give the namespace up.
    pub must_move: bool,
}

/// A node's report that the database holds less than it had acknowledged.
pub struct Loss {
    /// When it was noticed, in microseconds since 1970.
    pub time: i64,
    /// The node's address.
    pub node: String,
    /// What is missing.
    pub description: String,
}

impl PostgresStore {
    /// Makes this store a node's. Any earlier node at its address loses its namespaces.
    pub fn join(&self, member: &Member) -> Result<(), StoreError> {
        self.node.get_or_init(|| member.id);
        self.remove_nodes(None, Some(&member.address), None)
    }

    /// Says that the node is alive, and asks about the others and about one key of a namespace.
    pub fn beat(
        &self,
        member: &Member,
        catalog_revision: u64,
        (namespace, key): (&str, &[u8]),
    ) -> Result<Beat, StoreError> {
        let rows = self.ask(
            "SELECT * FROM {schema}.beat($1, $2, $3, $4, $5, $6, $7, $8)",
            &[
                (&member.id, Type::INT8),
                (&member.address, Type::TEXT),
                (&member.key, Type::TEXT),
                (&member.certificate, Type::BYTEA),
                (&member.release, Type::TEXT),
                (&catalog_revision.cast_signed(), Type::INT8),
                (&namespace.as_bytes(), Type::BYTEA),
                (&key, Type::BYTEA),
            ],
        )?;
        let shared = |row: &Row| {
            Ok((row.try_get("revision")?, row.try_get("server_start")?, row.try_get("watched")?))
        };
        let (nodes, mut shared): (Vec<_>, Vec<_>) =
            self.read(rows, |row| Ok((presence(row)?, shared(row)?)))?.into_iter().unzip();
        let (revision, server_start, watched) = shared.pop().ok_or_else(|| self.lost_its_row())?;
        Ok(Beat { nodes, revision, server_start, watched })
    }

    /// Takes all namespaces from the nodes that have been silent for a `lease`.
    pub fn evict(&self, lease: Duration) -> Result<(), StoreError> {
        self.remove_nodes(None, None, Some(lease))
    }

    /// Gives up this node's place, and all its namespaces.
    pub fn leave(&self) -> Result<(), StoreError> {
        self.remove_nodes(self.node.get(), None, None)
    }

    fn remove_nodes(
        &self,
        node: Option<&NodeId>,
        address: Option<&String>,
        silent_for: Option<Duration>,
    ) -> Result<(), StoreError> {
        let micros = silent_for.map(|time| time.as_micros() as i64);
        let parameters: Parameters =
            &[(&node, Type::INT8), (&address, Type::TEXT), (&micros, Type::INT8)];
        self.ask("SELECT {schema}.remove_nodes($1, $2, $3)", parameters).map(drop)
    }

    /// Who owns what, at one moment.
    pub fn owners(&self) -> Result<Owners, StoreError> {
        let rows = self.ask(
            "SELECT revision, convert_from(name, 'UTF8'), owner, must_move
             FROM {schema}.deployment LEFT JOIN {schema}.spaces ON owner IS NOT NULL",
            &[],
        )?;
        let read = |row: &Row| {
            let ownership = || Ok(Ownership { node: row.try_get(2)?, must_move: row.try_get(3)? });
            let name: Option<String> = row.try_get(1)?;
            Ok((row.try_get(0)?, name.map(|name| ownership().map(|it| (name, it))).transpose()?))
        };
        let rows: Vec<(i64, _)> = self.read(rows, read)?;
        let revision = rows.first().ok_or_else(|| self.lost_its_row())?.0;
        let of: BTreeMap<_, _> = rows.into_iter().filter_map(|(_, owned)| owned).collect();
        let mut servers = self.servers.lock();
        if servers.len() > MOST_REMEMBERED {
            servers.retain(|name, _| name.starts_with('_') || of.contains_key(name));
        }
        Ok(Owners { revision, of })
    }

    /// Reads all of a range on the heartbeat's connection, whichever server that leads to.
    pub fn peek(&self, namespace: &str, range: Range<&[u8]>) -> Result<Vec<Entry>, StoreError> {
        let query = |statement: &str, parameters: Parameters| self.ask(statement, parameters);
        self.scan_by(query, (namespace, None), range, usize::MAX)
    }

    /// Gives unowned namespaces to nodes, unless the owners have changed since `revision`.
    pub fn assign(&self, revision: i64, plan: &[(&str, NodeId)]) -> Result<(), StoreError> {
        let (names, nodes): (Vec<_>, Vec<_>) =
            plan.iter().map(|(name, node)| (name.as_bytes(), *node)).unzip();
        let parameters: Parameters =
            &[(&revision, Type::INT8), (&names, Type::BYTEA_ARRAY), (&nodes, Type::INT8_ARRAY)];
        self.ask("SELECT {schema}.assign($1, $2, $3)", parameters).map(drop)
    }

    /// Asks these namespaces' owners to [give them up](Self::give_up).
    pub fn ask_to_move(&self, names: &[String]) -> Result<(), StoreError> {
        let parameters: Parameters = &[(&bytes(names), Type::BYTEA_ARRAY)];
        self.query("SELECT {schema}.ask_to_move($1)", parameters).map(drop)
    }

    /// Leaves those of these namespaces that this node owns without an owner.
    pub fn give_up(&self, names: &[String]) -> Result<(), StoreError> {
        let parameters: Parameters =
            &[(&self.node.get(), Type::INT8), (&bytes(names), Type::BYTEA_ARRAY)];
        self.query("SELECT {schema}.give_up($1, $2)", parameters).map(drop)
    }

    /// Records how many events the owner of an epoch has found. Returns the lowest fence that it may
    /// give, which is above those of every earlier owner, even if the database has lost them.
    pub fn begin_tenure(
        &self,
        namespace: &str,
        epoch: Epoch,
        events: u64,
        last_fence: u64,
    ) -> Result<u64, StoreError> {
        let lowest: Option<i64> = self.value(
            "SELECT {schema}.begin_tenure($1, $2, $3, $4)",
            &[
                (&namespace.as_bytes(), Type::BYTEA),
                (&epoch.0.cast_signed(), Type::INT8),
                (&events.cast_signed(), Type::INT8),
                (&last_fence.cast_signed(), Type::INT8),
            ],
        )?;
        lowest.map(i64::cast_unsigned).ok_or(StoreError::Deposed)
    }

    /// For each tenure, how many events the next found, if one has begun.
    pub fn found_after(&self, tenures: &[(String, Epoch)]) -> Result<Vec<Option<u64>>, StoreError> {
        let (names, epochs): (Vec<_>, Vec<_>) =
            tenures.iter().map(|(name, epoch)| (name.as_bytes(), epoch.0.cast_signed())).unzip();
        let rows = self.ask(
            "SELECT (
                 SELECT events FROM {schema}.tenures JOIN {schema}.spaces ON spaces.id = space
                 WHERE spaces.name = ended.name AND tenures.epoch > ended.epoch
                 ORDER BY tenures.epoch LIMIT 1
             ) FROM unnest($1, $2) AS ended (name, epoch)",
            &[(&names, Type::BYTEA_ARRAY), (&epochs, Type::INT8_ARRAY)],
        )?;
        self.read(rows, |row| Ok(row.try_get::<_, Option<i64>>(0)?.map(i64::cast_unsigned)))
    }

    /// Adds to the [`losses`](Self::losses).
    pub fn note_loss(&self, node: &str, description: &str) -> Result<(), StoreError> {
        let parameters: Parameters = &[(&node, Type::TEXT), (&description, Type::TEXT)];
        self.ask("SELECT {schema}.note_loss($1, $2)", parameters).map(drop)
    }

    /// The last 1,000 reports, oldest first.
    pub fn losses(&self) -> Result<Vec<Loss>, StoreError> {
        let statement = "SELECT {schema}.micros(noticed_at), node, description FROM {schema}.losses ORDER BY id";
        self.read(self.query(statement, &[])?, |row| {
            Ok(Loss { time: row.try_get(0)?, node: row.try_get(1)?, description: row.try_get(2)? })
        })
    }

    fn ask(&self, statement: &str, parameters: Parameters) -> Result<Vec<Row>, StoreError> {
        self.query_on(&self.roster, PATIENCE, statement, parameters)
    }
}

fn bytes(names: &[String]) -> Vec<&[u8]> {
    names.iter().map(String::as_bytes).collect()
}

fn presence(row: &Row) -> Result<Presence, tokio_postgres::Error> {
    let number = |name| row.try_get(name).map(i64::cast_unsigned);
    Ok(Presence {
        member: Member {
            id: row.try_get("id")?,
            address: row.try_get("address")?,
            key: row.try_get("key")?,
            certificate: row.try_get("certificate")?,
            release: row.try_get("release")?,
        },
        catalog_revision: number("catalog_revision")?,
        silent_for: Duration::from_micros(number("silent_micros")?),
    })
}
