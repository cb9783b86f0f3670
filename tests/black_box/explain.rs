//! `ExplainJob`.

use crate::harness::*;

#[tokio::test]
async fn an_explanation_tells_of_runs_waits_skips_and_what_comes_next_after_a_crash() {
    let mut server = Server::start().await;
    let burst = Trigger::every(millis(50)).count(5).misfire_threshold(HOUR).name("burst");
    let far = Trigger::cron("0 0 0 1 1 ? 2099").name("far");
    server.schedule(Job::new("job", "h")).await;
    let (failed, mut worker) = (server.run_job("job").await, server.raw_worker(1).await);
    worker.finish(failure(&worker.firing().await)).await;
    worker.close();
    server.await_workers(0).await;
    server.schedule(Job::new("job", "h").trigger(burst).trigger(far)).await;
    until("the last slot", async || server.status("job").await.triggers[0].next_time.is_none())
        .await;
    server.crash_and_revive().await;

    let explained = server.client.explain_job("job").await.unwrap();
    let [waiting, last] = &explained.runs[..] else { panic!("{explained:?}") };
    assert_eq!((waiting.wait_reason(), &last.id), (Wait::NoWorker, &failed));
    let [skips] = &explained.skips[..] else { panic!("{explained:?}") };
    let slots = skips.slots.unwrap();
    assert_eq!((&*skips.trigger, slots.reason(), slots.count), ("burst", Skip::Overlap, 4));
    for part in ["no connected worker", "broken", "skipped 4 slots", "2099-01-01", "no more slots"]
    {
        assert_has(&explained.summary.join("\n"), part);
    }
}
