//! The server's machine: its process, which crashes, freezes and is deposed, its clocks and its store.

mod clock;
mod disk;
mod threads;

use std::{
    cell::{Cell, RefCell},
    pin::Pin,
    rc::Rc,
};

use belfry_journal::Position;
use belfry_node::{Config, stepped::Process};
pub use clock::EARLIEST_START;
use clock::WallClock;
use disk::Disk;
use tokio::time::{sleep, timeout};
use tokio_util::sync::CancellationToken;

use crate::{
    swarm::Fault,
    world::{World, ms, trace},
};

pub struct Server {
    config: Config,
    disk: Disk,
    pub clock: WallClock,
    running: RefCell<Option<Rc<Running>>>,
    /// The former owner, while it lives.
    deposed: RefCell<Option<Rc<Running>>>,
    /// How far the event reader has got.
    pub read_up_to: Cell<Position>,
}

/// A process that is up.
#[derive(Default)]
pub struct Running {
    pub process: Process,
    pub died: CancellationToken,
    /// It no longer owns the namespace, so it does not load it again.
    is_deposed: Cell<bool>,
}

impl Server {
    pub fn new(random: &mut fastrand::Rng, has_short_retention: bool) -> Self {
        let mut config = Config::default();
        match (has_short_retention, random.bool()) {
            (true, true) => config.retention_age = ms(random.u64(1000..6000)),
            (true, false) => config.retention_bytes = random.u64(2000..30_000),
            (false, _) => {}
        }
        Self {
            config,
            disk: Disk::default(),
            clock: WallClock::new(random),
            running: RefCell::default(),
            deposed: RefCell::default(),
            read_up_to: Cell::new(0),
        }
    }

    /// Nothing while it is down.
    pub fn reach(&self) -> Option<Rc<Running>> {
        self.running.borrow().clone()
    }

    /// The same, for one who may not have heard of a takeover.
    pub fn reach_any(&self, world: &World) -> Option<Rc<Running>> {
        self.deposed.borrow().clone().filter(|_| world.one_in(2)).or_else(|| self.reach())
    }

    /// Whether one process may have met the other's work on the store.
    fn has_rivals(&self) -> bool {
        self.deposed.borrow().is_some()
    }
}

/// Starts the process again whenever it has died.
pub async fn run(world: Rc<World>) {
    let server = &world.server;
    server.clock.set_rate(world.clock_rate("server"));
    loop {
        trace!(world, "server starts");
        let running = Rc::new(Running::default());
        server.running.replace(Some(running.clone()));
        if let Some(serving) = live(&world, &running).await {
            running.is_deposed.set(true);
            server.deposed.replace(Some(running.clone()));
            world.spawn(linger(world.clone(), running, serving));
            continue;
        }
        server.running.take();
        running.died.cancel();
        sleep(world.spell()).await;
        server.clock.maybe_step(&world, 4);
    }
}

type Serving = Pin<Box<dyn Future<Output = ()>>>;

/// Returns the process's work, if that is to go on beside the next process's.
async fn live(world: &Rc<World>, running: &Rc<Running>) -> Option<Serving> {
    let mut serving: Serving = Box::pin(threads::serve(world.clone(), running.clone()));
    loop {
        tokio::select! {
            biased;
            () = running.died.cancelled() => return None,
            () = sleep(world.millis(1..1500)) => {}
            () = &mut serving => {
                world.suffer(Fault::CrashAtWrite, "server");
                return None;
            }
        }
        world.server.clock.maybe_step(world, 8);
        if world.strikes(Fault::Crash, 8, "server") {
            return None;
        }
        if !world.server.has_rivals() && world.strikes(Fault::Takeover, 6, "server") {
            return Some(serving);
        }
        if world.strikes(Fault::ServerFreeze, 8, "server") {
            sleep(world.spell()).await;
        }
    }
}

/// A deposed owner, which may first be frozen, serves until it finds out or is stopped.
async fn linger(world: Rc<World>, running: Rc<Running>, serving: Serving) {
    let frozen = if world.one_in(3) { world.spell() } else { ms(0) };
    let lifetime = world.trouble_for(frozen + world.millis(1..6000));
    sleep(frozen).await;
    timeout(lifetime - frozen, serving).await.ok();
    world.server.deposed.take();
    running.died.cancel();
}
