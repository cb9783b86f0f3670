//! A job that takes longer than its period.

use belfry_client::{Overlap, proto::skipped_slots::Reason};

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
    assert!(log.chunks_exact(2).all(|pair| pair == ["start", "end"]), "{log:?}");
    assert_eq!(server.most_at_once("slow").await, 1);
    for pair in server.await_successes("slow", 4).await.windows(2) {
        assert!(time(pair[1].create_time) <= time(pair[0].end_time), "the next run was waiting");
    }
    assert_eq!(
        server.await_event(Type::SlotsSkipped).await.skipped.unwrap().reason(),
        Reason::Overlap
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
