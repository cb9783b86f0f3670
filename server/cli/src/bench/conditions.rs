//! What can be varied in any workload, and the runs and jobs that follow from it.

use std::sync::LazyLock;

use belfry_client::{Job, NewRun, Payload, limits};
use clap::value_parser;
use serde_json::{Value, json};

pub const HANDLER: &str = "noop";
/// So high that a key is counted and never waited for.
const KEY_LIMIT: u32 = 10_000;

static NOISE: LazyLock<String> = LazyLock::new(|| {
    let mut random = fastrand::Rng::with_seed(0);
    (0..2 * limits::MAX_PAYLOAD_BYTES).map(|_| random.alphanumeric()).collect()
});

#[derive(Clone, clap::Args)]
#[command(next_help_heading = "Conditions")]
pub struct Conditions {
    /// The workers' slots in all
    #[arg(long, default_value_t = 2000, value_parser = value_parser!(u32).range(1..=limits::MAX_SLOTS.into()))]
    pub slots: u32,
    /// Workers, each with a connection and a share of the slots
    #[arg(long, default_value_t = 1, value_parser = value_parser!(u32).range(1..=limits::MAX_WORKERS as i64))]
    pub workers: u32,
    /// The size of each payload
    #[arg(long, default_value_t = 0, value_parser = value_parser!(u32).range(..=limits::MAX_PAYLOAD_BYTES as i64))]
    pub payload_bytes: u32,
    /// Spread the work over this many handlers, queues and concurrency keys
    #[arg(long, default_value_t = 0, value_parser = value_parser!(u32).range(..=10_000))]
    pub names: u32,
    /// Lines that each run writes to its log
    #[arg(long, default_value_t = 0, value_parser = value_parser!(u32).range(..=10_000))]
    pub log_lines: u32,
    /// Streams that follow all events. If there are several, one of them stops reading
    #[arg(long, default_value_t = 0, value_parser = value_parser!(u32).range(..=1000))]
    pub readers: u32,
    /// First add this many runs that cannot start: a third each for a key, a queue's limit and a missing handler
    #[arg(long, default_value_t = 0, value_parser = value_parser!(u32).range(..=10_000_000))]
    pub blocked: u32,
    /// Use TLS and a token
    #[arg(long)]
    pub secure: bool,
    /// Keep the data in this database, in a new schema that is dropped afterwards. BELFRY_POSTGRES is not read
    #[arg(long, value_name = "URL")]
    pub postgres: Option<String>,
    /// Options for `belfry serve`
    #[arg(last = true, value_name = "SERVE OPTIONS")]
    pub serve: Vec<String>,
}

impl Conditions {
    pub fn handlers(&self) -> impl Iterator<Item = String> {
        (0..self.names).map(name).chain([HANDLER.into()])
    }

    /// The run with this number, due now.
    pub fn run(&self, number: u32) -> NewRun {
        let run = match number.checked_rem(self.names).map(name) {
            Some(name) => NewRun::new(&name).queue(&name).concurrency(name, KEY_LIMIT),
            None => NewRun::new(HANDLER),
        };
        self.payload(number).into_iter().fold(run, NewRun::payload)
    }

    /// The job with this number, with no trigger yet.
    pub fn job(&self, number: u32) -> Job {
        let job = match number.checked_rem(self.names).map(name) {
            Some(name) => {
                Job::new(job_name(number), &name).queue(&name).concurrency(name, KEY_LIMIT)
            }
            None => Job::new(job_name(number), HANDLER),
        };
        self.payload(number).into_iter().fold(job, Job::payload)
    }

    /// A JSON string that differs from its neighbours', and does not compress.
    fn payload(&self, number: u32) -> Option<Payload> {
        let length = (self.payload_bytes as usize).checked_sub(1)?.saturating_sub(1);
        let start = number as usize * (length + 1) % limits::MAX_PAYLOAD_BYTES;
        Some(Payload::text(["\"", &NOISE[start..start + length], "\""].concat()))
    }

    /// How many runs go in a batch: 1,000, or as many as fit in half a request.
    pub fn batch(&self) -> u32 {
        (limits::MAX_REQUEST_BYTES as u32 / 2 / self.payload_bytes.max(1)).clamp(1, 1000)
    }

    pub fn to_json(&self) -> Value {
        let Self {
            slots,
            workers,
            payload_bytes,
            names,
            log_lines,
            readers,
            blocked,
            secure,
            postgres,
            serve,
        } = self;
        json!({
            "slots": slots, "workers": workers, "payload_bytes": payload_bytes, "names": names,
            "log_lines": log_lines, "readers": readers, "blocked": blocked, "secure": secure,
            "postgres": postgres.is_some(), "serve": serve,
        })
    }
}

pub fn job_name(number: u32) -> String {
    format!("t{number}")
}

fn name(number: u32) -> String {
    format!("n{number}")
}
