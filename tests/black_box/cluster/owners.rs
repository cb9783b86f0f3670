//! Who owns a namespace, and what the others may do.

use belfry_test_postgres::Postgres;

use crate::harness::*;

async fn shares(client: &Client) -> Vec<usize> {
    let nodes = client.get_cluster().await.unwrap().nodes;
    let mut shares: Vec<_> = nodes.iter().map(|node| node.namespaces.len()).collect();
    shares.sort_unstable();
    shares
}

#[tokio::test]
#[ignore = "needs PostgreSQL"]
async fn namespaces_go_to_the_least_loaded_and_a_rebalance_fills_a_new_node() {
    let mut cluster = Cluster::start(3).await;
    for number in 1..6 {
        let client = cluster.nodes[0].namespace(&format!("n{number}")).await;
        client.enqueue(NewRun::new("h")).await.unwrap();
    }
    assert_eq!(shares(&cluster.client).await, [2, 2, 2]);
    cluster.nodes[2].process.terminate().await;
    until("the hand-over", async || shares(&cluster.client).await == [3, 3]).await;
    cluster.nodes[2].revive().await;
    assert_eq!(shares(&cluster.client).await, [0, 3, 3]);

    let report = cluster.nodes[0].belfry("cluster rebalance").await.success();
    assert_has(&report, "Moved ");
    assert_has(&report, &format!("{} (this one)", cluster.nodes[0].address));
    assert_eq!(shares(&cluster.client).await, [2, 2, 2]);
    assert_has(&cluster.nodes[1].belfry("cluster rebalance").await.success(), "already");
    let owners = cluster.nodes[1].belfry("cluster owners").await.success();
    assert_eq!(owners.matches(&cluster.nodes[2].address).count(), 2, "{owners}");
    for number in 1..6 {
        let listed = cluster.nodes[2].belfry(&format!("run list -n n{number}")).await.success();
        assert_has(&listed, "waiting");
    }
}

#[tokio::test]
#[ignore = "needs PostgreSQL"]
async fn a_rolling_restart_interrupts_no_running_command() {
    let mut cluster = Cluster::start(3).await;
    let job =
        "jobs: [{name: job, command: 'echo >> started; until [ -e end ]; do sleep 0.1; done'}]";
    cluster.nodes[0].apply(job).await;
    let all = format!("--server {}", cluster.addresses());
    let _worker = cluster.nodes[0].spawn(&format!("worker jobs.yaml {all}"));
    let id = cluster.client.run_job("job").await.unwrap().id;
    cluster.nodes[0].folder.await_lines("started", 1).await;
    for _ in 0..3 {
        let owner = cluster.owner_of("default").await;
        cluster.nodes[owner].process.terminate().await;
        assert_has(
            &cluster.nodes[0].belfry(&format!("run show {id} {all}")).await.success(),
            "running",
        );
        cluster.nodes[owner].revive().await;
    }
    cluster.nodes[0].folder.write("end", "");
    let run = cluster.nodes[0].await_state(&id, State::Succeeded).await;
    assert_eq!((run.attempts.len(), cluster.nodes[0].folder.lines("started").len()), (1, 1));
}

/// Another owner takes the epoch, and the roster says nothing of it.
#[tokio::test(flavor = "multi_thread", worker_threads = 1)]
#[ignore = "needs PostgreSQL"]
async fn a_deposed_owner_answers_no_read_and_renews_no_lease() {
    let cluster = Cluster::start(1).await;
    let (node, depose) = (&cluster.nodes[0], "UPDATE belfry.spaces SET epoch = epoch + 1");
    let finished = proto::ListRunsRequest { state: State::Failed.into(), ..Default::default() };
    for read in 0..3 {
        node.workers().await;
        let mut stub = node.stub().await;
        cluster.database.sql(depose);
        let refusal = match read {
            0 => stub.list_jobs(proto::ListJobsRequest::default()).await.err(),
            1 => stub.list_runs(finished.clone()).await.err(),
            _ => stub.stream_events(proto::StreamEventsRequest::default()).await.err(),
        };
        assert_eq!(refusal.map(|status| status.code()), Some(Code::Unavailable), "{read}");
    }
    node.workers().await;
    let worker = RawWorker::join(&node.address, short_lease(1)).await;
    cluster.database.sql(depose);
    assert_eq!(worker.end().await.code(), Code::Unavailable);
}

#[tokio::test]
#[ignore = "needs PostgreSQL"]
async fn an_idle_owner_that_is_cut_off_ends_its_streams() {
    let cluster = Cluster::start(1).await;
    let mut stub = cluster.nodes[0].stub().await;
    let events = stub.stream_events(proto::StreamEventsRequest::default()).await.unwrap();
    cluster.links[0].drop_traffic();
    let rest = in_time("the end", events.into_inner().try_collect::<Vec<_>>()).await;
    assert_eq!(rest.unwrap_err().code(), Code::Unavailable);
}

#[tokio::test]
#[ignore = "needs PostgreSQL"]
async fn a_client_leaves_a_node_that_is_frozen_or_dead() {
    let mut cluster = Cluster::start(3).await;
    let id = cluster.client.enqueue(NewRun::new("h")).await.unwrap();
    cluster.nodes[0].process.signal(Signal::STOP);
    cluster.nodes[1].process.kill();
    let show = format!("run show {id} --server {}", cluster.addresses());
    let mut command = cluster.nodes[2].spawn(&show);
    assert_eq!(cluster.client.get_run(&id).await.unwrap().id, id);
    assert_has(&command.finish().await.success(), &id);
}

#[tokio::test]
#[ignore = "needs PostgreSQL and faketime"]
async fn a_nodes_wall_clock_has_no_say_in_owners_or_fences() {
    let (database, folder) = (Postgres::start(), Folder::new());
    let library = faketime_library(&folder).await;
    let start = async |offset| {
        let variables = [
            ("LD_PRELOAD", &*library),
            ("FAKETIME", offset),
            ("FAKETIME_DONT_FAKE_MONOTONIC", "1"),
        ];
        Server::launch_node(&database.url(), Folder::new(), &["serve"], &variables).await
    };
    let mut behind = start("-1d").await;
    let ahead = start("+1d").await;
    let fence = async |node: &Server| {
        let worker = node.raw_worker(1).await;
        node.enqueue().await;
        worker.complete_next().await.fence
    };
    let first = fence(&ahead).await;
    tokio::time::sleep(secs(4)).await;
    assert!(shares(&ahead.client).await == [0, 1] && behind.workers().await.len() == 1);
    behind.process.kill();
    until("the takeover", async || shares(&ahead.client).await == [1]).await;
    let hour = HOUR.as_micros() as u64;
    assert!((first + 1..first + hour).contains(&fence(&ahead).await));
}

#[tokio::test(flavor = "multi_thread", worker_threads = 1)]
#[ignore = "needs PostgreSQL"]
async fn a_namespace_that_is_deleted_through_any_node_leaves_nothing() {
    let cluster = Cluster::start(2).await;
    for node in &cluster.nodes {
        let team = node.namespace("team").await;
        assert_eq!(team.list_runs(Default::default()).try_next().await.unwrap(), None);
        team.enqueue(NewRun::new("h").payload(Payload::text("x".repeat(1000)))).await.unwrap();
        node.client.delete_namespace("team").await.unwrap();
    }
    cluster.database.await_sql("SELECT count(*) FROM belfry.spaces", "2");
    let strays =
        "SELECT count(*) FROM belfry.entries WHERE space NOT IN (SELECT id FROM belfry.spaces)";
    assert_eq!(cluster.database.sql(strays), "0");
}

#[tokio::test]
#[ignore = "needs PostgreSQL"]
async fn a_damaged_namespace_stops_no_node_and_no_other_namespace() {
    let mut cluster = Cluster::start(1).await;
    let team = cluster.nodes[0].namespace("team").await;
    team.enqueue(NewRun::new("h")).await.unwrap();
    cluster.nodes[0].process.terminate().await;
    cluster.database.sql(
        "UPDATE belfry.entries SET value = '\\xff'
         WHERE space = (SELECT id FROM belfry.spaces WHERE name = 'team')",
    );
    cluster.nodes[0].revive().await;
    cluster.nodes[0].enqueue().await;
    let refusal = team.with_retry_for(millis(0)).get_job("job").await.unwrap_err();
    assert_has(&refusal.to_string(), "is damaged");
    cluster.client.delete_namespace("team").await.unwrap();
}

#[tokio::test]
#[ignore = "needs PostgreSQL"]
async fn mistakes_in_starting_a_node_are_named_and_its_password_is_not() {
    let (database, alone) = (Postgres::start(), Server::start().await);
    let url = database.url().replace('@', ":hunter2@");
    let cases = [
        (format!("--postgres {url} --data-dir d"), 2, "either"),
        (format!("--postgres {url}?colour=red"), 2, "colour"),
        (format!("--postgres {url}x"), 1, "does not exist"),
        (format!("--postgres {url} --advertise 0.0.0.0:1"), 2, "other nodes can reach"),
        (format!("--postgres {url} --advertise https://127.0.0.1:1"), 1, "speaks http://"),
        ("--advertise 127.0.0.1:1".into(), 2, "needs --postgres"),
    ];
    for (options, code, part) in cases {
        let message =
            alone.belfry(&format!("serve --listen 127.0.0.1:0 {options}")).await.failure(code);
        assert!(message.contains(part) && !message.contains("hunter2"), "{message}");
    }
    assert_has(&alone.belfry("cluster").await.failure(1), "is in no cluster");
}
