//! N runs, all due at one instant, with the worker running.

use std::time::SystemTime;

use serde_json::{Value, json};

use super::{
    rig::{Rig, SECOND, wait_for_start},
    timings::rate,
};

pub async fn measure(rig: &Rig, n: u32) -> anyhow::Result<Value> {
    let start = SystemTime::now() + SECOND + rig.load_time_per_run * n * 2;
    let waiting = rig.unfinished().await?;
    rig.expect_starts(n as usize);
    let made = rig.enqueue(n, |number| rig.conditions.run(number).at(start)).await?;
    wait_for_start(start).await?;
    rig.wait_until_recorded(n).await?;
    let per_s = rate(n, start.elapsed()?);
    rig.check_unfinished(waiting).await?;
    Ok(json!({ "per_s": per_s, "runs": rig.check_each_ran_once(made)?.len() }))
}
