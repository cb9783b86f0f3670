//! The driver through gRPC, on a store whose commits can be made to fail.

use std::{sync::Arc, time::Duration};

use belfry_proto::v1::{self as api, scheduler_client::SchedulerClient};
use belfry_store::{Failure, MemoryStore};
use tonic::Code;

use crate::{Config, Node};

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
