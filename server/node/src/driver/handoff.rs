//! Where the engine's thread leaves its decisions for the committer. What gathers here during one
//! commit makes up the next: that is the whole of group commit.

use std::time::{Duration, Instant};

use belfry_engine::{Chunk, Event, Outbound, Output, SessionId};
use parking_lot::{Condvar, Mutex};

use super::{housekeeper::Checkpoint, inbox::Answer};

/// The engine waits once this many events are gathered, which bounds memory.
const MAX_GATHERED_EVENTS: usize = 32 * 1024;
/// The engine also waits behind a commit that takes this long. Its pings are stuck there too, and
/// by waiting it sees a stall and does not blame the workers.
const SLOW_COMMIT: Duration = Duration::from_millis(100);
/// Up to this many, waking the committer takes about as long as packing them.
const FEW_EVENTS: usize = 128;
const FEW_CHUNK_BYTES: usize = 64 * 1024;

/// What to store, and what to release once it is stored.
#[derive(Default)]
pub(super) struct Decided {
    pub events: Vec<Event>,
    pub chunks: Vec<Chunk>,
    pub messages: Vec<(SessionId, Outbound)>,
    pub answers: Vec<Answer>,
    pub checkpoint: Option<Checkpoint>,
}

impl Decided {
    pub fn new(output: Output, answers: Vec<Answer>, checkpoint: Option<Checkpoint>) -> Self {
        let Output { events, chunks, messages, .. } = output;
        Self { events, chunks, messages, answers, checkpoint }
    }

    pub fn is_empty(&self) -> bool {
        self.events.is_empty() && !self.tells_anyone() && self.checkpoint.is_none()
    }

    pub fn tells_anyone(&self) -> bool {
        !(self.messages.is_empty() && self.answers.is_empty())
    }

    pub fn is_small(&self) -> bool {
        let chunk_bytes = || self.chunks.iter().map(|chunk| chunk.bytes.len()).sum::<usize>();
        !self.is_empty() && self.events.len() <= FEW_EVENTS && chunk_bytes() <= FEW_CHUNK_BYTES
    }

    pub fn append(&mut self, mut later: Self) {
        if self.is_empty() {
            *self = later;
            return;
        }
        self.events.append(&mut later.events);
        self.chunks.append(&mut later.chunks);
        self.messages.append(&mut later.messages);
        self.answers.append(&mut later.answers);
        self.checkpoint = later.checkpoint.or(self.checkpoint.take());
    }
}

/// Whether the engine must wait, given what has gathered and how long the present commit has taken.
pub(super) fn holds_back_engine(gathered: &Decided, committing_for: Option<Duration>) -> bool {
    committing_for > Some(SLOW_COMMIT) || gathered.events.len() >= MAX_GATHERED_EVENTS
}

#[derive(Default)]
pub(super) struct Handoff {
    shared: Mutex<Shared>,
    given: Condvar,
    taken: Condvar,
}

#[derive(Default)]
struct Shared {
    gathered: Decided,
    /// The last commit's events, on their way back to the engine.
    spent: Vec<Event>,
    commit_began: Option<Instant>,
    closed: bool,
}

impl Handoff {
    /// Adds to the next commit. Returns events that have been stored, or nothing if there will be no more commits.
    pub fn give(&self, decided: Decided) -> Option<Vec<Event>> {
        let mut shared = self.shared.lock();
        if !decided.is_empty() && !shared.closed {
            shared.gathered.append(decided);
            self.given.notify_one();
        }
        self.taken.wait_while(&mut shared, |shared| {
            let committing_for = shared.commit_began.map(|began| began.elapsed());
            !shared.closed && holds_back_engine(&shared.gathered, committing_for)
        });
        (!shared.closed).then(|| std::mem::take(&mut shared.spent))
    }

    /// Whether all that has been given is committed, and more may be.
    pub fn is_idle(&self) -> bool {
        let shared = self.shared.lock();
        !shared.closed && shared.commit_began.is_none() && shared.gathered.is_empty()
    }

    /// Takes all that has gathered, which is nothing if `patience` runs out. None once it is closed
    /// and empty.
    pub fn take(&self, spent: Vec<Event>, patience: Duration) -> Option<Decided> {
        let mut shared = self.shared.lock();
        if shared.spent.is_empty() {
            shared.spent = spent;
        }
        shared.commit_began = None;
        self.taken.notify_one();
        let is_idle = |shared: &mut Shared| !shared.closed && shared.gathered.is_empty();
        self.given.wait_while_for(&mut shared, is_idle, patience);
        if shared.closed && shared.gathered.is_empty() {
            return None;
        }
        shared.commit_began = Some(Instant::now());
        Some(std::mem::take(&mut shared.gathered))
    }

    /// However one of the threads ends, the others must not wait for it.
    pub fn close_on_drop(&self) -> impl Drop {
        struct Closing<'a>(&'a Handoff);
        impl Drop for Closing<'_> {
            fn drop(&mut self) {
                self.0.shared.lock().closed = true;
                self.0.given.notify_all();
                self.0.taken.notify_all();
            }
        }
        Closing(self)
    }
}
