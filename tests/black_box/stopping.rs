//! Cancels, timeouts and deletes.

use std::time::SystemTime;

use belfry_client::{
    Error,
    proto::{attempt, attempt_result::Outcome, stop_reason::Kind as Stop},
};

use crate::harness::*;

#[tokio::test]
async fn cancelling_a_running_run_leaves_the_queued_ones() {
    let server = Server::start().await;
    let worker = server.raw_worker(4).await;
    server.schedule(Job::new("job", "h")).await;
    let mut ids = Vec::new();
    for _ in 0..4 {
        ids.push(server.run_job("job").await);
    }
    let first = worker.firing().await;
    assert_eq!(server.client.cancel_run(&ids[0]).await.unwrap().state(), State::Running);
    let cancel = worker.cancel().await;
    assert_eq!((&cancel.attempt, cancel.reason()), (&first.attempt, Stop::Cancelled));
    assert_eq!(server.run(&ids[1]).await.wait_reason(), Wait::Overlap);

    worker.finish(result(&first, Outcome::Cancelled)).await;
    for id in &ids[1..] {
        assert_eq!(&worker.complete_next().await.run, id);
    }
    assert_eq!(server.run(&ids[0]).await.state(), State::Cancelled);
}

#[tokio::test]
async fn a_timed_out_attempt_keeps_its_turn_until_it_has_really_stopped() {
    let server = Server::start().await;
    let lease = SHORT_LEASE.try_into().ok();
    let worker = RawWorker::join(&server.address, proto::Hello { lease, ..hello(2) }).await;
    server.schedule(Job::new("job", "h").timeout(millis(300))).await;
    let (first, second) = (server.run_job("job").await, server.run_job("job").await);
    let firing = worker.firing().await;
    assert_eq!(worker.cancel().await.reason(), Stop::Timeout);

    until("the stop to be overdue", async || server.run(&first).await.stopping.unwrap().overdue)
        .await;
    assert_eq!(server.run(&first).await.state(), State::Running);
    assert_eq!(server.run(&second).await.wait_reason(), Wait::Overlap);

    worker.finish(result(&firing, Outcome::Cancelled)).await;
    assert_eq!(
        outcomes(&server.await_state(&first, State::Failed).await),
        [attempt::Outcome::TimedOut]
    );
    assert_eq!(worker.firing().await.run, second);
}

#[tokio::test]
async fn time_spent_waiting_does_not_count_towards_a_timeout() {
    let server = Server::start().await;
    server.schedule(Job::new("job", "h").timeout(secs(1))).await;
    let id = server.run_job("job").await;
    let_pass(SystemTime::now() + millis(1500)).await;
    let worker = server.raw_worker(1).await;
    worker.cancel().await;
    let run = server.run(&id).await;
    // Timeouts follow the monotonic clock, and these times the wall clock.
    assert!(between(run.attempts[0].start_time, run.stopping.unwrap().request_time) > millis(900));
}

#[tokio::test]
async fn a_waiting_run_is_cancelled_at_once_and_a_finished_one_not_at_all() {
    let server = Server::start().await;
    let delayed = server.client.enqueue(NewRun::new("h").delay(HOUR)).await.unwrap();
    assert_eq!(server.run(&delayed).await.wait_reason(), Wait::NotDue);
    for id in [&delayed, &server.enqueue().await, &delayed] {
        assert_eq!(server.client.cancel_run(id).await.unwrap().state(), State::Cancelled);
    }
    let id = server.enqueue().await;
    assert_eq!(server.raw_worker(1).await.complete_next().await.run, id);
    assert!(matches!(server.client.cancel_run(&id).await, Err(Error::FailedPrecondition(_))));
    assert_eq!(server.events_of(Type::RunCancelled).await.len(), 2);
}

#[tokio::test]
async fn a_job_made_anew_waits_for_the_deleted_ones_attempt_and_ignores_its_data() {
    let server = Server::start().await;
    let worker = server.raw_worker(2).await;
    server.schedule(Job::new("job", "h")).await;
    server.run_job("job").await;
    let (old, waiting) = (worker.firing().await, server.run_job("job").await);
    server.client.delete_job("job").await.unwrap();
    assert_eq!(worker.cancel().await.reason(), Stop::JobDeleted);
    assert_eq!(server.run(&waiting).await.state(), State::Cancelled);

    server.schedule(Job::new("job", "h")).await;
    let new = server.run_job("job").await;
    assert_eq!(server.run(&new).await.wait_reason(), Wait::Overlap);
    worker.finish(proto::AttemptResult { data: Some(Payload::text("old")), ..success(&old) }).await;
    let firing = worker.firing().await;
    assert_eq!((firing.run, firing.data), (new, None));
}
