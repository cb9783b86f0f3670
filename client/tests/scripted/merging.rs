use belfry_client::{Error, NewRun, proto};
use futures_util::future::join_all;
use tonic::Status;

use crate::server::Server;

/// Answers calls, with each run's handler as its id, until it is dropped. Notes each call's handlers.
async fn serve(server: &mut Server, calls: &mut Vec<String>) {
    loop {
        let mut call = server.accept().await;
        let request: proto::EnqueueRequest = call.next().await.unwrap();
        let ids: Vec<String> = request.runs.into_iter().map(|run| run.handler).collect();
        let namespace = call.headers.get("belfry-namespace").map(|name| name.to_str().unwrap());
        calls.push(format!("{}: {}", namespace.unwrap_or("default"), ids.join(" ")));
        if ids.contains(&"invalid".into()) {
            call.fail(Status::invalid_argument("no"));
        } else if ids.contains(&"full".into()) {
            call.fail(Status::resource_exhausted("no room"));
        } else {
            call.send(proto::EnqueueResponse { ids, duplicates: vec![] });
        }
    }
}

/// Enqueues these at once, those named `team…` in that namespace. Returns the outcomes and the calls.
async fn at_once(handlers: &[&str]) -> (Vec<Result<String, Error>>, Vec<String>) {
    let (mut server, mut calls) = (Server::start(), Vec::new());
    let (usual, team) = (server.client.clone(), server.client.clone().with_namespace("team"));
    let enqueue = |handler: &&str| {
        (if handler.starts_with("team") { &team } else { &usual }).enqueue(NewRun::new(*handler))
    };
    let outcomes = tokio::select! {
        outcomes = join_all(handlers.iter().map(enqueue)) => outcomes,
        () = serve(&mut server, &mut calls) => unreachable!(),
    };
    calls.sort();
    (outcomes, calls)
}

#[tokio::test]
async fn runs_of_one_namespace_share_a_call_and_each_gets_its_own_id() {
    let handlers = ["a", "team1", "b", "team2", "c", "team3"];
    let (outcomes, calls) = at_once(&handlers).await;
    assert!(outcomes.into_iter().map(Result::unwrap).eq(handlers));
    assert_eq!(calls, ["default: a", "default: b c", "team: team1", "team: team2 team3"]);
}

#[tokio::test]
async fn an_invalid_run_fails_alone() {
    let (outcomes, calls) = at_once(&["a", "b", "invalid", "c"]).await;
    assert!(calls.contains(&"default: b invalid c".into()));
    assert!(matches!(outcomes[2], Err(Error::InvalidArgument { .. })));
    assert!(outcomes.into_iter().flatten().eq(["a", "b", "c"]));
}

#[tokio::test]
async fn any_other_refusal_goes_to_all_and_nothing_is_sent_again() {
    let (outcomes, calls) = at_once(&["a", "b", "full"]).await;
    assert_eq!(calls, ["default: a", "default: b full"]);
    for outcome in &outcomes[1..] {
        assert!(matches!(outcome, Err(Error::Full(why)) if why == "no room"));
    }
}
