//! `StreamEvents`.

use std::time::SystemTime;

use belfry_client::{
    Error, StreamExt,
    proto::{
        Event, StreamEventsRequest as Request, StreamEventsResponse,
        scheduler_client::SchedulerClient, stream_events_request::Start,
    },
};
use tonic::{Status, Streaming, transport::Channel};

use crate::harness::*;

type Messages = Streaming<StreamEventsResponse>;

fn after(cursor: &str) -> Request {
    Request { start: Some(Start::Cursor(cursor.into())), ..Default::default() }
}

fn until_now(request: Request) -> Request {
    Request { until: Some(SystemTime::now().into()), ..request }
}

async fn open(server: &Server, request: Request) -> Result<Messages, Status> {
    Ok(server.stub().await.stream_events(request).await?.into_inner())
}

async fn next(messages: &mut Messages) -> StreamEventsResponse {
    in_time("a message", messages.message()).await.unwrap().unwrap()
}

/// The events of a stream that ends by itself.
async fn read(server: &Server, request: Request) -> Vec<Event> {
    let messages = open(server, request).await.unwrap();
    in_time("the end", messages.map_ok(|message| message.events).try_concat()).await.unwrap()
}

#[tokio::test]
async fn a_runs_life_is_told_in_order_from_now_on_and_without_payloads() {
    let server = Server::start().await;
    server.schedule(Job::new("job", "h").text("secret")).await;
    let worker = server.raw_worker(1).await;
    let mut messages = open(&server, Request::default()).await.unwrap();
    let first = next(&mut messages).await;
    assert!(first.events.is_empty() && !first.cursor.is_empty());

    let id = server.run_job("job").await;
    let (output, data) = (Some(Payload::text("secret")), Some(Payload::text("secret")));
    worker.finish(proto::AttemptResult { output, data, ..success(&worker.firing().await) }).await;
    let mut events = Vec::new();
    while events.len() < 3 {
        events.extend(next(&mut messages).await.events);
    }
    let told: Vec<_> =
        events.iter().map(|event| (event.r#type(), &*event.job, &event.run)).collect();
    assert_eq!(
        told,
        [Type::RunCreated, Type::RunStarted, Type::RunSucceeded].map(|kind| (kind, "job", &id))
    );
    assert!(!format!("{:?}", server.history().await).contains("secret"));
}

#[tokio::test]
async fn every_cursor_resumes_with_what_follows_it_after_a_crash() {
    let mut server = Server::start().await;
    server.client.enqueue_all(vec![NewRun::new("h"); 3]).await.unwrap();
    server.raw_worker(1).await.complete_next().await;
    let before = server.history().await;
    server.crash_and_revive().await;
    server.enqueue().await;
    let all = server.history().await;
    assert!(all.len() > before.len() && all.starts_with(&before));
    for (index, event) in before.iter().enumerate() {
        assert_eq!(read(&server, until_now(after(&event.cursor))).await, all[index + 1..]);
    }
}

#[tokio::test]
async fn the_clients_stream_goes_through_crashes_with_no_gap_or_repeat() {
    let mut server = Server::start().await;
    let mut events = server.client.events(Request::default());
    events.ready().await.unwrap();
    let reader = tokio::spawn(events.map_ok(|event| event.run).take(9).try_collect::<Vec<_>>());
    let mut ids = Vec::new();
    for _ in 0..3 {
        ids.extend(server.client.enqueue_all(vec![NewRun::new("h"); 3]).await.unwrap());
        server.crash_and_revive().await;
    }
    assert_eq!(in_time("the events", reader).await.unwrap().unwrap(), ids);
}

#[tokio::test]
async fn filters_select_by_job_type_and_time() {
    let server = Server::start().await;
    for job in ["a", "b", "c"] {
        server.schedule(Job::new(job, "h")).await;
        server.run_job(job).await;
    }
    let all = server.history().await;
    let of_b = until_now(Request { job: "b".into(), ..Default::default() });
    assert_eq!(read(&server, of_b.clone()).await, all[2..4]);
    let types = vec![Type::RunCreated.into()];
    assert_eq!(read(&server, Request { types, ..of_b }).await, all[3..4]);
    let span = Request { since: all[1].time, until: all[4].time, ..Default::default() };
    assert_eq!(read(&server, span).await, all[1..4]);
    let soon = Some((SystemTime::now() + millis(500)).into());
    assert_eq!(read(&server, Request { until: soon, ..Default::default() }).await, all);
}

#[tokio::test]
async fn a_quiet_filters_cursor_keeps_up() {
    let server = Server::start().await;
    let mut quiet =
        open(&server, Request { job: "quiet".into(), ..Default::default() }).await.unwrap();
    next(&mut quiet).await;
    server.enqueue().await;
    until("a heartbeat past the run", async || {
        let heartbeat = next(&mut quiet).await;
        assert_eq!(heartbeat.events, []);
        read(&server, until_now(after(&heartbeat.cursor))).await.is_empty()
    })
    .await;
}

async fn is_out_of_range(server: &Server, cursor: &str) -> bool {
    let first = server.client.events(until_now(after(cursor))).try_next().await;
    matches!(first, Err(Error::OutOfRange(_)))
}

/// Submits and completes runs, until the first event's cursor is too old.
async fn assert_history_is_trimmed(retention: &[&str], runs_at_a_time: u32) {
    let mut server = Server::launch(Folder::new(), &[&["serve"], retention].concat(), &[]).await;
    let oldest = next(&mut open(&server, Request::default()).await.unwrap()).await.cursor;
    let waiting = NewRun::new("absent").text("x".repeat(1000));
    let waiting = server.client.enqueue(waiting).await.unwrap();
    let worker = server.raw_worker(runs_at_a_time).await;
    until("the cursor to be overtaken", async || {
        let count = runs_at_a_time as usize;
        server.client.enqueue_all(vec![NewRun::new("h"); count]).await.unwrap();
        worker.complete_all(count).await;
        is_out_of_range(&server, &oldest).await
    })
    .await;

    server.crash_and_revive().await;
    assert!(is_out_of_range(&server, &oldest).await);
    assert_eq!(text(&server.run(&waiting).await.payload).len(), 1000, "unfinished runs stay");
}

#[tokio::test]
async fn a_cursor_past_the_retention_age_is_out_of_range() {
    assert_history_is_trimmed(&["--retention-age", "1s"], 1).await;
}

#[tokio::test]
async fn a_cursor_past_the_retention_size_is_out_of_range() {
    assert_history_is_trimmed(&["--retention-bytes", "16KiB"], 200).await;
}

#[tokio::test]
async fn another_stores_cursor_is_out_of_range() {
    let (server, other) = (Server::start().await, Server::start().await);
    server.enqueue().await;
    other.enqueue().await;
    assert!(is_out_of_range(&server, &other.history().await[0].cursor).await);
}

#[tokio::test]
async fn a_stalled_reader_holds_up_nothing_and_misses_nothing() {
    const RUNS: usize = 10_000;
    let server = Server::start().await;
    // With so small a window, the server is blocked on this stream after the first few events.
    let endpoint = Channel::from_shared(format!("http://{}", server.address)).unwrap();
    let channel = endpoint.initial_stream_window_size(1024).connect().await.unwrap();
    let stalled = SchedulerClient::new(channel).stream_events(Request::default()).await;
    let mut stalled = stalled.unwrap().into_inner();

    let worker = server.raw_worker(RUNS as u32).await;
    server.client.enqueue_all(vec![NewRun::new("h"); RUNS]).await.unwrap();
    worker.complete_all(RUNS).await;
    server.schedule(Job::new("job", "h").trigger(Trigger::once(SystemTime::now()))).await;
    worker.complete_next().await;

    let (all, mut seen) = (server.history().await, Vec::new());
    while seen.len() < all.len() {
        seen.extend(next(&mut stalled).await.events);
    }
    assert!(all.len() > 3 * RUNS && seen == all);
}
