use std::time::Duration;

use belfry_client::{
    Error, Events, StreamExt,
    proto::{Event, StreamEventsRequest, StreamEventsResponse, stream_events_request::Start},
};
use tonic::Status;

use crate::server::{Call, Server, soon};

fn batch(cursor: &str, events: &[&str]) -> StreamEventsResponse {
    let event = |cursor: &&str| Event { cursor: cursor.to_string(), ..Default::default() };
    StreamEventsResponse { cursor: cursor.into(), events: events.iter().map(event).collect() }
}

async fn next(events: &mut Events) -> Result<String, Error> {
    soon(events.next()).await.unwrap().map(|event| event.cursor)
}

/// Lets the stream find its place, at cursor 0.
async fn place(server: &mut Server, events: &mut Events) -> Call {
    let script = async {
        let call = server.accept().await;
        call.send(batch("0", &[]));
        call
    };
    let (ready, call) = tokio::join!(events.ready(), script);
    ready.unwrap();
    assert_eq!(events.cursor(), Some("0"));
    call
}

#[tokio::test]
async fn a_broken_stream_resumes_from_its_latest_cursor_with_the_same_filter() {
    let mut server = Server::start();
    let request = StreamEventsRequest { job: "j".into(), ..Default::default() };
    let mut events = server.client.events(request.clone());
    let call = place(&mut server, &mut events).await;
    call.send(batch("3", &["1", "2"]));
    assert_eq!(next(&mut events).await.unwrap(), "1");
    assert_eq!(events.cursor(), Some("1"));
    assert_eq!(next(&mut events).await.unwrap(), "2");
    assert_eq!(events.cursor(), Some("3"));

    call.send(batch("7", &[]));
    drop(call);
    let resumed = server.answer::<StreamEventsRequest>(Ok(batch("8", &["8"])));
    let (event, resumed) = tokio::join!(next(&mut events), resumed);
    assert_eq!(event.unwrap(), "8");
    assert_eq!(resumed, StreamEventsRequest { start: Some(Start::Cursor("7".into())), ..request });
}

#[tokio::test]
async fn a_long_outage_is_reported_and_reading_on_loses_nothing() {
    let mut server = Server::start();
    let client = server.client.clone().with_retry_for(Duration::ZERO);
    let mut events = client.events(StreamEventsRequest::default());
    place(&mut server, &mut events).await.fail(Status::unavailable("restarting"));

    let refusal = server.answer::<StreamEventsRequest>(Err::<(), _>(Status::unavailable("")));
    assert!(tokio::join!(next(&mut events), refusal).0.unwrap_err().is_unavailable());
    let resumed = server.answer::<StreamEventsRequest>(Ok(batch("1", &["1"])));
    let (event, resumed) = tokio::join!(next(&mut events), resumed);
    assert_eq!((event.unwrap(), resumed.start), ("1".into(), Some(Start::Cursor("0".into()))));
}

#[tokio::test]
async fn a_gap_is_an_error_that_ends_the_stream() {
    let mut server = Server::start();
    let mut events = server.client.events(StreamEventsRequest::default());
    place(&mut server, &mut events).await.fail(Status::out_of_range("trimmed"));
    assert!(matches!(next(&mut events).await, Err(Error::OutOfRange(_))));
    assert!(events.next().await.is_none());
}

#[tokio::test]
async fn a_stream_with_an_end_time_ends() {
    let mut server = Server::start();
    let request = StreamEventsRequest { until: Some(Default::default()), ..Default::default() };
    let mut events = server.client.events(request);
    drop(place(&mut server, &mut events).await);
    assert!(soon(events.next()).await.is_none());
}
