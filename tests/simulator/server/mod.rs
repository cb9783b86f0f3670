//! The server's machine: its process, which crashes and freezes, its clocks and its store.

mod clock;
mod disk;
mod threads;

use std::{
    cell::{Cell, RefCell},
    pin::pin,
    rc::Rc,
};

use belfry_journal::Position;
use belfry_node::{Config, stepped::Process};
pub use clock::EARLIEST_START;
use clock::WallClock;
use disk::Disk;
use tokio::time::sleep;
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
    /// How far the event reader has got.
    pub read_up_to: Cell<Position>,
}

/// A process that is up.
#[derive(Default)]
pub struct Running {
    pub process: Process,
    pub died: CancellationToken,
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
            read_up_to: Cell::new(0),
        }
    }

    /// Nothing while it is down.
    pub fn reach(&self) -> Option<Rc<Running>> {
        self.running.borrow().clone()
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
        live(&world, &running).await;
        server.running.take();
        running.died.cancel();
        sleep(world.spell()).await;
        server.clock.maybe_step(&world, 4);
    }
}

async fn live(world: &Rc<World>, running: &Running) {
    let mut serving = pin!(threads::serve(world, &running.process));
    loop {
        tokio::select! {
            biased;
            () = running.died.cancelled() => return,
            () = sleep(world.millis(1..1500)) => {}
            () = &mut serving => return world.suffer(Fault::CrashAtWrite, "server"),
        }
        world.server.clock.maybe_step(world, 8);
        if world.strikes(Fault::Crash, 8, "server") {
            return;
        }
        if world.strikes(Fault::ServerFreeze, 8, "server") {
            sleep(world.spell()).await;
        }
    }
}
