//! One load of a namespace, as the services use it.

use std::sync::{Arc, mpsc};

use belfry_engine::{Engine, Ids};
use belfry_journal::{Journal, JournalError, Position};
use tokio::sync::{Mutex, MutexGuard, Semaphore, oneshot, watch};
use tonic::Status;

use super::{sessions::Sessions, watchers::Watchers};
use crate::access::current_caller;

/// Further calls wait outside, so the engine's queue is bounded.
const MAX_CALLS_IN_FLIGHT: usize = 4096;
/// Reads of the store take a thread each. Few are allowed, so that they cannot crowd out firing.
const MAX_READS_IN_FLIGHT: usize = 4;

/// Runs on the engine's thread.
pub(super) type Command = Box<dyn FnOnce(&mut Engine) -> Answer + Send>;
/// Runs once all that was decided up to its command is durable. Never runs if that fails.
pub(super) type Answer = Box<dyn FnOnce() + Send>;

/// An engine and its journal, until the server stops or a commit fails.
pub(crate) struct Tenure {
    commands: mpsc::Sender<Command>,
    calls: Semaphore,
    reads: Semaphore,
    journal: Arc<Journal>,
    head: watch::Receiver<Position>,
    sessions: Sessions,
    watchers: Watchers,
    retries: Mutex<()>,
    #[cfg(feature = "simulation")]
    pub(super) host: std::sync::OnceLock<Arc<dyn super::stepped::Host>>,
}

impl Tenure {
    pub(super) fn new(
        journal: Journal,
    ) -> (Arc<Self>, mpsc::Receiver<Command>, watch::Sender<Position>) {
        let (commands, command_receiver) = mpsc::channel();
        let (head_sender, head) = watch::channel(journal.head());
        let tenure = Self {
            commands,
            calls: Semaphore::new(MAX_CALLS_IN_FLIGHT),
            reads: Semaphore::new(MAX_READS_IN_FLIGHT),
            journal: Arc::new(journal),
            head,
            sessions: Sessions::default(),
            watchers: Watchers::default(),
            retries: Mutex::default(),
            #[cfg(feature = "simulation")]
            host: Default::default(),
        };
        (Arc::new(tenure), command_receiver, head_sender)
    }

    /// Runs `decide` on the engine, and returns its result once what it saw and did is durable.
    pub async fn call<T: Send + 'static>(
        &self,
        decide: impl FnOnce(&mut Engine) -> T + Send + 'static,
    ) -> Result<T, Status> {
        let _in_flight = self.calls.acquire().await;
        let (sender, receiver) = oneshot::channel();
        let caller = current_caller();
        let decide = |engine: &mut Engine| engine.on_behalf_of(caller, decide);
        self.submit(decide, move |result| drop(sender.send(result)));
        receiver.await.map_err(|_| unavailable())
    }

    /// Like [`Tenure::call`] without the wait. The caller must bound how many it has in flight.
    pub fn submit<T: Send + 'static>(
        &self,
        decide: impl FnOnce(&mut Engine) -> T + Send + 'static,
        when_durable: impl FnOnce(T) + Send + 'static,
    ) {
        let command: Command = Box::new(move |engine| {
            let result = decide(engine);
            Box::new(move || when_durable(result))
        });
        // If the engine has gone, dropping the command tells whoever waits for it.
        self.commands.send(command).ok();
        #[cfg(feature = "simulation")]
        self.host.get().inspect(|host| host.command_sent());
    }

    pub(super) fn wake(&self) {
        self.submit(|_| (), |()| ());
    }

    /// Reads from the journal, off the async threads.
    pub async fn read<T: Send + 'static>(
        &self,
        read: impl FnOnce(&Journal) -> Result<T, JournalError> + Send + 'static,
    ) -> Result<T, Status> {
        let _in_flight = self.reads.acquire().await;
        self.read_now(read).await
    }

    /// Like [`Tenure::read`], but ahead of queries: for what a worker's stream is waiting on.
    pub async fn read_now<T: Send + 'static>(
        &self,
        read: impl FnOnce(&Journal) -> Result<T, JournalError> + Send + 'static,
    ) -> Result<T, Status> {
        let journal = self.journal.clone();
        let result = self.spawn_read(move || read(&journal)).await;
        // Once the tenure is over its index is out of date, and a miss would mean nothing.
        self.head.has_changed().map_err(|_| unavailable())?;
        result.map_err(|_| unavailable())?.map_err(|error| match error {
            JournalError::Trimmed => Status::out_of_range(error.to_string()),
            _ if error.is_transient() => Status::unavailable(error.to_string()),
            _ => Status::data_loss(error.to_string()),
        })
    }

    fn spawn_read<T: Send + 'static>(
        &self,
        read: impl FnOnce() -> T + Send + 'static,
    ) -> tokio::task::JoinHandle<T> {
        #[cfg(feature = "simulation")]
        if let Some(host) = self.host.get() {
            return super::stepped::spawn_read(&**host, read);
        }
        tokio::task::spawn_blocking(read)
    }

    pub fn journal(&self) -> &Journal {
        &self.journal
    }

    pub fn ids(&self) -> &Ids {
        self.journal.ids()
    }

    /// Follows the durable end of the log. It closes when the tenure ends.
    pub fn head(&self) -> watch::Receiver<Position> {
        self.head.clone()
    }

    pub fn sessions(&self) -> &Sessions {
        &self.sessions
    }

    pub fn watchers(&self) -> &Watchers {
        &self.watchers
    }

    /// Held from reading a finished run until retrying it is durable. Otherwise a second retry could
    /// act on a record that the first has already replaced.
    pub async fn lock_retries(&self) -> Result<MutexGuard<'_, ()>, Status> {
        let lock = self.retries.lock().await;
        // A caller that gave up has let go of the lock before its retry was durable.
        self.call(|_| ()).await?;
        Ok(lock)
    }
}

pub(crate) fn unavailable() -> Status {
    Status::unavailable("the server is stopping or recovering; try again")
}
