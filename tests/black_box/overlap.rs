//! A job that takes longer than its period.

use std::time::SystemTime;

use belfry_client::{
    Overlap,
    proto::{attempt_result::Outcome, stop_reason::Kind as Stop},
};

use crate::harness::*;

/// The starts and ends that a slow job wrote, when two command workers with a slot each ran it.
async fn log_of_slow_job(server: &Server, overlap: &str, work: &str) -> Vec<String> {
    server
        .apply(&format!(
            r#"
jobs:
  - name: slow
    command: echo start >> log; {work}; echo end >> log
    overlap: {overlap}
    triggers:
      - every: 200ms
"#
        ))
        .await;
    let _workers = [(); 2].map(|()| server.spawn("worker jobs.yaml --slots 1"));
    server.await_workers(2).await;
    server.folder.await_lines("log", server.folder.lines("log").len() + 10).await
}

#[tokio::test]
async fn by_default_runs_go_back_to_back_and_never_overlap() {
    let server = Server::start().await;
    let log = log_of_slow_job(&server, "queue_one", "sleep 0.5").await;
    assert!(log.as_chunks::<2>().0.iter().all(|pair| *pair == ["start", "end"]), "{log:?}");
    assert_eq!(server.most_at_once("slow").await, 1);
    for pair in server.await_successes("slow", 4).await.windows(2) {
        assert!(time(pair[1].create_time) <= time(pair[0].end_time), "the next run was waiting");
    }
    assert_eq!(
        server.await_event(Type::SlotsSkipped).await.skipped.unwrap().reason(),
        Skip::Overlap
    );
}

#[tokio::test]
async fn with_allow_runs_overlap() {
    let server = Server::start().await;
    let await_another = "until test $(grep -c start log) -gt 1; do sleep 0.1; done";
    let log = log_of_slow_job(&server, "allow", await_another).await;
    assert_eq!(log[..2], ["start", "start"]);
    assert_eq!(server.most_at_once("slow").await, 2);
}

#[tokio::test]
async fn triggers_due_together_and_a_change_in_mid_run_do_not_defeat_exclusion() {
    let server = Server::start().await;
    let worker = server.raw_worker(10).await;
    let trigger = |n| Trigger::every(HOUR).name(format!("t{n}"));
    let job = (0..5).map(trigger).fold(Job::new("job", "h"), Job::trigger);
    server.schedule(job.clone()).await;
    let mut last_fence = 0;
    for round in 0..5 {
        let firing = worker.firing().await;
        assert!(firing.exclusive && firing.fence > last_fence);
        last_fence = firing.fence;
        let status = server.schedule(job.clone().description(round.to_string())).await;
        assert_eq!((status.running, status.waiting), (1, 4 - round));
        worker.finish(success(&firing)).await;
    }
    assert_eq!(server.most_at_once("job").await, 1);
}

#[tokio::test]
async fn only_an_attempt_under_an_overlap_rule_is_exclusive() {
    let server = Server::start().await;
    let worker = server.raw_worker(2).await;
    server.schedule(Job::new("job", "h").overlap(Overlap::Allow)).await;
    server.run_job("job").await;
    server.enqueue().await;
    assert!(!worker.firing().await.exclusive);
    assert!(!worker.firing().await.exclusive);
}

#[tokio::test]
async fn with_queue_all_every_slot_runs_once_oldest_first_and_is_told_its_time() {
    let mut server = Server::start().await;
    let worker = server.raw_worker(10).await;
    let trigger = Trigger::every(millis(200)).count(8).misfire_threshold(HOUR);
    server.schedule(Job::new("job", "h").overlap(Overlap::QueueAll).trigger(trigger)).await;
    let slow = worker.firing().await;
    until("a backlog", async || server.status("job").await.waiting >= 4).await;
    server.crash_and_revive().await;

    let worker = worker.rejoin(&server.address, 10, &[&slow]).await;
    worker.finish(success(&slow)).await;
    for n in 1..8 {
        let firing = worker.complete_next().await;
        assert_eq!(between(slow.scheduled_time, firing.scheduled_time), millis(200 * n));
    }
    assert_eq!((server.runs("job").await.len(), server.most_at_once("job").await), (8, 1));
    assert_eq!(server.skips("job").await, []);
}

#[tokio::test]
async fn with_skip_nothing_waits_and_each_miss_is_recorded() {
    let server = Server::start().await;
    let worker = server.raw_worker(10).await;
    let trigger = Trigger::every(millis(200)).misfire_threshold(HOUR);
    server.schedule(Job::new("job", "h").overlap(Overlap::Skip).trigger(trigger)).await;
    let first = worker.firing().await;
    server.await_event(Type::SlotsSkipped).await;
    let requested = server.client.run_job("job").await.unwrap();
    assert_eq!((requested.state(), server.status("job").await.waiting), (State::Skipped, 0));
    assert_eq!(server.story(&requested.id).await.last(), Some(&Type::RunSkipped));
    worker.finish(success(&first)).await;

    let next = worker.firing().await;
    let skips = server.skips("job").await;
    assert!(skips.iter().all(|slots| slots.reason() == Skip::Overlap), "{skips:?}");
    let earlier = skips.iter().filter(|slots| time(slots.last_time) < time(next.scheduled_time));
    let slots = 1 + earlier.map(|slots| slots.count).sum::<u64>();
    assert_eq!(between(first.scheduled_time, next.scheduled_time), millis(200 * slots));
}

#[tokio::test]
async fn with_replace_the_new_run_starts_once_the_old_has_stopped() {
    let mut server = Server::start().await;
    let worker = server.raw_worker(10).await;
    let job = Job::new("job", "h").overlap(Overlap::Replace);
    server.schedule(job.clone()).await;
    server.run_job("job").await;
    let old = worker.firing().await;
    let overtaken = server.run_job("job").await;
    server.schedule(job.trigger(Trigger::once(SystemTime::now()))).await;
    server.await_state(&overtaken, State::Cancelled).await;
    server.crash_and_revive().await;

    let worker = worker.rejoin(&server.address, 10, &[&old]).await;
    assert_eq!(worker.cancel().await.reason(), Stop::Replaced);
    let new = server.runs("job").await.pop().unwrap();
    assert_eq!(new.wait_reason(), Wait::Overlap);
    worker.finish(result(&old, Outcome::Cancelled)).await;
    assert_eq!(worker.complete_next().await.run, new.id);
    assert_eq!(
        server.story(&old.run).await,
        [Type::RunCreated, Type::RunStarted, Type::AttemptStopping, Type::RunCancelled]
    );
}

#[tokio::test]
async fn the_rust_runtime_keeps_a_turn_through_triggers_due_together_and_redeclaring() {
    let server = Server::start().await;
    let turn = std::sync::Arc::new(tokio::sync::Mutex::new(()));
    let handler = move |_: Context, (): ()| {
        let alone = turn.clone().try_lock_owned();
        async move {
            tokio::time::sleep(millis(50)).await;
            alone.map(drop)
        }
    };
    let _workers =
        [(); 2].map(|()| start_worker(server.rust_worker().handle("h", handler.clone())));
    let trigger = |n| Trigger::cron("* * * * * ?").name(format!("t{n}"));
    let job = (0..5).map(trigger).fold(Job::new("job", "h"), Job::trigger);
    for round in 1..=10 {
        server.schedule(job.clone().priority(round as i32)).await;
        server.await_successes("job", round).await;
    }
    assert_eq!(server.events_of(Type::RunFailed).await, []);
}
