//! Any node takes any call, for the same caller.

use belfry_client::proto::token::Role;
use belfry_test_postgres::Postgres;

use crate::harness::*;

async fn locked(nodes: usize) -> Cluster {
    let variables = [("BELFRY_TOKEN", ADMIN)];
    let mut cluster = Cluster::launch(Postgres::start(), None, nodes, &["serve"], &variables).await;
    cluster.client = cluster.client.with_token(ADMIN).unwrap();
    cluster.nodes.iter_mut().for_each(|node| node.client = node.client_with(ADMIN));
    cluster
}

#[tokio::test]
#[ignore = "needs PostgreSQL"]
async fn calls_streams_and_refusals_pass_through_another_node() {
    let cluster = Cluster::start(2).await;
    let other = &cluster.nodes[cluster.owner_and_other().await.1];
    let (worker, large) = (other.raw_worker(1).await, Payload::text("x".repeat(MIB)));
    let id = other.submit(NewRun::new("h").payload(large.clone())).await;
    let firing = worker.firing().await;
    assert_eq!(firing.payload, Some(large));
    worker.log(&firing, ["a line"]);
    worker.finish(success(&firing)).await;

    assert_eq!(other.client.wait_run(&id, None).await.unwrap().state(), State::Succeeded);
    assert_eq!(other.log(&id).await, ["a line"]);
    assert_eq!(other.story(&id).await, [Type::RunCreated, Type::RunStarted, Type::RunSucceeded]);
    assert!(matches!(other.client.get_job("missing").await, Err(Error::NotFound(_))));
    let refusal = other.client.schedule(Job::new("job", "")).await.unwrap_err();
    assert!(matches!(refusal, Error::InvalidArgument { field, .. } if field == "job.handler"));
}

#[tokio::test]
#[ignore = "needs PostgreSQL"]
async fn a_forwarded_stream_that_breaks_keeps_its_workers_lease() {
    let mut cluster = Cluster::start(2).await;
    let (owner, other) = cluster.owner_and_other().await;
    let proxy = Proxy::to(&cluster.nodes[other]).await;
    let _cut = RawWorker::join(&proxy.address, hello(1)).await;
    let _orphaned = cluster.nodes[other].raw_worker(1).await;
    let await_connected = async |owner: &Server, count| {
        let connected = async || owner.workers().await.iter().filter(|it| it.connected).count();
        until("the break", async || connected().await == count).await;
        assert_eq!(owner.workers().await.len(), 2);
    };
    proxy.reset();
    await_connected(&cluster.nodes[owner], 1).await;
    cluster.nodes[other].process.terminate().await;
    await_connected(&cluster.nodes[owner], 0).await;
}

#[tokio::test]
#[ignore = "needs PostgreSQL"]
async fn tokens_and_namespaces_hold_on_every_node_by_the_time_of_the_reply() {
    let cluster = locked(3).await;
    for (round, maker) in cluster.nodes.iter().enumerate() {
        let name = format!("team-{round}");
        maker.namespace(&name).await;
        let secret = maker.token(&name, Role::Admin, &[&name]).await;
        let once = |node: &Server| node.client_with(&secret).with_retry_for(millis(0));
        let (caller, mut workers) = (Caller { secret: &secret, namespace: &name }, Vec::new());
        for node in &cluster.nodes {
            let client = once(node).with_namespace(&name);
            let id = client.enqueue(NewRun::new("other")).await.unwrap();
            let events = events_of(&client).await;
            assert_eq!(events.iter().find(|event| event.run == id).unwrap().caller, name);
            assert!(matches!(once(node).get_job("job").await, Err(Error::PermissionDenied(_))));
            workers.push(RawWorker::join_as(&node.address, caller, hello(1)).await);
        }

        maker.client.revoke_token(&name).await.unwrap();
        for (node, worker) in cluster.nodes.iter().zip(workers) {
            assert!(matches!(once(node).list_namespaces().await, Err(Error::Unauthenticated(_))));
            assert_eq!(worker.end().await.code(), Code::Unauthenticated);
        }
    }
}

#[tokio::test]
#[ignore = "needs PostgreSQL"]
async fn a_node_that_is_cut_off_lets_in_no_token_that_has_been_revoked() {
    let cluster = locked(2).await;
    let secret = cluster.nodes[0].token("old", Role::Read, &[]).await;
    cluster.links[1].drop_traffic();
    cluster.nodes[0].client.revoke_token("old").await.unwrap();
    let client = cluster.nodes[1].client_with(&secret).with_retry_for(millis(0));
    assert!(client.list_namespaces().await.unwrap_err().is_unavailable());
    cluster.links[1].reset();
    let refusal = async || Some(client.list_namespaces().await.unwrap_err());
    let is_final = async || refusal().await.filter(|error| !error.is_unavailable());
    assert!(matches!(eventually("its return", is_final).await, Error::Unauthenticated(_)));
}

#[tokio::test]
#[ignore = "needs PostgreSQL"]
async fn only_another_node_can_speak_for_a_caller() {
    let cluster = locked(2).await;
    for node in &cluster.nodes {
        for (key, code) in [(None, Code::Unauthenticated), (Some("guess"), Code::Unavailable)] {
            let mut request = tonic::Request::new(proto::ListJobsRequest::default());
            request.metadata_mut().insert("belfry-node-caller", "@server".parse().unwrap());
            key.map(|key| request.metadata_mut().insert("belfry-node-key", key.parse().unwrap()));
            assert_eq!(node.stub().await.list_jobs(request).await.unwrap_err().code(), code);
        }
    }
}

#[tokio::test]
#[ignore = "needs PostgreSQL"]
async fn up_works_as_a_node_that_owns_nothing_under_mutual_tls_with_any_certificates() {
    let (database, folder) = (Postgres::start(), Folder::new());
    for (name, host) in [("a", "127.0.0.1"), ("b", "balancer.example"), ("client", "client")] {
        let made = rcgen::generate_simple_self_signed([host.to_owned()]).unwrap();
        folder.write(&format!("{name}.pem"), &made.cert.pem());
        folder.write(&format!("{name}.key"), &made.signing_key.serialize_pem());
    }
    folder.write("jobs.yaml", "jobs: [{name: job, command: 'echo url=$BELFRY_POSTGRES.'}]");
    let spawn = |arguments: String| {
        let mut command = folder.command(BELFRY);
        command.env("BELFRY_TOKEN", ADMIN).env("BELFRY_POSTGRES", database.url());
        Process::start(command.args(arguments.split(' ')))
    };
    let options = |name| {
        format!(
            "--listen 127.0.0.1:0 --tls-cert {name}.pem --tls-key {name}.key --tls-client-ca client.pem"
        )
    };
    let mut owner = spawn(format!("serve {}", options("b")));
    owner.await_line("Other nodes reach it at https://127.0.0.1:").await;
    let mut up = spawn(format!("up jobs.yaml {}", options("a")));
    let url = up.await_line("listening on").await.rsplit(' ').next().unwrap().to_owned();

    let files = "--tls-ca a.pem --tls-client-cert client.pem --tls-client-key client.key";
    spawn(format!("job run job --wait --server {url} {files}")).finish().await.success();
    up.await_line("url=.").await;
    let events = spawn(format!("events --server {url} {files}")).finish().await.success();
    ["by=@local", "by=@server"].iter().for_each(|caller| assert_has(&events, caller));
    let second = spawn(format!("up jobs.yaml {}", options("a"))).finish().await;
    assert_has(&second.failure(1), "another `belfry up`");
}

#[tokio::test]
#[ignore = "needs PostgreSQL"]
async fn calls_go_to_the_advertised_address_and_one_that_is_another_nodes_is_named() {
    let (database, stranger) = (Postgres::start(), Server::start().await);
    let serve = ["serve", "--advertise", &stranger.address];
    let _owner = Server::launch_node(&database.url(), Folder::new(), &serve, &[]).await;
    let other = Server::launch_node(&database.url(), Folder::new(), &["serve"], &[]).await;
    let refusal = other.client.clone().with_retry_for(millis(0)).get_job("job").await.unwrap_err();
    assert_has(&refusal.to_string(), "an --advertise address of its own");
}

#[tokio::test]
#[ignore = "needs PostgreSQL"]
async fn a_node_that_listens_on_every_address_advertises_one_or_asks_which() {
    let (database, folder) = (Postgres::start(), Folder::new());
    let mut serve = folder.command(BELFRY);
    serve.args([
        "serve",
        "--listen",
        "0.0.0.0:0",
        "--behind-tls-proxy",
        "--postgres",
        &database.url(),
    ]);
    let mut node = Process::start(serve.env("BELFRY_TOKEN", ADMIN));
    until("its choice", async || node.stdout().contains("reach it at") || node.has_exited()).await;
    match node.stdout().split_once("reach it at ") {
        Some((_, url)) => assert!(!url.contains("//0.0.0.0"), "{url}"),
        None => assert_has(&node.finish().await.failure(1), "with --advertise"),
    }
}

#[tokio::test]
#[ignore = "needs PostgreSQL"]
async fn changes_to_the_catalog_through_all_nodes_at_once_all_land() {
    let cluster = Cluster::start(3).await;
    let create = async |(number, node): (usize, &Server)| {
        node.client.create_namespace(format!("n{number}")).await.unwrap();
    };
    futures_util::future::join_all(cluster.nodes.iter().cycle().take(15).enumerate().map(create))
        .await;
    for node in &cluster.nodes {
        assert_eq!(node.client.list_namespaces().await.unwrap().len(), 16);
    }
}
