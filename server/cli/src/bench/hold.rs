//! N runs that are due in a year: what they take, and how soon a killed server is back.

use std::time::{Duration, Instant, SystemTime};

use anyhow::ensure;
use serde_json::{Value, json};

use super::{
    rig::{DAY, Rig, SECOND},
    timings,
};

const SETTLING: Duration = Duration::from_secs(2);

pub async fn measure(rig: &mut Rig, n: u32, seconds: u32) -> anyhow::Result<Value> {
    let waiting = rig.unfinished().await?;
    let (far, began) = (SystemTime::now() + 365 * DAY, Instant::now());
    let run = |number| rig.conditions.run(number).at(far + Duration::from_millis(number.into()));
    let loaded = rig.enqueue_until(n, began + seconds * SECOND, run).await?.len() as u64;
    let load_time = began.elapsed();
    tokio::time::sleep(SETTLING).await;
    let (server_mb, disk_mb) = (rig.server.memory_mb()?, rig.server.disk_mb()?);

    let first_job = rig.time_restart().await?;
    let survived = rig.unfinished().await?.saturating_sub(waiting);
    ensure!(survived == loaded, "{loaded} runs were waiting, and {survived} are after the restart");
    Ok(json!({
        "loaded": loaded,
        "load_s": timings::seconds(load_time),
        "server_mb": server_mb,
        "disk_mb": disk_mb,
        "first_job_s": timings::seconds(first_job),
        "restarted_mb": rig.server.memory_mb()?,
        "survived": survived,
    }))
}
