//! Runs that are split over workers.

use belfry_client::{Retry, proto::attempt::Outcome};

use crate::harness::*;

#[tokio::test]
async fn a_lost_shard_runs_again_with_its_index_and_the_child_runs_once_after_all() {
    let mut server = Server::start().await;
    server.schedule(Job::new("job", "h").shards(4).on_success("child")).await;
    server.schedule(Job::new("child", "h")).await;
    let doomed = RawWorker::join(&server.address, short_lease(1)).await;
    let id = server.run_job("job").await;
    let lost = doomed.firing().await;
    let survivor = server.raw_worker(3).await;
    let mut shards = vec![lost.shard.unwrap()];
    for _ in 0..3 {
        shards.extend(survivor.complete_next().await.shard);
    }
    shards.sort_by_key(|shard| shard.index);
    assert_eq!(shards, [0, 1, 2, 3].map(|index| proto::Shard { index, count: 4 }));
    server.crash_and_revive().await;

    let heir = server.raw_worker(3).await;
    let again = heir.firing().await;
    assert_eq!((&again.run, again.shard, again.attempt_number), (&id, lost.shard, 2));
    let run = server.run(&id).await;
    assert_eq!((run.state(), run.shards, run.shards_ended), (State::Running, 4, 3));
    assert_eq!(server.runs("child").await, []);
    heir.finish(success(&again)).await;
    assert_eq!(heir.complete_next().await.parent.unwrap().run, id);
    assert_eq!(server.runs("child").await.len(), 1);
    let story = server.story(&id).await;
    let count = |kind| story.iter().filter(|told| **told == kind).count();
    assert_eq!([Type::ShardEnded, Type::AttemptLost, Type::RunSucceeded].map(count), [4, 1, 1]);
}

#[tokio::test]
async fn a_shard_has_its_own_retries_and_one_failure_fails_the_run() {
    let server = Server::start().await;
    let retry = Retry::attempts(2).initial_delay(millis(10));
    server.schedule(Job::new("job", "h").shards(3).retry(retry)).await;
    let _worker =
        start_worker(server.rust_worker().handle("h", async |context: Context, (): ()| {
            if context.shard().unwrap().index == 1 { Err("no such table") } else { Ok(()) }
        }));
    let run = server.await_state(&server.run_job("job").await, State::Failed).await;
    let mut attempts: Vec<_> =
        run.attempts.iter().map(|a| (a.shard, a.number, a.outcome())).collect();
    attempts.sort();
    let (good, bad) = (Outcome::Succeeded, Outcome::Failed);
    assert_eq!(attempts, [(0, 1, good), (1, 1, bad), (1, 2, bad), (2, 1, good)]);
    assert_has(&run.error, "no such table");
    assert_eq!(server.events_of(Type::RunFailed).await.len(), 1);
}

#[tokio::test]
async fn a_broadcast_gives_each_worker_one_shard_and_waits_for_a_busy_one() {
    let server = Server::start().await;
    let mut workers = Vec::new();
    for _ in 0..3 {
        // A worker that has had a firing is sure to be counted.
        let worker = server.raw_worker(1).await;
        server.enqueue().await;
        workers.push((worker.firing().await, worker));
    }
    server.schedule(Job::new("job", "h").broadcast()).await;
    let (id, mut shards) = (server.run_job("job").await, Vec::new());
    for (busy_with, worker) in &workers {
        worker.finish(success(busy_with)).await;
        shards.extend(worker.complete_next().await.shard);
    }
    shards.sort_by_key(|shard| shard.index);
    assert_eq!(shards, [0, 1, 2].map(|index| proto::Shard { index, count: 3 }));
    assert_eq!(server.run(&id).await.state(), State::Succeeded);
}
