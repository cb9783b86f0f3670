//! The driver through gRPC, on a store whose commits can be made to fail.

use std::{sync::Arc, time::Duration};

use belfry_proto::v1::{self as api, scheduler_client::SchedulerClient};
use belfry_store::{Failure, MemoryStore, Shortage, Store};
use tonic::Code;

use crate::{Config, Node, catalog::all_keys};

#[tokio::test]
async fn after_a_failed_or_doubtful_commit_it_recovers_and_a_retry_takes_effect_once() {
    let store = Arc::new(MemoryStore::default());
    let config = Config { listen: ([127, 0, 0, 1], 0).into(), ..Config::default() };
    let node = Node::start_on(store.clone(), &config).await.unwrap();
    let mut client = SchedulerClient::connect(format!("http://{}", node.address())).await.unwrap();

    let mut ids = Vec::new();
    for (request_id, failure) in [("a", Failure::BeforeLanding), ("b", Failure::AfterLanding)] {
        let runs = vec![api::NewRun { handler: "work".into(), ..Default::default() }];
        let request = api::EnqueueRequest { runs, request_id: request_id.into() };
        let mut events =
            client.stream_events(api::StreamEventsRequest::default()).await.unwrap().into_inner();
        store.fail_commit(1, failure);
        assert_eq!(client.enqueue(request.clone()).await.unwrap_err().code(), Code::Unavailable);

        // Nobody hears of what may not be durable.
        let ending = loop {
            match events.message().await {
                Ok(message) => assert_eq!(message.unwrap().events, []),
                Err(status) => break status,
            }
        };
        assert_eq!(ending.code(), Code::Unavailable);

        let retry = async {
            loop {
                match client.enqueue(request.clone()).await {
                    Ok(response) => break response.into_inner().ids,
                    Err(status) => assert_eq!(status.code(), Code::Unavailable),
                }
                tokio::time::sleep(Duration::from_millis(20)).await;
            }
        };
        ids.extend(tokio::time::timeout(Duration::from_secs(60), retry).await.unwrap());
    }

    let listed = client.list_runs(api::ListRunsRequest::default()).await.unwrap().into_inner();
    assert!(listed.runs.iter().rev().map(|run| &run.id).eq(&ids), "{listed:?}");
    node.stop().await;
}

#[tokio::test]
async fn a_large_checkpoint_gives_way_when_the_store_is_critically_short_of_room() {
    let store = Arc::new(MemoryStore::default());
    let config = Config { listen: ([127, 0, 0, 1], 0).into(), ..Config::default() };
    let node = Node::start_on(store.clone(), &config).await.unwrap();
    let mut client = SchedulerClient::connect(format!("http://{}", node.address())).await.unwrap();
    let mut random = fastrand::Rng::with_seed(1);
    let run = |_| {
        let noise: Vec<u8> = (0..200).map(|_| random.u8(..)).collect();
        let payload = Some(api::Payload::binary(noise));
        api::NewRun { handler: "work".into(), payload, ..Default::default() }
    };
    let request =
        api::EnqueueRequest { runs: (0..10_000).map(run).collect(), ..Default::default() };
    client.enqueue(request).await.unwrap();
    node.stop().await;

    // With so little history allowed, each start wants a checkpoint and then trims.
    let config = Config { retention_bytes: 1024, ..config };
    let entries = || store.scan("default", all_keys(), usize::MAX).unwrap();
    let bytes = || entries().iter().map(|(_, value)| value.len()).sum::<usize>();
    let (entries_before, bytes_before) = (entries(), bytes());
    let has_trimmed = || {
        let entries = entries();
        entries_before.iter().any(|(old, _)| entries.iter().all(|(key, _)| key != old))
    };
    for is_critical in [true, false] {
        store.set_shortage(Some(Shortage { reason: "short".into(), is_critical }));
        let commits = store.commits();
        let node = Node::start_on(store.clone(), &config).await.unwrap();
        let has_taken_back_slices =
            || store.commits() > commits + 10 && bytes() < bytes_before + 10_000;
        let acted = async {
            while !(has_trimmed() || is_critical && has_taken_back_slices()) {
                tokio::time::sleep(Duration::from_millis(20)).await;
            }
        };
        tokio::time::timeout(Duration::from_secs(60), acted).await.unwrap();
        assert_eq!(has_trimmed(), !is_critical);
        node.stop().await;
    }
}
