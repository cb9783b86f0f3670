//! The engine itself. Each file here adds the methods for one part of its work.

mod attempts;
mod backfill;
mod budget;
mod calendars;
mod children;
mod clock;
mod endings;
mod flags;
mod hellos;
mod isolation;
mod jobs;
mod keys;
mod leases;
mod logs;
mod offers;
mod operators;
mod pauses;
mod queries;
mod queues;
mod requests;
mod restores;
mod results;
mod runs;
mod sessions;
mod slots;
mod splits;
mod starts;
mod triggers;
mod turns;

use std::{
    collections::{BTreeMap, BTreeSet},
    time::Duration,
};

use clock::Steps;
use flags::Flags;
use foldhash::HashMap;
use hellos::Hellos;
pub use isolation::{SetAside, Suspect};
use jiff::tz::TimeZoneDatabase;
use keys::Keys;
use leases::Lease;
pub use queries::{Page, ShownRun};
use queues::QueueLoads;
use restores::RestoreWait;
use turns::Turn;

use crate::{
    Calendars, Event, Ids, JobId, Micros, Name, Now, Output, Refusal, RunId, SessionId, Snapshot,
    State, WorkerId,
    definition::{Rules, calendar},
    dispatch::Dispatcher,
    event::Change,
    ids::Part,
    state::Table,
    time::{micros, to_duration},
};

/// The most slots, and the most starts, in one tick, so that a flood cannot hold up pings.
const MAX_PER_TICK: usize = 2048;
/// The longest wait between ticks. It bounds how late a step of the wall clock is noticed.
const IDLE_TICK: Micros = micros(Duration::from_millis(100));
/// The same while there is no worker, so no stall to notice. It keeps idle namespaces cheap.
const UNATTENDED_TICK: Micros = micros(Duration::from_secs(4));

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
/// 4. [`take_output`](Self::take_output), and make its events and chunks durable;
/// 5. only then release the output's messages, and the answers to those calls, reads included;
/// 6. wait for a call, or for [`next_tick`](Self::next_tick).
///
/// If a commit fails, the driver drops the engine and loads another.
#[derive(Debug)]
pub struct Engine {
    settings: Settings,
    state: State,
    now: Now,
    /// The token whose call is being made, if any.
    caller: Option<Name>,
    output: Output,
    /// No fence is lower, so fences rise even past those of a store that has been replaced.
    fence_floor: u64,
    /// On the steady clock.
    loaded_at: Micros,
    steps: Steps,
    /// Why the store has no room for new work, if it has none.
    store_shortage: Option<String>,

    // The rest is derived from the state, or starts afresh with each load.
    job_ids: BTreeMap<Name, JobId>,
    rules: Table<Rules>,
    flags: Flags,
    calendars: Calendars,
    /// Each calendar with each job that uses it.
    calendar_users: BTreeSet<(Name, JobId)>,
    /// When to look at each trigger that is not paused, with the trigger's job and index.
    slots: BTreeSet<(Micros, JobId, u32)>,
    /// Triggers whose slot has come and must wait, each with its entry in `slots`, if it has one.
    postponed: BTreeMap<(JobId, u32), Option<Micros>>,
    turns: HashMap<Name, Turn>,
    unique_keys: BTreeMap<Name, RunId>,
    dispatcher: Dispatcher,
    keys: Keys,
    /// Broadcasts that came up before the workers were back from a restart.
    early_broadcasts: BTreeSet<RunId>,
    restore_wait: Option<RestoreWait>,
    queue_loads: QueueLoads,
    /// When queues that are at their rate limit have room again.
    queue_timers: BTreeSet<(Micros, Name)>,
    leases: BTreeMap<WorkerId, Lease>,
    sessions: HashMap<SessionId, WorkerId>,
    /// When each worker is next due a ping or its lease ends, on the steady clock.
    lease_timers: BTreeSet<(Micros, WorkerId)>,
    /// When running attempts time out, on the steady clock.
    timeouts: BTreeSet<(Micros, Part)>,
    set_aside: SetAside,
    hellos: Hellos,
    /// The sum of the rules' [`Rules::list_bytes`].
    list_bytes: usize,
    /// The part of the memory budget that other namespaces have left to this one.
    budget_share: u64,
}

impl Engine {
    /// Takes over from `state`. Every worker in it gets a full lease.
    pub fn new(state: State, settings: Settings, zones: &TimeZoneDatabase, now: Now) -> Self {
        Self::with_set_aside(state, settings, zones, now, SetAside::default())
    }

    /// Like [`Engine::new`], after earlier engines have panicked. This may too, with a [`Suspect`].
    pub fn with_set_aside(
        mut state: State,
        settings: Settings,
        zones: &TimeZoneDatabase,
        now: Now,
        set_aside: SetAside,
    ) -> Self {
        state.earlier_inputs = Vec::new();
        let calendars = state
            .calendars
            .iter()
            .map(|(name, stored)| (name.clone(), calendar::parse(stored, zones)));
        let mut engine = Self {
            budget_share: settings.memory_budget_bytes,
            settings,
            now,
            caller: None,
            output: Output::default(),
            fence_floor: now.wall.max(1).unsigned_abs(),
            loaded_at: now.steady,
            steps: Steps::at_load(state.counters.run, now),
            store_shortage: None,
            job_ids: BTreeMap::new(),
            rules: Table::default(),
            flags: Flags::default(),
            calendars: Calendars(calendars.collect()),
            calendar_users: BTreeSet::new(),
            slots: BTreeSet::new(),
            postponed: BTreeMap::new(),
            turns: HashMap::default(),
            unique_keys: BTreeMap::new(),
            dispatcher: Dispatcher::default(),
            keys: Keys::default(),
            early_broadcasts: BTreeSet::new(),
            restore_wait: RestoreWait::at_load(&state, now),
            queue_loads: QueueLoads::default(),
            queue_timers: BTreeSet::new(),
            leases: BTreeMap::new(),
            sessions: HashMap::default(),
            lease_timers: BTreeSet::new(),
            timeouts: BTreeSet::new(),
            set_aside,
            hellos: Hellos::default(),
            list_bytes: 0,
            state,
        };
        engine.rebuild_indexes(zones);
        engine
    }

    fn rebuild_indexes(&mut self, zones: &TimeZoneDatabase) {
        let jobs = self.state.jobs.clone();
        for (id, job) in jobs.iter() {
            let mut rules = Rules::of_stored(job, zones);
            rules.triggers.iter_mut().for_each(|rule| rule.attach(&self.calendars));
            self.for_job(id, |engine| engine.install_job(id, rules));
        }
        for worker in self.state.workers.keys().copied().collect::<Vec<_>>() {
            self.grant_lease(worker);
        }
        let runs = self.state.runs.clone();
        for (id, run) in runs.iter() {
            self.index_run(id, run);
            if run.running_count() > 0 {
                turns::count_running_run(&mut self.turns, &run.origin.job, 1);
            }
            if !self.is_suspect(id) {
                let parts = run.running().map(|running| running.attempt.part(id));
                self.for_run(id, |engine| parts.for_each(|part| engine.track_attempt(part)));
            }
        }
        for job in self.turns.keys().cloned().collect::<Vec<_>>() {
            self.settle_turn(&job);
        }
        for (id, run) in runs.iter() {
            self.for_run(id, |engine| engine.offer_run(id, run));
        }
        // A fixed delay's run may have ended while its definition could not be read.
        for (id, job) in jobs.iter() {
            let idle = (0..job.triggers.len()).filter(|&index| job.triggers[index].next.is_none());
            for index in idle {
                if self.rules[id].fault().is_none() {
                    self.for_job(id, |engine| engine.restart_fixed_delay(id, index, false));
                }
            }
        }
    }

    /// Sets the time for the calls that follow.
    pub fn advance(&mut self, now: Now) {
        let before = std::mem::replace(&mut self.now, now);
        self.allow_for_stall(now.steady - before.steady - IDLE_TICK);
        self.allow_for_step((now.wall - before.wall) - (now.steady - before.steady));
    }

    /// Gives no lower fence, in place of the wall clock's microseconds at the load. The nodes of a
    /// cluster need one clock for this.
    pub fn set_fence_floor(&mut self, fence: u64) {
        self.fence_floor = fence;
    }

    /// While there is a reason, calls that add jobs or runs are refused with it. All else goes on.
    pub fn set_store_shortage(&mut self, reason: Option<String>) {
        self.store_shortage = reason;
    }

    /// Makes a call for the token named `caller`. The events that it causes record that name, and a
    /// worker that it introduces belongs to it.
    pub fn on_behalf_of<T>(
        &mut self,
        caller: Option<Name>,
        call: impl FnOnce(&mut Self) -> T,
    ) -> T {
        self.caller = caller;
        let result = call(self);
        self.caller = None;
        result
    }

    /// Does what is due: leases, timeouts, slots, and giving runs to workers.
    pub fn tick(&mut self) {
        self.tend_leases();
        self.stop_timed_out_attempts();
        self.end_restore_wait_if_due();
        self.reach_due_slots();
        self.dispatch();
        self.forget_old_requests();
    }

    /// How long after the present time the next tick is due. A driver that comes much later than
    /// this is taken to have stalled, and its workers are not blamed for their silence.
    pub fn next_tick(&self) -> Duration {
        let steady = [
            self.lease_timers.first().map(|timer| timer.0),
            self.timeouts.first().map(|timer| timer.0),
            self.restore_wait.as_ref().map(|wait| wait.ends),
        ];
        let waits = steady.into_iter().flatten().map(|due| due - self.now.steady);
        to_duration(
            waits.chain(self.next_due().map(|due| due - self.now.wall)).fold(
                if self.leases.is_empty() { UNATTENDED_TICK } else { IDLE_TICK },
                Micros::min,
            ),
        )
    }

    /// The wall time before which no slot comes and no run starts, unless something else happens.
    pub fn next_due(&self) -> Option<Micros> {
        let starts = [
            self.dispatcher.next_due(),
            self.keys.has_work().then_some(0),
            self.queue_timers.first().map(|timer| timer.0),
        ];
        let starts = starts.into_iter().flatten().filter(|_| self.namespace_pause().is_none());
        starts.chain(self.slots.first().map(|slot| slot.0)).min()
    }

    /// What has been decided since the last call to this.
    pub fn take_output(&mut self) -> Output {
        std::mem::take(&mut self.output)
    }

    /// Takes back the events of an earlier output once they are stored. Freeing them on the thread
    /// that made them, and using their buffer again, is much cheaper than the alternative.
    pub fn recycle(&mut self, mut events: Vec<Event>) {
        events.clear();
        if self.output.events.is_empty() && events.capacity() > self.output.events.capacity() {
            self.output.events = events;
        }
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
        let event =
            Event { time: self.now.wall, change: Some(change), caller: self.caller.clone() };
        self.state.apply(&event).expect("the engine decides only what fits its state");
        self.output.events.push(event);
    }

    fn check_room(&self) -> Result<(), Refusal> {
        if let Some(reason) = &self.store_shortage {
            return Err(Refusal::Full(reason.clone()));
        }
        self.check_budget()
    }
}
