//! Makes decisions durable and only then lets anyone learn of them.

use std::{sync::mpsc, time::Duration};

use belfry_engine::Event;
use belfry_journal::{JournalError, Position};
use parking_lot::Mutex;
use tokio::sync::watch;

use super::{
    Tenure,
    clock::Clock,
    handoff::{Decided, Handoff},
    housekeeper::Checkpoint,
    room::RoomWatch,
};

/// How often the journal gets a turn when nothing happens, so that its history still ages.
pub(super) const IDLE_TURN: Duration = Duration::from_millis(500);

/// Has a thread of its own, and also makes the small commits of the engine's thread.
pub(super) struct Committer<'a> {
    tenure: &'a Tenure,
    clock: &'a Clock,
    /// Gone once a commit has failed or the thread has ended, which tells their receivers.
    outlets: Mutex<Option<Outlets>>,
}

pub(super) struct Outlets {
    pub head: watch::Sender<Position>,
    pub to_housekeeper: mpsc::Sender<Checkpoint>,
    pub room: RoomWatch,
}

impl<'a> Committer<'a> {
    pub fn new(tenure: &'a Tenure, clock: &'a Clock, outlets: Outlets) -> Self {
        Self { tenure, clock, outlets: Mutex::new(Some(outlets)) }
    }

    /// Commits what is handed over, until the handoff is closed.
    pub fn run(&self, handoff: &Handoff) -> Result<(), JournalError> {
        let (mut spent, patience) = (Vec::new(), self.tenure.journal().quiet_time(IDLE_TURN));
        while let Some(decided) = handoff.take(spent, patience) {
            spent = self.commit(decided)?;
        }
        Ok(())
    }

    /// After a failure it drops what it is given, and so releases nothing.
    pub fn commit(&self, decided: Decided) -> Result<Vec<Event>, JournalError> {
        let mut slot = self.outlets.lock();
        let Some(mut outlets) = slot.take() else { return Ok(Vec::new()) };
        let Outlets { head, to_housekeeper, room } = &mut outlets;
        let spent = commit(self.tenure, decided, head, to_housekeeper, self.clock.running_for())?;
        room.look(self.tenure);
        *slot = Some(outlets);
        Ok(spent)
    }

    pub fn close(&self) {
        self.outlets.lock().take();
    }
}

/// One commit, and the release of all that waited for it. Returns the events that it stored.
pub(super) fn commit(
    tenure: &Tenure,
    decided: Decided,
    head: &watch::Sender<Position>,
    to_housekeeper: &mpsc::Sender<Checkpoint>,
    running_for: Duration,
) -> Result<Vec<Event>, JournalError> {
    let tells_anyone = decided.tells_anyone();
    tenure.journal().append(&decided.events, decided.chunks, running_for)?;
    if tells_anyone && decided.events.is_empty() {
        // A deposed owner must renew no lease and answer no read.
        tenure.journal().confirm()?;
    }
    tenure.sessions().deliver(decided.messages);
    decided.answers.into_iter().for_each(|answer| answer());
    if !decided.events.is_empty() {
        tenure.watchers().notify(&decided.events);
        head.send_replace(tenure.journal().head());
    }
    if let Some(checkpoint) = decided.checkpoint {
        // If the housekeeper has gone, it has closed the handoff, and its error is reported.
        to_housekeeper.send(checkpoint).ok();
    }
    Ok(decided.events)
}
