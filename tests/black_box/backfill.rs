//! Runs for a job's past slots.

use belfry_client::proto::{BackfillRequest, cause::Kind as Cause};

use crate::harness::*;

#[tokio::test]
async fn a_backfill_runs_each_slot_of_its_range_once_and_oldest_first() {
    let mut server = Server::start().await;
    let trigger = Trigger::cron("@yearly").text("the trigger's").start_paused();
    server.schedule(Job::new("job", "h").trigger(trigger)).await;
    let year = |year: u32| Timestamp::from(at(&format!("{year}-01-01T00:00:00Z")));
    let request = BackfillRequest {
        job: "job".into(),
        start_time: Some(year(2020)),
        end_time: Some(year(2024)),
        request_id: "once".into(),
        ..Default::default()
    };
    let dry_run = BackfillRequest { dry_run: true, ..request.clone() };
    let planned = server.client.backfill(dry_run).await.unwrap();
    assert_eq!(planned.times, [2020, 2021, 2022, 2023].map(year));
    assert!(planned.ids.is_empty() && server.runs("job").await.is_empty());

    let made = server.client.backfill(request.clone()).await.unwrap();
    server.crash_and_revive().await;
    assert_eq!(server.client.backfill(request).await.unwrap(), made);
    let worker = server.raw_worker(10).await;
    for (id, slot) in made.ids.iter().zip(planned.times) {
        let firing = worker.complete_next().await;
        assert_eq!((&firing.run, firing.scheduled_time), (id, Some(slot)));
        assert_eq!(text(&firing.payload), "the trigger's");
    }
    let causes: Vec<_> = server.runs("job").await.iter().map(proto::Run::cause).collect();
    assert_eq!(causes, [Cause::Backfill; 4]);
    assert_eq!(server.most_at_once("job").await, 1);
}
