//! Starting and stopping a server, and the standard services on it.

use futures_util::stream;
use tonic_health::pb::{
    HealthCheckRequest, health_check_response::ServingStatus, health_client::HealthClient,
};

use crate::harness::*;

#[tokio::test]
async fn a_folder_or_a_port_in_use_is_refused_and_its_server_goes_on() {
    let mut server = Server::start().await;
    let id = server.enqueue().await;
    let same_folder = server.belfry("serve --data-dir data --listen 127.0.0.1:0").await;
    assert_has(&same_folder.failure(1), "in use");
    let same_port =
        server.belfry(&format!("serve --data-dir other --listen {}", server.address)).await;
    assert_has(&same_port.failure(1), &server.address);
    server.crash_and_revive().await;
    assert_eq!(server.run(&id).await.state(), State::Waiting);
}

#[tokio::test]
async fn sigterm_ends_every_stream_with_unavailable_and_keeps_leases() {
    let mut server = Server::start().await;
    let (worker, deaf) = (server.raw_worker(1).await, RawWorker::open(&server.address).await);
    deaf.go_deaf();
    server.enqueue().await;
    let firing = worker.firing().await;
    let events = server.stub().await.stream_events(proto::StreamEventsRequest::default()).await;

    server.process.terminate().await;
    assert_eq!(server.process.stderr(), "");
    assert_eq!(worker.end().await.code(), Code::Unavailable);
    let rest = events.unwrap().into_inner().try_collect::<Vec<_>>().await;
    assert_eq!(rest.unwrap_err().code(), Code::Unavailable);

    server.revive().await;
    worker.rejoin(&server.address, 1, &[&firing]).await.finish(success(&firing)).await;
}

#[tokio::test]
async fn health_is_serving_as_soon_as_it_says_that_it_listens() {
    let server = Server::start().await;
    let mut health = HealthClient::new(server.channel().await);
    for service in ["", "belfry.v1.Scheduler", "belfry.v1.Workers"] {
        let reply = health.check(HealthCheckRequest { service: service.into() }).await.unwrap();
        assert_eq!(reply.into_inner().status(), ServingStatus::Serving);
    }
}

#[tokio::test]
async fn both_versions_of_reflection_list_the_services() {
    let server = Server::start().await;
    macro_rules! services {
        ($version:ident) => {{
            use tonic_reflection::pb::$version::{
                ServerReflectionRequest, server_reflection_client::ServerReflectionClient,
                server_reflection_request::MessageRequest,
            };
            let message_request = Some(MessageRequest::ListServices(String::new()));
            let request = ServerReflectionRequest { message_request, ..Default::default() };
            let mut stub = ServerReflectionClient::new(server.channel().await);
            let replies = stub.server_reflection_info(stream::iter([request])).await.unwrap();
            format!("{:?}", replies.into_inner().message().await.unwrap())
        }};
    }
    for listing in [services!(v1), services!(v1alpha)] {
        for service in ["belfry.v1.Scheduler", "belfry.v1.Workers", "grpc.health.v1.Health"] {
            assert_has(&listing, service);
        }
    }
}
