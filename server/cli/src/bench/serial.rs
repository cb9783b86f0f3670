//! A backlog of N runs on a queue that lets one run at a time.

use std::sync::atomic::Ordering::SeqCst;

use anyhow::{Context, ensure};
use belfry_client::{Queue, Target, proto};
use serde_json::{Value, json};

use super::{crew::YIELDER, rig::Rig, timings::rate};

const QUEUE: &str = "serial";

pub async fn measure(rig: &Rig, n: u32) -> anyhow::Result<Value> {
    rig.client.set_queue(Queue::new(QUEUE).concurrency(1)).await?;
    rig.client.pause(Target::queue(QUEUE)).await?;
    let waiting = rig.unfinished().await?;
    rig.expect_starts(n as usize);
    let run = |number| proto::NewRun {
        handler: YIELDER.into(),
        ..rig.conditions.run(number).queue(QUEUE).into()
    };
    let made = rig.enqueue(n, run).await?;
    rig.client.resume(Target::queue(QUEUE)).await?;
    rig.wait_until_recorded(n).await?;
    let ended = std::time::SystemTime::now();

    rig.check_unfinished(waiting).await?;
    let starts = rig.check_each_ran_once(made)?;
    let began = starts.iter().map(|start| start.started).min().context("nothing ran")?;
    let most = rig.crew.notes.most_active.load(SeqCst);
    ensure!(most == 1, "{most} runs overlapped");
    Ok(json!({ "per_s": rate(n, ended.duration_since(began)?), "max_concurrent": most }))
}
