//! Namespaces share nothing, with each other or with earlier ones of the same name.

use belfry_client::proto::{admin_client::AdminClient, token::Role};

use crate::harness::*;

async fn names(client: &Client) -> Vec<String> {
    client.list_namespaces().await.unwrap().into_iter().map(|namespace| namespace.name).collect()
}

async fn jobs(client: &Client) -> usize {
    client.list_jobs(Default::default()).try_collect::<Vec<_>>().await.unwrap().len()
}

#[tokio::test]
async fn each_has_its_own_jobs_runs_workers_and_pauses_and_keeps_them_through_a_crash() {
    let mut server = Server::start().await;
    let (a, b) = (server.namespace("a").await, server.namespace("b").await);
    a.schedule(Job::new("job", "h")).await.unwrap();
    b.schedule(Job::new("job", "h").description("b's")).await.unwrap();
    let (in_a, in_b) = (a.run_job("job").await.unwrap().id, b.run_job("job").await.unwrap().id);
    server.client.pause(Target::namespace()).await.unwrap();
    server.crash_and_revive().await;

    assert_eq!(names(&server.client).await, ["a", "b", "default"]);
    assert_eq!(jobs(&server.client).await, 0);
    assert_eq!(a.get_job("job").await.unwrap().job.unwrap().description, "");
    assert!(matches!(a.get_run(&in_b).await, Err(Error::NotFound(_))));
    let caller = Caller { secret: "", namespace: "a" };
    let worker = RawWorker::join_as(&server.address, caller, hello(2)).await;
    assert_eq!(worker.complete_next().await.run, in_a);
    assert_eq!(b.get_run(&in_b).await.unwrap().wait_reason(), Wait::NoWorker);
    assert_eq!(server.workers().await, []);
    assert_eq!(server.history().await.len(), 1);
}

#[tokio::test]
async fn one_that_has_used_up_its_memory_budget_holds_up_no_other() {
    let server = Server::launch(Folder::new(), &["serve", "--memory-budget", "4KiB"], &[]).await;
    let full = server.namespace("full").await;
    full.enqueue_all((0..100).map(|_| NewRun::new("h"))).await.ok();
    until("a refusal", async || {
        matches!(full.enqueue(NewRun::new("h")).await, Err(Error::Full(_)))
    })
    .await;
    server.enqueue().await;
}

#[tokio::test]
async fn deleting_one_ends_its_streams_and_its_successor_has_none_of_its_data_or_tokens() {
    let mut server = Server::locked().await;
    let team = server.namespace("team").await;
    let secret = server.token("old", Role::Admin, &["team", "default"]).await;
    team.schedule(Job::new("job", "h")).await.unwrap();
    let id = team.run_job("job").await.unwrap().id;
    let old = Caller { secret: &secret, namespace: "team" };
    let worker = RawWorker::join_as(&server.address, old, hello(1)).await;
    worker.firing().await;
    let events = server.stub().await.stream_events(old.request(Default::default())).await;

    let unasked = server.belfry_with(ADMIN, "namespace delete team").await.failure(2);
    assert_has(&unasked, "erase the namespace team, with 1 job");
    server.belfry_with(ADMIN, "namespace delete team --yes").await.success();
    assert_eq!(worker.end().await.code(), Code::Unavailable);
    let rest = in_time("the end", events.unwrap().into_inner().try_collect::<Vec<_>>()).await;
    assert_eq!(rest.unwrap_err().code(), Code::Unavailable);
    assert!(matches!(team.get_job("job").await, Err(Error::NotFound(_))));

    server.belfry_with(ADMIN, "namespace create team").await.success();
    server.crash_and_revive().await;
    assert_eq!(jobs(&team).await, 0);
    assert_ne!(team.enqueue(NewRun::new("h")).await.unwrap(), id);
    server.belfry_with(&secret, "job list --namespace team").await.failure(5);
    let listed = server.belfry_with(&secret, "namespace list").await.success();
    assert!(listed.contains("default") && !listed.contains("team"), "{listed}");
}

#[tokio::test]
async fn a_repeated_deletion_spares_the_namespace_that_has_the_name_since() {
    let mut server = Server::start().await;
    server.namespace("team").await;
    let delete = proto::DeleteNamespaceRequest { name: "team".into(), request_id: "1".into() };
    AdminClient::new(server.channel().await).delete_namespace(delete.clone()).await.unwrap();
    server.namespace("team").await;
    server.crash_and_revive().await;
    AdminClient::new(server.channel().await).delete_namespace(delete).await.unwrap();
    assert_eq!(names(&server.client).await, ["default", "team"]);
}

#[tokio::test]
async fn a_bad_name_is_refused_and_the_catalog_cannot_be_named() {
    let server = Server::start().await;
    let catalog = belfry_node::catalog::SPACE;
    for name in ["", "Team", "a b", "a/b", "-a", "é", catalog, &"a".repeat(64)] {
        let refused = server.client.create_namespace(name).await;
        assert!(matches!(refused, Err(Error::InvalidArgument { .. })), "{name}: {refused:?}");
    }
    server.belfry(&format!("job list --namespace {catalog}")).await.failure(3);
    assert_has(&server.belfry("namespace create default").await.failure(1), "already");
    assert_has(&server.belfry("namespace delete default --yes").await.failure(1), "cannot");
    assert!(matches!(server.client.delete_namespace("missing").await, Err(Error::NotFound(_))));
    assert_eq!(names(&server.client).await, ["default"]);
}

#[tokio::test]
#[ignore = "a soak"]
async fn soak_the_most_namespaces_all_serve_after_a_crash_and_one_more_is_refused() {
    let mut server = Server::start().await;
    let mut runs = Vec::new();
    for number in 1..belfry_client::limits::MAX_NAMESPACES {
        let client = server.namespace(&format!("n{number}")).await;
        runs.push((client.enqueue(NewRun::new("h")).await.unwrap(), client));
    }
    assert!(matches!(server.client.create_namespace("more").await, Err(Error::Full(_))));
    server.crash_and_revive().await;
    for (id, client) in runs {
        assert_eq!(client.get_run(id).await.unwrap().state(), State::Waiting);
    }
    server.process.terminate().await;
}
