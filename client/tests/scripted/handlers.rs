//! What handlers can say and ask for, and the middleware around them.

use std::time::Duration;

use belfry_client::{
    Context, Next, Outcome,
    proto::{attempt_result::Outcome as Kind, *},
};
use tokio::sync::mpsc;

use crate::server::{Running, Server, firing, soon};

const MINUTE: Duration = Duration::from_secs(60);

#[tokio::test]
async fn a_running_handler_is_heard_at_once_and_knows_its_shard_and_parent() {
    let mut server = Server::start();
    let chatty = |context: Context, (): ()| async move {
        let (shard, parent) = (context.shard().unwrap(), context.parent().unwrap());
        context.log(format!("{} of {} after {}", shard.index, shard.count, parent.job));
        context.stopped().await;
        context.progress(50.0, "half");
    };
    let _running = Running::start(server.worker().label("region", "eu").handle("h", chatty));
    let (hello, mut call) = server.welcome("w1").await;
    assert_eq!(hello.labels, [("region".into(), "eu".into())].into());
    let parent = Some(Box::new(Parent { job: "first".into(), ..Default::default() }));
    call.fire(Firing { shard: Some(Shard { index: 1, count: 3 }), parent, ..firing("h") });
    let request: WorkRequest = call.next().await.unwrap();
    assert_eq!(request.updates[0].lines[0].text, "1 of 3 after first");

    call.cancel("h", stop_reason::Kind::Replaced);
    let request: WorkRequest = call.next().await.unwrap();
    assert_eq!(request.updates[0].progress.as_ref().unwrap().message, "half");
}

#[tokio::test]
async fn an_error_can_be_a_snooze_or_a_failure_for_good() {
    async fn choose(context: Context) -> Result<Outcome, Outcome> {
        match context.firing().attempt.as_str() {
            "snooze" => Err(Outcome::snooze(MINUTE)),
            "forever" => Err(Outcome::snooze(Duration::MAX)),
            "final" => Err(Outcome::failure("no").no_retry()),
            "fine" => Ok(Outcome::success().no_retry()),
            other => Ok(Outcome::success().output_json(&other.parse::<u8>()?)),
        }
    }
    let mut server = Server::start();
    let (_running, mut call) = server.join(server.worker().handle_raw("h", choose)).await;
    for (attempt, expected) in [
        ("snooze", (Kind::Snoozed, false, Some(60))),
        ("forever", (Kind::Failed, false, None)),
        ("final", (Kind::Failed, true, None)),
        ("fine", (Kind::Succeeded, false, None)),
        ("not a number", (Kind::Failed, false, None)),
    ] {
        call.fire(Firing { attempt: attempt.into(), ..firing("h") });
        let result = call.result().await;
        let snooze = result.snooze.map(|snooze| snooze.seconds);
        assert_eq!((result.outcome(), result.no_retry, snooze), expected, "{attempt}");
    }
}

#[tokio::test]
async fn a_snooze_gives_way_to_a_cancel_but_not_to_a_shutdown() {
    let mut server = Server::start();
    let (sender, mut started) = mpsc::unbounded_channel();
    let snoozer = move |context: Context| {
        sender.send(()).unwrap();
        async move {
            context.stopped().await;
            Outcome::snooze(MINUTE)
        }
    };
    let worker = server.worker().grace(Duration::ZERO).handle_raw("h", snoozer);
    let (running, mut call) = server.join(worker).await;
    for attempt in ["a", "b"] {
        call.fire(Firing { attempt: attempt.into(), ..firing("h") });
        soon(started.recv()).await;
    }
    call.cancel("a", stop_reason::Kind::Cancelled);
    let result = call.result().await;
    assert_eq!((result.outcome(), result.snooze), (Kind::Cancelled, None));
    running.shut_down.send(()).unwrap();
    assert_eq!(call.result().await.outcome(), Kind::Snoozed);
}

#[tokio::test]
async fn middleware_nests_in_order_and_may_veto_or_change_an_outcome() {
    async fn outer(_: Context, next: Next) -> Outcome {
        let outcome = next.run().await;
        Outcome::failure(format!("outer saw {:?}", outcome.error()))
    }
    async fn inner(context: Context, next: Next) -> Outcome {
        if context.firing().handler == "vetoed" {
            Outcome::failure("veto")
        } else {
            next.run().await
        }
    }
    async fn panics(_: Context, (): ()) {
        panic!("oh")
    }
    let mut server = Server::start();
    let worker = server.worker().handle("fine", |_, (): ()| async {}).wrap(outer).wrap(inner);
    let worker = worker.handle("vetoed", panics).handle("panics", panics);
    let (_running, mut call) = server.join(worker).await;
    for (handler, seen) in
        [("fine", None), ("vetoed", Some("veto")), ("panics", Some("the handler panicked: oh"))]
    {
        call.fire(firing(handler));
        assert_eq!(call.result().await.error, format!("outer saw {seen:?}"));
    }
}

#[tokio::test]
async fn a_handler_does_not_start_if_its_attempt_was_stopped_while_middleware_waited() {
    async fn slow(context: Context, next: Next) -> Outcome {
        context.log("waiting");
        context.stopped().await;
        next.run().await
    }
    let mut server = Server::start();
    let worker = server.worker().wrap(slow).handle_raw("h", |_| async {});
    let (_running, mut call) = server.join(worker).await;
    call.fire(firing("h"));
    call.next::<WorkRequest>().await;
    call.cancel("h", stop_reason::Kind::Timeout);
    assert_eq!(call.result().await.error, "not started: the attempt timed out");
}
