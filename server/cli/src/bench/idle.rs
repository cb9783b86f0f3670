//! N namespaces, each with a job that fires once a minute and a hundredth of them with a worker:
//! what they cost a server.

use std::time::{Duration, Instant, SystemTime};

use belfry_client::Trigger;
use serde_json::{Value, json};

use super::{
    crew::Crew,
    progress,
    rig::{Rig, SECOND},
    timings,
};

const MINUTE: Duration = Duration::from_secs(60);
const NAMESPACES_PER_WORKER: u32 = 100;

pub async fn measure(rig: &Rig, n: u32, seconds: u32) -> anyhow::Result<Value> {
    let (bar, began, mut crews) = (progress::bar("creating", n), Instant::now(), Vec::new());
    // `default` is the first.
    for number in bar.wrap_iter(1..n) {
        let name = format!("n{number}");
        rig.client.create_namespace(&name).await?;
        let client = rig.client.clone().with_namespace(name);
        let trigger = Trigger::every(MINUTE).start_time(SystemTime::now() + MINUTE * number / n);
        client.schedule(rig.conditions.job(0).trigger(trigger)).await?;
        if number.is_multiple_of(NAMESPACES_PER_WORKER) {
            crews.push(Crew::start(&client, &rig.conditions).await?);
        }
    }
    let create_time = began.elapsed();

    let (idle, before) = (seconds * SECOND, rig.server.processor_time()?);
    progress::during("idling", idle, tokio::time::sleep(idle)).await;
    let share = (rig.server.processor_time()? - before).div_duration_f64(idle);
    for crew in &mut crews {
        crew.stop().await?;
    }
    Ok(json!({
        "namespaces": n,
        "create_s": timings::seconds(create_time),
        "idle_percent": (share * 1e4).round() / 100.0,
        "server_mb": rig.server.memory_mb()?,
    }))
}
