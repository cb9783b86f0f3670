//! `kill -9` of the server or a worker at chosen moments. `faults` kills the server at random ones.

use belfry_client::proto::attempt;

use crate::harness::*;

#[tokio::test]
async fn a_running_command_carries_on_and_its_result_is_kept() {
    let mut server = Server::start().await;
    server.apply(&ticker::job_file("", "triggers: [{every: 200ms}]")).await;
    let _worker = server.spawn("worker jobs.yaml");
    let attempt = ticker::await_attempt(&server.folder, 1).await;
    server.crash_and_revive().await;
    until("the worker to be back", async || server.workers().await[0].connected).await;
    ticker::assert_no_overlap(&server.folder).await;
    assert_eq!(server.folder.lines("attempts").len(), 1);

    // This time it ends while there is no server to tell.
    server.process.kill();
    ticker::release(&server.folder);
    attempt.await_gone().await;
    server.revive().await;
    let runs = server.await_successes("ticker", 3).await;
    assert_eq!(runs[0].attempts[0].fence.to_string(), server.folder.lines("ticks")[0]);
    assert!(runs.iter().all(|run| run.attempts.len() == 1));
    assert_eq!(server.most_at_once("ticker").await, 1);
}

#[tokio::test]
async fn when_the_worker_dies_too_the_turn_is_freed_after_its_lease() {
    let mut server = Server::start().await;
    server.apply(&ticker::job_file("", "triggers: [{every: 200ms}]")).await;
    let mut worker = server.short_lease_worker(&server.address);
    ticker::await_attempt(&server.folder, 1).await;
    server.process.kill();
    worker.kill();
    let restart = std::time::SystemTime::now();
    server.revive().await;

    let _heir = server.spawn("worker jobs.yaml");
    ticker::await_attempt(&server.folder, 2).await;
    ticker::assert_no_overlap(&server.folder).await;
    ticker::release(&server.folder);
    let first = &server.await_successes("ticker", 2).await[0];
    assert_eq!(outcomes(first), [attempt::Outcome::Lost, attempt::Outcome::Succeeded]);
    assert!(time(first.attempts[1].start_time) > restart + SHORT_LEASE);
}

#[tokio::test]
async fn definitions_pauses_runs_and_fences_come_back() {
    let mut server = Server::start().await;
    let worker = server.raw_worker(1).await;
    let job = Job::new("job", "h").text("payload").trigger(Trigger::every(HOUR));
    server.schedule(job).await;
    let before = worker.firing().await;
    let data = Some(Payload::text("data"));
    worker.finish(proto::AttemptResult { data, ..success(&before) }).await;
    server.client.pause(Target::job("job")).await.unwrap();
    server.client.enqueue(NewRun::new("h").delay(HOUR)).await.unwrap();
    let everything = async |server: &Server| {
        (server.client.get_job("job").await.unwrap(), server.runs("").await, server.history().await)
    };
    let expected = everything(&server).await;

    server.crash_and_revive().await;
    assert_eq!(everything(&server).await, expected);
    server.run_job("job").await;
    let after = server.raw_worker(1).await.firing().await;
    assert!(after.fence > before.fence);
    assert_eq!((text(&after.payload), text(&after.data)), ("payload", "data"));
}

#[tokio::test]
async fn under_load_killed_workers_lose_no_run_and_overlap_nothing() {
    let server = Server::start().await;
    let tick = "for _ in 1 2 3; do echo $BELFRY_FENCE >> ticks; sleep 0.02; done";
    server
        .apply(&format!(
            "jobs:
  - name: exclusive
    command: {tick}
    triggers: [{{every: 50ms}}]
  - name: task
    command: sleep 0.05; echo $BELFRY_RUN >> finished
    overlap: allow"
        ))
        .await;
    let ids = server.client.enqueue_all(vec![NewRun::new("task"); 80]).await.unwrap();
    for _ in 0..3 {
        let mut worker =
            server.spawn(&format!("worker jobs.yaml --slots 4 --lease {SHORT_LEASE:?}"));
        worker.await_lines("succeeded", 8).await;
        worker.kill();
    }
    let _survivor = server.spawn("worker jobs.yaml --slots 4");
    for id in &ids {
        server.await_state(id, State::Succeeded).await;
        assert!(server.folder.lines("finished").contains(id));
    }
    server.await_successes("exclusive", server.runs("exclusive").await.len() + 2).await;
    assert!(
        server.folder.lines("ticks").iter().is_sorted_by_key(|fence| fence.parse::<u64>().unwrap())
    );
    assert_ne!(server.events_of(Type::AttemptLost).await, []);
}
