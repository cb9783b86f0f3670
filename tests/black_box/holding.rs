//! `on_lost: HOLD`, and an operator's release.

use std::time::SystemTime;

use belfry_client::{OnLost, proto::attempt::Outcome};

use crate::harness::*;

#[tokio::test]
async fn nothing_takes_the_place_of_a_frozen_worker_and_its_result_counts_when_it_wakes() {
    let mut server = Server::start().await;
    server.apply(&ticker::job_file("", "on_lost: hold")).await;
    let (id, next) = (server.run_job("ticker").await, server.run_job("ticker").await);
    let mut frozen = server.short_lease_worker(&server.address);
    let command = ticker::await_attempt(&server.folder, 1).await;
    frozen.signal(Signal::STOP);
    let _heir = server.spawn("worker jobs.yaml");
    server.await_state(&id, State::Held).await;
    server.crash_and_revive().await;
    until("the heir", async || server.workers().await.iter().any(|worker| worker.connected)).await;
    assert_eq!(server.run(&id).await.state(), State::Held);
    assert_eq!(server.wait_reason(&next).await, Wait::Overlap);
    assert!(!command.is_gone());

    frozen.signal(Signal::CONT);
    server.await_state(&id, State::Running).await;
    ticker::release(&server.folder);
    server.await_state(&next, State::Succeeded).await;
    assert_eq!(outcomes(&server.run(&id).await), [Outcome::Succeeded]);
    assert_eq!(
        server.story(&id).await[2..],
        [Type::AttemptHeld, Type::AttemptResumed, Type::RunSucceeded]
    );
}

#[tokio::test]
async fn a_held_run_keeps_its_key_until_it_is_released_and_a_late_result_is_refused() {
    let mut server = Server::start().await;
    let run = |key| NewRun::new("h").on_lost(OnLost::Hold).concurrency(key, 1);
    let lost = RawWorker::join(&server.address, short_lease(2)).await;
    let (failing, again) = (server.submit(run("a")).await, server.submit(run("b")).await);
    let firings = [lost.firing().await, lost.firing().await];
    assert!(!firings[0].exclusive);
    let blocked = server.submit(run("a")).await;
    lost.go_deaf();
    server.await_state(&failing, State::Held).await;
    server.crash_and_revive().await;
    let heir = server.raw_worker(2).await;
    assert_eq!(server.wait_reason(&blocked).await, Wait::ConcurrencyKey);

    let released = server.client.release_run(&failing, false).await.unwrap();
    assert_eq!((released.state(), outcomes(&released)), (State::Failed, vec![Outcome::Released]));
    assert_eq!(heir.complete_next().await.run, blocked);
    server.client.release_run(&again, true).await.unwrap();
    let second = heir.firing().await;
    assert!(second.run == again && second.fence > firings[1].fence);
    let woken = lost.rejoin(&server.address, 2, &[&firings[1]]).await;
    assert!(!woken.report(success(&firings[1])).await.accepted);
    heir.finish(success(&second)).await;
    assert_eq!(outcomes(&server.run(&again).await), [Outcome::Released, Outcome::Succeeded]);
    assert!(server.story(&again).await.contains(&Type::AttemptReleased));
}

#[tokio::test]
async fn a_rust_handler_under_hold_outlasts_an_outage_longer_than_its_lease() {
    let mut server = Server::start().await;
    let done = tokio_util::sync::CancellationToken::new();
    let awaited = done.clone();
    let worker = server.rust_worker().lease(SHORT_LEASE);
    let _worker =
        start_worker(worker.handle("h", move |_, (): ()| awaited.clone().cancelled_owned()));
    server.schedule(Job::new("job", "h").on_lost(OnLost::Hold)).await;
    let id = server.run_job("job").await;
    server.await_state(&id, State::Running).await;
    server.process.kill();
    let_pass(SystemTime::now() + SHORT_LEASE + secs(1)).await;
    server.revive().await;
    done.cancel();
    assert_eq!(outcomes(&server.await_state(&id, State::Succeeded).await), [Outcome::Succeeded]);
}
