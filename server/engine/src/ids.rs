//! Ids as the engine counts them, and as users see them.

/// Counts jobs. A job that is deleted and declared again gets a new one.
pub type JobId = u64;
/// Counts runs, in the order of their creation.
pub type RunId = u64;
/// Counts workers.
pub type WorkerId = u64;
/// Counts the payloads and logs that are stored beside the event log.
pub type BlobId = u64;
/// Tells one `Work` stream from another. The driver chooses these.
pub type SessionId = u64;

/// One attempt. It names its worker so that a resent result can be told from a stale one with no
/// record of finished attempts: under a lease that still holds, an attempt ends only by its result.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct AttemptId {
    /// The run.
    pub run: RunId,
    /// Which of the run's attempts, over all its shards, from 1.
    pub serial: u32,
    /// The worker that it was given to.
    pub worker: WorkerId,
}

/// What the dispatcher gives out: one shard of a run, or all of a run that has none.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct Part {
    pub run: RunId,
    pub shard: u32,
}

/// Writes and reads ids. Each starts with the store's own tag, so that an id or a cursor from
/// another store is never mistaken for one of this store's.
#[derive(Clone, Debug)]
pub struct Ids {
    prefix: String,
    /// For each store that this one was restored from, oldest first: its last run, and its prefix.
    earlier: Vec<(RunId, String)>,
}

impl Ids {
    /// The ids of the store with this tag.
    pub fn new(store_tag: u32) -> Self {
        Self { prefix: format!("{store_tag:08x}-"), earlier: Vec::new() }
    }

    /// The ids of a store that goes on from this one's backup. The runs up to `last_run` keep
    /// theirs, since users have stored them and handlers use them as idempotency keys.
    #[must_use]
    pub fn restored(mut self, last_run: RunId, store_tag: u32) -> Self {
        self.earlier.push((last_run, self.prefix));
        Self { earlier: self.earlier, ..Self::new(store_tag) }
    }

    /// For example `5e1f09ab-17`.
    pub fn run(&self, run: RunId) -> String {
        write(self.prefix_of(run), "", &[run])
    }

    /// The run that `text` names, if it is one of this store's.
    pub fn parse_run(&self, text: &str) -> Option<RunId> {
        let run = text.split_once('-')?.1.parse().ok()?;
        text.starts_with(self.prefix_of(run)).then_some(run)
    }

    fn prefix_of(&self, run: RunId) -> &str {
        let earlier = self.earlier.iter().find(|(last_run, _)| run <= *last_run);
        earlier.map_or(&self.prefix, |(_, prefix)| prefix)
    }

    /// For example `5e1f09ab-17.1.3`.
    pub fn attempt(&self, attempt: AttemptId) -> String {
        write(&self.prefix, "", &[attempt.run, attempt.serial.into(), attempt.worker])
    }

    /// The attempt that `text` names, if it is one of this store's.
    pub fn parse_attempt(&self, text: &str) -> Option<AttemptId> {
        let [run, serial, worker] = self.read("", text)?;
        Some(AttemptId { run, serial: serial.try_into().ok()?, worker })
    }

    pub(crate) fn worker(&self, worker: WorkerId) -> String {
        write(&self.prefix, "w", &[worker])
    }

    pub(crate) fn parse_worker(&self, text: &str) -> Option<WorkerId> {
        self.read("w", text).map(|[worker]| worker)
    }

    /// The place in the log that has `position` events before it.
    pub fn cursor(&self, position: u64) -> String {
        write(&self.prefix, "e", &[position])
    }

    /// The position that `text` names, if it is one of this store's cursors.
    pub fn parse_cursor(&self, text: &str) -> Option<u64> {
        self.read("e", text).map(|[position]| position)
    }

    /// The place in a run's log that has `chunks` chunks before it.
    pub fn log_cursor(&self, log: BlobId, chunks: u32) -> String {
        write(&self.prefix, "l", &[log, chunks.into()])
    }

    /// The log and the place in it that `text` names.
    pub fn parse_log_cursor(&self, text: &str) -> Option<(BlobId, u32)> {
        let [log, chunks] = self.read("l", text)?;
        Some((log, chunks.try_into().ok()?))
    }

    /// Whether `text` is a cursor of any store.
    pub fn is_cursor(text: &str) -> bool {
        let tag = text.split_once('-').and_then(|(tag, _)| u32::from_str_radix(tag, 16).ok());
        tag.is_some_and(|tag| Self::new(tag).parse_cursor(text).is_some())
    }

    fn read<const N: usize>(&self, kind: &str, text: &str) -> Option<[u64; N]> {
        let mut parts = text.strip_prefix(&self.prefix)?.strip_prefix(kind)?.split('.');
        let mut numbers = [0; N];
        for number in &mut numbers {
            *number = parts.next()?.parse().ok()?;
        }
        parts.next().is_none().then_some(numbers)
    }
}

fn write(prefix: &str, kind: &str, numbers: &[u64]) -> String {
    let mut text = String::with_capacity(32);
    text.push_str(prefix);
    text.push_str(kind);
    for (index, &number) in numbers.iter().enumerate() {
        if index > 0 {
            text.push('.');
        }
        text.push_str(itoa::Buffer::new().format(number));
    }
    text
}
