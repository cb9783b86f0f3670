//! What the engine's thread does from one load of a namespace to the next.

use std::{
    sync::{Arc, mpsc},
    thread,
    time::{Duration, Instant},
};

use belfry_engine::{Engine, Now, SetAside, Settings, State};
use belfry_journal::{Journal, JournalError, Position, Retention};
use belfry_store::Store;
use tokio::sync::watch;
use tokio_util::sync::CancellationToken;

use super::{
    Phase, Surroundings, Tenure,
    clock::Clock,
    committer::{Committer, Outlets},
    handoff::{Decided, Handoff},
    housekeeper::Housekeeper,
    inbox::{self, Inbox},
    panics::{self, Panics},
    room::RoomWatch,
};
use crate::{
    Config, Failure,
    catalog::NamespaceId,
    cluster::{Cluster, Contact, Term},
    memory::Share,
    outage::{Outage, RETRY_PAUSE},
};

/// How long a node of a cluster leaves a namespace that it cannot load.
const BROKEN_PAUSE: Duration = Duration::from_secs(30);

pub(super) struct Owner {
    pub surroundings: Arc<Surroundings>,
    pub name: String,
    pub id: NamespaceId,
    // After the store, so that the store is closed by the time that this reports the end.
    pub phase: watch::Sender<Phase>,
    pub stop: CancellationToken,
}

impl Owner {
    pub fn run(self) {
        let cluster = self.surroundings.cluster.as_deref();
        let is_clustered = cluster.is_some();
        let (mut waits_for_store, mut outage) = (is_clustered, Outage::default());
        let mut acknowledged = cluster.map_or(0, |cluster| cluster.tenures.events_left(self.id));
        let mut panics = Panics::default();
        let last_phase = loop {
            let (clock, mut loaded_at) = (Clock::start(), None);
            let outcome = panics::catch(|| {
                let (journal, engine, term) =
                    self.load(panics.set_aside.clone(), acknowledged, &clock)?;
                (waits_for_store, loaded_at) = (true, Some(Instant::now()));
                outage.end();
                let found = journal.head();
                self.serve(journal, engine, &clock, |events| {
                    // Until the loss is on record, each load must deal with it again.
                    if events > found || events > acknowledged {
                        acknowledged = events;
                    }
                    cluster
                        .zip(term)
                        .into_iter()
                        .for_each(|(it, term)| it.tenures.end(term, events));
                })
            });
            let failure = match outcome {
                Ok(Ok(())) => break Phase::Stopped,
                Ok(Err(error)) if error.is_full() => {
                    self.phase.send_replace(Phase::Full(error.to_string()));
                    waits_for_store = true;
                    outage.note(&error);
                    None
                }
                Ok(Err(error)) if waits_for_store && error.is_transient() => {
                    self.phase.send_replace(Phase::Recovering);
                    outage.note(&error);
                    None
                }
                Ok(Err(error)) => Some(error.into()),
                Err(panic) => {
                    let has_hope = panics.learn(panic, loaded_at.map(|time| time.elapsed()));
                    (!has_hope).then_some(Failure::Internal)
                }
            };
            let pause = match failure {
                None => RETRY_PAUSE,
                // To exit would only pass the namespace to the next node, and so end them all.
                Some(failure) if is_clustered => {
                    tracing::error!("the namespace {:?} cannot be served: {failure}", self.name);
                    self.phase.send_replace(Phase::Failed(failure));
                    BROKEN_PAUSE
                }
                Some(failure) => break Phase::Failed(failure),
            };
            if self.rest(pause) {
                break Phase::Stopped;
            }
        };
        self.phase.send_replace(last_phase);
    }

    /// Says whether it has been told to stop. It leaves it to the heartbeat to find a database that
    /// is down, which a thousand drivers would flood.
    fn rest(&self, pause: Duration) -> bool {
        let (began, cluster) = (Instant::now(), self.surroundings.cluster.as_deref());
        let is_cut_off = || matches!(cluster.map(Cluster::contact), Some(Contact::Lost(_)));
        while !self.stop.is_cancelled() && (began.elapsed() < pause || is_cut_off()) {
            thread::park_timeout(RETRY_PAUSE);
        }
        self.stop.is_cancelled()
    }

    /// `acknowledged` is how many events this owner knows that the log has had.
    fn load(
        &self,
        set_aside: SetAside,
        acknowledged: Position,
        clock: &Clock,
    ) -> Result<(Journal, Engine, Option<Term>), JournalError> {
        let Surroundings { store, config, cluster, .. } = &*self.surroundings;
        let (mut journal, state) = load_journal(store.clone(), &self.name, config)?;
        let Some(cluster) = cluster else {
            let engine = start_engine(&journal, state, config, set_aside, clock.now());
            return Ok((journal, engine, None));
        };
        let term = cluster.tenures.begin((&self.name, self.id), &journal, &state)?;
        // As after a restore, ids and cursors have been given out that now mean nothing.
        let has_lost = journal.head() < acknowledged;
        if has_lost {
            journal.retag(&state, fastrand::u32(..))?;
        }
        let mut engine = start_engine(&journal, state, config, set_aside, clock.now());
        engine.set_fence_floor(term.next_fence);
        if has_lost {
            engine.note_loss();
        }
        Ok((journal, engine, Some(term)))
    }

    /// Serves until told to stop, or until a write fails. Then tells `note_end` the log's length.
    fn serve(
        &self,
        journal: Journal,
        engine: Engine,
        clock: &Clock,
        note_end: impl FnOnce(Position),
    ) -> Result<(), JournalError> {
        let found = journal.head();
        let (tenure, commands, head) = Tenure::new(journal);
        let (handoff, housekeeper) = (Handoff::default(), Housekeeper::default());
        let (to_housekeeper, checkpoints) = mpsc::channel();
        let mut room = RoomWatch::default();
        room.look(&tenure);
        let committer = Committer::new(&tenure, clock, Outlets { head, to_housekeeper, room });
        self.phase.send_replace(Phase::Serving(tenure.clone()));

        thread::scope(|scope| {
            let committing = spawn(scope, "committer", || {
                let _closing = (handoff.close_on_drop(), Waking(&tenure));
                committer.run(&handoff)
            });
            let cleaner = spawn(scope, "housekeeper", || {
                let _closing = (handoff.close_on_drop(), Waking(&tenure));
                let kept = housekeeper.run(&tenure, checkpoints, &self.stop, clock);
                kept.map_err(|error| tenure.journal().unless_deposed(error))
            });
            let decided = panics::catch(|| {
                let _closing = handoff.close_on_drop();
                self.decide(engine, found, commands, (&handoff, &committer), &housekeeper, clock)
            });
            let committed = committing.join();
            committer.close();
            let is_stopping = self.stop.is_cancelled();
            self.phase.send_replace(if is_stopping { Phase::Stopped } else { Phase::Recovering });
            tenure.sessions().close();
            tenure.watchers().wake_all();
            note_end(tenure.journal().head());
            let written = panics::resume(committed).and(panics::resume(cleaner.join()));
            panics::resume(decided).and(written)
        })
    }

    /// The engine's loop. It never waits to fill a batch: it takes what has come and hands it on.
    fn decide(
        &self,
        mut engine: Engine,
        mut position: Position,
        mut commands: Inbox,
        (handoff, committer): (&Handoff, &Committer),
        housekeeper: &Housekeeper,
        clock: &Clock,
    ) -> Result<(), JournalError> {
        let Surroundings { config, memory, .. } = &*self.surroundings;
        let (mut share, mut patience) = (Share::new(memory.clone()), Duration::ZERO);
        while !self.stop.is_cancelled() {
            commands.wait(patience);
            engine.set_budget_share(share.update(engine.bytes(), config.memory_budget_bytes));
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
            patience = engine.next_tick().saturating_sub(clock.since(engine.now()));
        }
        Ok(())
    }
}

/// Lets the engine's thread see at once that another has ended.
struct Waking<'a>(&'a Tenure);

impl Drop for Waking<'_> {
    fn drop(&mut self) {
        self.0.wake();
    }
}

pub(super) fn load_journal(
    store: Arc<dyn Store>,
    name: &str,
    config: &Config,
) -> Result<(Journal, State), JournalError> {
    let retention = Retention { age: config.retention_age, bytes: config.retention_bytes };
    Journal::load(store, name, retention, fastrand::u32(..))
}

pub(super) fn start_engine(
    journal: &Journal,
    state: State,
    config: &Config,
    set_aside: SetAside,
    now: Now,
) -> Engine {
    let (ids, memory_budget_bytes) = (journal.ids().clone(), config.memory_budget_bytes);
    let settings = Settings { ids, memory_budget_bytes };
    Engine::with_set_aside(state, settings, jiff::tz::db(), now, set_aside)
}

/// One turn of the engine. `position` is where the log ends once all its decisions are stored.
pub(super) fn turn(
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
