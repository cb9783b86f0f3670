//! Acknowledged submits of runs that are due in a day.

use std::{
    sync::Arc,
    time::{Duration, Instant, SystemTime},
};

use anyhow::ensure;
use parking_lot::Mutex;
use serde_json::{Value, json};
use tokio::task::JoinSet;

use super::{
    progress,
    rig::{CALLERS, DAY, Rig, SECOND},
    timings::{Timings, rate},
};

const WARM_UP: Duration = Duration::from_secs(2);
/// The batches end early at this many runs, which a default server has room for.
const MAX_BATCHED_RUNS: u32 = 10_000_000;

pub async fn measure(rig: &Rig, seconds: u32) -> anyhow::Result<Value> {
    let (time, waiting) = (seconds * SECOND, rig.count(|queue| queue.unfinished).await?);
    let (warm_up, _) = closed_loop(rig, CALLERS, WARM_UP).await?;
    let (alone, _) = closed_loop(rig, 1, time).await?;
    let (together, single_per_s) = closed_loop(rig, CALLERS, time).await?;

    let (far, began) = (SystemTime::now() + DAY, Instant::now());
    let run = |number| rig.conditions.run(number).at(far + Duration::from_millis(number.into()));
    let batched = rig.enqueue_until(MAX_BATCHED_RUNS, began + time, run).await?.len() as u32;
    let batch_per_s = rate(batched, began.elapsed());

    let acknowledged = warm_up.count() + alone.count() + together.count() + u64::from(batched);
    let stored = rig.count(|queue| queue.unfinished).await? - waiting;
    ensure!(stored == acknowledged, "{acknowledged} runs were acknowledged, and {stored} wait");
    Ok(json!({
        "single_per_s": single_per_s,
        "batch_per_s": batch_per_s,
        "p50_ms": alone.quantile_ms(0.5),
        "p99_ms": alone.quantile_ms(0.99),
    }))
}

/// Each caller submits one run after another. Returns the calls' times, and calls a second.
async fn closed_loop(rig: &Rig, callers: usize, time: Duration) -> anyhow::Result<(Timings, u64)> {
    let (began, timings) = (Instant::now(), Arc::new(Mutex::new(Timings::default())));
    let caller = |first: usize| {
        let (client, conditions) = (rig.client.clone(), rig.conditions.clone());
        let timings = timings.clone();
        async move {
            for number in (first as u32..).step_by(callers).take_while(|_| began.elapsed() < time) {
                let called = Instant::now();
                client.enqueue(conditions.run(number).delay(DAY)).await?;
                timings.lock().add(called.elapsed());
            }
            anyhow::Ok(())
        }
    };
    let callers: JoinSet<_> = (0..callers).map(caller).collect();
    progress::during("submitting", time, callers.join_all())
        .await
        .into_iter()
        .try_for_each(|ended| ended)?;
    let timings = std::mem::take(&mut *timings.lock());
    let per_s = rate(timings.count() as f64, began.elapsed());
    Ok((timings, per_s))
}
