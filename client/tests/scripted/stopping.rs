//! How handlers are told to stop, and what is reported.

use std::{
    future::pending,
    sync::{Arc, Mutex},
    time::{Duration, Instant},
};

use belfry_client::{
    Context, Outcome, Payload, StopReason, Worker,
    proto::{Firing, WorkRequest, WorkResponse, attempt_result::Outcome as Kind, stop_reason},
};
use tokio::sync::{Notify, mpsc};
use tonic::Status;

use crate::server::{Call, LONG, Running, Server, firing, soon, welcome};

fn exclusive(handler: &str) -> Firing {
    Firing { exclusive: true, ..firing(handler) }
}

/// Gives the worker an exclusive attempt of `h` under a short lease that is never renewed.
async fn fire_and_go_quiet(server: &mut Server, worker: Worker) -> (Running, Call) {
    let running = Running::start(worker);
    let mut call = server.accept().await;
    call.next::<WorkRequest>().await;
    call.send(WorkResponse {
        firings: vec![exclusive("h")],
        ..welcome("w1", Duration::from_secs(5))
    });
    (running, call)
}

/// A handler that shows the test its context and never returns, and a way to receive that context.
fn stubborn() -> (impl Fn(Context, ()) -> std::future::Pending<()>, impl AsyncFnMut() -> Context) {
    let (sender, mut contexts) = mpsc::unbounded_channel();
    let handler = move |context, ()| {
        sender.send(context).unwrap();
        pending()
    };
    (handler, async move || soon(contexts.recv()).await.unwrap())
}

#[tokio::test]
async fn a_handler_that_ignores_a_cancel_is_dropped() {
    let mut server = Server::start();
    let (handler, mut started) = stubborn();
    let worker = server.worker().stop_timeout(Duration::from_millis(10)).handle("h", handler);
    let (_running, mut call) = server.join(worker).await;
    call.fire(firing("h"));
    let context = started().await;
    assert!(context.lease_deadline().is_none() && context.stop_reason().is_none());
    call.cancel("h", stop_reason::Kind::Timeout);
    let result = call.result().await;
    assert_eq!(result.outcome(), Kind::TimedOut);
    assert_eq!(result.error, "stopped: the attempt timed out");
}

#[tokio::test]
async fn an_attempt_times_out_with_no_word_from_the_server_even_if_it_then_succeeds() {
    let mut server = Server::start();
    let worker = server.worker().handle_raw("h", |context: Context| async move {
        assert_eq!(context.stopped().await, StopReason::Timeout);
    });
    let (_running, mut call) = server.join(worker).await;
    let mut firing = firing("h");
    firing.timeout = Duration::from_millis(10).try_into().ok();
    call.fire(firing);
    let result = call.result().await;
    assert_eq!((result.outcome(), &*result.error), (Kind::TimedOut, ""));
}

#[tokio::test]
async fn a_raw_handler_is_awaited_and_only_its_failure_becomes_a_cancel() {
    let failure = Outcome::failure("killed").next_delay(LONG);
    for (outcome, expected, error) in
        [(failure, Kind::Cancelled, "killed"), (Outcome::success(), Kind::Succeeded, "")]
    {
        let mut server = Server::start();
        let (started, finish) = (Arc::new(Notify::new()), Arc::new(Notify::new()));
        let shared = (started.clone(), finish.clone(), outcome.output(Payload::text("so far")));
        let handler = move |context: Context| {
            let (started, finish, outcome) = shared.clone();
            async move {
                started.notify_one();
                assert_eq!(context.stopped().await, StopReason::JobDeleted);
                finish.notified().await;
                outcome
            }
        };
        let worker = server.worker().stop_timeout(Duration::ZERO).handle_raw("h", handler);
        let (_running, mut call) = server.join(worker).await;
        call.fire(firing("h"));
        soon(started.notified()).await;
        call.cancel("h", stop_reason::Kind::JobDeleted);
        call.expect_only_pong("1").await;
        call.expect_only_pong("2").await;
        finish.notify_one();
        let result = call.result().await;
        assert_eq!((result.outcome(), &*result.error), (expected, error));
        assert_eq!((result.output, result.next_delay), (Some(Payload::text("so far")), None));
    }
}

#[tokio::test]
async fn the_lease_deadline_drops_an_exclusive_handler_whatever_its_stop_timeout() {
    struct OnDrop(Context, mpsc::UnboundedSender<Option<StopReason>>);
    impl Drop for OnDrop {
        fn drop(&mut self) {
            self.1.send(self.0.stop_reason()).unwrap();
        }
    }
    let mut server = Server::start();
    let (sender, mut dropped) = mpsc::unbounded_channel();
    let handler = move |context, (): ()| {
        let guard = OnDrop(context, sender.clone());
        async move {
            let _guard = guard;
            pending::<()>().await;
        }
    };
    let worker = server.worker().stop_timeout(LONG).handle("h", handler);
    let _running = fire_and_go_quiet(&mut server, worker).await;
    assert_eq!(soon(dropped.recv()).await, Some(Some(StopReason::LeaseDeadline)));
}

#[tokio::test]
async fn a_handler_is_not_polled_once_its_deadline_has_passed() {
    let mut server = Server::start();
    let (sender, mut steps) = mpsc::unbounded_channel();
    let sender = Mutex::new(Some(sender));
    let handler = move |context: Context, (): ()| {
        let steps = sender.lock().unwrap().take().unwrap();
        async move {
            steps.send("before").unwrap();
            // As a freeze would, this has the runtime's next turn come after the deadline.
            let deadline = *context.lease_deadline().unwrap().borrow() + Duration::from_millis(50);
            let freeze = move || std::thread::sleep(deadline - Instant::now());
            tokio::spawn(async move { freeze() }).await.unwrap();
            steps.send("after").unwrap();
        }
    };
    let worker = server.worker().stop_timeout(LONG).handle("h", handler);
    let _running = fire_and_go_quiet(&mut server, worker).await;
    assert_eq!(soon(steps.recv()).await, Some("before"));
    assert_eq!(soon(steps.recv()).await, None);
}

#[tokio::test]
async fn the_deadline_moves_on_with_the_lease_and_back_when_it_is_lost() {
    let mut server = Server::start();
    let (handler, mut started) = stubborn();
    let worker = server.worker().stop_timeout(LONG).handle("h", handler);
    let (_running, mut call) = server.join(worker).await;
    call.fire(exclusive("h"));
    let context = started().await;
    let mut deadline = context.lease_deadline().unwrap();
    let first = *deadline.borrow_and_update();
    assert!(first < Instant::now() + LONG);
    soon(async {
        while *deadline.borrow_and_update() <= first {
            call.expect_only_pong("again").await;
        }
    })
    .await;

    call.fail(Status::unavailable(""));
    let (_, mut call) = server.welcome("w2").await;
    assert_eq!(call.result().await.outcome(), Kind::Cancelled);
    assert_eq!(context.stop_reason(), Some(StopReason::Lost));
    assert!(*deadline.borrow() <= Instant::now());
}

#[tokio::test]
async fn a_lost_attempt_has_no_time_left_though_the_lease_goes_on_for_the_others() {
    let mut server = Server::start();
    let (handler, mut started) = stubborn();
    let worker = server.worker().stop_timeout(LONG).handle("h", handler);
    let (_running, mut call) = server.join(worker).await;
    call.fire(exclusive("h"));
    let released = started().await;
    call.fire(Firing { attempt: "other".into(), ..exclusive("h") });
    let other = started().await;
    let deadline = released.lease_deadline().unwrap();
    call.cancel("h", stop_reason::Kind::Cancelled);
    soon(released.stopped()).await;

    call.cancel("h", stop_reason::Kind::Lost);
    assert_eq!(call.result().await.attempt, "h");
    call.expect_only_pong("1").await;
    call.expect_only_pong("2").await;
    assert!(*deadline.borrow() <= Instant::now());
    assert!(*other.lease_deadline().unwrap().borrow() > Instant::now() + LONG / 2);
    assert_eq!(other.stop_reason(), None);
}

#[tokio::test]
async fn dropping_the_worker_stops_its_handlers() {
    let mut server = Server::start();
    let (handler, mut started) = stubborn();
    let (running, call) = server.join(server.worker().handle("h", handler)).await;
    call.fire(firing("h"));
    let context = started().await;
    running.task.abort();
    assert_eq!(soon(context.stopped()).await, StopReason::Shutdown);
}
