//! What a cluster asks of its database.

use belfry_test_postgres::Postgres;

use crate::harness::*;

#[tokio::test]
#[ignore = "needs PostgreSQL"]
async fn nodes_share_a_pooler_in_transaction_mode_and_take_over_through_it() {
    let database = Postgres::start();
    let mut cluster = Cluster::launch(database.pooler(), None, 2, &["serve"], &[]).await;
    let (owner, other) = cluster.owner_and_other().await;
    let payload = Payload::text("x".repeat(100_000));
    let id = cluster.nodes[other].submit(NewRun::new("h").payload(payload.clone())).await;
    cluster.nodes[owner].process.kill();
    cluster.await_takeover_from(owner).await;

    let node = &cluster.nodes[other];
    let firing = node.raw_worker(1).await.complete_next().await;
    assert_eq!((firing.run, firing.payload), (id, Some(payload)));
    node.belfry("backup saved").await.success();
    node.belfry("verify saved").await.success();
}

#[tokio::test(flavor = "multi_thread", worker_threads = 1)]
#[ignore = "needs PostgreSQL"]
async fn its_tables_level_off() {
    let serve = ["serve", "--retention-bytes", "1MiB", "--retention-age", "10s"];
    let cluster = Cluster::launch(Postgres::start(), None, 1, &serve, &[]).await;
    let (node, database) = (&cluster.nodes[0], &cluster.database);
    let run = NewRun::new("h").payload(Payload::text("x".repeat(100_000)));
    for _ in 0..6 {
        for id in node.client.enqueue_all(vec![run.clone(); 30]).await.unwrap() {
            node.client.cancel_run(id).await.unwrap();
        }
        database.await_sql("SELECT sum(octet_length(value)) < 2e6 FROM belfry.entries", "t");
        database.sql("VACUUM belfry.entries");
    }
    // Of 18 MB that have been written.
    assert_eq!(database.sql("SELECT pg_total_relation_size('belfry.entries') < 9e6"), "t");
}
