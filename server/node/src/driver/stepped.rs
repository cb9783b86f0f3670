//! The server without its threads, clocks and sockets, for the simulator.
//!
//! The services are the real ones. In place of the driver's three threads, the caller takes each
//! thread's steps in whatever order it likes, and says what the time is.

use std::{
    sync::{Arc, mpsc},
    time::Duration,
};

use belfry_engine::{Engine, Now, Snapshot};
use belfry_journal::{Journal, JournalError, Position};
use belfry_proto::{
    DEFAULT_NAME,
    v1::{self as api, scheduler_server, workers_server},
};
use belfry_store::Store;
use futures_util::stream::BoxStream;
use tokio::{sync::watch, task::JoinHandle};
use tonic::{Request, Status};

use super::{
    Namespace, Phase, Tenure, committer,
    handoff::{Decided, holds_back_engine},
    housekeeper::Checkpoint,
    inbox::Inbox,
    owner,
};
use crate::{Config, access::Admission, service::Service};

/// How long the committer waits for something to commit before it takes a turn all the same.
pub const IDLE_TURN: Duration = committer::IDLE_TURN;

/// A stream of responses.
pub type Responses<T> = BoxStream<'static, Result<T, Status>>;
/// The `Scheduler` service.
pub type Scheduler = dyn scheduler_server::Scheduler<
        StreamEventsStream = Responses<api::StreamEventsResponse>,
        StreamRunLogStream = Responses<api::StreamRunLogResponse>,
    >;
/// The `Workers` service.
pub type Workers = dyn workers_server::Workers<WorkStream = Responses<api::WorkResponse>>;

/// What the services need in place of threads.
pub trait Host: Send + Sync {
    /// There is a command for [`Loaded::decide`].
    fn command_sent(&self);
    /// How long the next read of the store waits before it happens.
    fn read_delay(&self) -> Duration;
}

pub(super) fn spawn_read<T: Send + 'static>(
    host: &dyn Host,
    read: impl FnOnce() -> T + Send + 'static,
) -> JoinHandle<T> {
    let delay = host.read_delay();
    tokio::spawn(async move {
        if !delay.is_zero() {
            tokio::time::sleep(delay).await;
        }
        read()
    })
}

/// One life of a server's process.
pub struct Process {
    phase: watch::Sender<Phase>,
    admission: Admission,
}

impl Default for Process {
    fn default() -> Self {
        let (phase, receiver) = watch::channel(Phase::Loading);
        Self { phase, admission: Admission::to(Namespace(receiver)) }
    }
}

impl Process {
    /// Takes calls made with [`Process::request`].
    pub fn scheduler(&self) -> &Scheduler {
        &Service
    }

    /// Takes calls made with [`Process::request`].
    pub fn workers(&self) -> &Workers {
        &Service
    }

    /// A message as it reaches a service, once the gate has let it in.
    pub fn request<T>(&self, message: T) -> Request<T> {
        let mut request = Request::new(message);
        request.extensions_mut().insert(self.admission.clone());
        request
    }

    /// Recovers from the store, and serves until what this returns is dropped.
    pub fn load(
        &self,
        store: Arc<dyn Store>,
        config: &Config,
        now: Now,
        host: Arc<dyn Host>,
    ) -> Result<Loaded<'_>, JournalError> {
        let (journal, state) = owner::load_journal(store, DEFAULT_NAME, config)?;
        let engine = owner::start_engine(&journal, state, config, Default::default(), now);
        let (tenure, commands, head) = Tenure::new(journal);
        tenure.host.get_or_init(|| host);
        let (to_housekeeper, checkpoints) = mpsc::channel();
        self.phase.send_replace(Phase::Serving(tenure.clone()));
        Ok(Loaded {
            process: self,
            position: tenure.journal().head(),
            gathered: Decided::default(),
            engine,
            tenure,
            commands,
            head,
            to_housekeeper,
            checkpoints,
        })
    }
}

/// A namespace from one load until a crash or a failed write.
pub struct Loaded<'a> {
    process: &'a Process,
    engine: Engine,
    position: Position,
    tenure: Arc<Tenure>,
    commands: Inbox,
    gathered: Decided,
    head: watch::Sender<Position>,
    to_housekeeper: mpsc::Sender<Checkpoint>,
    checkpoints: mpsc::Receiver<Checkpoint>,
}

/// What the committer has taken, and has yet to store.
pub struct Commit(Decided);

impl Commit {
    /// Whether there are events to store.
    pub fn has_events(&self) -> bool {
        !self.0.events.is_empty()
    }

    /// Whether there are answers or messages to release.
    pub fn tells_anyone(&self) -> bool {
        self.0.tells_anyone()
    }
}

impl Loaded<'_> {
    /// The engine takes the commands that have come, and leaves its decisions for the committer.
    /// Returns how long it may then wait for a command.
    pub fn decide(&mut self, now: Now, wants_snapshot: bool) -> Duration {
        self.commands.wait(Duration::ZERO);
        let commands = |engine: &mut Engine| self.commands.run(engine, || Duration::ZERO);
        let engine = &mut self.engine;
        self.gathered.append(owner::turn(
            engine,
            &mut self.position,
            now,
            commands,
            wants_snapshot,
        ));
        engine.next_tick()
    }

    /// Whether the engine must now wait for the committer.
    pub fn holds_back_engine(&self, committing_for: Option<Duration>) -> bool {
        holds_back_engine(&self.gathered, committing_for)
    }

    /// Whether there is anything for the committer to take.
    pub fn has_gathered(&self) -> bool {
        !self.gathered.is_empty()
    }

    /// The committer takes all that has gathered.
    pub fn begin_commit(&mut self) -> Commit {
        Commit(std::mem::take(&mut self.gathered))
    }

    /// The committer stores what it took, and then releases its effects.
    pub fn finish_commit(&self, commit: Commit, running_for: Duration) -> Result<(), JournalError> {
        committer::commit(&self.tenure, commit.0, &self.head, &self.to_housekeeper, running_for)
            .map(drop)
    }

    /// The housekeeper takes a snapshot that the committer has passed on.
    pub fn take_snapshot(&self) -> Option<(Position, Snapshot)> {
        self.checkpoints.try_recv().ok()
    }

    /// For the housekeeper.
    pub fn journal(&self) -> &Journal {
        self.tenure.journal()
    }
}

impl Drop for Loaded<'_> {
    fn drop(&mut self) {
        self.process.phase.send_replace(Phase::Loading);
        self.tenure.sessions().close();
        self.tenure.watchers().wake_all();
    }
}
