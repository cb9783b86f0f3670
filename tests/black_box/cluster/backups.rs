//! Moving a deployment between the two stores.

use belfry_client::proto::token::Role;
use belfry_test_postgres::Postgres;

use crate::harness::*;

/// All that a caller can see of a namespace, apart from what restores add.
async fn contents(client: &Client) -> (Vec<proto::Job>, Vec<Option<Payload>>, Vec<Type>) {
    let jobs = client.list_jobs(Default::default()).map_ok(|listed| listed.job.unwrap());
    let runs: Vec<_> = client.list_runs(Default::default()).try_collect().await.unwrap();
    let mut payloads = Vec::new();
    for run in runs {
        payloads.push(client.get_run(run.id).await.unwrap().payload);
    }
    let events = events_of(client).await.into_iter().map(|event| event.r#type());
    let events = events.filter(|kind| *kind != Type::Restored).collect();
    (jobs.try_collect().await.unwrap(), payloads, events)
}

#[tokio::test]
#[ignore = "needs PostgreSQL"]
async fn a_deployment_moves_from_a_folder_to_a_cluster_and_back_whole() {
    let (database, first) = (Postgres::start(), Server::locked().await);
    let secret = first.token("reader", Role::Read, &[]).await;
    let names = ["default", "a", "b"];
    for name in names {
        let client =
            if name == "default" { first.client.clone() } else { first.namespace(name).await };
        client.schedule(Job::new(name, "h")).await.unwrap();
        let run = |size| NewRun::new("h").payload(Payload::text(name.repeat(size)));
        let ids = client.enqueue_all([1, 1000, 140_000].map(run)).await.unwrap();
        client.cancel_run(&ids[1]).await.unwrap();
    }
    let assert_same = async |server: &Server| {
        for name in names {
            let [theirs, ours] =
                [&first, server].map(|it| it.client_with(&secret).with_namespace(name));
            assert!(contents(&theirs).await == contents(&ours).await, "{name}");
        }
    };
    first.belfry_with(ADMIN, "backup saved").await.success();
    let restore = format!("restore saved --postgres {}", database.url());
    first.belfry(&restore).await.success();
    assert_has(&first.belfry(&restore).await.failure(1), "holds data");

    let cluster = Cluster::launch(database, None, 3, &["serve"], &[("BELFRY_TOKEN", ADMIN)]).await;
    let node = &cluster.nodes[1];
    node.belfry_with(ADMIN, "cluster rebalance").await.success();
    assert_same(node).await;

    let folder = Folder::new();
    let saved = folder.path("saved");
    node.belfry_with(ADMIN, &format!("backup {}", saved.display())).await.success();
    for command in ["verify saved", "restore saved --data-dir data"] {
        Process::run(folder.command(BELFRY).args(command.split(' '))).await.success();
    }
    assert_same(&Server::launch(folder, &["serve"], &[]).await).await;
}

#[tokio::test]
#[ignore = "needs PostgreSQL"]
async fn no_node_starts_on_a_restore_that_did_not_finish() {
    let mut cluster = Cluster::start(1).await;
    cluster.nodes[0].process.terminate().await;
    cluster.database.sql("UPDATE belfry.deployment SET is_restoring = true");
    assert_has(&Process::run(&mut cluster.nodes[0].revival()).await.failure(1), "did not finish");
}
