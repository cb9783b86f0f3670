//! Every call, tried by every kind of caller.

use belfry_client::proto::token::Role;
use futures_util::{StreamExt, stream};
use prost::Message;
use prost_types::FileDescriptorSet;
use tonic::{client::Grpc, transport::Channel};
use tonic_prost::ProstCodec;

use crate::harness::*;

#[derive(Clone, Copy, Debug, PartialEq)]
enum Who {
    Nobody,
    WrongToken,
    ServerAdmin,
    // These four are of the namespace that the call names.
    Admin,
    Submitter,
    Runner,
    Reader,
    /// Has this role, in another namespace.
    Neighbour(Role),
}
use Who::*;

/// Who is let in. This is written apart from the server's table, so that a change must be made twice.
fn allowed(service: &str, method: &str) -> Option<fn(Who) -> bool> {
    Some(match (service, method) {
        ("grpc.health.v1.Health", "Check" | "Watch") => |_| true,
        (
            "grpc.reflection.v1.ServerReflection" | "grpc.reflection.v1alpha.ServerReflection",
            "ServerReflectionInfo",
        )
        | ("belfry.v1.Admin", "ListNamespaces") => |who| !matches!(who, Nobody | WrongToken),
        (
            "belfry.v1.Scheduler",
            "GetJob" | "ListJobs" | "ExplainJob" | "PreviewTrigger" | "GetRun" | "ListRuns"
            | "WaitRun" | "StreamRunLog" | "StreamEvents" | "GetCalendar" | "ListCalendars"
            | "ListQueues",
        )
        | ("belfry.v1.Workers", "ListWorkers") => {
            |who| matches!(who, ServerAdmin | Admin | Submitter | Reader)
        }
        ("belfry.v1.Scheduler", "Enqueue" | "RunJob" | "CancelRun" | "MoveRun" | "RetryRun") => {
            |who| matches!(who, ServerAdmin | Admin | Submitter)
        }
        ("belfry.v1.Workers", "Work") => |who| matches!(who, ServerAdmin | Admin | Runner),
        (
            "belfry.v1.Scheduler",
            "ScheduleJob" | "DeleteJob" | "PauseTrigger" | "ResumeTrigger" | "ReplanTriggers"
            | "Backfill" | "ReleaseRun" | "CancelRuns" | "RetryRuns" | "SetCalendar"
            | "DeleteCalendar" | "SetQueue",
        )
        | ("belfry.v1.Workers", "DrainWorker") => |who| matches!(who, ServerAdmin | Admin),
        ("belfry.v1.Admin", "CreateToken" | "ListTokens" | "RotateToken" | "RevokeToken") => {
            |who| matches!(who, ServerAdmin | Admin | Neighbour(Role::Admin))
        }
        (
            "belfry.v1.Admin",
            "CreateNamespace" | "DeleteNamespace" | "ListChanges" | "Backup" | "GetCluster"
            | "Rebalance",
        ) => |who| who == ServerAdmin,
        _ => return None,
    })
}

/// Each service and method that the server offers.
fn calls() -> Vec<(String, String)> {
    let sets = [
        belfry_proto::DESCRIPTORS,
        tonic_health::pb::FILE_DESCRIPTOR_SET,
        tonic_reflection::pb::v1::FILE_DESCRIPTOR_SET,
        tonic_reflection::pb::v1alpha::FILE_DESCRIPTOR_SET,
    ];
    let mut calls = Vec::new();
    for file in sets.into_iter().flat_map(|set| FileDescriptorSet::decode(set).unwrap().file) {
        for service in &file.service {
            let name = format!("{}.{}", file.package(), service.name());
            calls.extend(service.method.iter().map(|method| (name.clone(), method.name().into())));
        }
    }
    calls
}

/// The code that a call starts with, given one empty message, or else none ever.
async fn code(channel: &Channel, caller: Caller<'_>, path: &str, sends: bool) -> Code {
    let messages = if sends { stream::iter([()]).boxed() } else { stream::pending().boxed() };
    let mut grpc = Grpc::new(channel.clone());
    grpc.ready().await.unwrap();
    let (request, codec) = (caller.request(messages), ProstCodec::<(), ()>::default());
    let reply = in_time(path, grpc.streaming(request, path.parse().unwrap(), codec)).await;
    reply.map_or_else(|status| status.code(), |_| Code::Ok)
}

#[tokio::test]
async fn every_call_lets_in_its_roles_and_refuses_the_rest_before_reading_a_message() {
    let server = Server::locked().await;
    server.namespace("ours").await;
    server.namespace("theirs").await;
    let mut callers = vec![
        (Nobody, String::new()),
        (WrongToken, format!("{ADMIN}x")),
        (ServerAdmin, ADMIN.into()),
    ];
    for role in (1..).map_while(|number| Role::try_from(number).ok()) {
        let who = match role {
            Role::Admin => Admin,
            Role::Submit => Submitter,
            Role::Worker => Runner,
            Role::Read | Role::Unspecified => Reader,
        };
        for (who, namespace) in [(who, "ours"), (Neighbour(role), "theirs")] {
            let name = format!("{namespace}-{}", role as i32);
            callers.push((who, server.token(&name, role, &[namespace]).await));
        }
    }

    let channel = server.channel().await;
    for (service, method) in calls() {
        let path = format!("/{service}/{method}");
        let allows = allowed(&service, &method).unwrap_or_else(|| panic!("{path} has no row"));
        for (who, secret) in &callers {
            let caller = Caller { secret, namespace: "ours" };
            let code = code(&channel, caller, &path, allows(*who)).await;
            let expected: &[_] = match who {
                ServerAdmin if ["GetCluster", "Rebalance"].contains(&&*method) => {
                    &[Code::Ok, Code::FailedPrecondition]
                }
                _ if allows(*who) => &[Code::Ok, Code::InvalidArgument, Code::NotFound],
                Nobody | WrongToken => &[Code::Unauthenticated],
                _ => &[Code::PermissionDenied],
            };
            assert!(expected.contains(&code), "{path} by {who:?}: {code:?}");
        }
    }
}

#[tokio::test]
async fn a_call_that_has_no_row_is_denied_even_to_the_admin() {
    let server = Server::locked().await;
    let channel = server.channel().await;
    for path in ["/belfry.v1.Scheduler/Nothing", "/belfry.v1.Scheduler/ListJobs/", "/other/Call"] {
        assert_eq!(code(&channel, Caller::default(), path, false).await, Code::Unauthenticated);
        assert_eq!(code(&channel, Caller::with(ADMIN), path, false).await, Code::Unimplemented);
    }
}

#[tokio::test]
async fn one_teams_worker_token_gets_neither_the_others_work_nor_a_schedule_changed() {
    let server = Server::locked().await;
    let (a, b) = (server.namespace("a").await, server.namespace("b").await);
    let secret = server.token("a-workers", Role::Worker, &["a"]).await;
    a.schedule(Job::new("job", "h")).await.unwrap();
    let theirs = b.enqueue(NewRun::new("h")).await.unwrap();

    let client = server.client_with(&secret);
    for namespace in ["b", "default", "missing"] {
        let worker = Worker::new(client.clone().with_namespace(namespace));
        let worker = worker.handle("h", |_: Context, ()| async {});
        let refused = in_time("a refusal", worker.run_until(std::future::pending::<()>())).await;
        assert_has(&denied(refused), "no access to the namespace");
    }
    let edit = client.clone().with_namespace("a").schedule(Job::new("job", "other")).await;
    assert_has(&denied(edit), "needs the role admin, and it has worker");
    assert_eq!(a.get_job("job").await.unwrap().job.unwrap().handler, "h");

    let own = Caller { secret: &secret, namespace: "a" };
    let worker = RawWorker::join_as(&server.address, own, hello(10)).await;
    let ours = a.enqueue(NewRun::new("h")).await.unwrap();
    assert_eq!(worker.complete_next().await.run, ours);
    assert_eq!(b.get_run(&theirs).await.unwrap().wait_reason(), Wait::NoWorker);
}

#[tokio::test]
async fn an_admin_of_some_namespaces_cannot_reach_beyond_them() {
    let server = Server::locked().await;
    server.namespace("a").await;
    server.namespace("b").await;
    let admin = server.client_with(&server.token("a-admin", Role::Admin, &["a"]).await);
    for (name, namespaces) in [("all", &[][..]), ("both", &["a", "b"]), ("other", &["b"])] {
        denied(admin.create_token(new_token("mine", Role::Read, namespaces)).await);
        server.token(name, Role::Read, namespaces).await;
        assert!(matches!(admin.rotate_token(name).await, Err(Error::NotFound(_))));
        assert!(matches!(admin.revoke_token(name).await, Err(Error::NotFound(_))));
        assert!(matches!(admin.revoke_old_secrets(name).await, Err(Error::NotFound(_))));
    }
    denied(admin.create_token(new_token("mine", Role::Read, &["missing"])).await);

    admin.create_token(new_token("mine", Role::Read, &["a"])).await.unwrap();
    let seen: Vec<_> = admin.list_tokens().map_ok(|token| token.name).try_collect().await.unwrap();
    assert_eq!(seen, ["a-admin", "mine"]);
    let namespaces = admin.list_namespaces().await.unwrap();
    assert!(namespaces.iter().map(|namespace| &namespace.name).eq(["a"]));
    admin.revoke_token("mine").await.unwrap();
}

#[track_caller]
fn denied<T: std::fmt::Debug>(outcome: Result<T, Error>) -> String {
    match outcome {
        Err(Error::PermissionDenied(message)) => message,
        other => panic!("not denied: {other:?}"),
    }
}
