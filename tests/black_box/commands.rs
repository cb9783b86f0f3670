//! What a shell command gets and returns, and how it is stopped.

use std::fs;

use belfry_client::proto::attempt::Outcome;

use crate::harness::*;

const IGNORE_SIGTERM: &str = "trap '' TERM";

async fn up_with(command: &str) -> Server {
    Server::up(&format!("jobs:\n  - name: job\n    command: |\n      {command}\n")).await
}

#[tokio::test]
async fn a_payload_reaches_a_command_as_text_and_is_never_run() {
    let server = up_with(r#"cat > stdin; printf %s "$BELFRY_PAYLOAD" > variable"#).await;
    let payload = "'; touch injected; \" $(touch injected) `touch injected` $HOME *\n&& exit 1";
    let id = server.client.enqueue(NewRun::new("job").text(payload)).await.unwrap();
    server.await_state(&id, State::Succeeded).await;
    for file in ["stdin", "variable"] {
        assert_eq!(fs::read_to_string(server.folder.path(file)).unwrap(), payload);
    }
    assert!(!server.folder.path("injected").exists());
}

#[tokio::test]
async fn the_largest_payload_reaches_a_command_and_need_not_be_read() {
    let server = up_with("test -e stdin || cat > stdin").await;
    let payload: Vec<u8> = (0..=255).cycle().take(MIB).collect();
    for _ in 0..2 {
        let id = server.client.enqueue(NewRun::new("job").binary(payload.clone())).await.unwrap();
        server.await_state(&id, State::Succeeded).await;
    }
    assert!(fs::read(server.folder.path("stdin")).unwrap() == payload);
}

#[tokio::test]
async fn a_result_file_returns_data_output_and_the_next_delay() {
    let server = Server::up(
        r#"
jobs:
  - name: job
    command: |
      echo "$BELFRY_JOB $BELFRY_RUN $BELFRY_ATTEMPT ${BELFRY_DATA:-none}" >> log
      test -z "$BELFRY_DATA" && delay=50ms || delay=2h
      echo "{\"data\": \"x$BELFRY_DATA\", \"output\": \"done\", \"next_delay\": \"$delay\"}" > "$BELFRY_RESULT"
    triggers:
      - fixed_delay: 1h
"#,
    )
    .await;
    let runs = server.await_successes("job", 2).await;
    let expected = [format!("job {} 1 none", runs[0].id), format!("job {} 1 x", runs[1].id)];
    assert_eq!(server.folder.lines("log"), expected);
    let status = server.status("job").await;
    assert_eq!((text(&status.data), text(&runs[1].output)), ("xx", "done"));
    assert_eq!(between(runs[1].end_time, status.triggers[0].next_time), 2 * HOUR);
}

#[tokio::test]
async fn a_malformed_result_file_fails_the_run() {
    let server = up_with(r#"echo '{"data": ' > "$BELFRY_RESULT""#).await;
    let run = server.await_state(&server.run_job("job").await, State::Failed).await;
    assert_has(&run.error, "BELFRY_RESULT");
}

#[tokio::test]
async fn a_cancel_stops_every_process_even_those_that_ignore_sigterm() {
    let server = Server::up(&ticker::job_file(IGNORE_SIGTERM, "")).await;
    let (first, _second) = (server.run_job("ticker").await, server.run_job("ticker").await);
    let attempt = ticker::await_attempt(&server.folder, 1).await;
    server.client.cancel_run(&first).await.unwrap();
    server.await_state(&first, State::Cancelled).await;
    assert!(attempt.is_gone());
    ticker::await_attempt(&server.folder, 2).await;
    ticker::assert_no_overlap(&server.folder).await;
    ticker::release(&server.folder);
    server.await_successes("ticker", 1).await;
}

#[tokio::test]
async fn a_timeout_stops_every_process_and_fails_the_run_whatever_it_exits_with() {
    let server = Server::up(&ticker::job_file("trap 'exit 0' TERM", "timeout: 3s")).await;
    let id = server.run_job("ticker").await;
    let attempt = ticker::await_attempt(&server.folder, 1).await;
    assert_eq!(outcomes(&server.await_state(&id, State::Failed).await), [Outcome::TimedOut]);
    assert!(attempt.is_gone());
}

#[tokio::test]
async fn a_timeout_stops_a_command_whose_worker_is_frozen() {
    let server = Server::start().await;
    server.apply(&ticker::job_file("", "timeout: 3s")).await;
    let (mut worker, id) = (server.spawn("worker jobs.yaml"), server.run_job("ticker").await);
    let attempt = ticker::await_attempt(&server.folder, 1).await;
    worker.signal(Signal::STOP);
    attempt.await_gone().await;
    worker.signal(Signal::CONT);
    assert_eq!(outcomes(&server.await_state(&id, State::Failed).await), [Outcome::TimedOut]);
}

#[tokio::test]
async fn a_command_does_not_outlive_its_killed_worker() {
    let server = Server::start().await;
    server.apply(&ticker::job_file(IGNORE_SIGTERM, "")).await;
    let mut worker = server.spawn("worker jobs.yaml --lease 1h");
    server.run_job("ticker").await;
    let attempt = ticker::await_attempt(&server.folder, 1).await;
    worker.kill();
    attempt.await_gone().await;
}

#[tokio::test]
async fn a_background_process_is_gone_before_its_run_ends() {
    let job_file = ticker::job_file("", "").replace("      wait\n", "      sleep 0.5\n");
    let server = Server::up(&job_file).await;
    let id = server.run_job("ticker").await;
    let attempt = ticker::await_attempt(&server.folder, 1).await;
    server.await_state(&id, State::Succeeded).await;
    assert!(attempt.is_gone());
}

/// The lease is 5 minutes, which is far longer than the test waits.
#[tokio::test]
async fn up_fires_again_after_a_crash_without_waiting_for_its_old_lease() {
    let job_file = ticker::job_file(IGNORE_SIGTERM, "triggers: [{every: 500ms}]");
    let mut server = Server::up(&job_file).await;
    let mut attempt = ticker::await_attempt(&server.folder, 1).await;
    for number in [2, 3] {
        server.crash_and_revive().await;
        let next = ticker::await_attempt(&server.folder, number).await;
        assert!(attempt.is_gone());
        attempt = next;
    }
    ticker::assert_no_overlap(&server.folder).await;
    ticker::release(&server.folder);
    let runs = server.await_successes("ticker", 2).await;
    assert_eq!(outcomes(&runs[0]), [Outcome::Lost, Outcome::Lost, Outcome::Succeeded]);
}

#[tokio::test]
async fn up_ends_a_command_that_survived_its_supervisor_too() {
    let mut server = Server::up(&ticker::job_file("", "")).await;
    server.run_job("ticker").await;
    let orphan = ticker::await_attempt(&server.folder, 1).await;
    server.process.signal(Signal::STOP);
    orphan.kill_supervisor();
    server.process.kill();
    assert!(!orphan.is_gone());

    server.revive().await;
    ticker::await_attempt(&server.folder, 2).await;
    assert!(orphan.is_gone());
    ticker::assert_no_overlap(&server.folder).await;
}

#[tokio::test]
async fn a_command_whose_supervisor_is_killed_is_gone_before_it_runs_again() {
    let server = Server::up(&ticker::job_file("", "")).await;
    server.run_job("ticker").await;
    let orphan = ticker::await_attempt(&server.folder, 1).await;
    orphan.kill_supervisor();
    ticker::await_attempt(&server.folder, 2).await;
    assert!(orphan.is_gone());
    ticker::assert_no_overlap(&server.folder).await;
}

#[tokio::test]
async fn up_lets_a_command_finish_on_sigterm() {
    let mut server = Server::up(&ticker::job_file("", "")).await;
    let id = server.run_job("ticker").await;
    ticker::await_attempt(&server.folder, 1).await;
    server.process.signal(Signal::TERM);
    until("the drain", async || server.workers().await[0].draining).await;
    ticker::release(&server.folder);
    server.process.finish().await.success();
    server.revive().await;
    assert_eq!(outcomes(&server.run(&id).await), [Outcome::Succeeded]);
}

#[tokio::test]
async fn deploys_that_cut_a_command_short_never_use_up_its_retries() {
    let server = Server::start().await;
    server.apply(&ticker::job_file("", "")).await;
    let id = server.run_job("ticker").await;
    for number in 1..=5 {
        let mut worker = server.spawn("worker jobs.yaml --grace 100ms");
        let attempt = ticker::await_attempt(&server.folder, number).await;
        worker.terminate().await;
        assert!(attempt.is_gone());
    }
    let run = server.run(&id).await;
    assert_eq!((run.state(), outcomes(&run)), (State::Waiting, vec![Outcome::Abandoned; 5]));
}
