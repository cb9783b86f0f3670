//! Keeps a driver running for each namespace in the catalog, and erases those that are deleted.

use std::{collections::HashMap, sync::Arc};

use belfry_store::{BATCH_FULL_KEYS, Batch, Store};
use futures_util::future::join_all;
use tokio::sync::watch;
use tokio_util::sync::CancellationToken;

use crate::{
    Config, Failure,
    catalog::{self, Catalog, NamespaceId},
    driver::{Driver, Namespace},
    memory::MemoryInUse,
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
    failure: Option<Failure>,
}

impl Running {
    pub fn get(&self, id: NamespaceId) -> Option<Namespace> {
        self.namespaces.get(&id).cloned()
    }

    pub fn is_serving(&self) -> bool {
        self.is_loaded && self.namespaces.values().all(|namespace| namespace.tenure().is_ok())
    }

    /// Why the server cannot go on, if it cannot.
    pub fn failure(&self) -> Option<Failure> {
        self.failure.clone()
    }
}

/// Owns the drivers. Dropping it stops them.
pub(crate) struct Keeper {
    store: Arc<dyn Store>,
    config: Config,
    memory: Arc<MemoryInUse>,
    catalog: Arc<Catalog>,
    drivers: HashMap<NamespaceId, Driver>,
    running: watch::Sender<Running>,
}

impl Keeper {
    pub fn new(store: Arc<dyn Store>, config: Config, catalog: Arc<Catalog>) -> Self {
        Self {
            store,
            config,
            memory: Arc::default(),
            catalog,
            drivers: HashMap::new(),
            running: Default::default(),
        }
    }

    pub fn running(&self) -> watch::Receiver<Running> {
        self.running.subscribe()
    }

    pub async fn start(&mut self, name: &str, id: NamespaceId) -> Result<(), Failure> {
        let driver =
            Driver::start(self.store.clone(), name, &self.config, self.memory.clone()).await;
        let driver = driver.map_err(|failure| failure.in_namespace(name))?;
        self.running.send_modify(|running| drop(running.namespaces.insert(id, driver.namespace())));
        tokio::spawn(follow(name.to_owned(), id, driver.namespace(), self.running.clone()));
        self.drivers.insert(id, driver);
        Ok(())
    }

    pub async fn start_all(&mut self) -> Result<(), Failure> {
        for (name, id) in self.catalog.view().contents.live_namespaces() {
            if !self.drivers.contains_key(&id) {
                self.start(name, id).await?;
            }
        }
        self.running.send_if_modified(|running| !std::mem::replace(&mut running.is_loaded, true));
        Ok(())
    }

    /// Follows the catalog until told to stop, and then stops every namespace.
    pub async fn run(mut self, stop: CancellationToken) {
        if let Some(failure) = stop.run_until_cancelled(self.keep_up()).await {
            self.running.send_modify(|running| running.failure = Some(failure));
            stop.cancelled().await;
        }
        self.running.send_modify(|running| {
            running.is_loaded = false;
            running.namespaces.clear();
        });
        join_all(self.drivers.into_values().map(Driver::stop)).await;
    }

    async fn keep_up(&mut self) -> Failure {
        let (mut changes, mut outage) = (self.catalog.watch(), Outage::default());
        loop {
            changes.mark_unchanged();
            match self.step().await.inspect(|_| outage.end()) {
                Ok(Backlog::Some) => {}
                Ok(Backlog::None) => drop(changes.changed().await),
                Err(failure) => {
                    let Some(error) = failure.transient_cause() else { return failure };
                    outage.note(error);
                    tokio::time::sleep(RETRY_PAUSE).await;
                }
            }
        }
    }

    /// Does all that is quick and a little erasing, so that a large erasure holds up nothing else.
    async fn step(&mut self) -> Result<Backlog, Failure> {
        self.catalog.recover().await?;
        let view = self.catalog.view();
        let mut deleted = view.contents.namespaces.iter().filter(|(_, record)| record.is_deleted);
        for (_, record) in deleted.clone() {
            if let Some(driver) = self.drivers.remove(&record.id) {
                self.running.send_modify(|running| drop(running.namespaces.remove(&record.id)));
                driver.stop().await;
            }
        }
        self.start_all().await?;

        let Some((name, _)) = deleted.next() else { return Ok(Backlog::None) };
        if let Backlog::None = self.erase_some(name.clone()).await? {
            let name = name.clone();
            self.catalog.update(move |contents| drop(contents.namespaces.remove(&name))).await?;
        }
        Ok(Backlog::Some)
    }

    async fn erase_some(&self, name: String) -> Result<Backlog, Failure> {
        let store = self.store.clone();
        catalog::blocking(move || {
            // From here on, no commit of its driver's can land.
            let epoch = store.acquire(&name)?;
            let mut batch = Batch::default();
            for key in store.keys(&name, catalog::all_keys(), KEYS_ERASED_AT_ONCE)? {
                batch.delete(key);
            }
            if batch.is_empty() {
                return Ok(Backlog::None);
            }
            store.commit(&name, epoch, batch)?;
            Ok(Backlog::Some)
        })
        .await
    }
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
        if running.namespaces.contains_key(&id) {
            running.failure.get_or_insert(failure);
        }
    });
}
