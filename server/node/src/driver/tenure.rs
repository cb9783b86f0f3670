//! One load of a namespace, as the services use it.

use std::sync::Arc;

use belfry_engine::{Engine, Ids, SessionId};
use belfry_journal::{Journal, JournalError, Position};
use tokio::sync::{Mutex, MutexGuard, Semaphore, oneshot, watch};
use tonic::Status;

use super::{
    inbox::{self, Command, Inbox, Source},
    panics,
    sessions::Sessions,
    watchers::Watchers,
};
use crate::{access::current_caller, intake::Working};

/// Further steps of waits and streams stay outside, so the engine's queue is bounded. Other calls
/// have been given their turn by the intake.
const MAX_STEPS_IN_FLIGHT: usize = 256;
/// Likewise, what workers' messages may weigh on their way to a commit.
const WORKERS_BYTES_IN_FLIGHT: usize = 32 * 1024 * 1024;
/// Reads of the store take a thread each. Few are allowed, so that they cannot crowd out firing.
const MAX_READS_IN_FLIGHT: usize = 4;

/// An engine and its journal, until the server stops or a commit fails.
pub(crate) struct Tenure {
    commands: inbox::Sender,
    steps: Arc<Semaphore>,
    workers_bytes: Arc<Semaphore>,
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
    pub(super) fn new(journal: Journal) -> (Arc<Self>, Inbox, watch::Sender<Position>) {
        let (commands, inbox) = Inbox::new();
        let (head_sender, head) = watch::channel(journal.head());
        let tenure = Self {
            commands,
            steps: Arc::new(Semaphore::new(MAX_STEPS_IN_FLIGHT)),
            workers_bytes: Arc::new(Semaphore::new(WORKERS_BYTES_IN_FLIGHT)),
            reads: Semaphore::new(MAX_READS_IN_FLIGHT),
            journal: Arc::new(journal),
            head,
            sessions: Sessions::default(),
            watchers: Watchers::default(),
            retries: Mutex::default(),
            #[cfg(feature = "simulation")]
            host: Default::default(),
        };
        (Arc::new(tenure), inbox, head_sender)
    }

    /// Runs `decide` on the engine, and returns its result once what it saw and did is durable.
    pub async fn call<T: Send + 'static>(
        &self,
        decide: impl FnOnce(&mut Engine) -> T + Send + 'static,
    ) -> Result<T, Status> {
        // The command holds these, since it stays in the queue if its caller gives up.
        let held = match Working::current() {
            Some(turn) => (Some(turn), None),
            None => (None, self.steps.clone().acquire_owned().await.ok()),
        };
        let (caller, (sender, receiver)) = (current_caller(), oneshot::channel());
        self.send(
            Source::Callers,
            Box::new(move |engine| match panics::catch(|| engine.on_behalf_of(caller, decide)) {
                Ok(result) => Box::new(move || drop((sender.send(Ok(result)), held))),
                Err(panic) => panics::pass_on(panic, || drop(sender.send(Err(internal())))),
            }),
        );
        receiver.await.map_err(|_| unavailable())?
    }

    /// Like [`Tenure::call`], for a query. It changes nothing, so a panic in it costs only itself.
    pub async fn look<T: Send + 'static>(
        &self,
        query: impl FnOnce(&Engine) -> T + Send + 'static,
    ) -> Result<T, Status> {
        self.call(|engine| panics::catch(|| query(engine)).map_err(|_| internal())).await?
    }

    /// Passes on a worker's message of about this size, once there is room for it.
    pub async fn tell(
        self: &Arc<Self>,
        (session, bytes): (SessionId, usize),
        tell: impl FnOnce(&mut Engine) + Send + 'static,
        when_durable: impl FnOnce() + Send + 'static,
    ) {
        // A small one, such as a pong, must not wait behind other workers' large ones.
        let bytes = if bytes > 4096 { bytes.min(WORKERS_BYTES_IN_FLIGHT) as u32 } else { 0 };
        let room = match bytes {
            0 => None,
            _ => self.workers_bytes.clone().acquire_many_owned(bytes).await.ok(),
        };
        let tenure = self.clone();
        let decide = move |engine: &mut Engine| {
            // With a code after which a worker does not send the same again.
            let status = || Status::failed_precondition(internal().message());
            if let Err(panic) = panics::catch(|| tell(engine)) {
                panics::pass_on(panic, || tenure.sessions.end(session, status()));
            }
        };
        self.submit(decide, |()| {
            drop(room);
            when_durable();
        });
    }

    /// Like [`Tenure::call`] without the wait, and ahead of calls. The caller must bound how many it
    /// has in flight.
    pub fn submit<T: Send + 'static>(
        &self,
        decide: impl FnOnce(&mut Engine) -> T + Send + 'static,
        when_durable: impl FnOnce(T) + Send + 'static,
    ) {
        let command: Command = Box::new(move |engine| {
            let result = decide(engine);
            Box::new(move || when_durable(result))
        });
        self.send(Source::Workers, command);
    }

    fn send(&self, source: Source, command: Command) {
        // If the engine has gone, dropping the command tells whoever waits for it.
        self.commands.send((source, command)).ok();
        #[cfg(feature = "simulation")]
        self.host.get().inspect(|host| host.command_sent());
    }

    /// Gives the engine a turn, and the committer something to confirm.
    pub fn wake(&self) {
        self.submit(|_| (), |()| ());
    }

    /// Fails if another node had taken the namespace over when this was called.
    pub async fn confirm(&self) -> Result<(), Status> {
        if self.journal.is_shared() { self.call(|_| ()).await } else { Ok(()) }
    }

    /// Reads from the journal, off the async threads.
    pub async fn read<T: Send + 'static>(
        &self,
        read: impl FnOnce(&Journal) -> Result<T, JournalError> + Send + 'static,
    ) -> Result<T, Status> {
        let found = self.read_unconfirmed(read).await?;
        self.confirm().await.map(|()| found)
    }

    /// Like [`Tenure::read`], for what a call to the engine will follow, or for events, which stay
    /// true whoever owns the namespace by now.
    pub async fn read_unconfirmed<T: Send + 'static>(
        &self,
        read: impl FnOnce(&Journal) -> Result<T, JournalError> + Send + 'static,
    ) -> Result<T, Status> {
        let _in_flight = self.reads.acquire().await;
        self.read_now(read).await
    }

    /// Like [`Tenure::read_unconfirmed`], but ahead of queries: for what a worker's stream is waiting on.
    pub async fn read_now<T: Send + 'static>(
        &self,
        read: impl FnOnce(&Journal) -> Result<T, JournalError> + Send + 'static,
    ) -> Result<T, Status> {
        let journal = self.journal.clone();
        let result =
            self.spawn_read(move || read(&journal).map_err(|it| journal.unless_deposed(it))).await;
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

fn internal() -> Status {
    Status::internal("the server met an internal error, and changed nothing; its log has the cause")
}

pub(crate) fn unavailable() -> Status {
    Status::unavailable("the server is stopping or recovering; try again")
}
