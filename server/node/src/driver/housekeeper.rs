//! Checkpoints and retention, beside the hot path.

use std::{
    cell::Cell,
    sync::{
        atomic::{AtomicBool, Ordering},
        mpsc::{Receiver, RecvTimeoutError},
    },
    thread,
    time::{Duration, Instant},
};

use belfry_engine::Snapshot;
use belfry_journal::{JournalError, Position};
use tokio_util::sync::CancellationToken;

use super::{Tenure, clock::Clock};

const ROUND: Duration = Duration::from_millis(200);
/// While the log is not growing, only age can call for work.
const QUIET_ROUND: Duration = Duration::from_secs(1);
/// A checkpoint up to this size is written however little room there is, so that trimming goes on.
const SMALL_CHECKPOINT_BYTES: usize = 1024 * 1024;
/// How long to wait after a checkpoint that did not fit.
const NO_ROOM_PAUSE: Duration = Duration::from_secs(30);
/// Beside a growing log, a checkpoint pauses this many times as long as each slice took, so that
/// firing never has to do without a whole core.
const PAUSE_FACTOR: u32 = 3;
const MAX_PAUSE: Duration = Duration::from_millis(10);
/// After a checkpoint, the next waits this many times as long as that took. A busy log would
/// otherwise call for one after another.
const REST_FACTOR: u32 = 2;
/// A checkpoint may have taken long only because the process or the disk stood still.
const MAX_REST: Duration = Duration::from_secs(60);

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
        tenure: &Tenure,
        checkpoints: Receiver<Checkpoint>,
        stop: &CancellationToken,
        clock: &Clock,
    ) -> Result<(), JournalError> {
        let journal = tenure.journal();
        let last_slice = Cell::new((Instant::now(), journal.head()));
        // A checkpoint can always wait, so it must neither hold up an exit nor fill the disk.
        let may_go_on = |stored_bytes| {
            let (began, head) = last_slice.get();
            if stored_bytes > 0 && journal.head() > head && journal.shortage().is_none() {
                thread::sleep(MAX_PAUSE.min(PAUSE_FACTOR * began.elapsed()));
            }
            last_slice.set((Instant::now(), journal.head()));
            let has_room = stored_bytes < SMALL_CHECKPOINT_BYTES
                || !journal.shortage().is_some_and(|shortage| shortage.is_critical);
            has_room && !stop.is_cancelled()
        };
        let (mut has_asked, mut may_ask_at) = (false, Instant::now());
        let (mut head, mut rested_at) = (journal.head(), Instant::now());
        loop {
            let has_trimmed = journal.trim(clock.running_for())?;
            if !has_asked
                && may_ask_at <= Instant::now()
                && (rested_at <= Instant::now() || journal.shortage().is_some())
                && journal.wants_checkpoint(clock.running_for())
            {
                has_asked = true;
                self.wants_snapshot.store(true, Ordering::Relaxed);
                tenure.wake();
            }
            let is_quiet = std::mem::replace(&mut head, journal.head()) == head;
            let round = if is_quiet { journal.quiet_time(QUIET_ROUND) } else { ROUND };
            match checkpoints.recv_timeout(if has_trimmed { Duration::ZERO } else { round }) {
                Ok((position, snapshot)) => {
                    let began = Instant::now();
                    let is_whole =
                        journal.write_checkpoint_while(position, &snapshot, may_go_on)?;
                    rested_at = Instant::now() + MAX_REST.min(REST_FACTOR * began.elapsed());
                    if !is_whole && !stop.is_cancelled() {
                        journal.discard_other_checkpoints()?;
                        may_ask_at = Instant::now() + NO_ROOM_PAUSE;
                    }
                    has_asked = false;
                }
                Err(RecvTimeoutError::Timeout) => {}
                Err(RecvTimeoutError::Disconnected) => return Ok(()),
            }
        }
    }
}
