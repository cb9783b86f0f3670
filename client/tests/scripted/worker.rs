//! Handlers, reconnects and shutdown.

use std::{
    error::Error as StdError,
    future::pending,
    sync::{Mutex, mpsc},
    time::Duration,
};

use anyhow::Context as _;
use belfry_client::{
    Context, Error, Outcome, Payload, Worker, limits,
    proto::{attempt_result::Outcome as Kind, *},
};
use tonic::Status;

use crate::server::{Running, Server, firing, soon, welcome};

fn idle(worker: Worker) -> Worker {
    worker.handle("idle", |_, (): ()| pending::<()>())
}

#[tokio::test]
async fn a_handler_gets_its_typed_payload_and_data_and_its_outcome_is_reported() {
    let mut server = Server::start();
    let add = |context: Context, step: u64| async move {
        let total = context.data::<u64>()?.unwrap_or(0) + step;
        let outcome =
            Outcome::success().data_json(&total).output(Payload::text(context.worker_id()));
        anyhow::Ok(outcome.next_delay(Duration::from_secs(9)))
    };
    let (_running, mut call) = server.join(server.worker().handle("add", add)).await;
    let (payload, data) = (Some(Payload::text("2")), Some(Payload::text("40")));
    call.fire(Firing { payload, data, ..firing("add") });
    let expected = AttemptResult {
        attempt: "add".into(),
        outcome: Kind::Succeeded.into(),
        output: Some(Payload::text("w1")),
        error: String::new(),
        data: Some(Payload::text("42")),
        next_delay: Some(Duration::from_secs(9).try_into().unwrap()),
        ..Default::default()
    };
    assert_eq!(call.result().await, expected);
}

#[tokio::test]
async fn each_kind_of_fault_fails_only_its_attempt_and_says_why() {
    async fn boxed(_: Context, (): ()) -> Result<(), Box<dyn StdError>> {
        Err("boxed".into())
    }
    async fn panics(_: Context, (): ()) {
        panic!("oh {}", "no".repeat(2))
    }
    fn panics_early(_: Context) -> std::future::Ready<()> {
        panic!("early")
    }
    let large = || Payload::binary(vec![0; limits::MAX_PAYLOAD_BYTES + 1]);
    let mut server = Server::start();
    let worker = server
        .worker()
        .handle("boxed", boxed)
        .handle("chain", |_, (): ()| async { "x".parse::<u8>().map(drop).context("reading") })
        .handle("panic", panics)
        .handle_raw("early", panics_early)
        .handle("typed", |_, _: u8| async {})
        .handle_raw("output", move |_| async move { Outcome::success().output(large()) })
        .handle_raw("data", move |_| async move { Outcome::success().data(large()) })
        .handle_raw("delay", |_| async { Outcome::success().next_delay(Duration::MAX) })
        .handle_raw("long", |_| async { Outcome::failure("€".repeat(1 << 20)) });
    let (_running, mut call) = server.join(worker).await;
    for (handler, error) in [
        ("boxed", "boxed"),
        ("chain", "reading: invalid digit"),
        ("panic", "the handler panicked: oh nono"),
        ("early", "the handler panicked: early"),
        ("typed", "payload: expected JSON for u8: invalid type: null"),
        ("output", "output: expected at most 1048576 bytes, got 1048577"),
        ("data", "data: expected at most 1048576 bytes, got 1048577"),
        ("delay", "next_delay: expected at most"),
        ("long", "€€€"),
        ("absent", "this worker has no handler \"absent\""),
    ] {
        call.fire(firing(handler));
        let result = call.result().await;
        assert_eq!((result.outcome(), &result.output, &result.data), (Kind::Failed, &None, &None));
        assert!(result.error.starts_with(error), "{handler}: {}", result.error);
        assert!(result.error.len() <= limits::MAX_ERROR_BYTES);
    }
}

#[tokio::test]
async fn a_broken_stream_is_replaced_on_a_new_connection_and_the_result_is_resent() {
    let mut server = Server::start();
    let (joined, ids) = mpsc::channel();
    let worker = server.worker().on_joined(move |id| joined.send(id.to_owned()).unwrap());
    let (_running, mut call) = server.join(worker.handle("h", |_, (): ()| async {})).await;
    call.fire(firing("h"));
    let result = call.result().await;
    for status in [Status::unavailable(""), Status::aborted(""), Status::resource_exhausted("")] {
        call.fail(status);
        let (hello, next) = server.welcome("w1").await;
        assert_ne!(next.peer, call.peer);
        assert_eq!((&*hello.worker_id, hello.holding), ("w1", vec!["h".into()]));
        call = next;
        assert_eq!(call.result().await, result);
    }
    assert_eq!(ids.try_iter().collect::<Vec<_>>(), ["w1"]);
}

#[tokio::test]
async fn a_silent_stream_is_replaced() {
    let mut server = Server::start();
    let _running = Running::start(idle(server.worker()));
    let mut silent = server.accept().await;
    silent.next::<WorkRequest>().await;
    silent.send(welcome("w1", limits::MIN_LEASE));
    assert_ne!(server.accept().await.peer, silent.peer);
}

#[tokio::test]
async fn pings_are_answered_while_a_handler_blocks_the_whole_runtime() {
    let mut server = Server::start();
    let (entered, mut inside) = tokio::sync::mpsc::unbounded_channel();
    let (release, released) = mpsc::channel();
    let released = Mutex::new(released);
    let worker = server.worker().stop_timeout(Duration::ZERO).handle("h", move |_, (): ()| {
        entered.send(()).unwrap();
        released.lock().unwrap().recv().unwrap()
    });
    std::thread::spawn(move || {
        let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build().unwrap();
        runtime.block_on(worker.run_until(pending::<()>()))
    });
    let (_, mut call) = server.welcome("w1").await;
    call.fire(firing("h"));
    soon(inside.recv()).await;
    call.cancel("h", stop_reason::Kind::Cancelled);
    call.expect_only_pong("1").await;
    call.expect_only_pong("2").await;
    release.send(std::future::ready(())).unwrap();
    assert_eq!(call.result().await.outcome(), Kind::Succeeded);
    call.fail(Status::not_found("the test is over"));
}

#[tokio::test]
async fn shutdown_drains_then_abandons_when_forced_then_closes() {
    let mut server = Server::start();
    let (running, mut call) = server.join(idle(server.worker().stop_timeout(Duration::ZERO))).await;
    call.fire(firing("idle"));
    running.shut_down.send(()).unwrap();
    assert!(call.next::<WorkRequest>().await.unwrap().drain.is_some());
    call.send(WorkResponse { draining: Some(Draining {}), ..Default::default() });
    call.expect_only_pong("1").await;

    running.force.send(()).unwrap();
    assert_eq!(call.result().await.outcome(), Kind::Abandoned);
    let ack = Ack { attempt: "idle".into(), accepted: true, note: String::new() };
    call.send(WorkResponse { acks: vec![ack], ..Default::default() });
    assert_eq!(call.next::<WorkRequest>().await, None);
    drop(call);
    soon(running.task).await.unwrap().unwrap();
}

#[tokio::test]
async fn a_refusal_ends_the_worker_with_that_error() {
    let mut server = Server::start();
    let running = Running::start(idle(Worker::new(server.client.clone().with_namespace("other"))));
    let call = server.accept().await;
    assert_eq!(call.headers.get("belfry-namespace").unwrap(), "other");
    call.fail(Status::not_found("no such namespace"));
    assert!(matches!(soon(running.task).await.unwrap(), Err(Error::NotFound(_))));
}

#[tokio::test]
async fn bad_settings_are_refused_by_name() {
    let server = Server::start();
    for (worker, expected) in [
        (server.worker(), "handlers: expected at least one, got none"),
        (idle(idle(server.worker())), "handlers: \"idle\" was added twice"),
        (idle(server.worker()).slots(0), "slots: expected 1 to 100000, got 0"),
        (idle(server.worker()).lease(Duration::ZERO), "lease: expected 1s to 3600s, got 0ns"),
    ] {
        assert_eq!(worker.run_until(pending::<()>()).await.unwrap_err().to_string(), expected);
    }
}
