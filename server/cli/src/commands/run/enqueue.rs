//! `belfry run enqueue`

use anyhow::Context;
use belfry_client::{
    Client, Enqueued,
    proto::{self, on_lost::Policy, routing::Strategy},
};
use belfry_proto::{Duration, Timestamp};
use belfry_runner::spelling::{self, api_duration};

use crate::{
    text,
    values::{self, PayloadArgs},
};

#[derive(clap::Args)]
pub struct Args {
    /// The code to run. For a job file's command, its job's full name
    handler: String,
    #[command(flatten)]
    payload: PayloadArgs,
    /// The queue to put it on
    #[arg(long, value_parser = values::name)]
    queue: Option<String>,
    /// Start no sooner than this: a time, or a duration from now
    #[arg(long, value_name = "TIME", value_parser = values::future)]
    at: Option<Timestamp>,
    /// Make no run if an unfinished one has this key, and print that one's id
    #[arg(long, value_name = "KEY", value_parser = values::name)]
    unique_key: Option<String>,
    /// Share a limit with the other runs that have this key
    #[arg(long, value_name = "KEY", value_parser = values::name)]
    concurrency_key: Option<String>,
    /// That limit [default: 1]
    #[arg(long, value_name = "N", requires = "concurrency_key")]
    concurrency_limit: Option<u32>,
    /// Within a queue, higher goes first
    #[arg(long, value_name = "N", default_value_t = 0, allow_negative_numbers = true)]
    priority: i32,
    /// The most attempts, including the first [default: 1]
    #[arg(long, value_name = "N")]
    max_attempts: Option<u32>,
    /// The delay before the second attempt [default: 1s]
    #[arg(long, value_name = "DURATION", value_parser = api_duration, requires = "max_attempts")]
    initial_delay: Option<Duration>,
    /// The longest delay between attempts [default: 1h]
    #[arg(long, value_name = "DURATION", value_parser = api_duration, requires = "max_attempts")]
    max_delay: Option<Duration>,
    /// Each delay is this many times the one before [default: 2]
    #[arg(long, value_name = "X", requires = "max_attempts")]
    multiplier: Option<f64>,
    /// The longest that an attempt may run
    #[arg(long, value_name = "DURATION", value_parser = api_duration)]
    timeout: Option<Duration>,
    /// If its worker is lost: retry, fail or hold [default: retry]
    #[arg(long, value_name = "POLICY", value_parser = |text: &str| spelling::choice(text, Policy::as_str_name))]
    on_lost: Option<Policy>,
    /// Only workers with this label get it. May be repeated
    #[arg(long, value_name = "KEY=VALUE", value_parser = values::label)]
    label: Vec<(String, String)>,
    /// Which worker gets it: least_busy, first_available or sticky [default: least_busy]
    #[arg(long, value_name = "STRATEGY", value_parser = |text: &str| spelling::choice(text, Strategy::as_str_name))]
    routing: Option<Strategy>,
    /// Wait for the run to end, show it, and fail unless it succeeds
    #[arg(long)]
    wait: bool,
}

pub async fn run(args: Args, client: &Client) -> anyhow::Result<()> {
    let Args { initial_delay, max_delay, multiplier, concurrency_limit: limit, .. } = args;
    let retry = |max_attempts| proto::Retry { max_attempts, initial_delay, max_delay, multiplier };
    let run = proto::NewRun {
        handler: args.handler,
        payload: args.payload.get(),
        queue: args.queue.unwrap_or_default(),
        scheduled_time: args.at,
        concurrency: args.concurrency_key.map(|key| proto::Concurrency { key, limit }),
        unique_key: args.unique_key.unwrap_or_default(),
        priority: args.priority,
        retry: args.max_attempts.map(retry),
        timeout: args.timeout,
        on_lost: args.on_lost.unwrap_or_default().into(),
        worker_labels: values::labels(args.label)?,
        routing: args.routing.unwrap_or_default().into(),
    };
    let enqueued = client.enqueue_unique([run]).await?.pop();
    let Enqueued { id, duplicate } = enqueued.context("the server's reply names no run")?;
    if duplicate {
        text::remark("An unfinished run has that unique key, so no other was made.");
    }
    if args.wait { super::wait(client, &id, None).await } else { Ok(text::print(&id)?) }
}
