//! N cron jobs in mixed zones, of which a tenth are due in the same second and the rest far off.

use std::time::{Duration, Instant, SystemTime};

use anyhow::ensure;
use belfry_client::{Job, Trigger, TryStreamExt, limits, proto};
use futures_util::future;
use jiff::Timestamp;
use serde_json::{Value, json};

use super::{
    conditions::job_name,
    crew::identity,
    progress,
    rig::{DAY, Rig, SECOND, wait_for_start},
    timings::{self, Timings, rate},
};

const ZONES: [&str; 8] = [
    "UTC",
    "Africa/Lagos",
    "America/New_York",
    "America/Sao_Paulo",
    "Asia/Kolkata",
    "Asia/Shanghai",
    "Australia/Sydney",
    "Europe/Berlin",
];
/// Leaves time for a checkpoint to end, which is not idling.
const SETTLING: Duration = Duration::from_secs(5);

pub async fn measure(rig: &mut Rig, n: u32, idle_seconds: u32) -> anyhow::Result<Value> {
    let (herd, now, began) = (n.div_ceil(10), SystemTime::now(), Instant::now());
    let mut random = fastrand::Rng::with_seed(0);
    let far_off =
        |number| yearly(rig, number, now + 30 * DAY + random.u32(..300 * 86_400) * SECOND);
    rig.declare((0..n).map(far_off)).await?;
    let declaring = began.elapsed();

    let began = Instant::now();
    let pages =
        proto::ListJobsRequest { page_size: limits::MAX_PAGE_SIZE as i32, ..Default::default() };
    let listed = rig.client.list_jobs(pages).try_fold(0, |count, _| future::ok(count + 1)).await?;
    let listing = began.elapsed();
    ensure!(listed == n, "{n} jobs were declared, and {listed} are listed");

    tokio::time::sleep(SETTLING).await;
    let (idle, before) = (idle_seconds * SECOND, rig.server.processor_time()?);
    progress::during("idling", idle, tokio::time::sleep(idle)).await;
    let idle_share = (rig.server.processor_time()? - before).div_duration_f64(idle);
    let server_mb = rig.server.memory_mb()?;
    let first_job = rig.time_restart().await?;

    let due = SystemTime::UNIX_EPOCH.elapsed()? + 2 * SECOND + declaring / 5;
    let due = SystemTime::UNIX_EPOCH + Duration::from_secs(due.as_secs());
    rig.expect_starts(herd as usize);
    rig.declare((0..herd).map(|number| yearly(rig, number, due))).await?;
    wait_for_start(due).await?;
    rig.wait_until_recorded(herd).await?;
    let mut lateness = Timings::default();
    let jobs = (0..herd).map(|number| identity(&job_name(number))).collect();
    for start in rig.check_each_ran_once(jobs)? {
        lateness.add(start.started.duration_since(due)?);
    }
    Ok(json!({
        "declare_per_s": rate(n, declaring),
        "list_per_s": rate(n, listing),
        "idle_percent": (idle_share * 1e4).round() / 100.0,
        "server_mb": server_mb,
        "first_job_s": timings::seconds(first_job),
        "runs": herd,
        "p50_ms": lateness.quantile_ms(0.5),
        "p99_ms": lateness.quantile_ms(0.99),
        "max_ms": lateness.quantile_ms(1.0),
    }))
}

/// A job that fires at `time`'s date and clock in its zone, each year.
pub fn yearly(rig: &Rig, number: u32, time: SystemTime) -> Job {
    let zone = ZONES[number as usize % ZONES.len()];
    let local = Timestamp::try_from(time).and_then(|time| time.in_tz(zone));
    let local = local.expect("the zones are built in, and the time is near");
    let expression = local.strftime("%-S %-M %-H %-d %-m ?").to_string();
    rig.conditions.job(number).trigger(Trigger::cron(expression).time_zone(zone))
}
