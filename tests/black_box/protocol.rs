//! The rules of the `Work` stream.

use std::time::SystemTime;

use belfry_client::proto::{
    AttemptResult, Drain, Hello, Pong, WorkRequest, attempt_result::Outcome,
    stop_reason::Kind as Stop,
};

use crate::harness::*;

fn saying(hello: Hello) -> WorkRequest {
    WorkRequest { hello: Some(hello), ..Default::default() }
}

fn with_lease(lease: std::time::Duration) -> Hello {
    Hello { lease: lease.try_into().ok(), ..hello(1) }
}

#[tokio::test]
async fn firings_and_further_pings_wait_for_the_first_pong() {
    let server = Server::start().await;
    let id = server.enqueue().await;
    let worker = RawWorker::open(&server.address).await;
    worker.send(saying(hello(1)));
    assert_eq!(worker.welcome().await.lease, secs(30).try_into().ok());
    let ping = worker.ping().await;
    // Longer than the tenth of a lease after which a ping is due.
    let_pass(SystemTime::now() + millis(3500)).await;
    assert!(worker.inbox().pings.is_empty());
    assert_eq!(server.run(&id).await.state(), State::Waiting);

    worker.send(WorkRequest { pong: Some(Pong { id: ping.clone() }), ..Default::default() });
    assert_eq!(worker.firing().await.run, id);
    assert_ne!(worker.ping().await, ping);
}

#[tokio::test]
async fn a_firing_describes_its_run_and_a_result_ends_it() {
    let server = Server::start().await;
    let worker = server.raw_worker(1).await;
    server.schedule(Job::new("job", "h").queue("q").binary(vec![0, 255])).await;
    let run = server.client.run_job("job").await.unwrap();
    let firing = worker.firing().await;
    let expected = proto::Firing {
        attempt: firing.attempt.clone(),
        fence: firing.fence,
        run: run.id.clone(),
        job: "job".into(),
        handler: "h".into(),
        queue: "q".into(),
        payload: Some(Payload::binary(vec![0, 255])),
        scheduled_time: run.scheduled_time,
        attempt_number: 1,
        exclusive: true,
        ..Default::default()
    };
    assert_eq!(firing, expected);

    let (error, output) = ("no disk".into(), Some(Payload::text("half")));
    worker.finish(AttemptResult { error, output, ..result(&firing, Outcome::Failed) }).await;
    let run = server.run(&run.id).await;
    assert_eq!((run.state(), &*run.error, text(&run.output)), (State::Failed, "no disk", "half"));
    assert_eq!(run.attempts.len(), 1);
}

#[tokio::test]
async fn a_worker_never_holds_more_than_its_slots() {
    let server = Server::start().await;
    let worker = server.raw_worker(2).await;
    let ids = server.client.enqueue_all(vec![NewRun::new("h"); 4]).await.unwrap();
    let (first, _second) = (worker.firing().await, worker.firing().await);
    assert_eq!(server.run(&ids[2]).await.wait_reason(), Wait::NoFreeSlot);
    worker.finish(success(&first)).await;
    assert_eq!(worker.firing().await.run, ids[2]);
    assert_eq!(server.run(&ids[3]).await.wait_reason(), Wait::NoFreeSlot);
    let listed = &server.workers().await[0];
    assert_eq!((&*listed.name, listed.slots, listed.running), ("raw", 2, 2));
}

#[tokio::test]
async fn thousands_of_slots_are_filled_and_reported_in_batches() {
    let server = Server::start().await;
    let worker = server.raw_worker(5000).await;
    server.client.enqueue_all(vec![NewRun::new("h"); 5000]).await.unwrap();
    worker.complete_all(5000).await;
    assert_eq!(server.await_successes("", 5000).await.len(), 5000);
}

#[tokio::test]
async fn a_worker_serves_the_queues_that_it_names_or_else_all() {
    let server = Server::start().await;
    let queues = vec!["mail".into()];
    let mailer = RawWorker::join(&server.address, Hello { queues, ..hello(2) }).await;
    let runs = ["other", "mail"].map(|queue| NewRun::new("h").queue(queue));
    let ids = server.client.enqueue_all(runs).await.unwrap();
    assert_eq!(mailer.complete_next().await.run, ids[1]);
    assert_eq!(server.run(&ids[0]).await.wait_reason(), Wait::NoWorker);
    assert_eq!(server.raw_worker(1).await.firing().await.run, ids[0]);
}

#[tokio::test]
async fn a_resent_result_is_accepted_again_and_changes_nothing() {
    let mut server = Server::start().await;
    let worker = server.raw_worker(1).await;
    server.schedule(Job::new("job", "h")).await;
    let storing =
        |firing, data| AttemptResult { data: Some(Payload::text(data)), ..success(firing) };
    server.run_job("job").await;
    let first = worker.firing().await;
    worker.finish(storing(&first, "older")).await;
    server.run_job("job").await;
    let second = worker.firing().await;
    worker.finish(storing(&second, "newer")).await;
    worker.finish(storing(&first, "older")).await;

    server.crash_and_revive().await;
    let worker = worker.rejoin(&server.address, 1, &[&first]).await;
    worker.finish(storing(&first, "older")).await;
    assert!(worker.inbox().cancels.is_empty(), "an accepted result is not a lost attempt");
    assert_eq!(text(&server.status("job").await.data), "newer");
    assert_eq!(server.events_of(Type::RunSucceeded).await.len(), 2);
}

#[tokio::test]
async fn a_forgotten_worker_gets_a_new_id_a_cancel_and_a_refusal() {
    let server = Server::start().await;
    let lost = RawWorker::join(&server.address, with_lease(SHORT_LEASE)).await;
    let id = server.enqueue().await;
    let stale = lost.firing().await;
    lost.go_deaf();
    let heir = server.raw_worker(1).await;
    let fresh = heir.firing().await;
    assert_eq!((&fresh.run, fresh.attempt_number), (&id, 2));
    assert!(fresh.fence > stale.fence);

    let back = lost.rejoin(&server.address, 1, &[&stale]).await;
    assert_ne!(back.welcome().await.worker_id, lost.welcome().await.worker_id);
    let cancel = back.cancel().await;
    assert_eq!((&cancel.attempt, cancel.reason()), (&stale.attempt, Stop::Lost));
    assert!(!back.report(success(&stale)).await.accepted);
    assert_eq!(server.run(&id).await.state(), State::Running);
    heir.finish(success(&fresh)).await;
}

#[tokio::test]
async fn a_result_for_anothers_attempt_or_for_none_is_not_accepted() {
    let server = Server::start().await;
    let (owner, id) = (server.raw_worker(1).await, server.enqueue().await);
    let firing = owner.firing().await;
    let other = server.raw_worker(1).await;
    assert!(!other.report(success(&firing)).await.accepted);
    assert!(
        !owner.report(AttemptResult { attempt: "none".into(), ..success(&firing) }).await.accepted
    );
    assert_eq!(server.run(&id).await.state(), State::Running);
}

#[tokio::test]
async fn a_new_stream_replaces_the_old_and_gets_what_it_does_not_list() {
    let server = Server::start().await;
    let old = RawWorker::join(&server.address, Hello { slots: 2, ..with_lease(HOUR) }).await;
    server.client.enqueue_all(vec![NewRun::new("h").text("payload"); 2]).await.unwrap();
    let (listed, unlisted) = (old.firing().await, old.firing().await);
    let namesake = server.raw_worker(2).await;
    assert_ne!(namesake.welcome().await.worker_id, old.welcome().await.worker_id);

    let new = old.rejoin(&server.address, 2, &[&listed]).await;
    assert_eq!(new.welcome().await, old.welcome().await, "the id keeps its lease's length");
    assert_eq!(old.end().await.code(), Code::Aborted);
    assert_eq!(new.complete_next().await, unlisted);
    new.finish(success(&listed)).await;
    assert!(new.inbox().firings.is_empty() && namesake.inbox().firings.is_empty());
}

#[tokio::test]
async fn a_broken_stream_keeps_the_lease_and_a_closed_one_ends_it() {
    let server = Server::start().await;
    let proxy = Proxy::to(&server).await;
    let worker = RawWorker::join(&proxy.address, with_lease(HOUR)).await;
    proxy.reset();
    until("the break to show", async || !server.workers().await[0].connected).await;

    let mut worker = worker.rejoin(&server.address, 1, &[]).await;
    worker.close();
    assert_eq!(worker.end().await.code(), Code::Ok);
    assert_eq!(server.workers().await, []);
    let kinds: Vec<_> = server.history().await.iter().map(proto::Event::r#type).collect();
    assert_eq!(kinds, [Type::WorkerJoined, Type::WorkerLeft]);
}

#[tokio::test]
async fn closing_with_an_attempt_in_hand_does_not_free_it() {
    let server = Server::start().await;
    let (mut worker, id) = (server.raw_worker(1).await, server.enqueue().await);
    worker.firing().await;
    worker.close();
    worker.end().await;
    assert_eq!(server.run(&id).await.state(), State::Running);
}

#[tokio::test]
async fn a_draining_worker_gets_nothing_new() {
    let server = Server::start().await;
    let worker = server.raw_worker(2).await;
    server.enqueue().await;
    let held = worker.firing().await;
    worker.send(WorkRequest { drain: Some(Drain {}), ..Default::default() });
    worker.take("draining", |inbox| inbox.draining.then_some(())).await;
    let later = server.enqueue().await;
    worker.finish(success(&held)).await;
    assert_eq!(server.run(&later).await.wait_reason(), Wait::NoWorker);
}

#[tokio::test]
async fn an_abandoned_run_is_retried_three_times_apart_from_deploys() {
    let server = Server::start().await;
    let id = server.enqueue().await;
    let deployed = server.raw_worker(1).await;
    let results = vec![result(&deployed.firing().await, Outcome::Abandoned)];
    deployed.send(WorkRequest { drain: Some(Drain {}), results, ..Default::default() });

    let worker = server.raw_worker(1).await;
    for _ in 0..4 {
        worker.finish(result(&worker.firing().await, Outcome::Abandoned)).await;
    }
    assert_eq!(server.await_state(&id, State::Failed).await.attempts.len(), 5);
}

#[tokio::test]
async fn a_bad_first_message_ends_the_stream_and_names_the_field() {
    let server = Server::start().await;
    let with_no_outcome = vec![AttemptResult { attempt: "a".into(), ..Default::default() }];
    for (message, field) in [
        (WorkRequest::default(), "hello"),
        (saying(hello(0)), "hello.slots"),
        (saying(Hello { handlers: vec![], ..hello(1) }), "hello.handlers"),
        (saying(with_lease(millis(999))), "hello.lease"),
        (saying(with_lease(HOUR + secs(1))), "hello.lease"),
        (WorkRequest { results: with_no_outcome, ..saying(hello(1)) }, "results[0].outcome"),
    ] {
        let worker = RawWorker::open(&server.address).await;
        worker.send(message);
        let status = worker.end().await;
        assert_eq!(status.code(), Code::InvalidArgument);
        assert_has(status.message(), field);
    }
    assert_eq!(server.history().await, []);
}

#[tokio::test]
async fn a_result_past_a_limit_fails_its_run_and_keeps_the_stream() {
    let server = Server::start().await;
    let (worker, id) = (server.raw_worker(1).await, server.enqueue().await);
    let output = Some(Payload::binary(vec![0; MIB + 1]));
    assert!(
        !worker.report(AttemptResult { output, ..success(&worker.firing().await) }).await.accepted
    );
    assert_has(&server.await_state(&id, State::Failed).await.error, "output");
    server.enqueue().await;
    worker.complete_next().await;
}
