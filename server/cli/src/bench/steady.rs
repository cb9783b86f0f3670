//! K jobs that each fire once a second, with their phases spread over the second.

use std::time::{Duration, Instant, SystemTime};

use belfry_client::{Job, StreamExt, Trigger, TryStreamExt};
use serde_json::{Value, json};

use super::rig::{HANDLER, Rig, wait_for_start};

pub const MAX_TRIGGERS: i64 = 1_100_000;
const CALLERS: usize = 64;
const SECOND: Duration = Duration::from_secs(1);
const WARM_UP: Duration = Duration::from_secs(2);
/// A firing counts as delivered if it starts within this long of the window's end.
const GRACE: Duration = SECOND;
const PASSING_P99_MS: f64 = 100.0;
const PASSING_SHARE: f64 = 0.999;

pub async fn measure(rig: &Rig, k: u32, seconds: u32) -> anyhow::Result<Value> {
    // Declares some of the jobs far ahead, to learn how much time to leave for declaring them all.
    let (sample, began) = (k.min(2000), Instant::now());
    declare(rig, sample, SystemTime::now() + 3600 * SECOND).await?;
    let load_time = began.elapsed() / sample * k * 2;

    let start = SystemTime::now() + SECOND + load_time;
    let window = start + WARM_UP..start + WARM_UP + seconds * SECOND;
    let expected = k as usize * seconds as usize;
    rig.expect_starts(expected + 4 * k as usize);
    declare(rig, k, start).await?;
    wait_for_start(start).await?;
    tokio::time::sleep(WARM_UP + seconds * SECOND + GRACE).await;

    let starts = rig.take_starts()?;
    let delivered = starts
        .iter()
        .filter(|start| window.contains(&start.scheduled) && start.started < window.end + GRACE);
    let lateness: Result<Vec<Duration>, _> =
        delivered.map(|start| start.started.duration_since(start.scheduled)).collect();
    let mut lateness =
        lateness.map_err(|early| anyhow::anyhow!("a run started {:?} early", early.duration()))?;
    lateness.sort_unstable();
    let quantile_ms = |share: f64| {
        let rank = (share * lateness.len() as f64).ceil() as usize;
        Some((lateness.get(rank.checked_sub(1)?)?.as_secs_f64() * 1e5).round() / 100.0)
    };
    let share = lateness.len() as f64 / expected as f64;
    Ok(json!({
        "workload": "steady",
        "k": k,
        "p50_ms": quantile_ms(0.5),
        "p99_ms": quantile_ms(0.99),
        "max_ms": quantile_ms(1.0),
        "delivered": share,
        "recurring": true,
        "pass": share >= PASSING_SHARE && quantile_ms(0.99).is_some_and(|p99| p99 < PASSING_P99_MS),
    }))
}

async fn declare(rig: &Rig, k: u32, start: SystemTime) -> anyhow::Result<()> {
    let calls = (0..k).map(|index| {
        let phase = Duration::from_millis(1000 * u64::from(index) / u64::from(k));
        let trigger = Trigger::every(SECOND).start_time(start + phase);
        rig.client.schedule(Job::new(format!("t{index}"), HANDLER).trigger(trigger))
    });
    let calls = futures_util::stream::iter(calls).buffer_unordered(CALLERS);
    Ok(calls.try_for_each(async |_| Ok(())).await?)
}
