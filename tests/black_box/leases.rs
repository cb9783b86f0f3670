//! Workers that freeze, go deaf, are cut off or shut down.

use std::time::SystemTime;

use belfry_client::{OnLost, proto::attempt::Outcome};

use crate::harness::*;

/// A server with the ticker's one run due. Its timeout is far longer than any test waits.
async fn ticker_is_due() -> (Server, String) {
    let server = Server::start().await;
    server.apply(&ticker::job_file("", "timeout: 6h")).await;
    let id = server.run_job("ticker").await;
    (server, id)
}

/// Checks that the second attempt runs alone, and is the one that counts.
async fn assert_taken_over(server: &Server, id: &str) {
    ticker::assert_no_overlap(&server.folder).await;
    ticker::release(&server.folder);
    let run = server.await_state(id, State::Succeeded).await;
    assert!(matches!(outcomes(&run)[..], [Outcome::Lost | Outcome::Abandoned, Outcome::Succeeded]));
    assert!(run.attempts[1].fence > run.attempts[0].fence);
}

#[tokio::test]
async fn a_frozen_workers_command_is_gone_before_another_starts() {
    let (server, id) = ticker_is_due().await;
    let mut frozen = server.short_lease_worker(&server.address);
    let first = ticker::await_attempt(&server.folder, 1).await;
    frozen.signal(Signal::STOP);
    let _heir = server.spawn("worker jobs.yaml");
    ticker::await_attempt(&server.folder, 2).await;
    assert!(first.is_gone());

    frozen.signal(Signal::CONT);
    server.await_workers(2).await;
    assert_taken_over(&server, &id).await;
}

#[tokio::test]
async fn a_cut_off_worker_stops_its_command_before_another_starts() {
    let (server, id) = ticker_is_due().await;
    let proxy = Proxy::to(&server).await;
    let _cut_off = server.short_lease_worker(&proxy.address);
    let first = ticker::await_attempt(&server.folder, 1).await;
    proxy.drop_traffic();
    let _heir = server.spawn("worker jobs.yaml");
    ticker::await_attempt(&server.folder, 2).await;
    assert!(first.is_gone());

    proxy.reset();
    server.await_workers(2).await;
    assert_taken_over(&server, &id).await;
}

#[tokio::test]
async fn a_killed_workers_run_moves_after_a_lease_and_not_after_its_timeout() {
    let (server, id) = ticker_is_due().await;
    let mut doomed = server.short_lease_worker(&server.address);
    let first = ticker::await_attempt(&server.folder, 1).await;
    let _heir = server.spawn("worker jobs.yaml");
    doomed.kill();
    ticker::await_attempt(&server.folder, 2).await;
    assert!(first.is_gone());
    assert_taken_over(&server, &id).await;
}

#[tokio::test]
async fn a_run_of_five_leases_survives_a_reconnect_and_has_one_child() {
    let server = Server::start().await;
    let child = "  - name: child\n    command: exit 0\n";
    server.apply(&(ticker::job_file("", "on_success: child") + child)).await;
    let id = server.run_job("ticker").await;
    let proxy = Proxy::to(&server).await;
    let _worker = server.short_lease_worker(&proxy.address);
    ticker::await_attempt(&server.folder, 1).await;
    let start = SystemTime::now();
    let_pass(start + SHORT_LEASE).await;
    proxy.reset();
    let_pass(start + 5 * SHORT_LEASE).await;
    ticker::release(&server.folder);
    assert_eq!(outcomes(&server.await_state(&id, State::Succeeded).await), [Outcome::Succeeded]);
    assert_eq!(server.events_of(Type::WorkerJoined).await.len(), 1);
    assert_eq!(server.await_successes("child", 1).await, server.runs("child").await);
    assert_eq!(server.runs("child").await.len(), 1);
}

#[tokio::test]
async fn a_draining_worker_keeps_its_lease_takes_nothing_new_and_finishes_once() {
    let (server, id) = ticker_is_due().await;
    let mut worker = server.short_lease_worker(&server.address);
    ticker::await_attempt(&server.folder, 1).await;
    let next = server.run_job("ticker").await;
    worker.signal(Signal::TERM);
    let_pass(SystemTime::now() + 3 * SHORT_LEASE).await;
    assert!(server.workers().await[0].draining);
    ticker::release(&server.folder);
    worker.finish().await.success();

    assert_eq!(outcomes(&server.run(&id).await), [Outcome::Succeeded]);
    assert_eq!(server.run(&next).await.wait_reason(), Wait::NoWorker);
    server.await_workers(0).await;
}

#[tokio::test]
async fn work_leaves_a_worker_that_is_connected_but_no_longer_reads() {
    let server = Server::start().await;
    server.schedule(Job::new("job", "h").timeout(6 * HOUR)).await;
    let deaf = RawWorker::join(&server.address, short_lease(1)).await;
    let id = server.run_job("job").await;
    deaf.firing().await;
    deaf.go_deaf();
    assert_eq!(server.raw_worker(1).await.complete_next().await.run, id);
    assert_eq!(outcomes(&server.run(&id).await), [Outcome::Lost, Outcome::Succeeded]);
    assert_eq!(server.await_event(Type::AttemptLost).await.run, id);
}

#[tokio::test]
async fn every_kind_of_run_that_a_dead_worker_took_is_retried_or_visibly_failed() {
    let server = Server::start().await;
    let proxy = Proxy::to(&server).await;
    let _doomed = RawWorker::join(&proxy.address, short_lease(4)).await;
    server.enqueue().await;
    server.client.enqueue(NewRun::new("h").delay(millis(200))).await.unwrap();
    server.schedule(Job::new("recurring", "h").trigger(Trigger::every(HOUR))).await;
    server.schedule(Job::new("fragile", "h").on_lost(OnLost::Fail)).await;
    let fragile = server.run_job("fragile").await;
    until("four firings", async || server.workers().await[0].running == 4).await;
    drop(proxy);

    let heir = server.raw_worker(4).await;
    for _ in 0..3 {
        assert_eq!(heir.complete_next().await.attempt_number, 2);
    }
    assert_eq!(server.await_successes("", 3).await.len(), 3);
    let failed = server.await_state(&fragile, State::Failed).await;
    assert_eq!(outcomes(&failed), [Outcome::Lost]);
    assert!(!failed.error.is_empty());
}

#[tokio::test]
async fn an_outage_longer_than_the_lease_stops_only_exclusive_commands() {
    let (mut server, id) = ticker_is_due().await;
    let shared = "  - name: shared\n    overlap: allow\n    command: echo >> shared; until test -e done; do sleep 0.1; done\n";
    server.apply(&(ticker::job_file("", "") + shared)).await;
    let shared = server.run_job("shared").await;
    let _worker = server.short_lease_worker(&server.address);
    let first = ticker::await_attempt(&server.folder, 1).await;
    server.folder.await_lines("shared", 1).await;
    server.process.kill();
    first.await_gone().await;
    let_pass(SystemTime::now() + SHORT_LEASE / 2).await;

    server.revive().await;
    ticker::await_attempt(&server.folder, 2).await;
    assert_taken_over(&server, &id).await;
    assert_eq!(
        outcomes(&server.await_state(&shared, State::Succeeded).await),
        [Outcome::Succeeded]
    );
}

#[tokio::test]
async fn a_server_that_was_frozen_gives_its_workers_a_whole_lease() {
    let mut server = Server::start().await;
    let worker = RawWorker::join(&server.address, short_lease(1)).await;
    server.enqueue().await;
    let firing = worker.firing().await;
    server.process.signal(Signal::STOP);
    let_pass(SystemTime::now() + SHORT_LEASE + secs(1)).await;
    server.process.signal(Signal::CONT);
    worker.finish(success(&firing)).await;
    assert_eq!(server.events_of(Type::WorkerLeft).await, []);
}
