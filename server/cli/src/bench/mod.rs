//! `belfry bench`: workloads through the public client, against a server process of its own on
//! default settings.

mod blocked;
mod burst;
mod rig;
mod server;
mod steady;

use clap::ValueEnum;
use serde_json::json;

use self::rig::Rig;
use crate::text;

#[derive(clap::Args)]
pub struct Args {
    workload: Workload,
    /// Runs in a burst
    #[arg(long, default_value_t = 100_000, value_parser = clap::value_parser!(u32).range(1..=10_000_000))]
    n: u32,
    /// Triggers in steady, each firing once a second
    #[arg(long, default_value_t = 1000, value_parser = clap::value_parser!(u32).range(1..=steady::MAX_TRIGGERS))]
    k: u32,
    /// In steady, double K until a run fails
    #[arg(long)]
    ladder: bool,
    /// Length of steady's window
    #[arg(long, default_value_t = 15, value_parser = clap::value_parser!(u32).range(1..=3600))]
    seconds: u32,
    /// How many results to take, each on a fresh server
    #[arg(long, default_value_t = 1, value_parser = clap::value_parser!(u32).range(1..=100))]
    repeat: u32,
    /// First add this many runs that cannot start: a third each for a key, a queue's limit and a missing handler
    #[arg(long, default_value_t = 0, value_parser = clap::value_parser!(u32).range(..=10_000_000))]
    blocked: u32,
    /// The worker's slots
    #[arg(long, default_value_t = 2000)]
    slots: u32,
}

#[derive(Clone, Copy, ValueEnum)]
enum Workload {
    /// N runs fall due at one instant: the rate until the last result is on disk
    Burst,
    /// K recurring triggers: how late their handlers start
    Steady,
}

pub async fn run(args: Args) -> anyhow::Result<()> {
    for _ in 0..args.repeat {
        let mut k = args.k;
        loop {
            let rig = Rig::start(args.slots).await?;
            blocked::add(&rig, args.blocked).await?;
            let mut result = match args.workload {
                Workload::Burst => burst::measure(&rig, args.n).await?,
                Workload::Steady => steady::measure(&rig, k, args.seconds).await?,
            };
            rig.stop().await?;
            result["peer"] = json!("belfry");
            result["settings"] = json!({ "slots": args.slots, "blocked": args.blocked });
            text::print(&result.to_string())?;
            k *= 2;
            if !args.ladder || result["pass"] != true || i64::from(k) > steady::MAX_TRIGGERS {
                break;
            }
        }
    }
    Ok(())
}
