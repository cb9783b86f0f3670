//! This node's part in a cluster: who else is alive, and who owns which namespace.
//!
//! Nothing here keeps data safe. The store's epochs do that, so a wrong opinion of who is alive or
//! who owns what costs only time.

mod address;
mod forward;
mod heartbeat;
mod losses;
mod peer;
mod placement;
mod roster;

use std::{
    sync::{Arc, mpsc},
    thread,
    time::{Duration, Instant},
};

pub use address::Advertised;
pub(crate) use address::choose as choose_address;
use belfry_journal::JournalError;
use belfry_store::postgres::{Member, PostgresStore, Presence};
pub(crate) use forward::{CALLER_HEADER, Forwarder, KEY_HEADER};
use futures_util::future::join_all;
use heartbeat::Heartbeat;
pub(crate) use losses::{Tenures, Term};
pub(crate) use peer::Peer;
pub(crate) use roster::{Roster, Route};
use tokio::sync::watch;
use tokio_util::sync::CancellationToken;

use crate::{
    Failure,
    access::{is_same_secret, new_secret},
    catalog::{self, Catalog},
    tls::Tls,
};

/// A node that the database has not heard from for this long loses its namespaces.
const LEASE: Duration = Duration::from_millis(2500);
const HEARTBEAT: Duration = Duration::from_millis(250);

/// What the latest heartbeat that went well has found.
#[derive(Clone)]
pub(crate) struct Pulse {
    began: Instant,
    pub nodes: Vec<Presence>,
    /// Why the heartbeat after it failed, if that did.
    failure: Option<String>,
}

/// Whether what this node knows of tokens and owners can be trusted.
pub(crate) enum Contact {
    Fresh,
    /// The node has stood still, and has yet to catch up.
    Stale,
    Lost(String),
}

pub(crate) struct Cluster {
    pub store: Arc<PostgresStore>,
    pub me: Member,
    pub tenures: Tenures,
    catalog: Arc<Catalog>,
    roster: watch::Sender<Arc<Roster>>,
    pulse: watch::Sender<Pulse>,
    nudges: mpsc::SyncSender<()>,
    /// Tells that any of this node's epochs may have ended.
    pub doubts: watch::Sender<()>,
    /// Tells the heartbeat's thread to give up this node's place.
    pub must_leave: CancellationToken,
    has_left: CancellationToken,
}

impl Cluster {
    /// Returns once the node has its place, and every namespace has an owner.
    pub async fn join(
        store: Arc<PostgresStore>,
        catalog: Arc<Catalog>,
        address: String,
        tls: Option<Tls>,
    ) -> Result<Arc<Self>, Failure> {
        let (key, _) = new_secret().map_err(|_| Failure::Internal)?;
        let release = env!("CARGO_PKG_VERSION").into();
        let me = Member { id: fastrand::i64(1..), address, key, certificate: None, release };
        let (nudges, nudged) = mpsc::sync_channel(1);
        let pulse = Pulse { began: Instant::now(), nodes: Vec::new(), failure: None };
        let cluster = Arc::new(Self {
            tenures: Tenures::new(store.clone()),
            roster: watch::Sender::new(Arc::new(Roster::empty(me.id))),
            pulse: watch::Sender::new(pulse),
            doubts: watch::Sender::new(()),
            must_leave: CancellationToken::new(),
            has_left: CancellationToken::new(),
            store,
            me,
            catalog,
            nudges,
        });
        let has_tls = tls.is_some();
        let heartbeat = Heartbeat::new(cluster.clone(), tls);
        let heartbeat = catalog::blocking(move || heartbeat.join()).await?;
        let thread = thread::Builder::new().name("heartbeat".into());
        thread.spawn(move || heartbeat.run(nudged)).map_err(|_| Failure::Internal)?;
        if has_tls && cluster.roster().peers().next().is_some() {
            // Until their next heartbeats, the others do not know this node's certificate.
            tokio::time::sleep(2 * HEARTBEAT).await;
        }
        Ok(cluster)
    }

    pub fn roster(&self) -> Arc<Roster> {
        self.roster.borrow().clone()
    }

    pub fn watch_roster(&self) -> watch::Receiver<Arc<Roster>> {
        self.roster.subscribe()
    }

    pub fn contact(&self) -> Contact {
        let pulse = self.pulse.borrow();
        match &pulse.failure {
            _ if pulse.began.elapsed() < LEASE => Contact::Fresh,
            None => Contact::Stale,
            Some(failure) => Contact::Lost(failure.clone()),
        }
    }

    /// Calls `tell` after each heartbeat, with whether the node is in touch with the database.
    pub async fn report_contact(self: Arc<Self>, tell: impl Fn(bool)) {
        let mut pulses = self.pulse.subscribe();
        while self.has_left.run_until_cancelled(pulses.changed()).await.is_some() {
            tell(!matches!(self.contact(), Contact::Lost(_)));
        }
    }

    fn disconnect(&self) {
        self.store.disconnect();
        self.doubts.send_replace(());
    }

    /// Whether a caller has shown this node's key, which only other nodes can know.
    pub fn is_own_key(&self, shown: &[u8]) -> bool {
        is_same_secret(shown, self.me.key.as_bytes())
    }

    /// Brings this node's next heartbeat forward.
    pub fn nudge(&self) {
        self.nudges.try_send(()).ok();
    }

    /// Brings the other nodes' next heartbeats forward, as far as they can be reached.
    fn nudge_peers(&self) -> impl Future<Output = ()> + use<> {
        let nudges: Vec<_> = self.roster().peers().map(|peer| peer.clone().nudge()).collect();
        async { drop(join_all(nudges).await) }
    }

    /// Waits for a heartbeat that has yet to begin. The roster is as new by then.
    pub async fn next_pulse(&self) -> Pulse {
        let (asked, mut pulses) = (Instant::now(), self.pulse.subscribe());
        self.nudge();
        pulses.wait_for(|pulse| pulse.began >= asked).await.ok();
        pulses.borrow().clone()
    }

    /// Waits until every node that still takes calls enforces this node's view of the catalog.
    pub async fn spread_catalog(&self) {
        let revision = self.catalog.view().contents.head.revision;
        let is_behind = |node: &Presence| {
            node.catalog_revision < revision
                && node.silent_for < LEASE
                && node.member.id != self.me.id
        };
        tokio::spawn(self.nudge_peers());
        while self.next_pulse().await.nodes.iter().any(is_behind) {}
    }

    /// Evens out the nodes' shares of the namespaces, and returns those that have moved.
    pub async fn rebalance(&self) -> Result<Vec<String>, Failure> {
        self.next_pulse().await;
        let moving = placement::surplus(&self.roster(), &self.catalog.view().contents);
        let (store, names) = (self.store.clone(), moving.clone());
        catalog::blocking(move || Ok(store.ask_to_move(&names)?)).await?;
        tokio::spawn(self.nudge_peers());
        loop {
            self.next_pulse().await;
            let (roster, view) = (self.roster(), self.catalog.view());
            let mut left = moving.iter().filter(|name| view.contents.namespace_id(name).is_some());
            if left.all(|name| roster.settled_owner(name).is_some()) {
                return Ok(moving);
            }
        }
    }

    /// For namespaces whose drivers have stopped.
    pub async fn give_up(&self, names: Vec<String>) -> Result<(), Failure> {
        let store = self.store.clone();
        catalog::blocking(move || store.give_up(&names).map_err(JournalError::from)).await?;
        self.nudge();
        Ok(())
    }

    /// Lets the other nodes take over at once. Every driver should have stopped.
    pub async fn leave(&self) {
        self.must_leave.cancel();
        self.nudge();
        self.has_left.cancelled().await;
        self.nudge_peers().await;
    }
}
