//! Makes decisions durable and only then lets anyone learn of them.

use std::{sync::mpsc, time::Duration};

use belfry_journal::{JournalError, Position};
use tokio::sync::watch;

use super::{Tenure, clock::Clock, handoff::Handoff, housekeeper::Checkpoint};

/// How often the journal gets a turn when nothing happens, so that its history still ages.
const IDLE_TURN: Duration = Duration::from_millis(500);

pub(super) fn run(
    tenure: &Tenure,
    handoff: &Handoff,
    head: watch::Sender<Position>,
    to_housekeeper: mpsc::Sender<Checkpoint>,
    clock: &Clock,
) -> Result<(), JournalError> {
    let mut spent = Vec::new();
    while let Some(decided) = handoff.take(spent, IDLE_TURN) {
        tenure.journal().append(&decided.events, decided.chunks, clock.running_for())?;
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
        spent = decided.events;
    }
    Ok(())
}
