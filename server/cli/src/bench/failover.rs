//! N runs wait in a cluster of two nodes: how soon firing resumes when their owner goes.

use std::time::{Duration, SystemTime};

use belfry_client::Trigger;
use rustix::process::Signal;
use serde_json::{Value, json};

use super::{
    crew::Crew,
    rig::{DAY, Rig, SECOND},
    timings,
};

const PULSE: Duration = Duration::from_millis(10);
const PATIENCE: Duration = Duration::from_secs(60);

pub async fn measure(rig: &mut Rig, n: u32) -> anyhow::Result<Value> {
    let far = SystemTime::now() + 365 * DAY;
    let run = |number| rig.conditions.run(number).at(far + Duration::from_millis(number.into()));
    let waiting = rig.unfinished().await? + rig.enqueue(n, run).await?.len() as u64;
    rig.stop_readers().await;
    let killed = resume_time(rig, Signal::KILL).await?;
    let terminated = resume_time(rig, Signal::TERM).await?;
    rig.check_unfinished(waiting).await?;
    Ok(json!({
        "loaded": n,
        "after_kill_s": timings::seconds(killed),
        "after_sigterm_s": timings::seconds(terminated),
    }))
}

/// From the signal to the start of a slot that came after the owner had exited.
async fn resume_time(rig: &mut Rig, signal: Signal) -> anyhow::Result<Duration> {
    let mut owner = rig.server.add_node().await?;
    rig.crew.stop().await?;
    rig.client = rig.server.client_with_first(&owner.url)?;
    rig.crew = Crew::start(&rig.client, &rig.conditions).await?;
    let job = rig.client.schedule(rig.conditions.job(0).trigger(Trigger::every(PULSE))).await?;
    tokio::time::sleep(2 * SECOND).await;

    let signalled = SystemTime::now();
    owner.end(signal).await?;
    let exited = SystemTime::now();
    let first_start = async {
        loop {
            let starts = std::mem::take(&mut *rig.crew.notes.starts.lock());
            if let Some(start) = starts.iter().find(|start| start.scheduled > exited) {
                return start.started;
            }
            tokio::time::sleep(PULSE).await;
        }
    };
    let resumed = tokio::time::timeout(PATIENCE, first_start).await?;
    rig.client.delete_job(job.job.unwrap_or_default().name).await?;
    tokio::time::sleep(SECOND).await;
    Ok(resumed.duration_since(signalled)?)
}
