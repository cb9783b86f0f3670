//! The features and faults that a seed may turn on.
//!
//! Each seed takes a random subset. With all of them on, some would hide others: a run that is soon
//! cancelled never gets to be held.

use std::collections::BTreeSet;

macro_rules! kinds {
    ($(#[$doc:meta])* $name:ident: $($(#[$note:meta])* $kind:ident,)+) => {
        $(#[$doc])*
        #[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
        pub enum $name { $($(#[$note])* $kind,)+ }

        impl $name {
            pub const ALL: &[Self] = &[$(Self::$kind,)+];
        }
    };
}

kinds! {
    /// Something that users do.
    Feature:
    Backfill, Bounds, CalendarIntervals, Calendars, Cancels, Checkpoints, Children, Cron,
    DailyWindows, Data, Deletes, Drains, Enqueue, FixedDelays, Jitter, Keys, Labels, LargePayloads,
    Logs, LongHandlers, MaxWaiting, Misfire, Moves, NextDelay, OnLost, Once, Overlap, Pauses, Priorities, Queues,
    Redeclaring, Releases, Replans, Retries, RetryRun, Routing, RunJob, Shards, ShortRetention,
    Snoozes, StubbornHandlers, Timeouts, UniqueKeys,
}

kinds! {
    /// Something that goes wrong.
    Fault:
    /// The server dies between two of its steps.
    Crash,
    /// It dies at a write to the store, just before or after that lands.
    CrashAtWrite,
    FailedCommit,
    /// A commit lands, and is reported as failed.
    DoubtfulCommit,
    /// A commit is reported as failed, and reaches the store later.
    LateCommit,
    SlowCommit,
    SlowRead,
    ServerFreeze,
    /// Another node loads the namespace, while the old owner goes on as if it had not.
    Takeover,
    ClockStep,
    ClockDrift,
    LostRequest,
    LostReply,
    /// A copy of an answered call arrives long after it.
    RepeatedCall,
    LateMessage,
    /// A worker's stream breaks, and loses what was on its way.
    Reset,
    /// A worker's stream drops everything, one way or both, and nobody is told.
    BlackHole,
    /// For a while nothing passes between a worker and the server, one way or both.
    Partition,
    WorkerFreeze,
    WorkerKill,
    WorkerShutdown,
}

/// One seed's choice.
#[derive(Debug)]
pub struct Swarm {
    pub features: BTreeSet<Feature>,
    pub faults: BTreeSet<Fault>,
}

impl Swarm {
    pub fn new(random: &mut fastrand::Rng) -> Self {
        Self { features: subset(Feature::ALL, random), faults: subset(Fault::ALL, random) }
    }
}

fn subset<T: Copy + Ord>(all: &[T], random: &mut fastrand::Rng) -> BTreeSet<T> {
    let percent = random.u8(20..=90);
    all.iter().copied().filter(|_| random.u8(..100) < percent).collect()
}
