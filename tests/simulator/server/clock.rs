//! The server's wall clock, which drifts and is stepped.

use std::{cell::Cell, time::Duration};

use belfry_engine::{Micros, Now};
use tokio::time::Instant;

use crate::{
    swarm::Fault,
    world::{World, trace},
};

/// 2027-01-03T23:59:00Z, so that some seeds cross a midnight.
pub const EARLIEST_START: Micros = 1_799_020_740_000_000;
/// A request id is remembered for ten minutes of this clock, which the steps must not use up.
const MAX_STEP_MICROS: u64 = 12_000_000;

pub struct WallClock {
    origin: Instant,
    at_origin: Cell<Micros>,
    rate: Cell<f64>,
}

impl WallClock {
    pub fn new(random: &mut fastrand::Rng) -> Self {
        let at_origin = Cell::new(EARLIEST_START + random.i64(0..60_000_000));
        Self { origin: Instant::now(), at_origin, rate: Cell::new(1.0) }
    }

    pub(super) fn set_rate(&self, rate: f64) {
        self.rate.set(rate);
    }

    /// How long ago `then` was, by this machine's steady clock.
    pub(super) fn since(&self, then: Instant) -> Duration {
        then.elapsed().mul_f64(self.rate.get())
    }

    pub fn wall(&self) -> Micros {
        self.at_origin.get() + self.since(self.origin).as_micros() as Micros
    }

    pub(super) fn now(&self, loaded: Instant) -> Now {
        Now { wall: self.wall(), steady: self.since(loaded).as_micros() as Micros }
    }

    pub(super) fn maybe_step(&self, world: &World, one_in: u64) {
        if world.strikes(Fault::ClockStep, one_in, "server") {
            let size = world.number(1..world.pick(&[1_000_000, MAX_STEP_MICROS])) as Micros;
            let step = size * world.pick(&[-1, 1]);
            trace!(world, "   by {step} µs");
            self.at_origin.set(self.at_origin.get() + step);
        }
    }
}
