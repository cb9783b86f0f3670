//! K jobs that each fire once a second, with their phases spread over the second.

use std::{
    ops::Range,
    time::{Duration, Instant, SystemTime},
};

use anyhow::{anyhow, ensure};
use belfry_client::Trigger;
use foldhash::HashMap;
use serde_json::{Value, json};

use super::{
    crew::Start,
    progress,
    rig::{DAY, Rig, SECOND, wait_for_start},
    timings::Timings,
};

pub const MAX_TRIGGERS: i64 = 1_100_000;
const WARM_UP: Duration = Duration::from_secs(2);
/// A firing counts as delivered if it starts within this long of the window's end.
const GRACE: Duration = SECOND;
/// A longer window is also reported in parts of this length, to show any drift.
const MINUTE: Duration = Duration::from_secs(60);
const PASSING_P99_MS: f64 = 100.0;
const PASSING_SHARE: f64 = 0.999;

pub async fn measure(rig: &Rig, k: u32, seconds: u32) -> anyhow::Result<Value> {
    // Declares some of the jobs far ahead, to learn how much time to leave for declaring them all.
    let (sample, began) = (k.min(2000), Instant::now());
    declare(rig, sample, SystemTime::now() + DAY).await?;
    let load_time = began.elapsed() / sample * k * 2;

    let start = SystemTime::now() + SECOND + load_time;
    let mut tally = Tally::new(start + WARM_UP..start + WARM_UP + seconds * SECOND);
    let most_starts = k as usize * (seconds.min(60) as usize + 4);
    rig.expect_starts(most_starts);
    declare(rig, k, start).await?;
    wait_for_start(start).await?;

    let (end, mut minutes) = (tally.window.end + GRACE, Vec::new());
    while let Ok(left) = end.duration_since(SystemTime::now()) {
        let wait = if left < MINUTE + WARM_UP + GRACE { left } else { MINUTE };
        progress::during("firing", wait, tokio::time::sleep(wait)).await;
        let (server_mb, disk_mb) = (rig.server.memory_mb()?, rig.server.disk_mb()?);
        let fresh = Vec::with_capacity(most_starts);
        let starts = std::mem::replace(&mut *rig.crew.notes.starts.lock(), fresh);
        let lateness = tokio::task::block_in_place(|| tally.add(starts))?;
        let p99_ms = lateness.quantile_ms(0.99);
        minutes.push(json!({ "p99_ms": p99_ms, "server_mb": server_mb, "disk_mb": disk_mb }));
    }

    let share = tally.lateness.count() as f64 / (f64::from(k) * f64::from(seconds));
    let p99_ms = tally.lateness.quantile_ms(0.99);
    Ok(json!({
        "k": k,
        "p50_ms": tally.lateness.quantile_ms(0.5),
        "p99_ms": p99_ms,
        "max_ms": tally.lateness.quantile_ms(1.0),
        "delivered": share,
        "recurring": true,
        "pass": share >= PASSING_SHARE && p99_ms.is_some_and(|p99| p99 < PASSING_P99_MS),
        "minutes": minutes,
    }))
}

async fn declare(rig: &Rig, k: u32, start: SystemTime) -> anyhow::Result<()> {
    let job = |index: u32| {
        let phase = Duration::from_millis(1000 * u64::from(index) / u64::from(k));
        rig.conditions.job(index).trigger(Trigger::every(SECOND).start_time(start + phase))
    };
    rig.declare((0..k).map(job)).await
}

struct Tally {
    /// The slots that count.
    window: Range<SystemTime>,
    lateness: Timings,
    /// By job. Its runs start one at a time and in order, so a slot that is no later is a double.
    latest_slots: HashMap<u64, SystemTime>,
}

impl Tally {
    fn new(window: Range<SystemTime>) -> Self {
        Self { window, lateness: Timings::default(), latest_slots: HashMap::default() }
    }

    /// Returns the lateness of these alone.
    fn add(&mut self, starts: Vec<Start>) -> anyhow::Result<Timings> {
        let mut theirs = Timings::default();
        for Start { identity, scheduled, started } in starts {
            let earlier = self.latest_slots.insert(identity, scheduled);
            ensure!(earlier < Some(scheduled), "a slot was run twice");
            let late = started.duration_since(scheduled);
            let late =
                late.map_err(|early| anyhow!("a run started {:?} early", early.duration()))?;
            if self.window.contains(&scheduled) && started < self.window.end + GRACE {
                self.lateness.add(late);
                theirs.add(late);
            }
        }
        Ok(theirs)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn counts_only_the_window_and_refuses_doubled_and_early_starts() {
        let at = |ms| SystemTime::UNIX_EPOCH + Duration::from_millis(ms);
        let start =
            |identity, slot, started| Start { identity, scheduled: at(slot), started: at(started) };
        let mut tally = Tally::new(at(1000)..at(3000));
        let outside = [start(1, 999, 1100), start(2, 2999, 4000), start(3, 3000, 3000)];
        assert_eq!(tally.add(outside.into()).unwrap().count(), 0);
        tally.add(vec![start(1, 1000, 1002), start(4, 1000, 1001)]).unwrap();
        assert_eq!((tally.lateness.count(), tally.lateness.quantile_ms(1.0)), (2, Some(2.0)));
        assert!(tally.add(vec![start(1, 1000, 1003)]).is_err());
        assert!(tally.add(vec![start(5, 1000, 999)]).is_err());
    }
}
