//! What every actor shares: true time, the dice, and the record of what was seen.

use std::{
    cell::{Cell, RefCell, RefMut},
    collections::BTreeMap,
    ops::Range,
    panic::AssertUnwindSafe,
    rc::Rc,
    time::Duration,
};

use belfry_checker::{History, Time};
use futures_util::FutureExt;
use tokio::{sync::Notify, task::JoinHandle, time::Instant};

use crate::{
    server::Server,
    swarm::{Fault, Feature, Swarm},
};

/// The most that a clock may run fast or slow. A worker's deadline allows for 5% between the two.
const MAX_DRIFT: f64 = 0.02;
/// The longest that a freeze, an outage or a delay lasts. Most leases are shorter.
const LONGEST_FAULT_MS: u64 = 5000;

pub struct World {
    pub swarm: Swarm,
    pub server: Server,
    pub is_tracing: bool,
    began: Instant,
    random: RefCell<fastrand::Rng>,
    /// The most that a message takes when nothing is wrong.
    latency_ms: u64,
    history: RefCell<History>,
    pub faults: RefCell<BTreeMap<Fault, usize>>,
    is_calm: Cell<bool>,
    /// When the last fault that has begun is over.
    pub trouble_ends: Cell<Instant>,
    /// An actor's panic, which ends the simulation.
    pub panic: RefCell<Option<String>>,
    pub panicked: Notify,
    serial: Cell<u64>,
}

/// Prints a line of the trace, if there is one.
macro_rules! trace {
    ($world:expr, $($text:tt)+) => {
        if $world.is_tracing {
            $crate::printer::print($world.now(), &format!($($text)+));
        }
    };
}
pub(crate) use trace;

pub fn ms(milliseconds: u64) -> Duration {
    Duration::from_millis(milliseconds)
}

/// Unlike tokio's, takes no time at all when asked for none.
pub async fn pause(length: Duration) {
    if !length.is_zero() {
        tokio::time::sleep(length).await;
    }
}

impl World {
    pub fn new(seed: u64, is_tracing: bool) -> Rc<Self> {
        let mut random = fastrand::Rng::with_seed(seed);
        // The server takes its store's tag from here.
        fastrand::seed(seed);
        let swarm = Swarm::new(&mut random);
        let is_trimmed = swarm.features.contains(&Feature::ShortRetention);
        Rc::new(Self {
            server: Server::new(&mut random, is_trimmed),
            swarm,
            is_tracing,
            began: Instant::now(),
            latency_ms: [0, 0, 2, 10, 40][random.usize(..5)],
            random: RefCell::new(random),
            history: RefCell::new(History { is_trimmed, ..Default::default() }),
            faults: RefCell::default(),
            is_calm: Cell::new(false),
            trouble_ends: Cell::new(Instant::now()),
            panic: RefCell::default(),
            panicked: Notify::new(),
            serial: Cell::new(0),
        })
    }

    pub fn now(&self) -> Time {
        self.began.elapsed()
    }

    pub fn history(&self) -> RefMut<'_, History> {
        self.history.borrow_mut()
    }

    pub fn spawn(self: &Rc<Self>, actor: impl Future<Output = ()> + 'static) -> JoinHandle<()> {
        let world = self.clone();
        tokio::task::spawn_local(AssertUnwindSafe(actor).catch_unwind().map(move |ended| {
            let Err(panic) = ended else { return };
            let text = panic.downcast_ref::<String>().map(String::as_str);
            let text = text.or(panic.downcast_ref::<&str>().copied()).unwrap_or("a panic");
            world.panic.borrow_mut().get_or_insert(text.to_owned());
            world.panicked.notify_one();
        }))
    }

    /// A name that has not been used.
    pub fn unique(&self, prefix: &str) -> String {
        format!("{prefix}{}", self.serial.replace(self.serial.get() + 1))
    }

    pub fn number(&self, range: Range<u64>) -> u64 {
        self.random.borrow_mut().u64(range)
    }

    pub fn millis(&self, range: Range<u64>) -> Duration {
        ms(self.number(range))
    }

    pub fn one_in(&self, times: u64) -> bool {
        self.number(0..times) == 0
    }

    pub fn pick<T: Clone>(&self, choices: &[T]) -> T {
        choices[self.number(0..choices.len() as u64) as usize].clone()
    }

    pub fn has(&self, feature: Feature) -> bool {
        self.swarm.features.contains(&feature)
    }

    pub fn has_fault(&self, fault: Fault) -> bool {
        self.swarm.faults.contains(&fault)
    }

    /// Whether to use a feature this time.
    pub fn uses(&self, feature: Feature, one_in: u64) -> bool {
        self.has(feature) && self.one_in(one_in)
    }

    pub fn is_calm(&self) -> bool {
        self.is_calm.get()
    }

    pub fn stop_faults(&self) {
        trace!(self, "== no more faults");
        self.is_calm.set(true);
    }

    /// Whether to try for a fault this time.
    pub fn risks(&self, fault: Fault, one_in: u64) -> bool {
        self.has_fault(fault) && !self.is_calm() && self.one_in(one_in)
    }

    /// Records that a fault has really happened.
    pub fn suffer(&self, fault: Fault, victim: &str) {
        trace!(self, "{victim} !! {fault:?}");
        *self.faults.borrow_mut().entry(fault).or_default() += 1;
    }

    /// Whether a fault happens this time.
    pub fn strikes(&self, fault: Fault, one_in: u64, victim: &str) -> bool {
        let strikes = self.risks(fault, one_in);
        if strikes {
            self.suffer(fault, victim);
        }
        strikes
    }

    /// How long a fault that begins now lasts.
    pub fn spell(&self) -> Duration {
        self.trouble_for(self.millis(1..self.pick(&[100, 1200, LONGEST_FAULT_MS])))
    }

    /// Notes that a fault which begins now lasts this long.
    pub fn trouble_for(&self, length: Duration) -> Duration {
        self.trouble_ends.set(self.trouble_ends.get().max(Instant::now() + length));
        trace!(self, "   for {length:?}");
        length
    }

    /// How long a message that leaves now takes.
    pub fn latency(&self, victim: &str) -> Duration {
        match self.strikes(Fault::LateMessage, 60, victim) {
            true => self.spell(),
            false => self.millis(0..self.latency_ms + 1),
        }
    }

    /// How fast a machine's clock runs.
    pub fn clock_rate(&self, victim: &str) -> f64 {
        match self.strikes(Fault::ClockDrift, 1, victim) {
            true => 1.0 + MAX_DRIFT * self.pick(&[-1.0, -0.3, 0.3, 1.0]),
            false => 1.0,
        }
    }
}
