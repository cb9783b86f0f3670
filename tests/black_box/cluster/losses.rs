//! A replica that is promoted without all that its primary had acknowledged.

use belfry_test_postgres::Postgres;

use crate::harness::*;

/// Returns the fence of a run that is lost, and that run's id.
async fn lose_a_run(cluster: &mut Cluster) -> (u64, String) {
    let (node, standby) = (&cluster.nodes[0], cluster.standby.as_mut().unwrap());
    node.submit(NewRun::new("kept")).await;
    let written = cluster.database.sql("SELECT pg_current_wal_lsn()");
    standby.await_sql(&format!("SELECT pg_last_wal_replay_lsn() >= '{written}'"), "t");
    standby.stop();

    let worker = node.raw_worker(1).await;
    node.enqueue().await;
    let firing = worker.complete_next().await;
    node.namespace("lost").await;
    cluster.database.stop();
    standby.revive();
    (firing.fence, firing.run)
}

async fn with_replica(nodes: usize) -> Cluster {
    let database = Postgres::start();
    let standby = database.standby();
    Cluster::launch(database, Some(standby), nodes, &["serve"], &[]).await
}

async fn await_reports(node: &Server) {
    until("the reports", async || {
        let report = node.belfry("cluster").await.stdout;
        ["changes to namespaces", "events of the namespace \"default\""]
            .iter()
            .all(|part| report.contains(part))
    })
    .await;
}

async fn next_firing(node: &Server) -> proto::Firing {
    node.enqueue().await;
    node.raw_worker(1).await.complete_next().await
}

#[tokio::test(flavor = "multi_thread", worker_threads = 1)]
#[ignore = "needs PostgreSQL"]
async fn its_owner_reports_it_and_goes_on_as_after_a_restore() {
    let mut cluster = with_replica(1).await;
    let (fence, id) = lose_a_run(&mut cluster).await;
    cluster.standby.as_ref().unwrap().promote();
    let node = &cluster.nodes[0];
    await_reports(node).await;
    assert_has(&node.process.stderr(), "the database has lost what it had acknowledged");
    assert_has(&node.await_event(Type::Restored).await.reason, "the database lost");

    let firing = next_firing(node).await;
    assert!(firing.fence > fence && firing.run != id);
    assert_eq!(node.runs("").await.len(), 2);
    assert_eq!(node.client.list_namespaces().await.unwrap().len(), 1);
}

#[tokio::test(flavor = "multi_thread", worker_threads = 1)]
#[ignore = "needs PostgreSQL"]
async fn a_former_owner_reports_it_after_another_has_gone_further() {
    let mut cluster = with_replica(2).await;
    let (owner, other) = cluster.owner_and_other().await;
    let (fence, _) = lose_a_run(&mut cluster).await;
    cluster.nodes[owner].process.signal(Signal::STOP);
    cluster.standby.as_ref().unwrap().promote();
    cluster.await_takeover_from(owner).await;
    assert!(next_firing(&cluster.nodes[other]).await.fence > fence);
    cluster.nodes[other].client.enqueue_all(vec![NewRun::new("more"); 100]).await.unwrap();

    cluster.nodes[owner].process.signal(Signal::CONT);
    await_reports(&cluster.nodes[other]).await;
    assert_has(&cluster.nodes[owner].process.stderr(), "events of the namespace \"default\"");
}
