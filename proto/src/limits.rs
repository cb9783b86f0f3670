//! The limits and defaults that are part of the API.
//!
//! The table in `docs/limits.md` is made from this file, with a heading for each plain comment and
//! a row for each public constant. To rewrite it: `BELFRY_RECORD=1 cargo test -p belfry-proto`.

use std::time::Duration;

const KIB: usize = 1024;
const MIB: usize = 1024 * KIB;

// Names and contents

/// The longest name of a job, trigger, handler, queue, calendar or worker, and the longest key,
/// label or request id.
pub const MAX_NAME_BYTES: usize = 255;
/// The longest description of a job or a calendar.
pub const MAX_DESCRIPTION_BYTES: usize = 4 * KIB;
/// The longest note on a pause.
pub const MAX_NOTE_BYTES: usize = KIB;
/// The largest payload, job data or output, and the most payload in all of a job's triggers. A
/// larger one in a result fails the attempt.
pub const MAX_PAYLOAD_BYTES: usize = MIB;
/// The most labels on a worker, or asked for by a job.
pub const MAX_LABELS: usize = 32;
/// The longest duration.
pub const MAX_DURATION: Duration = Duration::from_secs(100 * 365 * 24 * 3600);

// Jobs and triggers

/// The most triggers in a job.
pub const MAX_TRIGGERS: usize = 100;
/// The longest cron expression.
pub const MAX_CRON_BYTES: usize = KIB;
/// The shortest interval, fixed delay or period of a rate limit.
pub const MIN_PERIOD: Duration = Duration::from_millis(10);
/// How late a slot may be reached before it counts as missed, unless its trigger says otherwise.
pub const MISFIRE_THRESHOLD: Duration = Duration::from_secs(5);
/// The shortest misfire threshold.
pub const MIN_MISFIRE_THRESHOLD: Duration = Duration::from_millis(100);
/// The highest sum of a job's counts, over its triggers other than intervals and fixed delays.
pub const MAX_UNEVEN_COUNT: u32 = 100_000;
/// How many of a job's runs may wait, unless the job says otherwise. Past it, slots are skipped
/// and requests are `RESOURCE_EXHAUSTED`.
pub const DEFAULT_MAX_WAITING: u32 = 1_000;
/// The most waiting runs that a job may ask for.
pub const MAX_MAX_WAITING: u32 = 100_000;
/// The most shards that a job may ask for, and the most attempts that are shown for a run.
pub const MAX_SHARDS: u32 = 1_000;
/// The most jobs in `on_success`, and in `on_failure`.
pub const MAX_CHILDREN: usize = 100;

// Attempts

/// The shortest timeout.
pub const MIN_TIMEOUT: Duration = Duration::from_millis(1);
/// The most attempts that a retry policy may ask for.
pub const MAX_ATTEMPTS: u32 = 10_000;
/// The delay before the first retry, unless the policy says otherwise.
pub const DEFAULT_RETRY_DELAY: Duration = Duration::from_secs(1);
/// The longest delay before a retry, unless the policy says otherwise.
pub const DEFAULT_MAX_RETRY_DELAY: Duration = Duration::from_secs(3600);
/// The highest multiplier in a retry policy.
pub const MAX_RETRY_MULTIPLIER: u32 = 100;
/// How often a run starts again after its worker is lost. The next loss fails it.
pub const MAX_LOST_RETRIES: u32 = 3;
/// How many of a run's ended attempts are kept, beside one for each shard.
pub const MAX_KEPT_ATTEMPTS: usize = 20;
/// How much of a result's error is kept.
pub const MAX_ERROR_BYTES: usize = 4 * KIB;
/// How much of each ended attempt's error is kept.
pub const MAX_ATTEMPT_ERROR_BYTES: usize = 512;
/// How much of a run's log is kept.
pub const MAX_LOG_BYTES: usize = MIB;
/// How much of one log line is kept.
pub const MAX_LOG_LINE_BYTES: usize = 16 * KIB;
/// How much of a progress message is kept.
pub const MAX_PROGRESS_MESSAGE_BYTES: usize = 255;

// Calendars and queues

/// The most calendars. One more is `RESOURCE_EXHAUSTED`.
pub const MAX_CALENDARS: usize = 10_000;
/// The most calendars on one trigger.
pub const MAX_TRIGGER_CALENDARS: usize = 20;
/// The most entries in each of a calendar's lists.
pub const MAX_CALENDAR_DAYS: usize = 10_000;
/// The most queues that have limits or a pause. One more is `RESOURCE_EXHAUSTED`.
pub const MAX_CONFIGURED_QUEUES: usize = 100_000;
/// The most starts in a rate limit's period.
pub const MAX_RATE_STARTS: u32 = 100_000;

// Namespaces and tokens

/// The most namespaces, `default` among them.
pub const MAX_NAMESPACES: usize = 1_024;
/// The most tokens.
pub const MAX_TOKENS: usize = 10_000;
/// The most tokens that name one namespace.
pub const MAX_NAMESPACE_TOKENS: usize = 1_000;
/// The longest name of a namespace or a token.
pub const MAX_ACCESS_NAME_BYTES: usize = 63;
/// The most namespaces that a token may name.
pub const MAX_TOKEN_NAMESPACES: usize = 100;
/// The most secrets that a token may have while it is being rotated.
pub const MAX_TOKEN_SECRETS: usize = 10;
/// The shortest secret that an operator may choose.
pub const MIN_SECRET_BYTES: usize = 16;
/// The longest secret.
pub const MAX_SECRET_BYTES: usize = KIB;
/// How many changes to namespaces and tokens are kept, with who made them.
pub const MAX_KEPT_CHANGES: usize = 1_000;
/// How long a backup may go unread before the server ends it.
pub const MAX_BACKUP_STALL: Duration = Duration::from_secs(60);

// Workers

/// The most workers that may hold a lease at once. One more is `RESOURCE_EXHAUSTED`.
pub const MAX_WORKERS: usize = 10_000;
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
/// The most handlers, and queues, that `ListWorkers` shows for a worker.
pub const MAX_SHOWN_NAMES: usize = 1_000;

// Calls

/// The largest message that the server reads.
pub const MAX_REQUEST_BYTES: usize = 32 * MIB;
/// The most that a message's lists may take once decoded, at 32 bytes for each field that each
/// entry could have. Within the other limits, only half a million log lines come near it.
pub const MAX_DECODED_LIST_BYTES: usize = 32 * MIB;
/// How long a request, a worker's hello, or the rest of a message that has begun may take to
/// arrive. After that it is `DEADLINE_EXCEEDED`.
pub const MAX_ARRIVAL_TIME: Duration = Duration::from_secs(60);
/// The most runs in an `Enqueue` or a `Backfill`, and the most results or updates in a worker's message.
pub const MAX_BATCH_ITEMS: usize = 10_000;
/// How long a request id is remembered.
pub const REQUEST_ID_LIFETIME: Duration = Duration::from_secs(600);
/// The size of a page when none is asked for.
pub const DEFAULT_PAGE_SIZE: usize = 100;
/// The largest page, and the most times in a preview. A request for a larger page gets this.
pub const MAX_PAGE_SIZE: usize = 1_000;
/// The number of times in a preview when none is asked for.
pub const DEFAULT_PREVIEW_COUNT: usize = 5;
/// A page or batch from the server takes no more items once it is this large, so that no message
/// is over gRPC's usual 4 MiB.
pub const RESPONSE_FULL_BYTES: usize = 768 * KIB;

// The whole server

/// The most connections, or fewer if the system allows the server fewer open files. One more is
/// closed at once.
pub const MAX_CONNECTIONS: usize = 20_000;
/// The most submits in flight, and the most other calls. One more is shed.
pub const MAX_CALLS: usize = 20_000;
/// The most open `WaitRun`, `StreamEvents` and `StreamRunLog` calls. One more is shed.
pub const MAX_WATCHES: usize = 10_000;
/// The most open `Work` streams. One more is shed.
pub const MAX_WORK_STREAMS: usize = 15_000;
/// The most open health checks and reflection streams. One more is shed.
pub const MAX_PROBES: usize = 1_000;
/// How many submits, and how many other calls, a namespace lets wait for as long as it takes.
pub const PATIENT_CALLS: usize = 256;
/// How long a call beyond those may wait for its turn before it is shed. From then until the crowd
/// has thinned, such calls are shed at once.
pub const MAX_WAIT_FOR_TURN: Duration = Duration::from_millis(250);
/// The memory budget, unless it is set or the machine or container is small.
pub const DEFAULT_MEMORY_BUDGET_BYTES: u64 = 4 * 1024 * 1024 * 1024;
/// How many times the memory budget the payloads of unfinished runs may take on disk.
pub const DISK_PER_MEMORY: u64 = 4;

// Job files and commands

/// The largest job file.
pub const MAX_JOB_FILE_BYTES: usize = 8 * MIB;
/// The most keys and values in a job file, with its aliases written out.
pub const MAX_JOB_FILE_VALUES: usize = 1_000_000;
/// The largest that a job file may grow with its aliases, and its file-wide keys, written out.
pub const MAX_EXPANDED_JOB_FILE_BYTES: usize = 128 * MIB;
/// The longest command or variable in a job file, which is just under the most that Linux allows.
pub const MAX_ARGUMENT_BYTES: usize = 127 * KIB;
/// The largest payload or data that a command also gets in a variable.
pub const MAX_VARIABLE_BYTES: usize = 64 * KIB;
/// How much of the end of a failed command's standard error becomes its error.
pub const COMMAND_ERROR_BYTES: usize = 2 * KIB;

// A batch that is nearly full, plus a firing with a payload, data and a parent's output, must fit
// in the 4 MiB that gRPC clients accept by default.
const _: () = assert!(RESPONSE_FULL_BYTES + 3 * MAX_PAYLOAD_BYTES + 64 * KIB < 4 * MIB);
// A worker that reconnects has two streams for a moment, each on its own connection.
const _: () = assert!(MAX_WORKERS < MAX_WORK_STREAMS && MAX_WORK_STREAMS < MAX_CONNECTIONS);
