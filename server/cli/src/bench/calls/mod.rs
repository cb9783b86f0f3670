//! The time of each call on a full server.

mod contents;
mod list;

use std::time::{Duration, Instant};

use anyhow::Context;
use serde_json::{Map, Value, json};

use self::contents::Contents;
use super::{progress, rig::Rig, timings::Timings};

/// Each call is made this often, or for this long if that comes first.
const TIMES: u32 = 200;
const TIME: Duration = Duration::from_secs(2);

pub async fn measure(rig: &Rig, n: u32) -> anyhow::Result<Value> {
    let contents = Contents::load(rig, n).await?;
    let calls = list::all(rig, &contents);
    let (bar, mut results) = (progress::bar("calling", calls.len() as u64), Map::new());
    for (name, call) in bar.wrap_iter(calls.into_iter()) {
        let (began, mut timings) = (Instant::now(), Timings::default());
        for number in (0..TIMES).take_while(|_| began.elapsed() < TIME) {
            let called = Instant::now();
            call(number).await.context(name)?;
            timings.add(called.elapsed());
        }
        let (p50_ms, p99_ms) = (timings.quantile_ms(0.5), timings.quantile_ms(0.99));
        results.insert(name.into(), json!({ "p50_ms": p50_ms, "p99_ms": p99_ms }));
    }
    let (server_mb, disk_mb) = (rig.server.memory_mb()?, rig.server.disk_mb()?);
    Ok(json!({ "runs": n, "server_mb": server_mb, "disk_mb": disk_mb, "calls": results }))
}
