//! Following a run: its log, its progress and its result.

use belfry_client::proto::{StreamRunLogRequest, WaitRunRequest, log_source::Kind as Source};
use tokio_util::sync::CancellationToken;

use crate::harness::*;

#[tokio::test]
async fn a_log_is_followed_live_through_a_crash_until_its_run_ends() {
    let mut server = Server::start().await;
    let go_on = CancellationToken::new();
    let gate = go_on.clone();
    let _worker =
        start_worker(server.rust_worker().handle("h", move |context: Context, (): ()| {
            let gate = gate.clone();
            async move {
                context.log("one");
                context.progress(40.0, "copying");
                gate.cancelled().await;
                context.log_from(Source::Stderr, "two");
            }
        }));
    let id = server.enqueue().await;
    let mut log = server.client.run_log(&id, true);
    assert_eq!(in_time("a line", log.try_next()).await.unwrap().unwrap().text, "one");
    let progress = server.await_event(Type::AttemptProgressed).await.progress;
    assert_eq!(progress, Some(proto::Progress { percent: 40.0, message: "copying".into() }));
    server.crash_and_revive().await;
    assert_eq!(server.run(&id).await.attempts[0].progress, progress);

    until("the worker", async || server.workers().await[0].connected).await;
    go_on.cancel();
    let rest: Vec<_> = in_time("the log's end", log.try_collect()).await.unwrap();
    let rest: Vec<_> = rest.iter().map(|l| (&*l.text, l.source(), l.attempt_number)).collect();
    assert_eq!(rest, [("two", Source::Stderr, 1)]);
    assert_eq!(server.run(&id).await.state(), State::Succeeded);
}

#[tokio::test]
async fn a_cursor_resumes_with_the_lines_that_follow_it() {
    let server = Server::start().await;
    let (id, worker) = (server.enqueue().await, server.raw_worker(1).await);
    let (firing, mut stub) = (worker.firing().await, server.stub().await);
    let mut cursor = String::new();
    for text in ["one", "two", "three"] {
        let request = StreamRunLogRequest { id: id.clone(), follow: true, cursor };
        let mut stream = stub.stream_run_log(request).await.unwrap().into_inner();
        worker.log(&firing, [text]);
        let batch = in_time("a line", stream.message()).await.unwrap().unwrap();
        assert!(matches!(&batch.lines[..], [line] if line.text == text), "{batch:?}");
        cursor = batch.cursor;
    }
    assert_eq!(server.log(&id).await, ["one", "two", "three"]);
}

#[tokio::test]
async fn a_log_keeps_its_first_mebibyte_and_then_says_that_it_is_full() {
    let mut server = Server::start().await;
    let (id, worker) = (server.enqueue().await, server.raw_worker(1).await);
    let firing = worker.firing().await;
    for _ in 0..10 {
        worker.log(&firing, vec!["é".repeat(10_000); 20]);
    }
    worker.finish(success(&firing)).await;
    server.crash_and_revive().await;
    let mut lines: Vec<_> = server.client.run_log(&id, true).try_collect().await.unwrap();
    let last = lines.pop().unwrap();
    assert!(last.source() == Source::Belfry && last.text.contains("full"), "{last:?}");
    assert!(lines.iter().all(|line| line.text.len() == 16 * 1024));
    assert!((60..=64).contains(&lines.len()), "{}", lines.len());
}

#[tokio::test]
async fn a_wait_ends_at_its_timeout_or_with_the_result_even_across_a_crash() {
    let mut server = Server::start().await;
    let id = server.submit(NewRun::new("h").text("in")).await;
    let request = WaitRunRequest { id: id.clone(), timeout: millis(100).try_into().ok() };
    let waited = in_time("the timeout", server.stub().await.wait_run(request)).await.unwrap();
    assert_eq!(waited.into_inner().run.unwrap().wait_reason(), Wait::NoWorker);

    let client = server.client.clone();
    let finish = async {
        server.run(&id).await;
        server.crash_and_revive().await;
        let (worker, output) = (server.raw_worker(1).await, Some(Payload::text("out")));
        worker.finish(proto::AttemptResult { output, ..success(&worker.firing().await) }).await;
    };
    let (run, ()) = tokio::join!(in_time("the result", client.wait_run(&id, None)), finish);
    let run = run.unwrap();
    assert_eq!(
        (run.state(), text(&run.payload), text(&run.output)),
        (State::Succeeded, "in", "out")
    );
}

#[tokio::test]
async fn a_wait_and_a_followed_log_are_told_when_the_server_stops() {
    let mut server = Server::start().await;
    let (id, mut stub) = (server.enqueue().await, server.stub().await);
    let request = StreamRunLogRequest { id: id.clone(), follow: true, cursor: String::new() };
    let mut log = stub.stream_run_log(request).await.unwrap().into_inner();
    let mut waiter = stub.clone();
    let stop = async {
        stub.get_run(proto::GetRunRequest { id: id.clone(), ..Default::default() }).await.unwrap();
        server.process.terminate().await;
    };
    let wait = waiter.wait_run(WaitRunRequest { id: id.clone(), timeout: None });
    let (waited, ()) = tokio::join!(biased; wait, stop);
    assert_eq!(waited.unwrap_err().code(), Code::Unavailable);
    assert_eq!(log.message().await.unwrap_err().code(), Code::Unavailable);
}
