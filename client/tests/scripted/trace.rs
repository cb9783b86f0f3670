use belfry_client::{
    Outcome, Payload,
    proto::{Firing, GetJobResponse},
};
use belfry_proto::trace::TraceContext;
use opentelemetry::trace::TracerProvider;
use opentelemetry_sdk::trace::SdkTracerProvider;
use tracing::{Instrument, Span};
use tracing_subscriber::layer::SubscriberExt;

use crate::server::{Server, firing};

#[tokio::test]
async fn a_trace_runs_from_the_call_through_to_the_handler() {
    let tracer = SdkTracerProvider::builder().build().tracer("test");
    let layer = tracing_opentelemetry::layer().with_tracer(tracer);
    // Global, since `tracing` would let another test's thread switch the span off for a local one.
    tracing::subscriber::set_global_default(tracing_subscriber::registry().with(layer)).unwrap();
    let mut server = Server::start();
    let client = server.client.clone();

    let span = tracing::info_span!("caller");
    let script = async {
        let call = server.accept().await;
        call.send(GetJobResponse::default());
        TraceContext::from_headers(&call.headers)
    };
    let (_, sent) = tokio::join!(client.get_job("j").instrument(span.clone()), script);
    assert!(!sent.is_empty());
    assert_eq!(sent, TraceContext::of(&span));

    let worker = server.worker().handle_raw("h", |_| async {
        Outcome::success().output(Payload::text(TraceContext::of(&Span::current()).traceparent))
    });
    let (_running, mut call) = server.join(worker).await;
    call.fire(Firing { traceparent: sent.traceparent.clone(), ..firing("h") });
    let inside = String::from_utf8(call.result().await.output.unwrap().as_bytes().into()).unwrap();
    let trace_id = |traceparent: &str| traceparent.split('-').nth(1).map(str::to_owned);
    assert_eq!(trace_id(&inside), trace_id(&sent.traceparent));
    assert_ne!(inside, sent.traceparent);
}
