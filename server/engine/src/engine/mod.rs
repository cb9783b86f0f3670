//! The engine itself. Each file here adds the methods for one part of its work.

mod attempts;
mod jobs;
mod leases;
mod pauses;
mod queries;
mod requests;
mod results;
mod runs;
mod sessions;
mod slots;
mod turns;

use std::{
    collections::{BTreeMap, BTreeSet},
    time::Duration,
};

use foldhash::HashMap;
use jiff::tz::TimeZoneDatabase;
use leases::Lease;
pub use queries::{JobQuery, LiveRun, Page, RunQuery};
use turns::Turn;

use crate::{
    Event, Ids, Inconsistent, JobId, Micros, Name, Now, Output, Refusal, RunId, SessionId,
    Snapshot, State, WorkerId,
    definition::Rules,
    dispatch::Dispatcher,
    event::Change,
    state::Table,
    time::{micros, to_duration},
};

/// The most slots, and the most starts, in one tick, so that a flood cannot hold up pings.
const MAX_PER_TICK: usize = 2048;
/// The longest wait between ticks. It bounds how late a step of the wall clock is noticed.
const IDLE_TICK: Micros = micros(Duration::from_millis(100));

/// What an engine is set up with.
#[derive(Clone, Debug)]
pub struct Settings {
    /// How this store writes its ids.
    pub ids: Ids,
    /// New jobs and runs are refused while the live state is reckoned to be larger than this.
    pub memory_budget_bytes: u64,
}

/// The scheduler of one namespace.
///
/// A driver repeats these steps:
///
/// 1. [`advance`](Self::advance) the time;
/// 2. make any calls for clients and workers;
/// 3. [`tick`](Self::tick);
/// 4. [`take_output`](Self::take_output), and make its events durable;
/// 5. only then release the output's messages, and the answers to those calls, reads included;
/// 6. wait for a call, or for [`next_tick`](Self::next_tick).
///
/// If a commit fails, the driver drops the engine and loads another.
#[derive(Debug)]
pub struct Engine {
    settings: Settings,
    state: State,
    now: Now,
    output: Output,
    /// No fence is lower, so fences rise even past those of a store that has been replaced.
    fence_floor: u64,

    // The rest is derived from the state, or starts afresh with each load.
    job_ids: BTreeMap<Name, JobId>,
    rules: Table<Rules>,
    /// The next slot of each trigger that is not paused, with the trigger's job and index.
    slots: BTreeSet<(Micros, JobId, u32)>,
    turns: HashMap<Name, Turn>,
    dispatcher: Dispatcher,
    leases: BTreeMap<WorkerId, Lease>,
    sessions: HashMap<SessionId, WorkerId>,
    /// When each worker is next due a ping or its lease ends, on the steady clock.
    lease_timers: BTreeSet<(Micros, WorkerId)>,
    /// When running attempts time out, on the steady clock.
    timeouts: BTreeSet<(Micros, RunId)>,
}

impl Engine {
    /// Takes over from `state`. Every worker in it gets a full lease.
    pub fn new(
        state: State,
        settings: Settings,
        zones: &TimeZoneDatabase,
        now: Now,
    ) -> Result<Self, Inconsistent> {
        let (jobs, runs) = (state.jobs.clone(), state.runs.clone());
        let workers: Vec<WorkerId> = state.workers.keys().copied().collect();
        let mut engine = Self {
            settings,
            state,
            now,
            output: Output::default(),
            fence_floor: now.wall.max(1).unsigned_abs(),
            job_ids: BTreeMap::new(),
            rules: Table::default(),
            slots: BTreeSet::new(),
            turns: HashMap::default(),
            dispatcher: Dispatcher::default(),
            leases: BTreeMap::new(),
            sessions: HashMap::default(),
            lease_timers: BTreeSet::new(),
            timeouts: BTreeSet::new(),
        };
        for (id, job) in jobs.iter() {
            engine.job_ids.insert(job.name.clone(), id);
            engine.rules.insert(id, Rules::of_stored(job, zones)?);
            engine.arm_job(id);
        }
        for worker in workers {
            engine.grant_lease(worker);
        }
        for (id, run) in runs.iter() {
            engine.join_turn(id, run);
            if let Some(running) = run.running() {
                engine.track_attempt(id, &run.origin.job, &running.attempt);
                engine.arm_timeout(id, running);
            }
        }
        for (id, run) in runs.iter().filter(|(_, run)| run.running().is_none()) {
            engine.offer(id, run);
        }
        Ok(engine)
    }

    /// Sets the time for the calls that follow.
    pub fn advance(&mut self, now: Now) {
        let gap = now.steady - self.now.steady;
        self.now = now;
        self.allow_for_stall(gap - IDLE_TICK);
    }

    /// Does what is due: leases, timeouts, slots, and giving runs to workers.
    pub fn tick(&mut self) {
        self.tend_leases();
        self.stop_timed_out_attempts();
        self.reach_due_slots();
        self.dispatch();
        self.forget_old_requests();
    }

    /// How long after the present time the next tick is due. A driver that comes much later than
    /// this is taken to have stalled, and its workers are not blamed for their silence.
    pub fn next_tick(&self) -> Duration {
        let wall = [self.slots.first().map(|slot| slot.0), self.dispatcher.next_due()];
        let steady = [self.lease_timers.first(), self.timeouts.first()];
        let waits = (wall.into_iter().flatten().map(|due| due - self.now.wall))
            .chain(steady.into_iter().flatten().map(|(due, _)| due - self.now.steady));
        to_duration(waits.fold(IDLE_TICK, Micros::min))
    }

    /// What has been decided since the last call to this.
    pub fn take_output(&mut self) -> Output {
        std::mem::take(&mut self.output)
    }

    /// How many events are waiting in the output.
    pub fn pending_events(&self) -> usize {
        self.output.events.len()
    }

    /// The state after all the events so far.
    pub fn snapshot(&self) -> Snapshot {
        self.state.snapshot()
    }

    /// How this store writes its ids.
    pub fn ids(&self) -> &Ids {
        &self.settings.ids
    }

    /// The present time.
    pub fn now(&self) -> Now {
        self.now
    }

    fn emit(&mut self, change: Change) {
        let event = Event { time: self.now.wall, change: Some(change) };
        self.state.apply(&event).expect("the engine decides only what fits its state");
        self.output.events.push(event);
    }

    fn has_room(&self) -> bool {
        self.state.bytes() as u64 <= self.settings.memory_budget_bytes
    }

    fn check_room(&self) -> Result<(), Refusal> {
        if self.has_room() {
            return Ok(());
        }
        Err(Refusal::Full(format!(
            "the server's memory budget of {} bytes is used up; let runs finish, cancel some, or \
             raise --memory-budget",
            self.settings.memory_budget_bytes
        )))
    }
}
