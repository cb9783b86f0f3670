//! N runs, all due at one instant, with the worker running.

use std::time::{Duration, SystemTime};

use belfry_client::NewRun;
use serde_json::{Value, json};

use super::rig::{HANDLER, Rig, wait_for_start};

pub async fn measure(rig: &Rig, n: u32) -> anyhow::Result<Value> {
    let start = SystemTime::now() + Duration::from_secs(1) + rig.load_time_per_run * n * 2;
    rig.expect_starts(n as usize);
    rig.enqueue(n, NewRun::new(HANDLER).at(start)).await?;
    wait_for_start(start).await?;
    rig.wait_until_recorded(n).await?;
    let per_s = f64::from(n) / start.elapsed()?.as_secs_f64();
    Ok(
        json!({ "workload": "burst", "per_s": per_s.round() as u64, "runs": rig.take_starts()?.len() }),
    )
}
