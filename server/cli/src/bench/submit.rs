//! Acknowledged submits of runs that are due in a day.

use std::{
    sync::Arc,
    time::{Duration, Instant, SystemTime},
};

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

#[derive(Clone, Copy)]
enum Calls {
    /// As the Rust client does by itself.
    Merged,
    /// A call for each run, as from a plain gRPC stub.
    Apart,
}

pub async fn measure(rig: &Rig, seconds: u32) -> anyhow::Result<Value> {
    let (time, waiting) = (seconds * SECOND, rig.unfinished().await?);
    let (warm_up, _) = closed_loop(rig, CALLERS, WARM_UP, Calls::Merged).await?;
    let (alone, _) = closed_loop(rig, 1, time, Calls::Merged).await?;
    let (together, single_per_s) = closed_loop(rig, CALLERS, time, Calls::Merged).await?;
    let (apart, unmerged_per_s) = closed_loop(rig, CALLERS, time, Calls::Apart).await?;

    let (far, began) = (SystemTime::now() + DAY, Instant::now());
    let run = |number| rig.conditions.run(number).at(far + Duration::from_millis(number.into()));
    let batched = rig.enqueue_until(MAX_BATCHED_RUNS, began + time, run).await?.len() as u32;
    let batch_per_s = rate(batched, began.elapsed());

    let singly: u64 = [&warm_up, &alone, &together, &apart].map(Timings::count).iter().sum();
    rig.check_unfinished(waiting + singly + u64::from(batched)).await?;
    Ok(json!({
        "single_per_s": single_per_s,
        "unmerged_per_s": unmerged_per_s,
        "batch_per_s": batch_per_s,
        "p50_ms": alone.quantile_ms(0.5),
        "p99_ms": alone.quantile_ms(0.99),
    }))
}

/// Each caller submits one run after another. Returns the calls' times, and calls a second.
async fn closed_loop(
    rig: &Rig,
    callers: usize,
    time: Duration,
    calls: Calls,
) -> anyhow::Result<(Timings, u64)> {
    let (began, timings) = (Instant::now(), Arc::new(Mutex::new(Timings::default())));
    let caller = |first: usize| {
        let (client, conditions) = (rig.client.clone(), rig.conditions.clone());
        let timings = timings.clone();
        async move {
            for number in (first as u32..).step_by(callers).take_while(|_| began.elapsed() < time) {
                let called = Instant::now();
                let run = conditions.run(number).delay(DAY);
                match calls {
                    Calls::Merged => client.enqueue(run).await?,
                    Calls::Apart => client.enqueue_with_id(format!("r{number}"), run).await?,
                };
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
