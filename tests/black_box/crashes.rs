//! `kill -9` of the server.

use std::{
    cell::RefCell,
    collections::HashSet,
    future::pending,
    sync::{Arc, Mutex},
};

use belfry_client::{Context, Outcome, Worker, proto::attempt};

use crate::harness::*;

#[tokio::test]
async fn a_running_command_carries_on_and_its_result_is_kept() {
    let mut server = Server::start().await;
    server.apply(&ticker::job_file("", "triggers: [{every: 200ms}]")).await;
    let _worker = server.spawn("worker jobs.yaml");
    let attempt = ticker::await_attempt(&server.folder, 1).await;
    server.crash_and_revive().await;
    until("the worker to be back", async || server.workers().await[0].connected).await;
    ticker::assert_no_overlap(&server.folder).await;
    assert_eq!(server.folder.lines("attempts").len(), 1);

    // This time it ends while there is no server to tell.
    server.process.kill();
    ticker::release(&server.folder);
    attempt.await_gone().await;
    server.revive().await;
    let runs = server.await_successes("ticker", 3).await;
    assert_eq!(runs[0].attempts[0].fence.to_string(), server.folder.lines("ticks")[0]);
    assert!(runs.iter().all(|run| run.attempts.len() == 1));
    assert_eq!(server.most_at_once("ticker").await, 1);
}

#[tokio::test]
async fn when_the_worker_dies_too_the_turn_is_freed_after_its_lease() {
    let mut server = Server::start().await;
    server.apply(&ticker::job_file("", "triggers: [{every: 200ms}]")).await;
    let mut worker = server.short_lease_worker(&server.address);
    ticker::await_attempt(&server.folder, 1).await;
    server.process.kill();
    worker.kill();
    let restart = std::time::SystemTime::now();
    server.revive().await;

    let _heir = server.spawn("worker jobs.yaml");
    ticker::await_attempt(&server.folder, 2).await;
    ticker::assert_no_overlap(&server.folder).await;
    ticker::release(&server.folder);
    let first = &server.await_successes("ticker", 2).await[0];
    assert_eq!(outcomes(first), [attempt::Outcome::Lost, attempt::Outcome::Succeeded]);
    assert!(time(first.attempts[1].start_time) > restart + SHORT_LEASE);
}

#[tokio::test]
async fn definitions_pauses_runs_and_fences_come_back() {
    let mut server = Server::start().await;
    let worker = server.raw_worker(1).await;
    let job = Job::new("job", "h").text("payload").trigger(Trigger::every(HOUR));
    server.schedule(job).await;
    let before = worker.firing().await;
    let data = Some(Payload::text("data"));
    worker.finish(proto::AttemptResult { data, ..success(&before) }).await;
    server.client.pause(Target::job("job")).await.unwrap();
    server.client.enqueue(NewRun::new("h").delay(HOUR)).await.unwrap();
    let everything = async |server: &Server| {
        (server.client.get_job("job").await.unwrap(), server.runs("").await, server.history().await)
    };
    let expected = everything(&server).await;

    server.crash_and_revive().await;
    assert_eq!(everything(&server).await, expected);
    server.run_job("job").await;
    let after = server.raw_worker(1).await.firing().await;
    assert!(after.fence > before.fence);
    assert_eq!((text(&after.payload), text(&after.data)), ("payload", "data"));
}

#[tokio::test(flavor = "multi_thread", worker_threads = 2)]
async fn under_load_nothing_acknowledged_is_lost_or_doubled() {
    const CRASHES: usize = 5;
    let mut server = Server::start().await;
    let client = server.client.clone();
    server.schedule(Job::new("counter", "count").trigger(Trigger::every(millis(10)))).await;

    // Each run of the counter sees what the last one stored, unless they overlap or a result is lost.
    let (counts, handled) = (Arc::new(Mutex::new(Vec::new())), Arc::new(Mutex::new(Vec::new())));
    let worker = || {
        let (counts, handled) = (counts.clone(), handled.clone());
        let count = move |context: Context, (): ()| {
            let count = context.data::<usize>().unwrap().unwrap_or(0);
            counts.lock().unwrap().push(count);
            async move { Outcome::success().data_json(&(count + 1)) }
        };
        let note = move |context: Context, (): ()| {
            handled.lock().unwrap().push(context.run_id().to_owned());
            async {}
        };
        let worker = Worker::new(client.clone()).slots(100).lease(HOUR);
        worker.handle("count", count).handle("h", note).run_until(pending::<()>())
    };

    let (acknowledged, crashes) = (RefCell::new(Vec::new()), RefCell::new(0));
    let submit = async || {
        while *crashes.borrow() < CRASHES {
            let ids = client.enqueue_all(vec![NewRun::new("h"); 20]).await.unwrap();
            acknowledged.borrow_mut().extend(ids);
            tokio::time::sleep(millis(10)).await;
        }
    };
    let crash = async {
        let progress = || (acknowledged.borrow().len(), counts.lock().unwrap().len());
        for round in 0..=CRASHES {
            let (runs, counted) = progress();
            let enough = |now: (usize, usize)| now.0 >= runs + 200 && now.1 >= counted + 3;
            until("work to go on", async || enough(progress())).await;
            if round < CRASHES {
                server.crash_and_revive().await;
            }
            crashes.replace(round);
        }
    };
    let test = async {
        tokio::join!(crash, submit(), submit());
        let all = acknowledged.borrow().len();
        until("every run", async || handled.lock().unwrap().len() >= all).await;
    };
    tokio::select! {
        () = test => {}
        stopped = worker() => panic!("{stopped:?}"),
        stopped = worker() => panic!("{stopped:?}"),
    }

    let (mut acknowledged, mut handled) = (acknowledged.take(), handled.lock().unwrap().clone());
    acknowledged.sort();
    handled.sort();
    assert!(acknowledged == handled, "{} submitted, {} run", acknowledged.len(), handled.len());
    let counts = counts.lock().unwrap().clone();
    assert_eq!(counts, (0..counts.len()).collect::<Vec<_>>());
    let (counters, submitted): (Vec<_>, Vec<_>) =
        server.runs("").await.into_iter().partition(|run| run.job == "counter");
    assert_eq!(submitted.len(), acknowledged.len());
    let slots: HashSet<_> = counters.iter().map(|run| time(run.scheduled_time)).collect();
    assert_eq!(slots.len(), counters.len(), "a slot became two runs");
    assert_eq!(server.most_at_once("counter").await, 1);
}

#[tokio::test]
async fn under_load_killed_workers_lose_no_run_and_overlap_nothing() {
    let server = Server::start().await;
    let tick = "for _ in 1 2 3; do echo $BELFRY_FENCE >> ticks; sleep 0.02; done";
    server
        .apply(&format!(
            "jobs:
  - name: exclusive
    command: {tick}
    triggers: [{{every: 50ms}}]
  - name: task
    command: sleep 0.05; echo $BELFRY_RUN >> finished
    overlap: allow"
        ))
        .await;
    let ids = server.client.enqueue_all(vec![NewRun::new("task"); 80]).await.unwrap();
    for _ in 0..3 {
        let mut worker =
            server.spawn(&format!("worker jobs.yaml --slots 4 --lease {SHORT_LEASE:?}"));
        worker.await_lines("succeeded", 8).await;
        worker.kill();
    }
    let _survivor = server.spawn("worker jobs.yaml --slots 4");
    for id in &ids {
        server.await_state(id, State::Succeeded).await;
        assert!(server.folder.lines("finished").contains(id));
    }
    server.await_successes("exclusive", server.runs("exclusive").await.len() + 2).await;
    assert!(
        server.folder.lines("ticks").iter().is_sorted_by_key(|fence| fence.parse::<u64>().unwrap())
    );
    assert_ne!(server.events_of(Type::AttemptLost).await, []);
}
