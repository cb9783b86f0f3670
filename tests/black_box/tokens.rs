//! The life of a token, what it is recorded as doing, and which workers it speaks for.

use std::{fs, path::Path};

use belfry_client::proto::{Hello, WorkRequest, admin_client::AdminClient, token::Role};
use futures_util::{StreamExt, stream};

use crate::harness::*;

fn holds(path: &Path, text: &str) -> bool {
    match fs::read_dir(path) {
        Ok(mut entries) => entries.any(|entry| holds(&entry.unwrap().path(), text)),
        Err(_) => fs::read(path).unwrap().windows(text.len()).any(|part| part == text.as_bytes()),
    }
}

#[tokio::test]
async fn a_token_outlives_a_crash_and_so_does_its_revocation_and_no_secret_is_kept_or_logged() {
    let variables = [("BELFRY_TOKEN", ADMIN), ("RUST_LOG", "debug")];
    let mut server = Server::launch(Folder::new(), &["serve"], &variables).await;
    let secret = server.belfry_with(ADMIN, "token create deploy-7 --role submit").await.success();
    let secret = secret.trim();
    server.crash_and_revive().await;
    server.belfry_with(secret, "run enqueue h").await.success();
    let listed = server.belfry_with(ADMIN, "token list").await.success();
    let row: Vec<_> = listed.lines().nth(1).unwrap().split_whitespace().collect();
    assert_eq!((&row[..4], row[7]), (&["deploy-7", "submit", "default", "1"][..], "@server"));

    let data = server.folder.path("data");
    assert!(holds(&data, "deploy-7"));
    for secret in [secret, ADMIN] {
        assert!(!holds(&data, secret) && !server.process.stderr().contains(secret));
    }

    server.belfry_with(ADMIN, "token revoke deploy-7").await.success();
    server.crash_and_revive().await;
    assert_has(&server.belfry_with(secret, "run enqueue h").await.failure(5), "revoked");
    let audit = server.belfry_with(ADMIN, "audit").await.success();
    let changes = audit.lines().skip(1).map(|line| line.split_whitespace().skip(3).collect());
    let expected = ["token_created", "token_revoked"].map(|kind| vec![kind, "deploy-7", "@server"]);
    assert_eq!(changes.collect::<Vec<Vec<_>>>(), expected);
}

#[tokio::test]
async fn revoking_ends_every_stream_and_wait_of_that_token_and_no_other() {
    let server = Server::locked().await;
    let secret = server.token("doomed", Role::Admin, &["default"]).await;
    let doomed = Caller::with(&secret);
    let id = server.submit(NewRun::new("nobody")).await;
    let mut stub = server.stub().await;

    let wait = doomed.request(proto::WaitRunRequest { id: id.clone(), timeout: None });
    let wait = tokio::spawn({
        let mut stub = stub.clone();
        async move { stub.wait_run(wait).await }
    });
    let log = proto::StreamRunLogRequest { id, follow: true, ..Default::default() };
    let log = stub.stream_run_log(doomed.request(log)).await.unwrap().into_inner();
    let events = stub.stream_events(doomed.request(Default::default())).await.unwrap().into_inner();
    let worker = RawWorker::join_as(&server.address, doomed, hello(1)).await;
    let spared = RawWorker::join_as(&server.address, Caller::with(ADMIN), hello(1)).await;

    server.client.revoke_token("doomed").await.unwrap();
    let endings = [
        in_time("the wait", wait).await.unwrap().unwrap_err(),
        in_time("the log", log.try_collect::<Vec<_>>()).await.unwrap_err(),
        in_time("the events", events.try_collect::<Vec<_>>()).await.unwrap_err(),
        worker.end().await,
    ];
    assert_eq!(endings.map(|status| status.code()), [Code::Unauthenticated; 4]);
    until("its worker to be cut off", async || !server.workers().await[0].connected).await;
    server.enqueue().await;
    spared.complete_next().await;
}

#[tokio::test]
async fn a_revoked_worker_that_has_stopped_reading_is_no_longer_listened_to() {
    let server = Server::locked().await;
    let secret = server.token("deaf", Role::Worker, &["default"]).await;
    let worker = RawWorker::join_as(&server.address, Caller::with(&secret), hello(20)).await;
    let id = server.enqueue().await;
    let firing = worker.firing().await;
    worker.go_deaf();
    // More than the connection's windows hold, so that the server's side of the stream stands still.
    for _ in 0..16 {
        server.submit(NewRun::new("h").payload(Payload::binary(vec![0; MIB]))).await;
    }
    until("the firings", async || server.workers().await[0].running == 17).await;

    server.client.revoke_token("deaf").await.unwrap();
    worker.try_send(WorkRequest { results: vec![success(&firing)], ..Default::default() });
    until("it to be cut off", async || !server.workers().await[0].connected).await;
    assert_eq!(server.run(&id).await.state(), State::Running);
}

#[tokio::test]
async fn a_message_that_comes_after_the_revocation_is_refused_though_its_headers_came_before() {
    let server = Server::locked().await;
    let secret = server.token("slow", Role::Submit, &["default"]).await;
    let (go, wait) = tokio::sync::oneshot::channel::<()>();
    let runs = vec![NewRun::new("h").into()];
    let message = stream::once(wait)
        .map(move |_| proto::EnqueueRequest { runs: runs.clone(), ..Default::default() });
    let channel = server.channel().await;
    let mut grpc = tonic::client::Grpc::new(channel.clone());
    grpc.ready().await.unwrap();
    let path = "/belfry.v1.Scheduler/Enqueue".parse().unwrap();
    let codec = tonic_prost::ProstCodec::<_, ()>::default();
    let call = grpc.client_streaming(Caller::with(&secret).request(message), path, codec);
    let revoke = async {
        // On the same connection, so that it comes after those headers.
        let request = proto::RevokeTokenRequest { name: "slow".into(), ..Default::default() };
        AdminClient::new(channel).revoke_token(Caller::with(ADMIN).request(request)).await.unwrap();
        go.send(()).unwrap();
    };
    let (reply, ()) = tokio::join!(biased; call, revoke);
    assert_eq!(reply.unwrap_err().code(), Code::Unauthenticated);
    assert_eq!(server.runs("").await, []);
}

#[tokio::test]
async fn a_worker_id_answers_only_to_the_token_that_joined_with_it_even_after_a_restart() {
    let mut server = Server::locked().await;
    let own = server.token("own", Role::Worker, &["default"]).await;
    let other = server.token("other", Role::Worker, &["default"]).await;
    let worker = RawWorker::join_as(&server.address, Caller::with(&own), hello(1)).await;
    let (worker_id, id) = (worker.welcome().await.worker_id, server.enqueue().await);
    let firing = worker.firing().await;
    server.crash_and_revive().await;
    let again = Hello { worker_id: worker_id.clone(), ..hello(1) };

    let impostor = RawWorker::join_as(&server.address, Caller::with(&other), again.clone()).await;
    assert_ne!(impostor.welcome().await.worker_id, worker_id);
    assert!(!impostor.report(success(&firing)).await.accepted);
    assert!(impostor.inbox().firings.is_empty());

    let usurper = RawWorker::open_as(&server.address, Caller::with(&other)).await;
    let replacing = Hello { replaces: vec![worker_id.clone()], ..hello(1) };
    usurper.send(WorkRequest { hello: Some(replacing), ..Default::default() });
    assert_eq!(usurper.end().await.code(), Code::PermissionDenied);
    let tokens: Vec<_> = server.workers().await.into_iter().map(|worker| worker.token).collect();
    assert_eq!(tokens, ["own", "other"]);

    let back = RawWorker::join_as(&server.address, Caller::with(&own), again).await;
    assert_eq!(back.complete_next().await.attempt, firing.attempt);
    assert_eq!(server.run(&id).await.state(), State::Succeeded);
}

#[tokio::test]
async fn a_command_runs_on_through_a_rotation_and_a_revoked_worker_exits() {
    let server = Server::locked().await;
    let command = "echo started >> log; until test -e go; do sleep 0.05; done";
    server.folder.write("jobs.yaml", &format!("jobs:\n- name: long\n  command: {command}\n"));
    server.belfry_with(ADMIN, "apply jobs.yaml").await.success();
    let old = server.token("fleet", Role::Worker, &["default"]).await;
    server.folder.write("token", &format!("{old}\n"));
    let mut worker = server.spawn("worker jobs.yaml --token-file token");
    let id = server.run_job("long").await;
    server.folder.await_lines("log", 1).await;

    server.folder.write("token", &server.belfry_with(ADMIN, "token rotate fleet").await.success());
    server.client_with(&old).list_namespaces().await.unwrap();
    server.belfry_with(ADMIN, "token revoke fleet --old-secrets").await.success();
    let refused = server.client_with(&old).list_namespaces().await;
    assert!(matches!(refused, Err(Error::Unauthenticated(_))), "{refused:?}");
    server.folder.write("go", "");
    assert_eq!(server.await_state(&id, State::Succeeded).await.attempts.len(), 1);
    assert_eq!(server.events_of(Type::WorkerJoined).await.len(), 1);

    server.client.revoke_token("fleet").await.unwrap();
    assert_has(&worker.finish().await.failure(5), "revoked");
}

#[tokio::test]
async fn events_name_the_token_whose_call_caused_them_and_none_for_the_schedulers_own() {
    let mut server = Server::locked().await;
    let billing = server.client_with(&server.token("billing", Role::Submit, &["default"]).await);
    let fleet = server.token("fleet", Role::Worker, &["default"]).await;
    let once = Trigger::once(std::time::SystemTime::now() + millis(300));
    server.schedule(Job::new("job", "h").trigger(once)).await;
    server.await_event(Type::RunCreated).await;
    let worker = RawWorker::join_as(&server.address, Caller::with(&fleet), hello(1)).await;
    worker.complete_next().await;
    let ids = billing.enqueue_all([NewRun::new("idle"), NewRun::new("idle")]).await.unwrap();
    billing.cancel_run(ids[0].as_str()).await.unwrap();
    server.crash_and_revive().await;

    let history = server.history().await;
    let callers: Vec<_> = history.iter().map(|event| (event.r#type(), &*event.caller)).collect();
    let expected = [
        (Type::JobScheduled, "@server"),
        (Type::RunCreated, ""),
        (Type::TriggerEnded, ""),
        (Type::WorkerJoined, "fleet"),
        (Type::RunStarted, ""),
        (Type::RunSucceeded, ""),
        (Type::RunCreated, "billing"),
        (Type::RunCreated, "billing"),
        (Type::RunCancelled, "billing"),
    ];
    assert_eq!(callers, expected);
    let shown = server.belfry_with(ADMIN, "events --type run_cancelled").await.success();
    assert_has(&shown, "by=billing");
}

#[tokio::test]
async fn a_bad_or_repeated_request_for_a_token_is_refused_and_changes_nothing() {
    let server = Server::locked().await;
    let first =
        proto::CreateTokenRequest { request_id: "1".into(), ..new_token("a", Role::Read, &[]) };
    let secret = server.client.create_token(first.clone()).await.unwrap();
    let too_many = ["default"; belfry_client::limits::MAX_TOKEN_NAMESPACES + 1];
    let neither =
        proto::CreateTokenRequest { all_namespaces: false, ..new_token("b", Role::Read, &[]) };
    let both =
        proto::CreateTokenRequest { all_namespaces: true, ..new_token("b", Role::Read, &["a"]) };
    for (request, expected) in [
        (first, "an earlier try"),
        (new_token("a", Role::Admin, &[]), "already a token"),
        (new_token("@server", Role::Admin, &[]), "name: expected"),
        (new_token("", Role::Admin, &[]), "name: expected"),
        (new_token("b", Role::Unspecified, &[]), "role: expected"),
        (new_token("b", Role::Read, &["missing"]), "no namespace \"missing\""),
        (new_token("b", Role::Read, &too_many), "namespaces: expected"),
        (neither, "namespaces: expected"),
        (both, "namespaces: expected"),
    ] {
        assert_has(&server.client.create_token(request).await.unwrap_err().to_string(), expected);
    }
    assert_eq!(server.client.list_changes().await.unwrap().len(), 1);
    server.client_with(&secret).list_namespaces().await.unwrap();

    for _ in 1..belfry_client::limits::MAX_TOKEN_SECRETS {
        server.client.rotate_token("a").await.unwrap();
    }
    assert!(matches!(server.client.rotate_token("a").await, Err(Error::Full(_))));
}

#[tokio::test]
async fn tokens_come_in_pages() {
    let server = Server::locked().await;
    for name in ["a", "b", "c"] {
        server.token(name, Role::Read, &[]).await;
    }
    let mut stub = AdminClient::new(server.channel().await);
    let (mut pages, mut page_token) = (Vec::new(), String::new());
    while pages.is_empty() || !page_token.is_empty() {
        let request = proto::ListTokensRequest { page_size: 2, page_token };
        let page =
            stub.list_tokens(Caller::with(ADMIN).request(request)).await.unwrap().into_inner();
        pages.push(page.tokens.into_iter().map(|token| token.name).collect::<String>());
        page_token = page.next_page_token;
    }
    assert_eq!(pages, ["ab", "c"]);
}

#[tokio::test]
async fn a_worker_keeps_its_attempts_when_the_server_gets_its_first_token() {
    let server = Server::start().await;
    let worker = server.raw_worker(1).await;
    let again = Hello { worker_id: worker.welcome().await.worker_id, ..hello(1) };
    server.enqueue().await;
    let firing = worker.firing().await;
    let first = server.belfry("token create first --role admin --all-namespaces").await.success();
    let second =
        server.belfry_with(first.trim(), "token create second --role worker").await.success();

    let back = RawWorker::join_as(&server.address, Caller::with(first.trim()), again.clone()).await;
    assert_eq!(back.complete_next().await.attempt, firing.attempt);
    let other =
        RawWorker::join_as(&server.address, Caller::with(second.trim()), again.clone()).await;
    assert_ne!(other.welcome().await.worker_id, again.worker_id);
}
