//! Runs one namespace's engine against its journal.
//!
//! Three threads share the work. The engine's thread decides, and goes on deciding while the
//! committer makes the previous decisions durable and then releases their effects. With little to
//! commit and nothing else to do, it spares the hand-over and commits by itself. The housekeeper
//! writes checkpoints and trims the log. After a failed commit, or a panic, all three start again
//! from the store.

mod clock;
mod committer;
mod handoff;
mod housekeeper;
mod inbox;
mod owner;
mod panics;
mod room;
mod sessions;
#[cfg(feature = "simulation")]
pub mod stepped;
mod tenure;
mod watchers;

use std::{
    sync::Arc,
    thread::{self, Thread},
};

use belfry_store::Store;
pub(crate) use clock::wall_time;
use owner::Owner;
pub(crate) use sessions::Mailbox;
pub(crate) use tenure::{Tenure, unavailable};
use tokio::sync::watch;
use tokio_util::sync::{CancellationToken, DropGuard};
use tonic::Status;

use crate::{Config, Failure, catalog::NamespaceId, cluster::Cluster, memory::MemoryInUse};

/// What all of a node's drivers share.
pub(crate) struct Surroundings {
    pub store: Arc<dyn Store>,
    pub config: Config,
    pub cluster: Option<Arc<Cluster>>,
    pub memory: Arc<MemoryInUse>,
}

#[derive(Clone)]
enum Phase {
    Loading,
    /// Loading again.
    Recovering,
    /// Waiting for room in the store, with what to tell callers.
    Full(String),
    Serving(Arc<Tenure>),
    Failed(Failure),
    Stopped,
}

/// The way in to a namespace, whatever becomes of its present engine.
#[derive(Clone)]
pub(crate) struct Namespace(watch::Receiver<Phase>);

impl Namespace {
    pub fn tenure(&self) -> Result<Arc<Tenure>, Status> {
        match &*self.0.borrow() {
            Phase::Serving(tenure) => Ok(tenure.clone()),
            Phase::Loading | Phase::Recovering => Err(Status::unavailable(
                "the server is recovering from a failed write or an error; its log has the cause",
            )),
            Phase::Full(reason) => Err(Status::resource_exhausted(reason)),
            Phase::Failed(failure) => Err(Status::unavailable(failure.to_string())),
            Phase::Stopped => Err(unavailable()),
        }
    }

    pub fn is_loading(&self) -> bool {
        matches!(*self.0.borrow(), Phase::Loading | Phase::Recovering)
    }

    /// Waits for the namespace to start or stop serving. False if it never will again.
    pub async fn changed(&mut self) -> bool {
        self.0.changed().await.is_ok()
    }

    /// Returns once it has been loaded or its driver is waiting to try again, and says whether it
    /// has failed.
    pub async fn first_load(&mut self) -> bool {
        let phase = self.0.wait_for(|phase| !matches!(phase, Phase::Loading)).await;
        phase.map_or(true, |phase| matches!(*phase, Phase::Failed(_)))
    }

    pub async fn failed(mut self) -> Failure {
        while self.changed().await {}
        match &*self.0.borrow() {
            Phase::Failed(failure) => failure.clone(),
            _ => Failure::Internal,
        }
    }
}

/// Owns the threads. Dropping it stops them.
pub(crate) struct Driver {
    name: String,
    namespace: Namespace,
    thread: Thread,
    stop: DropGuard,
}

impl Driver {
    pub fn start(
        surroundings: Arc<Surroundings>,
        name: &str,
        id: NamespaceId,
    ) -> Result<Self, Failure> {
        let ((phase, receiver), stop) = (watch::channel(Phase::Loading), CancellationToken::new());
        let owner = Owner { surroundings, name: name.into(), id, phase, stop: stop.clone() };
        let thread = thread::Builder::new().name("engine".into()).spawn(move || owner.run());
        let thread = thread.map_err(|_| Failure::Internal)?.thread().clone();
        Ok(Self {
            name: name.into(),
            namespace: Namespace(receiver),
            thread,
            stop: stop.drop_guard(),
        })
    }

    pub fn name(&self) -> &str {
        &self.name
    }

    pub fn namespace(&self) -> Namespace {
        self.namespace.clone()
    }

    pub async fn stop(mut self) {
        drop(self.stop);
        self.thread.unpark();
        if let Ok(tenure) = self.namespace.tenure() {
            tenure.wake();
        }
        while self.namespace.changed().await {}
    }
}
