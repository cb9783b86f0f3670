//! W3C trace context and OTLP export, from the submitting call to the handler.

use crate::harness::*;

const TRACE: &str = "0123456789abcdef0123456789abcdef";
const CALLER_SPAN: &str = "00000000000000aa";
const JOBS: &str = r#"
jobs:
  - name: job
    payload: secret
    command: |
      echo "${TRACEPARENT:-none}" >> parents
      echo '{"data": "secret", "output": "secret"}' > "$BELFRY_RESULT"
"#;

fn traceparent(span: &str) -> String {
    format!("00-{TRACE}-{span}-01")
}

fn traced<T>(message: T) -> tonic::Request<T> {
    let mut request = tonic::Request::new(message);
    request.metadata_mut().insert("traceparent", traceparent(CALLER_SPAN).parse().unwrap());
    request.metadata_mut().insert("tracestate", "vendor=value".parse().unwrap());
    request
}

fn hex(id: &[u8]) -> String {
    id.iter().map(|byte| format!("{byte:02x}")).collect()
}

/// Runs the job under `up`, first from a traced call and then from a plain one. Returns the
/// `TRACEPARENT` of each, and what the server logged.
async fn run_twice(variables: &[(&str, &str)]) -> (Vec<String>, String) {
    let folder = Folder::new();
    folder.write("jobs.yaml", JOBS);
    let mut server = Server::launch(folder, &["up", "jobs.yaml"], variables).await;
    let request = proto::RunJobRequest { name: "job".into(), ..Default::default() };
    server.stub().await.run_job(traced(request)).await.unwrap();
    server.run_job("job").await;
    server.await_successes("job", 2).await;
    server.process.terminate().await;
    (server.folder.lines("parents"), server.process.stderr())
}

#[tokio::test]
async fn a_callers_context_reaches_the_firing_even_after_a_crash() {
    let mut server = Server::start().await;
    let request =
        proto::EnqueueRequest { runs: vec![NewRun::new("h").into()], ..Default::default() };
    server.stub().await.enqueue(traced(request)).await.unwrap();
    server.crash_and_revive().await;
    let firing = server.raw_worker(1).await.firing().await;
    assert_eq!(
        (firing.traceparent, &*firing.tracestate),
        (traceparent(CALLER_SPAN), "vendor=value")
    );
}

#[tokio::test]
async fn spans_lead_from_the_call_to_the_command_in_one_trace() {
    for protocol in ["http/protobuf", "grpc"] {
        let collector = Collector::start();
        let (parents, log) = run_twice(&[
            ("OTEL_EXPORTER_OTLP_ENDPOINT", &collector.url),
            ("OTEL_EXPORTER_OTLP_PROTOCOL", protocol),
            ("RUST_LOG", "belfry=trace"),
        ])
        .await;
        let spans = collector.spans();
        let mut parent = CALLER_SPAN.to_owned();
        for name in ["belfry.v1.Scheduler/RunJob", "send job", "process job"] {
            let child = spans.iter().find(|span| hex(&span.parent_span_id) == parent).expect(name);
            assert_eq!((&*child.name, &*hex(&child.trace_id)), (name, TRACE), "{protocol}");
            parent = hex(&child.span_id);
        }
        assert_eq!(parents[0], traceparent(&parent));
        assert!(parents[1].starts_with("00-") && !parents[1].contains(TRACE), "{parents:?}");
        assert!(!format!("{spans:?}{log}").contains("secret"));
    }
}

#[tokio::test]
async fn unless_export_is_asked_for_no_span_is_made_and_the_context_still_passes() {
    let collector = Collector::start();
    let endpoint = ("OTEL_EXPORTER_OTLP_ENDPOINT", &*collector.url);
    for variables in [
        &[][..],
        &[endpoint, ("OTEL_SDK_DISABLED", "true")],
        &[endpoint, ("OTEL_TRACES_EXPORTER", "none")],
    ] {
        let (parents, log) = run_twice(variables).await;
        assert_eq!(parents, [&traceparent(CALLER_SPAN), "none"]);
        assert_eq!(log, "");
    }
    assert_eq!(collector.spans(), []);
}
