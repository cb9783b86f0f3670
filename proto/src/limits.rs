//! The limits and defaults that are part of the API.

use std::time::Duration;

const KIB: usize = 1024;
const MIB: usize = 1024 * KIB;

/// The longest name of a job, trigger, handler, queue or worker, and the longest request id.
pub const MAX_NAME_BYTES: usize = 255;
/// The longest job description.
pub const MAX_DESCRIPTION_BYTES: usize = 4 * KIB;
/// The largest payload, job data or output.
pub const MAX_PAYLOAD_BYTES: usize = MIB;
/// How much of a result's error is kept.
pub const MAX_ERROR_BYTES: usize = 4 * KIB;
/// The largest message that the server reads.
pub const MAX_REQUEST_BYTES: usize = 32 * MIB;
/// A page or batch from the server takes no more items once it is this large.
pub const RESPONSE_FULL_BYTES: usize = 768 * KIB;

/// The most triggers in a job.
pub const MAX_TRIGGERS: usize = 100;
/// The shortest interval or fixed delay.
pub const MIN_PERIOD: Duration = Duration::from_millis(10);
/// How late a slot may be reached before it counts as missed, unless its trigger says otherwise.
pub const MISFIRE_THRESHOLD: Duration = Duration::from_secs(5);
/// How many of a job's runs may wait, unless the job says otherwise.
pub const DEFAULT_MAX_WAITING: u32 = 1_000;
/// The most waiting runs that a job may ask for.
pub const MAX_MAX_WAITING: u32 = 100_000;
/// How often a run starts again after its worker is lost.
pub const MAX_LOST_RETRIES: u32 = 3;
/// How many of a run's ended attempts are kept, beside one for each shard.
pub const MAX_KEPT_ATTEMPTS: usize = 20;
/// How much of each ended attempt's error is kept.
pub const MAX_ATTEMPT_ERROR_BYTES: usize = 512;
/// The most attempts that a retry policy may ask for.
pub const MAX_ATTEMPTS: u32 = 10_000;
/// The delay before the first retry, unless the policy says otherwise.
pub const DEFAULT_RETRY_DELAY: Duration = Duration::from_secs(1);
/// The longest delay before a retry, unless the policy says otherwise.
pub const DEFAULT_MAX_RETRY_DELAY: Duration = Duration::from_secs(3600);
/// The most shards that a job may ask for, and the most attempts that are shown for a run.
pub const MAX_SHARDS: u32 = 1_000;
/// The most jobs in `on_success`, and in `on_failure`.
pub const MAX_CHILDREN: usize = 100;
/// The most labels on a worker, or asked for by a job.
pub const MAX_LABELS: usize = 32;
/// The shortest misfire threshold.
pub const MIN_MISFIRE_THRESHOLD: Duration = Duration::from_millis(100);
/// The highest sum of a job's counts, over the triggers whose slots have to be visited to be counted.
pub const MAX_UNEVEN_COUNT: u32 = 100_000;
/// The longest note on a pause.
pub const MAX_NOTE_BYTES: usize = KIB;

/// The most calendars.
pub const MAX_CALENDARS: usize = 10_000;
/// The most calendars on one trigger.
pub const MAX_TRIGGER_CALENDARS: usize = 20;
/// The most entries in each of a calendar's lists.
pub const MAX_CALENDAR_DAYS: usize = 10_000;
/// The most queues that have limits or a pause.
pub const MAX_CONFIGURED_QUEUES: usize = 100_000;
/// The most starts in a rate limit's period.
pub const MAX_RATE_STARTS: u32 = 100_000;

/// How much of a run's log is kept.
pub const MAX_LOG_BYTES: usize = MIB;
/// How much of one log line is kept.
pub const MAX_LOG_LINE_BYTES: usize = 16 * KIB;

/// The most runs in an `Enqueue` or a `Backfill`, and the most results or updates in a worker's message.
pub const MAX_BATCH_ITEMS: usize = 10_000;
/// How long a request id is remembered.
pub const REQUEST_ID_LIFETIME: Duration = Duration::from_secs(600);
/// The size of a page when none is asked for.
pub const DEFAULT_PAGE_SIZE: usize = 100;
/// The largest page, and the most times in a preview.
pub const MAX_PAGE_SIZE: usize = 1_000;
/// The number of times in a preview when none is asked for.
pub const DEFAULT_PREVIEW_COUNT: usize = 5;

/// The lease of a worker that asks for none.
pub const DEFAULT_LEASE: Duration = Duration::from_secs(30);
/// The shortest lease.
pub const MIN_LEASE: Duration = Duration::from_secs(1);
/// The longest lease.
pub const MAX_LEASE: Duration = Duration::from_secs(3600);
/// The most slots in a worker.
pub const MAX_SLOTS: u32 = 100_000;
/// The most handlers in a worker.
pub const MAX_HANDLERS: usize = 100_000;
/// The most queues that a worker may name.
pub const MAX_QUEUES: usize = 10_000;
/// The most workers that may hold a lease at once.
pub const MAX_WORKERS: usize = 10_000;

// A batch that is nearly full, plus a firing with a payload, data and a parent's output, must fit
// in the 4 MiB that gRPC clients accept by default.
const _: () = assert!(RESPONSE_FULL_BYTES + 3 * MAX_PAYLOAD_BYTES + 64 * KIB < 4 * MIB);
