//! Keeps a driver running for each namespace in the catalog that is this node's, and erases those
//! that are deleted.

use std::{collections::HashMap, sync::Arc};

use belfry_store::{BATCH_FULL_KEYS, Batch, Store};
use futures_util::future::{OptionFuture, join_all};
use tokio::sync::watch;
use tokio_util::sync::{CancellationToken, DropGuard};

use crate::{
    Config, Failure,
    catalog::{self, Catalog, NamespaceId},
    cluster::{Cluster, Roster},
    driver::{Driver, Namespace, Surroundings},
    outage::{Outage, RETRY_PAUSE},
};

/// Few, so that the other namespaces' commits get their turn in between.
const KEYS_ERASED_AT_ONCE: usize = BATCH_FULL_KEYS / 8;

/// What the [`Keeper`] has running. It is sent again when any of them starts or stops serving.
#[derive(Default)]
pub(crate) struct Running {
    namespaces: HashMap<NamespaceId, Namespace>,
    /// Every namespace that was there at the start has been loaded.
    is_loaded: bool,
    pub is_stopping: bool,
    /// In a cluster, whether the node is in touch with the database.
    is_in_touch: Option<bool>,
    failure: Option<Failure>,
}

impl Running {
    pub fn get(&self, id: NamespaceId) -> Option<Namespace> {
        self.namespaces.get(&id).cloned()
    }

    /// A node of a cluster takes calls for all namespaces, so the state of its own says little.
    pub fn is_serving(&self) -> bool {
        let all_serve = || self.namespaces.values().all(|namespace| namespace.tenure().is_ok());
        self.is_loaded && !self.is_stopping && self.is_in_touch.unwrap_or_else(all_serve)
    }

    /// Why the server cannot go on, if it cannot.
    pub fn failure(&self) -> Option<Failure> {
        self.failure.clone()
    }
}

/// Owns the drivers. Dropping it stops them, and takes the node out of its cluster.
pub(crate) struct Keeper {
    surroundings: Arc<Surroundings>,
    catalog: Arc<Catalog>,
    drivers: HashMap<NamespaceId, Driver>,
    running: watch::Sender<Running>,
    _membership: Option<DropGuard>,
}

impl Keeper {
    pub fn new(
        store: Arc<dyn Store>,
        config: Config,
        catalog: Arc<Catalog>,
        cluster: Option<Arc<Cluster>>,
    ) -> Self {
        let is_in_touch = cluster.is_some().then_some(true);
        let running = watch::Sender::new(Running { is_in_touch, ..Running::default() });
        if let Some(cluster) = cluster.clone() {
            tokio::spawn(check_in_doubt(cluster.doubts.subscribe(), running.subscribe()));
            let running = running.clone();
            tokio::spawn(cluster.report_contact(move |now| {
                running.send_if_modified(|it| it.is_in_touch.replace(now) != Some(now));
            }));
        }
        Self {
            _membership: cluster.as_ref().map(|cluster| cluster.must_leave.clone().drop_guard()),
            surroundings: Arc::new(Surroundings { store, config, cluster, memory: Arc::default() }),
            catalog,
            drivers: HashMap::new(),
            running,
        }
    }

    pub fn running(&self) -> watch::Receiver<Running> {
        self.running.subscribe()
    }

    fn cluster(&self) -> Option<&Cluster> {
        self.surroundings.cluster.as_deref()
    }

    /// Alone, it waits for the load. In a cluster, loads go on side by side and are never given up.
    pub async fn start(&mut self, name: &str, id: NamespaceId) -> Result<(), Failure> {
        let driver = Driver::start(self.surroundings.clone(), name, id)?;
        if self.cluster().is_none() && driver.namespace().first_load().await {
            return Err(driver.namespace().failed().await.in_namespace(name));
        }
        self.running.send_modify(|running| drop(running.namespaces.insert(id, driver.namespace())));
        tokio::spawn(follow(name.to_owned(), id, driver.namespace(), self.running.clone()));
        self.drivers.insert(id, driver);
        Ok(())
    }

    /// Starts all that is this node's. What it returns waits until that has been loaded, or tried.
    pub async fn start_all(&mut self) -> Result<impl Future<Output = ()> + use<>, Failure> {
        self.start_missing(self.cluster().map(Cluster::roster).as_deref()).await?;
        let namespaces: Vec<_> = self.drivers.values().map(Driver::namespace).collect();
        let running = self.running.clone();
        Ok(async move {
            for mut namespace in namespaces {
                namespace.first_load().await;
            }
            running.send_modify(|running| running.is_loaded = true);
        })
    }

    async fn start_missing(&mut self, roster: Option<&Roster>) -> Result<(), Failure> {
        for (name, id) in self.catalog.view().contents.live_namespaces() {
            if is_ours(roster, name) && !self.drivers.contains_key(&id) {
                self.start(name, id).await?;
            }
        }
        Ok(())
    }

    /// Follows the catalog and the roster until told to stop, and then stops every namespace.
    pub async fn run(mut self, stop: CancellationToken) {
        if let Some(failure) = stop.run_until_cancelled(self.keep_up()).await {
            self.running.send_modify(|running| running.failure = Some(failure));
            stop.cancelled().await;
        }
        self.running.send_modify(|running| running.is_stopping = true);
        if let Some(cluster) = self.cluster() {
            cluster.roster().peers().for_each(|peer| peer.end_streams());
            // A long load must not hold up the hand-over of the rest.
            self.drivers.retain(|_, driver| !driver.namespace().is_loading());
        }
        self.stop_unless(|_, _| false).await;
        OptionFuture::from(self.cluster().map(Cluster::leave)).await;
    }

    async fn stop_unless(&mut self, is_wanted: impl Fn(&str, NamespaceId) -> bool) {
        let unwanted = self.drivers.extract_if(|&id, driver| !is_wanted(driver.name(), id));
        let stops = unwanted.map(|(id, driver)| {
            self.running.send_modify(|running| drop(running.namespaces.remove(&id)));
            driver.stop()
        });
        let stops: Vec<_> = stops.collect();
        join_all(stops).await;
    }

    async fn keep_up(&mut self) -> Failure {
        let (mut changes, mut outage) = (self.catalog.watch(), Outage::default());
        let mut rosters = self.cluster().map(Cluster::watch_roster);
        loop {
            changes.mark_unchanged();
            let roster = rosters.as_mut().map(|rosters| rosters.borrow_and_update().clone());
            match self.step(roster.as_deref()).await.inspect(|_| outage.end()) {
                Ok(Backlog::Some) => {}
                Ok(Backlog::None) => tokio::select! {
                    _ = changes.changed() => {}
                    Some(_) = OptionFuture::from(rosters.as_mut().map(|it| it.changed())) => {}
                },
                Err(failure) => {
                    let Some(error) = failure.transient_cause() else { return failure };
                    outage.note(error);
                    tokio::time::sleep(RETRY_PAUSE).await;
                }
            }
        }
    }

    /// Does all that is quick and a little erasing, so that a large erasure holds up nothing else.
    async fn step(&mut self, roster: Option<&Roster>) -> Result<Backlog, Failure> {
        self.catalog.recover().await?;
        let view = self.catalog.view();
        let contents = &view.contents;
        self.stop_unless(|name, id| {
            contents.namespace_id(name) == Some(id) && is_ours(roster, name)
        })
        .await;
        let moving: Vec<_> = roster.iter().flat_map(|it| it.to_give_up()).cloned().collect();
        if let Some(cluster) = self.cluster().filter(|_| !moving.is_empty()) {
            cluster.give_up(moving).await?;
        }
        self.start_missing(roster).await?;

        let mut all = contents.namespaces.iter();
        let deleted = all.find(|(name, record)| record.is_deleted && is_ours(roster, name));
        let Some((name, record)) = deleted else { return Ok(Backlog::None) };
        if let Backlog::None = self.erase_some(name.clone(), record.id).await? {
            let id = record.id;
            self.catalog.update(move |all| all.namespaces.retain(|_, it| it.id != id)).await?;
            if let Some(cluster) = self.cluster() {
                cluster.give_up(vec![name.clone()]).await?;
                // Or a namespace that is made anew under the name would be taken for this node's.
                cluster.next_pulse().await;
            }
        }
        Ok(Backlog::Some)
    }

    async fn erase_some(&self, name: String, id: NamespaceId) -> Result<Backlog, Failure> {
        let store = self.surroundings.store.clone();
        let (acquiring, its_name) = (store.clone(), name.clone());
        // From here on, no commit of its driver's can land.
        let epoch = catalog::blocking(move || Ok(acquiring.acquire(&its_name)?)).await?;
        // Another node may have erased it since, and the name may be a new namespace's.
        OptionFuture::from(self.cluster().map(Cluster::next_pulse)).await;
        if self.catalog.view().contents.namespaces.get(&name).is_none_or(|record| record.id != id) {
            return Ok(Backlog::Some);
        }
        catalog::blocking(move || {
            let mut batch = Batch::default();
            for key in store.keys(&name, catalog::all_keys(), KEYS_ERASED_AT_ONCE)? {
                batch.delete(key);
            }
            let backlog = if batch.is_empty() { Backlog::None } else { Backlog::Some };
            store.commit(&name, epoch, batch)?;
            Ok(backlog)
        })
        .await
    }
}

/// An idle namespace would otherwise not find out that its epoch has ended.
async fn check_in_doubt(mut doubts: watch::Receiver<()>, running: watch::Receiver<Running>) {
    while doubts.changed().await.is_ok() {
        let running = running.borrow();
        running.namespaces.values().flat_map(Namespace::tenure).for_each(|tenure| tenure.wake());
    }
}

fn is_ours(roster: Option<&Roster>, name: &str) -> bool {
    roster.is_none_or(|roster| roster.is_ours(name))
}

enum Backlog {
    Some,
    None,
}

/// Passes on a namespace's changes, and its end unless the keeper asked for that.
async fn follow(
    name: String,
    id: NamespaceId,
    mut namespace: Namespace,
    running: watch::Sender<Running>,
) {
    while namespace.changed().await {
        running.send_modify(|_| ());
    }
    let failure = namespace.failed().await.in_namespace(&name);
    running.send_modify(|running| {
        if running.namespaces.contains_key(&id) && !running.is_stopping {
            running.failure.get_or_insert(failure);
        }
    });
}
