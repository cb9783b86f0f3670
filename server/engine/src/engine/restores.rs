//! Going on from a backup, while the workers of the server that it came from may still be running.

use std::{collections::BTreeSet, time::Duration};

use belfry_proto::limits;

use super::Engine;
use crate::{
    Micros, Name, Now, RunId, State,
    event::{Change, GroupPauseSet, Restored},
    record::Run,
    time::{micros, to_duration},
};

/// The time after a restore in which no exclusive run starts. Each load begins it afresh.
#[derive(Debug)]
pub(super) struct RestoreWait {
    /// On the steady clock.
    pub ends: Micros,
    /// Those that have come up for dispatch.
    pub runs: BTreeSet<RunId>,
}

impl RestoreWait {
    pub fn at_load(state: &State, now: Now) -> Option<Self> {
        let wait = state.counters.restore_wait;
        (wait > 0).then(|| Self { ends: now.steady.saturating_add(wait), runs: BTreeSet::new() })
    }
}

impl Engine {
    /// Records that the state is from a backup that was begun at `backup_time`, and returns how
    /// long exclusive runs will wait: `wait`, or else the longest lease that a worker has had.
    pub fn note_restore(&mut self, backup_time: Micros, wait: Option<Duration>) -> Duration {
        self.go_on_from(backup_time, wait, false)
    }

    /// Records that the store has lost its latest commits. Exclusive runs wait, as after a restore.
    pub fn note_loss(&mut self) {
        self.go_on_from(self.now.wall, None, true);
    }

    fn go_on_from(
        &mut self,
        backup_time: Micros,
        wait: Option<Duration>,
        is_loss: bool,
    ) -> Duration {
        let counters = self.state.counters;
        let wait = wait.map_or(counters.longest_lease.max(micros(limits::DEFAULT_LEASE)), micros);
        // The old server went on from this fence, at less than one a microsecond. A load lifts the
        // fence to the clock, which is not enough if a wrong clock has left it ahead.
        let elapsed = self.now.wall.saturating_sub(backup_time).max(0).unsigned_abs();
        let fence = counters.fence.saturating_add(elapsed);
        self.emit(Change::Restored(Restored { backup_time, fence, wait, is_loss }));
        self.restore_wait = RestoreWait::at_load(&self.state, self.now);
        to_duration(wait)
    }

    /// Lets no run start until the namespace is resumed. Unlike an ordinary pause this leaves the
    /// triggers alone, so that it skips no run and no slot.
    pub fn pause_after_restore(&mut self) {
        if self.namespace_pause().is_none() {
            let (group, pause) = (Name::default(), Some("restored from a backup".into()));
            self.emit(Change::GroupPauseSet(GroupPauseSet { group, pause }));
        }
    }

    pub(super) fn waits_after_restore(&self, run: &Run) -> bool {
        self.restore_wait.is_some() && self.needs_exclusion(run)
    }

    pub(super) fn end_restore_wait_if_due(&mut self) {
        if let Some(wait) = self.restore_wait.take_if(|wait| wait.ends <= self.now.steady) {
            self.emit(Change::RestoreWaitEnded(()));
            wait.runs.into_iter().for_each(|run| self.offer_run_by_id(run));
        }
    }
}
