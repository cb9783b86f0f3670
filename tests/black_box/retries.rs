//! Attempts that fail or snooze, and runs that are started again.

use belfry_client::{Outcome, Retry, proto::attempt::Outcome as Ended};

use crate::harness::*;

#[tokio::test]
async fn attempts_back_off_until_they_are_used_up() {
    let server = Server::start().await;
    let _worker =
        start_worker(server.rust_worker().handle("h", async |context: Context, (): ()| {
            Outcome::failure(format!("try {}", context.attempt_number()))
        }));
    let retry = Retry::attempts(3).initial_delay(millis(100)).multiplier(3.0);
    let id = server.submit(NewRun::new("h").retry(retry)).await;
    let run = server.await_state(&id, State::Failed).await;
    let errors: Vec<_> = run.attempts.iter().map(|attempt| &attempt.error).collect();
    assert!(errors == ["try 1", "try 2", "try 3"] && run.error == "try 3", "{run:?}");
    let failures = server.events_of(Type::AttemptFailed).await;
    assert_eq!(failures.len(), 2);
    for (index, delay) in [millis(100), millis(300)].into_iter().enumerate() {
        let failure = &failures[index];
        assert!((delay..=delay * 6 / 5).contains(&between(failure.time, failure.next_time)));
        assert!(time(run.attempts[index + 1].start_time) >= time(failure.next_time));
    }
}

#[tokio::test]
async fn a_backoff_and_a_snooze_keep_their_time_and_their_turn_through_a_crash() {
    let mut server = Server::start().await;
    let worker = server.rust_worker().handle("fails", async |_, (): ()| Outcome::failure("no"));
    let _worker = start_worker(worker.handle("naps", async |_, (): ()| Outcome::snooze(HOUR)));
    for (job, reason) in [("fails", Wait::Backoff), ("naps", Wait::Snoozed)] {
        server.schedule(Job::new(job, job).retry(Retry::attempts(2).initial_delay(HOUR))).await;
        let (id, next) = (server.run_job(job).await, server.run_job(job).await);
        until("the wait", async || server.wait_reason(&id).await == reason).await;
        let before = server.run(&id).await;
        assert!(between(before.attempts[0].end_time, before.next_attempt_time) >= HOUR);
        server.crash_and_revive().await;
        assert_eq!(server.run(&id).await, before);
        assert_eq!(server.wait_reason(&next).await, Wait::Overlap);
    }
}

#[tokio::test]
async fn a_snooze_costs_no_attempt_and_a_handler_can_refuse_its_retries() {
    let server = Server::start().await;
    let calls = std::sync::atomic::AtomicU32::new(0);
    let _worker = start_worker(server.rust_worker().handle("h", move |_, (): ()| {
        std::future::ready(match calls.fetch_add(1, std::sync::atomic::Ordering::Relaxed) {
            0..3 => Outcome::snooze(millis(10)),
            _ => Outcome::failure("hopeless").no_retry(),
        })
    }));
    let id = server.submit(NewRun::new("h").retry(Retry::attempts(2))).await;
    let run = server.await_state(&id, State::Failed).await;
    assert_eq!(outcomes(&run), [Ended::Snoozed, Ended::Snoozed, Ended::Snoozed, Ended::Failed]);
    assert!(run.attempts.iter().all(|attempt| attempt.number == 1));
    assert_eq!(server.events_of(Type::AttemptSnoozed).await.len(), 3);
}

#[tokio::test]
async fn a_failed_run_starts_again_under_its_id_with_its_payload_and_an_empty_log() {
    let mut server = Server::start().await;
    let payload = "p".repeat(5000);
    let id = server.submit(NewRun::new("h").text(&payload)).await;
    let worker = server.raw_worker(1).await;
    let first = worker.firing().await;
    worker.log(&first, ["first"]);
    worker.finish(failure(&first)).await;
    server.crash_and_revive().await;
    let request = proto::RetryRunRequest { id: id.clone(), request_id: "once".into() };
    for _ in 0..2 {
        let run = server.stub().await.retry_run(request.clone()).await.unwrap().into_inner().run;
        assert_eq!(run.unwrap().state(), State::Waiting);
        server.crash_and_revive().await;
    }
    assert_eq!(server.runs("").await, [proto::Run { payload: None, ..server.run(&id).await }]);

    let worker = server.raw_worker(1).await;
    let second = worker.firing().await;
    assert!(second.run == id && text(&second.payload) == payload && second.fence > first.fence);
    worker.log(&second, ["second"]);
    worker.finish(success(&second)).await;
    let listed = server.runs("").await;
    assert!(matches!(&listed[..], [run] if outcomes(run) == [Ended::Failed, Ended::Succeeded]));
    assert_eq!(server.log(&id).await, ["second"]);
    assert_eq!(
        server.story(&id).await[2..],
        [Type::RunFailed, Type::RunRetried, Type::RunStarted, Type::RunSucceeded]
    );
}

#[tokio::test]
async fn a_failed_attempt_can_leave_a_checkpoint_for_the_next() {
    let server = Server::start().await;
    let _worker =
        start_worker(server.rust_worker().handle("h", async |context: Context, (): ()| {
            match context.data::<u32>().unwrap() {
                None => Outcome::failure("halfway").data_json(&50).keep_data(),
                Some(done) => Outcome::success().output_json(&done),
            }
        }));
    server.schedule(Job::new("job", "h").retry(Retry::attempts(2).initial_delay(millis(10)))).await;
    let run = server.await_state(&server.run_job("job").await, State::Succeeded).await;
    assert_eq!(text(&run.output), "50");
}

#[tokio::test]
async fn a_run_that_is_turned_down_has_no_retry_and_no_child() {
    let server = Server::start().await;
    let _worker =
        start_worker(server.rust_worker().handle("h", async |_, (): ()| Outcome::skip("idle")));
    server.schedule(Job::new("child", "h")).await;
    let job = Job::new("job", "h").retry(Retry::attempts(2));
    server.schedule(job.on_success("child").on_failure("child")).await;
    let run = server.await_state(&server.run_job("job").await, State::Skipped).await;
    assert_has(&run.error, "idle");
    assert_eq!(server.story(&run.id).await, [Type::RunCreated, Type::RunStarted, Type::RunSkipped]);
    assert_eq!(server.runs("child").await, []);
}

#[tokio::test]
async fn a_timeout_stops_a_handler_while_the_server_is_down() {
    let mut server = Server::start().await;
    let (sender, mut stops) = tokio::sync::mpsc::unbounded_channel();
    let worker = server.rust_worker().lease(HOUR).handle_raw("h", move |context: Context| {
        let sender = sender.clone();
        async move {
            sender.send(None).unwrap();
            sender.send(Some(context.stopped().await)).unwrap();
            Outcome::failure("stopped")
        }
    });
    let _worker = start_worker(worker);
    let id = server.submit(NewRun::new("h").timeout(secs(2))).await;
    in_time("the start", stops.recv()).await;
    server.process.kill();
    let reason = in_time("the stop", stops.recv()).await.flatten();
    assert_eq!(reason, Some(belfry_client::StopReason::Timeout));
    server.revive().await;
    assert_eq!(outcomes(&server.await_state(&id, State::Failed).await), [Ended::TimedOut]);
}
