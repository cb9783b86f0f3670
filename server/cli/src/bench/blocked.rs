//! Runs that are due and cannot start, to show what they cost the others.

use std::time::Duration;

use belfry_client::{NewRun, Queue};

use super::{conditions::HANDLER, crew::HOLDER, rig::Rig};

const KEY: &str = "taken";
pub const QUEUE: &str = "limited";

pub async fn add(rig: &Rig, count: u32) -> anyhow::Result<()> {
    if count == 0 {
        return Ok(());
    }
    // One run takes both the key and the queue's one start.
    rig.client.set_queue(Queue::new(QUEUE).rate(1, Duration::from_secs(24 * 3600))).await?;
    let holder = rig.client.enqueue(NewRun::new(HOLDER).queue(QUEUE).concurrency(KEY, 1)).await?;
    while rig.client.get_run(&holder).await?.attempts.is_empty() {
        tokio::time::sleep(Duration::from_millis(10)).await;
    }
    let kinds = [
        NewRun::new(HANDLER).concurrency(KEY, 1),
        NewRun::new(HANDLER).queue(QUEUE),
        NewRun::new("missing"),
    ];
    for run in kinds {
        rig.enqueue(count.div_ceil(3), |_| run.clone()).await?;
    }
    Ok(())
}
