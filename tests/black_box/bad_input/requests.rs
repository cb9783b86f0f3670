//! Random requests for every call that takes one request.

use std::collections::BTreeMap;

use prost::Message;
use prost_reflect::MethodDescriptor;
use tonic::Status;

use super::*;

const REQUESTS_PER_CALL: usize = 30;
/// What a client's gRPC library may refuse past, less room for the other headers.
const MAX_STATUS_BYTES: usize = 7 * 1024;

/// Everything that is listed without being asked for more, and where the log ends.
async fn state(raw: &RawClient, methods: &[MethodDescriptor]) -> Vec<Vec<u8>> {
    let mut state = Vec::new();
    let is_shown = |name: &str| name.starts_with("List") || name == "StreamEvents";
    for method in methods.iter().filter(|method| is_shown(method.name())) {
        state.push(raw.call(&path(method), Vec::new()).await.unwrap());
    }
    state
}

fn path(method: &MethodDescriptor) -> String {
    format!("{}/{}", method.parent_service().name(), method.name())
}

async fn send(raw: &RawClient, method: &MethodDescriptor, request: Vec<u8>) -> Result<(), Status> {
    let path = path(method);
    let call = raw.call(&path, request);
    let reply = match method.name() {
        // These may rightly say nothing for as long as a run lasts.
        "WaitRun" | "StreamRunLog" => tokio::time::timeout(millis(50), call).await.ok(),
        name => Some(in_time(name, call).await),
    };
    reply.transpose().map(drop)
}

#[tokio::test]
async fn any_request_is_answered_and_a_refused_one_changes_nothing() {
    let server = Server::locked().await;
    let raw = RawClient { caller: Caller::with(ADMIN), ..server.raw().await };
    let mut generator = generator();
    furnish(&server).await;
    // It never reports, so nothing else starts, and nothing ends unless a call ends it.
    let lease = HOUR.try_into().ok();
    let worker =
        RawWorker::join_as(&server.address, raw.caller, proto::Hello { lease, ..hello(5) }).await;
    for job in ["a", "b", "g/a"] {
        server.run_job(job).await;
    }
    until("a full worker", async || worker.inbox().firings.len() == 5).await;

    let services = generator.api.services();
    let methods = services.flat_map(|service| service.methods().collect::<Vec<_>>());
    let methods: Vec<_> = methods.filter(|method| !method.is_client_streaming()).collect();
    let (mut before, mut accepted) = (None, BTreeMap::<_, usize>::new());
    for _ in 0..REQUESTS_PER_CALL * methods.len() {
        if before.is_none() {
            server.client.pause(Target::namespace()).await.unwrap();
            let mut runs = server.client.list_runs(proto::ListRunsRequest::default());
            for _ in 0..10 {
                let Some(run) = runs.try_next().await.unwrap() else { break };
                generator.learn("id", run.id);
            }
            generator.learn("id", worker.welcome().await.worker_id);
            before = Some(state(&raw, &methods).await);
        }
        let method = generator.pick(&methods);
        let request = generator.request(&method.input());
        let Err(status) = send(&raw, &method, request.encode_to_vec()).await else {
            *accepted.entry(method.name().to_owned()).or_default() += 1;
            let reads = ["Get", "List", "Preview", "Explain", "Stream", "Wait"];
            before.take_if(|_| !reads.iter().any(|verb| method.name().starts_with(verb)));
            continue;
        };

        let story = || {
            format!(
                "{}: {:.2000}: {:.2000}",
                method.name(),
                request.to_string(),
                status.to_string()
            )
        };
        let faults = [Code::Internal, Code::Unknown, Code::Unavailable, Code::DataLoss];
        assert!(!faults.contains(&status.code()), "{}", story());
        let headers = status.clone().into_http::<()>().into_parts().0.headers;
        let bytes: usize = headers.values().map(|value| value.len()).sum();
        assert!(bytes <= MAX_STATUS_BYTES, "{bytes} bytes for {}", story());
        if status.message().contains("some runs have been retried") {
            before = None;
        } else {
            assert!(before == Some(state(&raw, &methods).await), "it changed: {}", story());
        }
    }
    println!("{accepted:?}");
    assert!(accepted.len() > methods.len() * 3 / 4, "few calls got past their checks");
    assert_unharmed(server).await;
}
