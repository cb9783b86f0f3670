//! What stays when a flood pushes history out, and listing runs wherever they are.

use std::time::SystemTime;

use belfry_client::{Error, Overlap, proto::ListRunsRequest};

use crate::harness::*;

async fn forgetful_server() -> Server {
    Server::launch(Folder::new(), &["serve", "--retention-bytes", "32KiB"], &[]).await
}

/// Runs things on the queue `flood` until the log has lost all that came before.
async fn flood(server: &Server) {
    let worker = proto::Hello { handlers: vec!["flood".into()], ..hello(500) };
    let mut worker = RawWorker::join(&server.address, worker).await;
    let (run, mut first) = (NewRun::new("flood").queue("flood"), None);
    until("the log to be trimmed", async || {
        let ids = server.client.enqueue_all(vec![run.clone(); 500]).await.unwrap();
        worker.complete_all(500).await;
        let first = first.get_or_insert(ids[499].clone());
        matches!(server.client.get_run(&*first).await, Err(Error::NotFound(_)))
    })
    .await;
    worker.close();
    worker.end().await;
}

#[tokio::test]
async fn a_flood_leaves_a_quiet_jobs_runs_and_a_failed_run_that_can_still_be_retried() {
    let mut server = forgetful_server().await;
    server.schedule(Job::new("quiet", "h")).await;
    server.schedule(Job::new("busy", "h").overlap(Overlap::Allow)).await;
    let (worker, payload) = (server.raw_worker(100).await, "p".repeat(10_000));
    for n in 0..3 {
        server.run_job("quiet").await;
        let firing = worker.firing().await;
        worker.log(&firing, [format!("run {n}")]);
        worker.finish(success(&firing)).await;
    }
    let failed = server.submit(NewRun::new("h").text(&payload)).await;
    let firing = worker.firing().await;
    worker.log(&firing, ["no disk"]);
    worker.finish(failure(&firing)).await;
    for _ in 0..30 {
        server.run_job("busy").await;
    }
    worker.complete_all(30).await;
    let (quiet, busy) = (server.runs("quiet").await, server.runs("busy").await);
    flood(&server).await;
    server.crash_and_revive().await;

    assert_eq!(server.runs("quiet").await, quiet);
    assert_eq!(server.runs("busy").await, busy[10..]);
    assert_eq!(server.client.explain_job("quiet").await.unwrap().runs.len(), 3);
    for (n, run) in quiet.iter().enumerate() {
        assert_eq!(server.log(&run.id).await, [format!("run {n}")]);
    }
    assert!(text(&server.run(&failed).await.payload) == payload);
    assert_eq!(server.log(&failed).await, ["no disk"]);

    server.client.retry_run(&failed).await.unwrap();
    flood(&server).await;
    server.crash_and_revive().await;
    let firing = server.raw_worker(1).await.complete_next().await;
    assert!(firing.run == failed && text(&firing.payload) == payload);
    let failures = ListRunsRequest { state: State::Failed.into(), ..Default::default() };
    assert_eq!(server.client.list_runs(failures).try_next().await.unwrap(), None);
}

/// Makes a failed run of each kind, and leaves one of each waiting.
async fn one_of_each(server: &Server, scheduled: SystemTime) -> Vec<String> {
    let (mut ids, mut worker) = (Vec::new(), server.raw_worker(3).await);
    let run = |handler, queue| NewRun::new(handler).queue(queue).at(scheduled);
    ids.push(server.run_job("job").await);
    for run in [run("h", "a"), run("absent", "a"), run("h", "b"), run("absent", "b")] {
        ids.push(server.submit(run).await);
    }
    ids.push(server.run_job("stuck").await);
    worker.end_all(3, failure).await;
    worker.close();
    server.await_workers(0).await;
    ids
}

#[tokio::test]
async fn every_filter_pages_across_kept_logged_and_unfinished_runs() {
    let mut server = forgetful_server().await;
    server.schedule(Job::new("job", "h").queue("a")).await;
    server.schedule(Job::new("stuck", "absent").queue("b")).await;
    let (early, late) = (at("2020-01-01T00:00:00Z"), at("2021-01-01T00:00:00Z"));
    let mut ids = one_of_each(&server, early).await;
    ids.extend(one_of_each(&server, late).await);
    flood(&server).await;
    ids.extend(one_of_each(&server, early).await);
    ids.extend(one_of_each(&server, late).await);
    server.client.cancel_run(&ids[2]).await.unwrap();
    server.client.retry_run(&ids[1]).await.unwrap();
    server.crash_and_revive().await;
    let mut all = Vec::new();
    for id in ids.iter().rev() {
        all.push(server.run(id).await);
    }

    let any = || ListRunsRequest { page_size: 3, ..Default::default() };
    let in_state = |state: State| ListRunsRequest { state: state.into(), ..any() };
    let (since, until) = (Some(late.into()), Some(late.into()));
    type Fits<'a> = &'a dyn Fn(&proto::Run) -> bool;
    let cases: [(_, Fits); _] = [
        (ListRunsRequest { page_size: 1000, ..any() }, &|_| true),
        (ListRunsRequest { job: "job".into(), ..any() }, &|run| run.job == "job"),
        (ListRunsRequest { job: "stuck".into(), ..any() }, &|run| run.job == "stuck"),
        (ListRunsRequest { queue: "a".into(), ..any() }, &|run| run.queue == "a"),
        (ListRunsRequest { handler: "h".into(), ..any() }, &|run| run.handler == "h"),
        (ListRunsRequest { until, ..any() }, &|run| time(run.scheduled_time) < late),
        (ListRunsRequest { since, queue: "b".into(), ..any() }, &|run| {
            run.queue == "b" && time(run.scheduled_time) >= late
        }),
        (in_state(State::Failed), &|run| run.state() == State::Failed),
        (in_state(State::Waiting), &|run| run.state() == State::Waiting),
        (in_state(State::Cancelled), &|run| run.state() == State::Cancelled),
    ];
    for (request, fits) in cases {
        let mut found: Vec<_> =
            server.client.list_runs(request.clone()).try_collect().await.unwrap();
        found.retain(|run| run.queue != "flood");
        let expected: Vec<_> = all.iter().filter(|run| fits(run)).cloned().collect();
        assert!(!expected.is_empty());
        assert_eq!(found, expected, "{request:?}");
    }
}
