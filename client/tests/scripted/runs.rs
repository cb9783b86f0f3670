//! Calls that wait for runs, follow them or work on many.

use std::time::Duration;

use belfry_client::{
    Enqueued, NewRun, RunRef, TryStreamExt,
    proto::{run::State, *},
};
use tonic::Status;

use crate::server::{Server, soon};

/// Every reply that holds only a run has this shape.
pub fn run_in(state: State) -> Result<GetRunResponse, Status> {
    Ok(GetRunResponse { run: Some(Run { state: state.into(), ..Default::default() }) })
}

fn unavailable() -> Result<(), Status> {
    Err(Status::unavailable(""))
}

#[tokio::test]
async fn a_wait_goes_on_through_an_outage_until_the_run_has_finished() {
    let mut server = Server::start();
    let client = server.client.clone();
    let script = async {
        let first: WaitRunRequest = server.answer(run_in(State::Held)).await;
        assert!(first.timeout.unwrap().seconds < 20, "it must fit in a try");
        assert_eq!(first, server.answer(unavailable()).await);
        server.answer::<GetRunRequest>(unavailable()).await;
        let full: Result<GetRunResponse, _> = Err(Status::resource_exhausted("the disk is full"));
        server.answer::<GetRunRequest>(full).await;
        assert_eq!(first, server.answer(unavailable()).await);
        server.answer::<GetRunRequest>(run_in(State::Running)).await;
        assert_eq!(first, server.answer(run_in(State::Failed)).await);
    };
    let (run, ()) = tokio::join!(soon(client.wait_run("r", None)), script);
    assert_eq!(run.unwrap().state(), State::Failed);
}

#[tokio::test]
async fn a_wait_whose_time_is_up_returns_the_run_as_it_is() {
    let mut server = Server::start();
    let client = server.client.clone();
    let wait = soon(client.wait_run("r", Some(Duration::ZERO)));
    let (run, _) = tokio::join!(wait, server.answer::<GetRunRequest>(run_in(State::Waiting)));
    assert_eq!(run.unwrap().state(), State::Waiting);
}

#[tokio::test]
async fn a_log_resumes_from_its_cursor_and_ends_with_its_stream() {
    let mut server = Server::start();
    let log = server.client.run_log("r", true).map_ok(|line| line.text).try_collect::<Vec<_>>();
    let script = async {
        for (cursor, text) in [("", "a"), ("a", "b")] {
            let mut call = server.accept().await;
            let expected =
                StreamRunLogRequest { id: "r".into(), follow: true, cursor: cursor.into() };
            assert_eq!(call.next().await, Some(expected));
            let lines = vec![LogLine { text: text.into(), ..Default::default() }];
            call.send(StreamRunLogResponse { lines, cursor: text.into() });
            if cursor.is_empty() {
                call.fail(Status::unavailable(""));
            }
        }
    };
    assert_eq!(tokio::join!(soon(log), script).0.unwrap(), ["a", "b"]);
}

#[tokio::test]
async fn a_bulk_call_outlasts_an_ordinary_try() {
    let mut server = Server::start();
    let client = server.client.clone().with_retry_for(Duration::ZERO);
    let bulk = client.clone();
    let bulk = tokio::spawn(async move { bulk.cancel_runs(RunFilter::default(), false).await });
    let bulk_call = server.accept().await;
    let ordinary = tokio::spawn(async move { client.get_run("r").await });
    let _unanswered = server.accept().await;
    tokio::time::pause();
    tokio::time::advance(Duration::from_secs(21)).await;
    tokio::time::resume();
    assert!(soon(ordinary).await.unwrap().unwrap_err().is_unavailable());
    bulk_call.send(CancelRunsResponse { count: 7 });
    assert_eq!(soon(bulk).await.unwrap().unwrap(), 7);
}

#[tokio::test]
async fn unique_keys_mark_duplicates_and_name_runs() {
    let mut server = Server::start();
    let client = server.client.clone();
    let calls = async {
        let runs = [NewRun::new("h"), NewRun::new("h").unique_key("k")];
        let enqueued = client.enqueue_unique(runs).await.unwrap();
        let expected = [("a", false), ("b", true)];
        assert_eq!(enqueued, expected.map(|(id, duplicate)| Enqueued { id: id.into(), duplicate }));
        client.get_run(RunRef::unique_key("k")).await.unwrap();
    };
    let script = async {
        let reply = EnqueueResponse { ids: vec!["a".into(), "b".into()], duplicates: vec![1] };
        assert_eq!(server.answer::<EnqueueRequest>(Ok(reply)).await.runs[1].unique_key, "k");
        let get: GetRunRequest = server.answer(run_in(State::Waiting)).await;
        assert_eq!([get.id, get.unique_key], ["", "k"]);
    };
    tokio::join!(calls, script);
}
