//! Faults that other clustered schedulers are known for.

use std::{collections::BTreeSet, time::SystemTime};

use belfry_client::Overlap;
use futures_util::{StreamExt, stream};

use crate::harness::*;

fn worker(client: &Client, takes: std::time::Duration) -> impl Drop + use<> {
    let handler = move |_: Context, ()| tokio::time::sleep(takes);
    start_worker(Worker::new(client.clone()).slots(100).handle("h", handler))
}

#[tokio::test]
#[ignore = "needs PostgreSQL"]
async fn a_slot_that_comes_during_a_takeover_runs_once_with_its_own_time() {
    let mut cluster = Cluster::start(3).await;
    let _worker = worker(&cluster.client, millis(0));
    for (name, signal) in [("stopped", Signal::TERM), ("killed", Signal::KILL)] {
        let (owner, due) = (cluster.owner_of("default").await, SystemTime::now() + secs(1));
        let status =
            cluster.nodes[owner].schedule(Job::new(name, "h").trigger(Trigger::once(due))).await;
        cluster.nodes[owner].process.signal(signal);
        cluster.nodes[owner].process.finish().await;
        let other = cluster.nodes.iter_mut().position(|node| !node.process.has_exited()).unwrap();
        let runs = cluster.nodes[other].await_successes(name, 1).await;
        assert_eq!(runs[0].scheduled_time, status.triggers[0].next_time);
        assert_eq!(cluster.nodes[other].runs(name).await.len(), 1);
    }
}

#[tokio::test]
#[ignore = "needs PostgreSQL"]
async fn five_triggers_and_a_redeclaration_through_another_node_cause_no_overlap() {
    let cluster = Cluster::start(2).await;
    let _workers: Vec<_> =
        cluster.nodes.iter().map(|node| worker(&node.client, millis(150))).collect();
    let due = SystemTime::now() + secs(1);
    let trigger = |number| Trigger::every(secs(1)).start_time(due).name(format!("t{number}"));
    let job = (0..5).map(trigger).fold(Job::new("job", "h"), Job::trigger);
    for (round, node) in cluster.nodes.iter().cycle().take(4).enumerate() {
        node.schedule(job.clone().description(round.to_string())).await;
        node.await_successes("job", 3 * (round + 1)).await;
    }
    assert_eq!(cluster.nodes[0].most_at_once("job").await, 1);
}

#[tokio::test]
#[ignore = "needs PostgreSQL"]
async fn nodes_that_start_together_on_an_empty_database_fire_each_slot_once() {
    let cluster = Cluster::start(3).await;
    let job = Job::new("job", "h").overlap(Overlap::Allow).trigger(Trigger::every(millis(50)));
    let mut workers = Vec::new();
    for node in &cluster.nodes {
        node.schedule(job.clone()).await;
        workers.push(worker(&node.client, millis(0)));
    }
    cluster.nodes[0].await_successes("job", 60).await;
    for pair in cluster.nodes[1].runs("job").await.windows(2) {
        assert_eq!(between(pair[0].scheduled_time, pair[1].scheduled_time), millis(50));
    }
}

#[tokio::test(flavor = "multi_thread", worker_threads = 1)]
#[ignore = "needs PostgreSQL"]
async fn a_result_from_during_an_outage_of_the_database_is_recorded_once() {
    let mut cluster = Cluster::start(2).await;
    let (gate, _) = tokio::sync::watch::channel(false);
    let opened = gate.clone();
    let handler = move |_: Context, ()| {
        let mut gate = opened.subscribe();
        async move { drop(gate.wait_for(|is_open| *is_open).await) }
    };
    let _worker = start_worker(Worker::new(cluster.client.clone()).handle("h", handler));
    cluster.nodes[0].schedule(Job::new("job", "h")).await;
    let id = cluster.nodes[0].run_job("job").await;
    cluster.nodes[0].await_state(&id, State::Running).await;
    cluster.database.stop();
    gate.send_replace(true);
    tokio::time::sleep(secs(4)).await;
    cluster.database.revive();
    assert_eq!(cluster.nodes[1].await_state(&id, State::Succeeded).await.attempts.len(), 1);
    assert_eq!(cluster.client.get_cluster().await.unwrap().losses, []);
}

#[tokio::test]
#[ignore = "needs PostgreSQL"]
async fn a_cancel_through_another_node_stops_only_its_run() {
    let cluster = Cluster::start(2).await;
    let (owner, other) = cluster.owner_and_other().await;
    let (owner, other) = (&cluster.nodes[owner], &cluster.nodes[other]);
    owner.schedule(Job::new("job", "h")).await;
    let mut ids = Vec::new();
    for _ in 0..4 {
        ids.push(owner.run_job("job").await);
    }
    let first = ids[0].clone();
    let handler = move |context: Context, ()| {
        let takes = if context.run_id() == first { HOUR } else { millis(0) };
        tokio::time::sleep(takes)
    };
    let _worker = start_worker(owner.rust_worker().stop_timeout(millis(10)).handle("h", handler));
    owner.await_state(&ids[0], State::Running).await;
    other.client.cancel_run(&ids[0]).await.unwrap();
    other.await_state(&ids[0], State::Cancelled).await;
    assert_eq!(other.await_successes("job", 3).await.len(), 3);
}

async fn herd(size: usize) {
    let cluster = Cluster::start(2).await;
    let _workers: Vec<_> =
        cluster.nodes.iter().map(|node| worker(&node.client, millis(0))).collect();
    let due = jiff::Timestamp::now() + secs(12);
    let cron = Trigger::cron(due.strftime("%-S %-M %-H %-d %-m ?").to_string());
    let declare = |number: usize| {
        let job = Job::new(format!("j{number}"), "h").trigger(cron.clone());
        cluster.nodes[number % 2].schedule(job)
    };
    stream::iter(0..size).map(declare).buffer_unordered(64).collect::<Vec<_>>().await;
    cluster.nodes[0].await_successes("", size).await;
    let runs = cluster.nodes[1].runs("").await;
    assert_eq!(runs.iter().map(|run| &run.job).collect::<BTreeSet<_>>().len(), runs.len());
    assert!(runs.iter().all(|run| run.attempts.len() == 1));
    let lateness = runs.iter().map(|run| between(run.scheduled_time, run.attempts[0].start_time));
    let mut lateness: Vec<_> = lateness.collect();
    lateness.sort_unstable();
    println!("p99 lateness of {size}: {:?}", lateness[size * 99 / 100]);
}

#[tokio::test]
#[ignore = "needs PostgreSQL"]
async fn a_thousand_crons_that_are_due_together_run_once_each() {
    herd(1000).await;
}

#[tokio::test]
#[ignore = "needs an optimised build, to load in time"]
async fn soak_of_ten_thousand_crons_that_are_due_together() {
    herd(10_000).await;
}
