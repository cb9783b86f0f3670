//! Checkpoints and retention, beside the hot path.

use std::{
    sync::{
        atomic::{AtomicBool, Ordering},
        mpsc::{Receiver, RecvTimeoutError},
    },
    time::Duration,
};

use belfry_engine::Snapshot;
use belfry_journal::{Journal, JournalError, Position};

use super::clock::Clock;

const ROUND: Duration = Duration::from_millis(200);

/// The state at a position of the log.
pub(super) type Checkpoint = (Position, Snapshot);

#[derive(Default)]
pub(super) struct Housekeeper {
    wants_snapshot: AtomicBool,
}

impl Housekeeper {
    /// Whether the engine's thread should take a snapshot now. True once for each request.
    pub fn take_request(&self) -> bool {
        self.wants_snapshot.swap(false, Ordering::Relaxed)
    }

    /// Works until the committer has gone. Snapshots come by way of the committer, so the log is
    /// durable up to each.
    pub fn run(
        &self,
        journal: &Journal,
        checkpoints: Receiver<Checkpoint>,
        clock: &Clock,
    ) -> Result<(), JournalError> {
        let mut has_asked = false;
        loop {
            let has_trimmed = journal.trim(clock.running_for())?;
            if !has_asked && journal.wants_checkpoint(clock.running_for()) {
                has_asked = true;
                self.wants_snapshot.store(true, Ordering::Relaxed);
            }
            match checkpoints.recv_timeout(if has_trimmed { Duration::ZERO } else { ROUND }) {
                Ok((position, snapshot)) => {
                    journal.write_checkpoint(position, &snapshot)?;
                    has_asked = false;
                }
                Err(RecvTimeoutError::Timeout) => {}
                Err(RecvTimeoutError::Disconnected) => return Ok(()),
            }
        }
    }
}
