//! Makes decisions durable and only then lets anyone learn of them.

use std::{sync::mpsc, time::Duration};

use belfry_engine::Event;
use belfry_journal::{JournalError, Position};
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

pub(super) fn run(
    tenure: &Tenure,
    handoff: &Handoff,
    head: watch::Sender<Position>,
    to_housekeeper: mpsc::Sender<Checkpoint>,
    mut room: RoomWatch,
    clock: &Clock,
) -> Result<(), JournalError> {
    let mut spent = Vec::new();
    while let Some(decided) = handoff.take(spent, IDLE_TURN) {
        spent = commit(tenure, decided, &head, &to_housekeeper, clock.running_for())?;
        room.look(tenure);
    }
    Ok(())
}

/// One commit, and the release of all that waited for it. Returns the events that it stored.
pub(super) fn commit(
    tenure: &Tenure,
    decided: Decided,
    head: &watch::Sender<Position>,
    to_housekeeper: &mpsc::Sender<Checkpoint>,
    running_for: Duration,
) -> Result<Vec<Event>, JournalError> {
    tenure.journal().append(&decided.events, decided.chunks, running_for)?;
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
