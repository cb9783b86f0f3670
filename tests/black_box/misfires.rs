//! What each policy does with the slots that pass while the server is down.

use std::time::SystemTime;

use belfry_client::Misfire;

use crate::harness::*;

const SLOTS: u32 = 10;

#[tokio::test]
async fn after_an_outage_each_slot_has_run_once_or_is_recorded_as_skipped() {
    let mut server = Server::start().await;
    let (start, period) = (SystemTime::now() + secs(5), millis(100));
    let policies = [Misfire::Skip, Misfire::FireOnce, Misfire::FireAll];
    for policy in policies {
        let trigger = Trigger::every(period).start_time(start).count(SLOTS);
        let trigger = trigger.misfire(policy).misfire_threshold(period);
        server.schedule(Job::new(policy.as_str_name(), "h").trigger(trigger)).await;
    }
    let _worker = start_worker(server.rust_worker().handle("h", async |_, (): ()| ()));
    server.process.kill();
    let_pass(start + (SLOTS + 1) * period).await;
    server.revive().await;

    let skipped = [SLOTS, SLOTS - 1, 0];
    for (job, skipped) in policies.map(|policy| policy.as_str_name()).into_iter().zip(skipped) {
        let expected: Vec<_> = (skipped..SLOTS).map(|n| start + n * period).collect();
        server.await_successes(job, expected.len()).await;
        let runs = server.runs(job).await;
        assert_eq!(runs.len(), expected.len(), "{job}");
        for (run, slot) in runs.iter().zip(expected) {
            assert!(slot.duration_since(time(run.scheduled_time)).unwrap() < millis(1), "{job}");
        }
        let skips = server.skips(job).await;
        assert!(skips.iter().all(|slots| slots.reason() == Skip::Misfire), "{skips:?}");
        assert_eq!(skips.iter().map(|slots| slots.count).sum::<u64>(), u64::from(skipped), "{job}");
    }
    assert_eq!(server.most_at_once("FIRE_ALL").await, 1);
}

#[tokio::test]
async fn under_skip_a_slot_does_not_wait_for_an_absent_worker() {
    let server = Server::start().await;
    let trigger = Trigger::every(millis(500)).misfire(Misfire::Skip).misfire_threshold(millis(400));
    server.schedule(Job::new("job", "h").trigger(trigger)).await;
    let for_want_of_a_worker = eventually("a skip", async || {
        server.skips("job").await.into_iter().find(|slots| slots.reason() == Skip::NoWorker)
    })
    .await;
    let firing = server.raw_worker(1).await.firing().await;
    assert!(time(firing.scheduled_time) > time(for_want_of_a_worker.last_time));
}
