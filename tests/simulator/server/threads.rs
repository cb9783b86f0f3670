//! Stands in for the driver's three threads, and decides only when each takes its next step.

use std::{
    cell::{Cell, RefCell},
    convert::Infallible,
    rc::Rc,
    sync::{
        Arc, Mutex,
        atomic::{AtomicUsize, Ordering},
    },
    time::Duration,
};

use belfry_journal::JournalError;
use belfry_node::stepped::{self, Loaded, Process};
use tokio::{
    sync::Notify,
    time::{Instant, sleep, timeout},
};

use super::Running;
use crate::{
    swarm::{Fault, Feature},
    world::{World, ms, pause, trace},
};

type Failed = Result<Infallible, JournalError>;

/// Loads and serves, again after each failed write. Returns if the process dies at one instead,
/// or has been deposed.
pub async fn serve(world: Rc<World>, running: Rc<Running>) {
    loop {
        sleep(world.millis(1..100)).await;
        if running.is_deposed.get() {
            return;
        }
        let Err(_) = load_and_serve(&world, &running.process).await;
        if running.is_deposed.get() || world.risks(Fault::CrashAtWrite, 2) {
            return;
        }
        sleep(world.millis(1..600)).await;
    }
}

async fn load_and_serve(world: &Rc<World>, process: &Process) -> Failed {
    let (server, began) = (&world.server, Instant::now());
    let host = Arc::new(Host::new(world));
    let load = || {
        let store = server.disk.store.clone();
        process.load(store, &server.config, server.clock.now(began), host.clone())
    };
    let threads = Threads {
        loaded: RefCell::new(server.disk.write(world, ("load", 2), 3, load)?),
        world,
        host,
        began,
        commit_ms: world.pick(&[2, 5, 30]),
        commit_began: Cell::new(None),
        given: Notify::new(),
        taken: Notify::new(),
        wants_snapshot: Cell::new(false),
    };
    trace!(world, "server has loaded the log up to {}", threads.loaded.borrow().journal().head());
    tokio::select! {
        biased;
        failed = threads.committer() => failed,
        failed = threads.engine() => failed,
        failed = threads.housekeeper() => failed,
    }
}

struct Host {
    command_sent: Notify,
    /// Present if reads are slow. The services' tasks cannot reach the world's dice.
    random: Option<Mutex<fastrand::Rng>>,
    slow_reads: AtomicUsize,
}

impl Host {
    fn new(world: &World) -> Self {
        let random = fastrand::Rng::with_seed(world.number(0..u64::MAX));
        let random = world.risks(Fault::SlowRead, 1).then_some(Mutex::new(random));
        Self { command_sent: Notify::new(), random, slow_reads: AtomicUsize::new(0) }
    }
}

impl stepped::Host for Host {
    fn command_sent(&self) {
        self.command_sent.notify_one();
    }

    fn read_delay(&self) -> Duration {
        let Some(mut random) = self.random.as_ref().map(|random| random.lock().unwrap()) else {
            return Duration::ZERO;
        };
        let is_slow = random.u8(..8) == 0;
        self.slow_reads.fetch_add(is_slow.into(), Ordering::Relaxed);
        ms(if is_slow { random.u64(1..500) } else { 0 })
    }
}

struct Threads<'a> {
    world: &'a Rc<World>,
    loaded: RefCell<Loaded<'a>>,
    host: Arc<Host>,
    began: Instant,
    /// The most that a commit takes when nothing is wrong.
    commit_ms: u64,
    commit_began: Cell<Option<Instant>>,
    given: Notify,
    taken: Notify,
    wants_snapshot: Cell<bool>,
}

impl Threads<'_> {
    fn running_for(&self) -> Duration {
        self.world.server.clock.since(self.began)
    }

    async fn engine(&self) -> Failed {
        loop {
            let now = self.world.server.clock.now(self.began);
            let next_tick = self.loaded.borrow_mut().decide(now, self.wants_snapshot.take());
            let next_tick = Instant::now() + next_tick.max(ms(1));
            if self.loaded.borrow().has_gathered() {
                self.given.notify_one();
            }
            let committing_for = || self.commit_began.get().map(|began| began.elapsed());
            while self.loaded.borrow().holds_back_engine(committing_for()) {
                self.taken.notified().await;
            }
            tokio::time::timeout_at(next_tick, self.host.command_sent.notified()).await.ok();
            // Lets commands gather into a batch.
            pause(ms(self.world.one_in(8).into())).await;
        }
    }

    async fn committer(&self) -> Failed {
        let world = self.world;
        loop {
            if !self.loaded.borrow().has_gathered() {
                timeout(stepped::IDLE_TURN, self.given.notified()).await.ok();
            }
            let commit = self.loaded.borrow_mut().begin_commit();
            if commit.has_events() || world.has_fault(Fault::Takeover) && commit.tells_anyone() {
                self.commit_began.set(Some(Instant::now()));
                let is_slow = world.strikes(Fault::SlowCommit, 50, "server");
                sleep(if is_slow { world.spell() } else { world.millis(1..self.commit_ms) }).await;
            }
            let finish = || self.loaded.borrow().finish_commit(commit, self.running_for());
            world.server.disk.write(world, ("commit", self.splits()), 30, finish)?;
            self.commit_began.set(None);
            self.taken.notify_one();
        }
    }

    /// How many of the store's batches a commit is likely to take.
    fn splits(&self) -> u64 {
        if self.world.has(Feature::LargePayloads) { 2 } else { 1 }
    }

    async fn housekeeper(&self) -> Failed {
        let (world, disk) = (self.world, &self.world.server.disk);
        let (mut has_asked, mut snapshot) = (false, None);
        loop {
            sleep(world.millis(50..600)).await;
            for _ in 0..self.host.slow_reads.swap(0, Ordering::Relaxed) {
                world.suffer(Fault::SlowRead, "server");
            }
            let loaded = self.loaded.borrow();
            let journal = loaded.journal();
            let trim = || journal.trim(self.running_for()).map_err(|it| journal.unless_deposed(it));
            while disk.write(world, ("trim", 4), 12, trim)? {
                trace!(world, "server keeps the log from {}", journal.start());
            }
            if !has_asked {
                has_asked = journal.wants_checkpoint(self.running_for())
                    || world.uses(Feature::Checkpoints, 6);
                self.wants_snapshot.set(has_asked);
            }
            // The checker needs every event, and trimming never passes the checkpoint.
            snapshot = snapshot.or_else(|| loaded.take_snapshot());
            let is_read = |(position, _): &mut _| *position <= world.server.read_up_to.get();
            if let Some((position, state)) = snapshot.take_if(is_read) {
                trace!(world, "server writes a checkpoint at {position}");
                let write = || journal.write_checkpoint(position, &state);
                disk.write(world, ("checkpoint", 3), 4, write)?;
                has_asked = false;
            }
        }
    }
}
