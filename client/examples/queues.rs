//! Immediate, delayed and recurring work on named queues. It lets one of each run, cancels one of
//! each, and exits.
//!
//!     cargo run -p belfry-client --example queues

use std::time::Duration;

use anyhow::{Context as _, Result};
use belfry_client::{
    Client, Context, Events, Job, NewRun, Trigger, TryStreamExt, Worker,
    proto::{Event, StreamEventsRequest, event::Type},
};

#[tokio::main]
async fn main() -> Result<()> {
    let client = Client::from_env()?;
    let mut shown = Ok(());
    Worker::new(client.clone())
        .queues(["mail", "reports"])
        .handle("task", task)
        .run_until(async { shown = show(&client).await })
        .await?;
    shown
}

/// Takes `seconds`, unless it is told to stop.
async fn task(context: Context, (label, seconds): (String, u64)) -> Result<(), &'static str> {
    println!("start {label} on {}", context.queue());
    tokio::select! {
        () = tokio::time::sleep(Duration::from_secs(seconds)) => {
            println!("end {label}");
            Ok(())
        }
        reason = context.stopped() => {
            println!("end {label}: {reason}");
            Err("stopped early")
        }
    }
}

async fn show(client: &Client) -> Result<()> {
    let mut events = client.events(StreamEventsRequest::default());
    events.ready().await?;
    let mail =
        |label: &str, seconds: u64| NewRun::new("task").queue("mail").json(&(label, seconds));

    let id = client.enqueue(mail("immediate", 0)?).await?;
    wait(&mut events, Type::RunSucceeded, |event| event.run == id).await?;

    let id = client.enqueue(mail("delayed", 0)?.delay(Duration::from_secs(1))).await?;
    wait(&mut events, Type::RunSucceeded, |event| event.run == id).await?;

    let id = client.enqueue(mail("long", 3600)?).await?;
    wait(&mut events, Type::RunStarted, |event| event.run == id).await?;
    client.cancel_run(&id).await?;
    wait(&mut events, Type::RunCancelled, |event| event.run == id).await?;
    println!("cancelled immediate");

    let id = client.enqueue(mail("tomorrow", 0)?.delay(Duration::from_secs(86_400))).await?;
    client.cancel_run(&id).await?;
    wait(&mut events, Type::RunCancelled, |event| event.run == id).await?;
    println!("cancelled delayed");

    let job = Job::new("digest", "task").queue("reports").json(&("recurring", 0))?;
    client.schedule(job.trigger(Trigger::every(Duration::from_secs(1)))).await?;
    for _ in 0..2 {
        wait(&mut events, Type::RunSucceeded, |event| event.job == "digest").await?;
    }
    client.delete_job("digest").await?;
    println!("cancelled recurring");
    Ok(())
}

async fn wait(events: &mut Events, kind: Type, about: impl Fn(&Event) -> bool) -> Result<()> {
    loop {
        let event = events.try_next().await?.context("the event stream ended")?;
        if event.r#type() == kind && about(&event) {
            return Ok(());
        }
    }
}
