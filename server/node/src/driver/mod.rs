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
mod panics;
mod room;
mod sessions;
#[cfg(feature = "simulation")]
pub mod stepped;
mod tenure;
mod watchers;

use std::{
    sync::{Arc, mpsc},
    thread,
    time::Instant,
};

use belfry_engine::{Engine, Now, SetAside, Settings};
use belfry_journal::{Journal, JournalError, Retention};
use belfry_store::Store;
use clock::Clock;
pub(crate) use clock::wall_time;
use committer::{Committer, Outlets};
use handoff::{Decided, Handoff};
use housekeeper::Housekeeper;
use inbox::Inbox;
use panics::Panics;
use room::RoomWatch;
pub(crate) use sessions::Mailbox;
pub(crate) use tenure::{Tenure, unavailable};
use tokio::sync::watch;
use tokio_util::sync::{CancellationToken, DropGuard};
use tonic::Status;

use crate::{
    Config, Failure,
    memory::{MemoryInUse, Share},
    outage::{Outage, RETRY_PAUSE},
};

#[derive(Clone)]
enum Phase {
    Loading,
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
            Phase::Loading => Err(Status::unavailable(
                "the server is recovering from a failed write or an error; its log has the cause",
            )),
            Phase::Full(reason) => Err(Status::resource_exhausted(reason)),
            Phase::Failed(_) | Phase::Stopped => Err(unavailable()),
        }
    }

    /// Waits for the namespace to start or stop serving. False if it never will again.
    pub async fn changed(&mut self) -> bool {
        self.0.changed().await.is_ok()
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
    namespace: Namespace,
    stop: DropGuard,
}

impl Driver {
    /// Returns once the namespace has been loaded, or is waiting for room to be.
    pub async fn start(
        store: Arc<dyn Store>,
        name: &str,
        config: &Config,
        memory: Arc<MemoryInUse>,
    ) -> Result<Self, Failure> {
        let (phase, receiver) = watch::channel(Phase::Loading);
        let stop = CancellationToken::new();
        let owner = Owner {
            store,
            name: name.to_owned(),
            config: config.clone(),
            memory,
            phase,
            stop: stop.clone(),
        };
        let thread = thread::Builder::new().name("engine".into()).spawn(move || owner.run());
        thread.map_err(|_| Failure::Internal)?;

        let mut driver = Self { namespace: Namespace(receiver), stop: stop.drop_guard() };
        driver.namespace.changed().await;
        if matches!(*driver.namespace.0.borrow(), Phase::Failed(_))
            || driver.namespace.0.has_changed().is_err()
        {
            return Err(driver.namespace.failed().await);
        }
        Ok(driver)
    }

    pub fn namespace(&self) -> Namespace {
        self.namespace.clone()
    }

    pub async fn stop(mut self) {
        drop(self.stop);
        if let Ok(tenure) = self.namespace.tenure() {
            tenure.wake();
        }
        while self.namespace.changed().await {}
    }
}

/// What the engine's thread holds from one load to the next.
struct Owner {
    store: Arc<dyn Store>,
    name: String,
    config: Config,
    memory: Arc<MemoryInUse>,
    // After the store, so that the store is closed by the time that this reports the end.
    phase: watch::Sender<Phase>,
    stop: CancellationToken,
}

impl Owner {
    fn run(self) {
        let (mut has_started, mut outage) = (false, Outage::default());
        let mut panics = Panics::default();
        let last_phase = loop {
            let (clock, mut loaded_at) = (Clock::start(), None);
            let (store, set_aside) = (self.store.clone(), panics.set_aside.clone());
            let outcome = panics::catch(|| {
                let (journal, engine) =
                    load(store, &self.name, &self.config, set_aside, || clock.now())?;
                (has_started, loaded_at) = (true, Some(Instant::now()));
                outage.end();
                self.serve(journal, engine, &clock)
            });
            match outcome {
                Ok(Ok(())) => break Phase::Stopped,
                Ok(Err(error)) if error.is_full() => {
                    self.phase.send_replace(Phase::Full(error.to_string()));
                    has_started = true;
                    outage.note(&error);
                }
                Ok(Err(error)) if has_started && error.is_transient() => {
                    self.phase.send_replace(Phase::Loading);
                    outage.note(&error);
                }
                Ok(Err(error)) => break Phase::Failed(error.into()),
                Err(panic) => {
                    if !panics.learn(panic, loaded_at.map(|time| time.elapsed())) {
                        break Phase::Failed(Failure::Internal);
                    }
                }
            }
            thread::sleep(RETRY_PAUSE);
            if self.stop.is_cancelled() {
                break Phase::Stopped;
            }
        };
        self.phase.send_replace(last_phase);
    }

    /// Serves until told to stop, or until a write fails.
    fn serve(&self, journal: Journal, engine: Engine, clock: &Clock) -> Result<(), JournalError> {
        let (tenure, commands, head) = Tenure::new(journal);
        let handoff = Handoff::default();
        let housekeeper = Housekeeper::default();
        let (to_housekeeper, checkpoints) = mpsc::channel();
        let mut room = RoomWatch::default();
        room.look(&tenure);
        let committer = Committer::new(&tenure, clock, Outlets { head, to_housekeeper, room });
        self.phase.send_replace(Phase::Serving(tenure.clone()));

        thread::scope(|scope| {
            let committing = spawn(scope, "committer", || {
                let _closing = handoff.close_on_drop();
                committer.run(&handoff)
            });
            let cleaner = spawn(scope, "housekeeper", || {
                let _closing = handoff.close_on_drop();
                housekeeper.run(tenure.journal(), checkpoints, &self.stop, clock)
            });
            let decided = panics::catch(|| {
                let _closing = handoff.close_on_drop();
                let position = tenure.journal().head();
                self.decide(engine, position, commands, (&handoff, &committer), &housekeeper, clock)
            });
            let committed = committing.join();
            committer.close();
            let is_stopping = self.stop.is_cancelled();
            self.phase.send_replace(if is_stopping { Phase::Stopped } else { Phase::Loading });
            tenure.sessions().close();
            tenure.watchers().wake_all();
            let written = panics::resume(committed).and(panics::resume(cleaner.join()));
            panics::resume(decided).and(written)
        })
    }

    /// The engine's loop. It never waits to fill a batch: it takes what has come and hands it on.
    fn decide(
        &self,
        mut engine: Engine,
        mut position: u64,
        mut commands: Inbox,
        (handoff, committer): (&Handoff, &Committer),
        housekeeper: &Housekeeper,
        clock: &Clock,
    ) -> Result<(), JournalError> {
        let mut share = Share::new(self.memory.clone());
        while !self.stop.is_cancelled() {
            commands.wait(engine.next_tick().saturating_sub(clock.since(engine.now())));
            engine.set_budget_share(share.update(engine.bytes(), self.config.memory_budget_bytes));
            let run = |engine: &mut Engine| commands.run(engine, || clock.running_for());
            let wants_snapshot = housekeeper.take_request();
            let decided = turn(&mut engine, &mut position, clock.now(), run, wants_snapshot);
            let spent = if decided.is_small() && commands.is_empty() && handoff.is_idle() {
                Some(committer.commit(decided)?)
            } else {
                handoff.give(decided)
            };
            let Some(spent) = spent else { break };
            engine.recycle(spent);
        }
        Ok(())
    }
}

fn load(
    store: Arc<dyn Store>,
    name: &str,
    config: &Config,
    set_aside: SetAside,
    now: impl FnOnce() -> Now,
) -> Result<(Journal, Engine), JournalError> {
    let Config { retention_age: age, retention_bytes: bytes, memory_budget_bytes, .. } = *config;
    let (journal, state) = Journal::load(store, name, Retention { age, bytes }, fastrand::u32(..))?;
    let settings = Settings { ids: journal.ids().clone(), memory_budget_bytes };
    Ok((journal, Engine::with_set_aside(state, settings, jiff::tz::db(), now(), set_aside)))
}

/// One turn of the engine. `position` is where the log ends once all its decisions are stored.
fn turn(
    engine: &mut Engine,
    position: &mut u64,
    now: Now,
    run_commands: impl FnOnce(&mut Engine) -> Vec<inbox::Answer>,
    wants_snapshot: bool,
) -> Decided {
    engine.advance(now);
    let answers = run_commands(engine);
    engine.tick();

    let output = engine.take_output();
    *position += output.events.len() as u64;
    Decided::new(output, answers, wants_snapshot.then(|| (*position, engine.snapshot())))
}

fn spawn<'scope, T: Send + 'scope>(
    scope: &'scope thread::Scope<'scope, '_>,
    name: &str,
    work: impl FnOnce() -> T + Send + 'scope,
) -> thread::ScopedJoinHandle<'scope, T> {
    let builder = thread::Builder::new().name(name.to_owned());
    builder.spawn_scoped(scope, work).expect("the system allows two more threads")
}
