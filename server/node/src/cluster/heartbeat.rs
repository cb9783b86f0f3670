//! The thread that keeps a node's lease, and keeps up with what the other nodes do.

use std::{
    sync::{Arc, mpsc::Receiver},
    thread,
    time::{Duration, Instant},
};

use belfry_journal::JournalError;
use belfry_store::postgres::{Beat, Member, Presence};
use tokio::runtime::Handle;

use super::{Cluster, Contact, HEARTBEAT, LEASE, Pulse, placement};
use crate::{catalog, outage::Outage, tls::Tls};

/// After a gap in its own heartbeats, a node waits this long before it evicts any other. They may
/// have had the same outage.
const GRACE: Duration = Duration::from_secs(1);
/// However often it is nudged.
const LEAST_PAUSE: Duration = Duration::from_millis(3);

pub(super) struct Heartbeat {
    cluster: Arc<Cluster>,
    tls: Option<Tls>,
    runtime: Handle,
    server_start: Option<i64>,
    last_beat: Instant,
    last_gap: Instant,
}

impl Heartbeat {
    pub fn new(cluster: Arc<Cluster>, tls: Option<Tls>) -> Self {
        let (runtime, now) = (Handle::current(), Instant::now());
        Self { cluster, tls, runtime, server_start: None, last_beat: now, last_gap: now }
    }

    pub fn join(mut self) -> Result<Self, JournalError> {
        self.cluster.store.join(&self.cluster.me)?;
        while self.round()? {}
        Ok(self)
    }

    pub fn run(mut self, nudged: Receiver<()>) {
        let (cluster, mut outage) = (self.cluster.clone(), Outage::default());
        let _has_left = cluster.has_left.drop_guard_ref();
        while !cluster.must_leave.is_cancelled() {
            let has_changed = match self.round() {
                Ok(has_changed) => {
                    outage.end();
                    has_changed
                }
                Err(error) => {
                    outage.note(&error);
                    cluster.pulse.send_modify(|pulse| pulse.failure = Some(error.to_string()));
                    if let Contact::Lost(_) = cluster.contact() {
                        // Commits that hang would keep workers from moving to the next owner.
                        cluster.store.favour_next_host();
                        cluster.disconnect();
                    }
                    false
                }
            };
            if !has_changed {
                thread::sleep(LEAST_PAUSE);
                nudged.recv_timeout(HEARTBEAT).ok();
            }
        }
        if let Err(error) = cluster.store.leave() {
            tracing::warn!(%error, "cannot hand over; other nodes take over when the lease ends");
        }
    }

    /// Says whether another round should follow at once, to see or to report what this one did.
    fn round(&mut self) -> Result<bool, JournalError> {
        let (cluster, began) = (self.cluster.clone(), Instant::now());
        let certificate = self.tls.as_ref().and_then(Tls::certificate);
        let revision = cluster.catalog.view().contents.head.revision;
        let me = Member { certificate, ..cluster.me.clone() };
        let beat = cluster.store.beat(&me, revision, (catalog::SPACE, catalog::HEAD))?;
        if std::mem::replace(&mut self.last_beat, Instant::now()).elapsed() > GRACE {
            self.last_gap = self.last_beat;
        }

        if let Err(error) = self.catch_up(&beat) {
            // It must not keep namespaces for which it takes no calls.
            if !matches!(cluster.contact(), Contact::Fresh) {
                cluster.store.leave()?;
            }
            return Err(error);
        }
        let has_dead = beat.nodes.iter().any(|node| node.silent_for > LEASE);
        cluster.pulse.send_replace(Pulse { began, nodes: beat.nodes, failure: None });
        cluster.tenures.report_losses(&cluster.me.address, &cluster.catalog)?;

        let (roster, view) = (cluster.roster(), cluster.catalog.view());
        let plan = placement::of_unowned(&roster, &view.contents);
        if has_dead && self.last_gap.elapsed() > GRACE {
            cluster.store.evict(LEASE)?;
        } else if !plan.is_empty() {
            cluster.store.assign(roster.owners.revision, &plan)?;
            self.runtime.spawn(cluster.nudge_peers());
        } else {
            return Ok(view.contents.head.revision != revision);
        }
        Ok(true)
    }

    fn catch_up(&mut self, beat: &Beat) -> Result<(), JournalError> {
        let Cluster { store, catalog, .. } = &*self.cluster;
        // Another server may have other data under the same revisions.
        let is_new_server = self.server_start != Some(beat.server_start);
        let old = self.cluster.roster();
        let has_new_owners = is_new_server || beat.revision != old.owners.revision;
        let owners = has_new_owners.then(|| store.owners()).transpose()?;
        // After the owners, so that no namespace is loaded under a catalog from before its deletion.
        if has_new_owners || !catalog.has_head(beat.watched.as_deref())? {
            catalog.refresh(|range| store.peek(catalog::SPACE, range), is_new_server)?;
        }
        if self.server_start.replace(beat.server_start).is_some() && is_new_server {
            self.cluster.disconnect();
        }

        let is_alive = |node: &&Presence| node.silent_for <= LEASE;
        let alive: Vec<_> = beat.nodes.iter().filter(is_alive).map(|node| &node.member).collect();
        if let Some(tls) = &self.tls {
            tls.trust_nodes(alive.iter().filter_map(|member| member.certificate.clone()).collect());
        }
        if let Some(roster) = old.updated(&alive, owners, self.tls.as_ref()) {
            self.cluster.roster.send_replace(Arc::new(roster));
        }
        Ok(())
    }
}
