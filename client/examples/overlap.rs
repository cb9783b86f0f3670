//! A 5 s job that is due every 2 s, with two workers to run it.
//!
//!     cargo run -p belfry-client --example overlap            # back to back, never two at once
//!     cargo run -p belfry-client --example overlap -- allow   # overlapping

use std::{env, time::Duration};

use anyhow::bail;
use belfry_client::{Client, Context, Job, Overlap, Trigger, Worker};

#[tokio::main]
async fn main() -> anyhow::Result<()> {
    let overlap = match env::args().nth(1).as_deref() {
        None => Overlap::QueueOne,
        Some("allow") => Overlap::Allow,
        Some(other) => bail!("expected no argument or \"allow\", got {other:?}"),
    };
    let client = Client::from_env()?;
    let job = Job::new("overlap", "slow").overlap(overlap).trigger(Trigger::cron("0/2 * * * * ? "));
    client.schedule(job).await?;
    tokio::try_join!(worker(&client, "a").run(), worker(&client, "b").run())?;
    Ok(())
}

fn worker(client: &Client, name: &'static str) -> Worker {
    let slow = move |context: Context, (): ()| async move {
        println!("start {} on {name}", context.run_id());
        tokio::time::sleep(Duration::from_secs(5)).await;
        println!("end {} on {name}", context.run_id());
    };
    Worker::new(client.clone()).name(name).slots(2).handle("slow", slow)
}
