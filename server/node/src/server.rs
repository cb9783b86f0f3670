//! The gRPC listener and all the services on it.

use std::{convert::Infallible, sync::Arc, time::Duration};

use belfry_proto::{
    limits,
    trace::TraceContext,
    v1::{admin_server, scheduler_server, workers_server},
};
use futures_util::Stream;
use http_body_util::BodyExt;
use tokio::{
    io::DuplexStream,
    sync::{mpsc, watch},
};
use tokio_util::sync::CancellationToken;
use tonic::{Code, Status, body::Body, metadata::MetadataMap, transport::Server};
use tonic_health::{ServingStatus, server::HealthReporter};
use tower::util::MapRequestLayer;
use tracing::Span;

use crate::{
    Connection, Listener,
    access::{Gate, Judge},
    catalog::Catalog,
    cluster::{Cluster, Forwarder},
    intake::Intake,
    namespaces::Running,
    service::{AdminService, Service},
};

/// Large enough that a batch of results is not held up by flow control.
const WINDOW_BYTES: u32 = 4 * 1024 * 1024;
/// Frees the connections of peers that have vanished.
const KEEPALIVE: Duration = Duration::from_secs(60);

pub(crate) async fn serve(
    incoming: impl Stream<Item = Result<Box<dyn Connection>, Infallible>>,
    intake: Intake,
    catalog: Arc<Catalog>,
    running: watch::Receiver<Running>,
    cluster: Option<Arc<Cluster>>,
    stop: CancellationToken,
) {
    let gate = Gate::new(Judge::new(catalog.clone(), running.clone(), cluster.clone()));
    let admin =
        admin_server::AdminServer::new(AdminService::new(catalog, running.clone(), cluster));
    let scheduler = scheduler_server::SchedulerServer::new(Service);
    let workers = workers_server::WorkersServer::new(Service);
    let (reporter, health) = tonic_health::server::health_reporter();
    let server = Server::builder()
        .initial_stream_window_size(WINDOW_BYTES)
        .initial_connection_window_size(4 * WINDOW_BYTES)
        .http2_keepalive_interval(Some(KEEPALIVE))
        .http2_keepalive_timeout(Some(KEEPALIVE))
        .trace_fn(call_span)
        .layer(gate)
        .layer(MapRequestLayer::new(keep_cancellation_apart))
        .layer(Forwarder(intake.clone()))
        .layer(intake)
        .add_service(scheduler.max_decoding_message_size(limits::MAX_REQUEST_BYTES))
        .add_service(workers.max_decoding_message_size(limits::MAX_REQUEST_BYTES))
        .add_service(admin.max_decoding_message_size(limits::MAX_REQUEST_BYTES))
        .add_service(health)
        .add_service(reflection().build_v1().expect("the built-in descriptors are valid"))
        .add_service(reflection().build_v1alpha().expect("the built-in descriptors are valid"))
        .serve_with_incoming_shutdown(incoming, stop.cancelled());
    // The health task goes first, so that it has set every status before a call is accepted.
    let ((), outcome) = tokio::join!(biased; report_health(reporter, running), server);
    if let Err(error) = outcome {
        tracing::error!(%error, "the gRPC server stopped");
    }
}

/// The connections from the port and from this process.
pub(crate) fn incoming(
    mut port: Listener,
    mut local: mpsc::Receiver<DuplexStream>,
) -> impl Stream<Item = Result<Box<dyn Connection>, Infallible>> {
    async_stream::stream! {
        loop {
            yield Ok(tokio::select! {
                connection = port.accept() => connection,
                Some(connection) = local.recv() => Box::new(connection) as _,
            });
        }
    }
}

fn reflection() -> tonic_reflection::server::Builder<'static> {
    tonic_reflection::server::Builder::configure()
        .register_encoded_file_descriptor_set(belfry_proto::DESCRIPTORS)
        .register_encoded_file_descriptor_set(tonic_health::pb::FILE_DESCRIPTOR_SET)
        // Lets grpcurl print the details of an error.
        .register_encoded_file_descriptor_set(tonic_types::pb::FILE_DESCRIPTOR_SET)
}

async fn report_health(reporter: HealthReporter, mut running: watch::Receiver<Running>) {
    let services = [
        "",
        admin_server::SERVICE_NAME,
        scheduler_server::SERVICE_NAME,
        workers_server::SERVICE_NAME,
    ];
    loop {
        let is_serving = running.borrow_and_update().is_serving();
        let status = if is_serving { ServingStatus::Serving } else { ServingStatus::NotServing };
        for service in services {
            reporter.set_service_status(service, status).await;
        }
        if running.changed().await.is_err() {
            return;
        }
    }
}

/// tonic shows a cancelled request stream as one that ended in good order. For a worker the two
/// differ: closing gives up the lease, while a broken stream keeps it.
fn keep_cancellation_apart(request: http::Request<Body>) -> http::Request<Body> {
    request.map(|body| {
        Body::new(body.map_err(|status| match status.code() {
            Code::Cancelled => Status::unavailable("the caller cancelled the stream"),
            _ => status,
        }))
    })
}

fn call_span(request: &http::Request<()>) -> Span {
    let name = request.uri().path().trim_start_matches('/');
    let Some((service, method)) = name.split_once('/').filter(|_| name.starts_with("belfry."))
    else {
        return Span::none();
    };
    let span = tracing::info_span!(
        parent: None,
        "call",
        otel.name = name,
        otel.kind = "server",
        rpc.system = "grpc",
        rpc.service = service,
        rpc.method = method,
    );
    if !span.is_disabled() {
        TraceContext::from_headers(&MetadataMap::from_headers(request.headers().clone()))
            .adopt(&span);
    }
    span
}
