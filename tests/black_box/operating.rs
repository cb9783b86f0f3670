//! An operator's commands: calendars, queues, workers, runs, backfills and history.

use crate::harness::*;

/// Runs `belfry`, which must succeed and print `part`.
async fn expect(server: &Server, arguments: &str, part: &str) -> String {
    let printed = server.belfry(arguments).await.success();
    assert_has(&printed, part);
    printed
}

async fn enqueue(server: &Server, arguments: &str) -> String {
    server.belfry(&format!("run enqueue {arguments}")).await.success().trim().into()
}

#[tokio::test]
async fn calendars_are_set_shown_previewed_and_deleted() {
    let server = Server::start().await;
    expect(&server, "calendar set closed --annual 01-01 --weekly fri-sun", "now excludes").await;
    expect(&server, "calendar set closed --annual 01-01 --weekly fri-sun", "already").await;
    expect(&server, "calendar list", "closed").await;
    expect(&server, "calendar show closed", "01-01").await;
    let arguments = ["preview", "cron: '0 9 * * *', calendars: closed", "--after", "2099-01-01"];
    let preview = Process::run(server.command(BELFRY).args(arguments)).await.success();
    assert!(preview.contains("Mon 2099-01-05 09:00") && !preview.contains("Fri"), "{preview}");

    server.schedule(Job::new("job", "h").trigger(Trigger::cron("@daily").calendar("closed"))).await;
    expect(&server, "calendar set closed --weekly mon-sun", "1 trigger with no slot").await;
    assert_has(&server.belfry("calendar delete closed").await.failure(1), "job");
    server.client.delete_job("job").await.unwrap();
    expect(&server, "calendar delete closed", "Deleted").await;
    server.belfry("calendar show closed").await.failure(3);
    expect(&server, "replan", "No trigger").await;
}

#[tokio::test]
async fn queues_and_the_namespace_are_limited_paused_and_resumed() {
    let server = Server::start().await;
    expect(&server, "queue set mail --concurrency 2 --rate 5/min", "2 at once").await;
    expect(&server, "queue pause mail --note bouncing", "Paused").await;
    expect(&server, "namespace pause --note moving", "Paused").await;
    let (worker, id) = (server.raw_worker(1).await, enqueue(&server, "h --queue mail").await);
    let listed = expect(&server, "queue list", "5 starts").await;
    assert!(listed.contains("bouncing") && listed.contains("moving"), "{listed}");
    expect(&server, &format!("run show {id}"), "the namespace is paused").await;
    expect(&server, "namespace resume", "Resumed").await;
    expect(&server, &format!("run show {id}"), "its queue is paused").await;
    expect(&server, "queue resume mail", "Resumed").await;
    assert_eq!(worker.firing().await.run, id);
}

#[tokio::test]
async fn a_worker_is_listed_and_drained_and_its_held_run_released() {
    let server = Server::start().await;
    let labels = [("region".into(), "eu".into())].into();
    let worker = RawWorker::join(&server.address, proto::Hello { labels, ..short_lease(3) }).await;
    let id = enqueue(&server, "h --label region=eu --on-lost hold").await;
    worker.firing().await;
    assert_has(&expect(&server, "workers list", "1/3").await, "region=eu");
    expect(&server, "workers drain raw", "draining").await;
    expect(&server, "workers drain raw --undo", "ready").await;
    worker.go_deaf();
    server.await_state(&id, State::Held).await;
    expect(&server, &format!("run show {id}"), &format!("belfry run release {id}")).await;
    expect(&server, &format!("run release {id} --run-again"), "waiting").await;
    server.belfry(&format!("run release {id}")).await.failure(1);
}

#[tokio::test]
async fn a_run_is_enqueued_moved_followed_awaited_and_retried() {
    let server = Server::start().await;
    let later = "h --payload in --at 1h --unique-key key";
    let id = enqueue(&server, later).await;
    assert_eq!(enqueue(&server, later).await, id);
    server.belfry(&format!("run wait {id} --timeout 50ms")).await.failure(1);
    let mut follower = server.spawn(&format!("run logs -f --plain {id}"));
    let mut waiter = server.spawn(&format!("run wait {id}"));
    expect(&server, "run move --unique-key key --to now", &id).await;
    let worker = server.raw_worker(1).await;
    let firing = worker.firing().await;
    assert_eq!(text(&firing.payload), "in");
    worker.log(&firing, ["working"]);
    follower.await_line("working").await;
    worker.finish(failure(&firing)).await;
    assert_eq!(follower.finish().await.success(), "working\n");
    waiter.finish().await.failure(1);

    expect(&server, &format!("run retry {id}"), &id).await;
    let output = Some(Payload::text("out"));
    worker.finish(proto::AttemptResult { output, ..success(&worker.firing().await) }).await;
    expect(&server, &format!("run wait {id}"), "succeeded").await;
    assert_eq!(server.belfry(&format!("run show {id} --output")).await.success(), "out");
    expect(&server, &format!("events --run {id}"), "retried").await;
}

#[tokio::test]
async fn a_backfills_runs_are_explained_cancelled_and_retried_by_filter() {
    let server = Server::start().await;
    server.schedule(Job::new("job", "h").trigger(Trigger::cron("@daily"))).await;
    expect(&server, "job pause job --note auditing", "Paused").await;
    let mut follower = server.spawn("events -f --all --job job --type run_cancelled");
    let backfill = "job backfill job --from 2020-01-01 --to 2020-01-04";
    expect(&server, &format!("{backfill} --dry-run"), "Would make 3 runs").await;
    expect(&server, backfill, "Made 3 runs").await;
    assert_has(&expect(&server, "why job", "no connected worker").await, "auditing");

    assert_has(&server.belfry("run cancel --job job").await.failure(2), "--yes");
    expect(&server, "run cancel --job job --dry-run", "Would cancel 3 runs").await;
    expect(&server, "run cancel --job job --until 2020-01-03 --yes", "Cancelled 2 runs").await;
    follower.await_lines("cancelled", 2).await;
    expect(&server, "run retry --state cancelled --since 2020-01-02 --yes", "Retried 1").await;
    let states: Vec<_> = server.runs("job").await.iter().map(proto::Run::state).collect();
    assert_eq!(states, [State::Cancelled, State::Waiting, State::Waiting]);
    let listed = expect(&server, "run list --handler h --state waiting", "2020-01-03").await;
    assert_eq!(listed.lines().count(), 3);
}
