//! A user's code: how long it takes, what it returns, and how soon it stops when told to.

use std::sync::atomic::AtomicUsize;

use belfry_checker::{Execution, Time};
use belfry_client::{StopReason, protocol::Updates};
use tokio::time::Instant;

use crate::{
    api::{self, attempt_result::Outcome, log_source},
    clients::{duration, payload},
    swarm::Feature,
    world::World,
};

pub struct Handler {
    pub is_exclusive: bool,
    /// When it returns, unless it is dropped first.
    pub ends: Instant,
    result: api::AttemptResult,
    /// Its place in the history.
    execution: usize,
}

impl Handler {
    pub fn start(world: &World, firing: &api::Firing, updates: &Updates) -> Self {
        let executions = &mut world.history().executions;
        executions.push(Execution {
            run: firing.run.clone(),
            fence: firing.fence,
            started: world.now(),
            stopped: Time::MAX,
            succeeded: false,
        });
        if world.uses(Feature::Logs, 3) {
            let line = format!("{} says hello", firing.run);
            updates.log(&firing.attempt, &AtomicUsize::new(0), log_source::Kind::Stdout, &line);
            updates.progress(&firing.attempt, 50.0, "halfway");
        }
        let longest = match world.uses(Feature::LongHandlers, 2) {
            _ if world.is_calm() => 20,
            true => 10_000,
            false => world.pick(&[5, 100, 100, 1500, 7000]),
        };
        Self {
            is_exclusive: firing.exclusive,
            ends: Instant::now() + world.millis(0..longest),
            result: api::AttemptResult { attempt: firing.attempt.clone(), ..result(world) },
            execution: executions.len() - 1,
        }
    }

    pub fn stop(&mut self, world: &World, reason: StopReason) {
        // The runtime drops a lost attempt at once, if it is exclusive.
        let stops = match self.is_exclusive && reason == StopReason::Lost {
            true => Instant::now(),
            false if world.has(Feature::StubbornHandlers) && !world.one_in(4) => return,
            false => Instant::now() + world.millis(0..50),
        };
        self.cut_short(stops, reason);
    }

    pub fn cut_short(&mut self, at: Instant, reason: StopReason) {
        if at < self.ends {
            let (attempt, outcome) = (self.result.attempt.clone(), reason.outcome().into());
            (self.ends, self.result) =
                (at, api::AttemptResult { attempt, outcome, ..Default::default() });
        }
    }

    pub fn finish(self, world: &World) -> api::AttemptResult {
        let execution = &mut world.history().executions[self.execution];
        execution.stopped = world.now();
        execution.succeeded = self.result.outcome() == Outcome::Succeeded;
        self.result
    }
}

fn result(world: &World) -> api::AttemptResult {
    let mut result = api::AttemptResult::default();
    result.set_outcome(match world.number(0..20) {
        _ if world.is_calm() => Outcome::Succeeded,
        0..4 => Outcome::Failed,
        4..6 if world.has(Feature::Snoozes) => Outcome::Snoozed,
        6 => Outcome::Skipped,
        _ => Outcome::Succeeded,
    });
    match result.outcome() {
        Outcome::Succeeded => {
            result.output = world.one_in(2).then(|| payload(world));
            result.data =
                world.uses(Feature::Data, 2).then(|| api::Payload::text(world.unique("d")));
        }
        Outcome::Failed => result.no_retry = world.one_in(6),
        Outcome::Snoozed => result.snooze = Some(duration(world.millis(0..1500))),
        _ => return result,
    }
    let steers = result.snooze.is_none() && !world.is_calm() && world.uses(Feature::NextDelay, 6);
    result.next_delay = steers.then(|| duration(world.millis(0..3000)));
    result
}
