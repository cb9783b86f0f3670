//! `belfry bench`: workloads through the public client, against a server process of its own on
//! default settings.

mod blocked;
mod burst;
mod calls;
mod conditions;
mod crew;
mod cron;
mod failover;
mod hold;
mod idle;
mod progress;
mod readers;
mod rig;
mod serial;
mod server;
mod steady;
mod submit;
mod timings;

use clap::{ValueEnum, value_parser};
use serde_json::{Value, json};

use self::{conditions::Conditions, rig::Rig};
use crate::{exit::BadInput, text};

#[derive(clap::Args)]
pub struct Args {
    workload: Workload,
    /// Runs in burst (100,000), serial (10,000), hold, calls and failover (1,000,000); jobs in cron
    /// (1,000,000); namespaces in idle (1,000)
    #[arg(long, value_parser = value_parser!(u32).range(1..=100_000_000))]
    n: Option<u32>,
    /// Triggers in steady, each firing once a second (1,000)
    #[arg(long, value_parser = value_parser!(u32).range(1..=steady::MAX_TRIGGERS))]
    k: Option<u32>,
    /// In steady, double K until a result fails
    #[arg(long)]
    ladder: bool,
    /// Length of each phase of submit (3), steady's window (15), hold's load at most (60) and the idle time of cron (10) and idle (60)
    #[arg(long, value_parser = value_parser!(u32).range(1..=86_400))]
    seconds: Option<u32>,
    /// How many results to take, each on a fresh server
    #[arg(long, default_value_t = 1, value_parser = value_parser!(u32).range(1..=100))]
    repeat: u32,
    #[command(flatten)]
    conditions: Conditions,
}

#[derive(Clone, Copy, PartialEq, ValueEnum)]
enum Workload {
    /// Acknowledged submits from one caller, from 64, and in batches
    Submit,
    /// N runs fall due at one instant: the rate until the last result is on disk
    Burst,
    /// K recurring triggers: how late their handlers start
    Steady,
    /// N runs that may not overlap: hand-offs a second
    Serial,
    /// N runs wait: memory, disk, and the time from `kill -9` to the next run
    Hold,
    /// N cron jobs in mixed zones: declare, list, idle, restart, and a tenth due in one second
    Cron,
    /// The time of each call, with N finished runs, N/10 jobs and N/10 waiting runs
    Calls,
    /// N runs wait in a cluster: the time from `kill -9` of their owner, and from SIGTERM, to the next firing
    Failover,
    /// N namespaces with little to do: their share of a core
    Idle,
}

impl Args {
    /// Refuses an option that the workload would ignore.
    fn check(&self) -> Result<(), BadInput> {
        use Workload::{Burst, Calls, Cron, Failover, Hold, Idle, Serial, Steady, Submit};
        if self.workload == Failover && self.conditions.postgres.is_none() {
            return Err(BadInput("failover needs --postgres".into()));
        }
        let options: [(&str, bool, &[Workload]); 5] = [
            ("--n", self.n.is_some(), &[Burst, Serial, Hold, Cron, Calls, Failover, Idle]),
            ("--k", self.k.is_some(), &[Steady]),
            ("--ladder", self.ladder, &[Steady]),
            ("--seconds", self.seconds.is_some(), &[Submit, Steady, Hold, Cron, Idle]),
            ("--names", self.conditions.names > 0, &[Submit, Burst, Steady, Hold, Cron]),
        ];
        for (option, is_given, workloads) in options {
            if is_given && !workloads.contains(&self.workload) {
                return Err(BadInput(format!("{option} does not apply to this workload")));
            }
        }
        Ok(())
    }
}

pub async fn run(args: Args) -> anyhow::Result<()> {
    args.check()?;
    // As a task, like the callers in a server of the user's, and not on the thread that waits for it.
    tokio::spawn(repeat(args)).await?
}

async fn repeat(args: Args) -> anyhow::Result<()> {
    for _ in 0..args.repeat {
        let mut k = args.k.unwrap_or(1000);
        loop {
            let mut rig = Rig::start(args.conditions.clone()).await?;
            let mut result = measure(&mut rig, &args, k).await?;
            rig.stop().await?;
            result["peer"] = json!("belfry");
            result["workload"] =
                json!(args.workload.to_possible_value().as_ref().map(|value| value.get_name()));
            result["settings"] = args.conditions.to_json();
            text::print(&result.to_string())?;
            k *= 2;
            if !args.ladder || result["pass"] != true || i64::from(k) > steady::MAX_TRIGGERS {
                break;
            }
        }
    }
    Ok(())
}

async fn measure(rig: &mut Rig, args: &Args, k: u32) -> anyhow::Result<Value> {
    let n = |usual| args.n.unwrap_or(usual);
    let seconds = |usual| args.seconds.unwrap_or(usual);
    match args.workload {
        Workload::Submit => submit::measure(rig, seconds(3)).await,
        Workload::Burst => burst::measure(rig, n(100_000)).await,
        Workload::Steady => steady::measure(rig, k, seconds(15)).await,
        Workload::Serial => serial::measure(rig, n(10_000)).await,
        Workload::Hold => hold::measure(rig, n(1_000_000), seconds(60)).await,
        Workload::Cron => cron::measure(rig, n(1_000_000), seconds(10)).await,
        Workload::Failover => failover::measure(rig, n(1_000_000)).await,
        Workload::Idle => idle::measure(rig, n(1000), seconds(60)).await,
        Workload::Calls => calls::measure(rig, n(1_000_000)).await,
    }
}
