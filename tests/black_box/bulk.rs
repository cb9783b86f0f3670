//! Retrying and cancelling by filter.

use belfry_client::proto::{CancelRunsRequest, RetryRunsRequest, RunFilter};

use crate::harness::*;

/// More than the server takes in one batch.
const MANY: usize = 5000;

fn on_queue(queue: &str) -> RunFilter {
    RunFilter { queue: queue.into(), ..Default::default() }
}

async fn count(server: &Server, state: State) -> usize {
    server.runs("").await.iter().filter(|run| run.state() == state).count()
}

#[tokio::test]
async fn every_failed_run_that_a_filter_picks_is_retried_once() {
    let mut server = Server::start().await;
    let runs = (0..MANY + 10).map(|n| NewRun::new("h").queue(if n % 501 == 0 { "b" } else { "a" }));
    server.client.enqueue_all(runs).await.unwrap();
    server.raw_worker(10_000).await.end_all(MANY + 10, failure).await;
    assert_eq!(server.client.retry_runs(on_queue("a"), true).await.unwrap().count, MANY as u64);
    assert_eq!(count(&server, State::Failed).await, MANY + 10);
    server.crash_and_revive().await;

    let request =
        RetryRunsRequest { filter: Some(on_queue("a")), dry_run: false, request_id: "once".into() };
    let retried = server.stub().await.retry_runs(request.clone()).await.unwrap().into_inner();
    assert_eq!((retried.count, retried.left), (MANY as u64, 0));
    server.crash_and_revive().await;
    assert_eq!(count(&server, State::Failed).await, 10);
    server.raw_worker(10_000).await.end_all(MANY, failure).await;
    server.stub().await.retry_runs(request).await.unwrap();
    assert_eq!(count(&server, State::Failed).await, MANY + 10);
    assert_eq!(server.events_of(Type::RunRetried).await.len(), MANY);
}

#[tokio::test]
async fn every_unfinished_run_that_a_filter_picks_is_cancelled_and_no_later_one() {
    let mut server = Server::start().await;
    let run = |queue| NewRun::new("h").queue(queue);
    server.client.enqueue_all(vec![run("a"); MANY]).await.unwrap();
    let worker = server.raw_worker(1).await;
    let running = worker.firing().await;
    let other = server.submit(run("b")).await;
    assert_eq!(server.client.cancel_runs(on_queue("a"), true).await.unwrap(), MANY as u64);
    assert_eq!(count(&server, State::Cancelled).await, 0);

    let request = CancelRunsRequest {
        filter: Some(on_queue("a")),
        dry_run: false,
        request_id: "once".into(),
    };
    let cancelled = server.stub().await.cancel_runs(request.clone()).await.unwrap().into_inner();
    assert_eq!(cancelled.count, MANY as u64);
    assert_eq!(worker.cancel().await.attempt, running.attempt);
    server.crash_and_revive().await;
    let later = server.submit(run("a")).await;
    server.stub().await.cancel_runs(request).await.unwrap();
    assert_eq!(count(&server, State::Cancelled).await, MANY - 1);
    for id in [other, later] {
        assert_eq!(server.run(&id).await.state(), State::Waiting);
    }
}

#[tokio::test]
async fn large_payloads_are_retried_in_batches_and_a_run_that_cannot_be_is_counted() {
    let server = Server::start().await;
    let large = (0..12).map(|byte| NewRun::new("h").binary(vec![byte; MIB]));
    let ids = server.client.enqueue_all(large).await.unwrap();
    server.schedule(Job::new("gone", "h")).await;
    server.run_job("gone").await;
    server.client.delete_job("gone").await.unwrap();
    server.client.cancel_runs(on_queue("default"), false).await.unwrap();
    let cancelled = RunFilter { state: State::Cancelled.into(), ..Default::default() };
    let retried = server.client.retry_runs(cancelled, false).await.unwrap();
    assert_eq!((retried.count, retried.left), (12, 1));
    let worker = server.raw_worker(1).await;
    for (byte, id) in (0..).zip(ids) {
        let firing = worker.complete_next().await;
        assert!(firing.run == id && firing.payload == Some(Payload::binary(vec![byte; MIB])));
    }
}
