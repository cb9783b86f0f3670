//! Panics and missing payloads, through gRPC.

use std::{panic::resume_unwind, sync::Arc, time::Duration};

use belfry_engine::Engine;
use belfry_proto::{
    DEFAULT_NAME,
    v1::{
        self as api, run::State, scheduler_client::SchedulerClient, wait_reason::Kind as Wait,
        workers_client::WorkersClient,
    },
};
use belfry_store::{Batch, MemoryStore, Store};
use futures_util::{StreamExt, stream};
use tonic::{Code, Streaming, transport::Channel};

use crate::{Config, Failure, Node, driver::Tenure};

struct Server {
    node: Node,
    channel: Channel,
}

impl Server {
    async fn on(store: Arc<MemoryStore>) -> Self {
        let config = Config { listen: ([127, 0, 0, 1], 0).into(), ..Config::default() };
        let node = Node::start_on(store, &config).await.unwrap();
        let endpoint = Channel::from_shared(format!("http://{}", node.address())).unwrap();
        Self { node, channel: endpoint.connect().await.unwrap() }
    }

    /// Waits for an engine that answers.
    async fn tenure(&self) -> Arc<Tenure> {
        loop {
            let namespace = self.node.running.borrow().get(0).unwrap();
            if let Ok(tenure) = namespace.tenure()
                && tenure.call(|_| ()).await.is_ok()
            {
                return tenure;
            }
            assert!(self.node.running.borrow().failure().is_none());
            tokio::time::sleep(Duration::from_millis(20)).await;
        }
    }

    fn client(&self) -> SchedulerClient<Channel> {
        SchedulerClient::new(self.channel.clone())
    }

    async fn enqueue_two(&self) -> Vec<String> {
        let payload = Some(api::Payload::text("p".repeat(1000)));
        let runs = vec![api::NewRun { handler: "h".into(), payload, ..Default::default() }; 2];
        let request = api::EnqueueRequest { runs, ..Default::default() };
        self.client().enqueue(request).await.unwrap().into_inner().ids
    }

    async fn run(&self, id: &str) -> api::Run {
        let request = api::GetRunRequest { id: id.into(), ..Default::default() };
        self.client().get_run(request).await.unwrap().into_inner().run.unwrap()
    }

    /// A worker with one slot, and the run that it is given first.
    async fn work(&self) -> (Streaming<api::WorkResponse>, String) {
        let hello = Some(api::Hello { handlers: vec!["h".into()], slots: 1, ..Default::default() });
        let pong = Some(api::Pong { id: "1".into() });
        let first = api::WorkRequest { hello, pong, ..Default::default() };
        let requests = stream::iter([first]).chain(stream::pending());
        let responses = WorkersClient::new(self.channel.clone()).work(requests).await;
        let mut responses = responses.unwrap().into_inner();
        loop {
            if let Some(firing) = responses.message().await.unwrap().unwrap().firings.pop() {
                return (responses, firing.run);
            }
        }
    }
}

/// A panic that prints nothing.
fn bug() {
    resume_unwind(Box::new(()))
}

#[tokio::test]
async fn a_panic_over_a_run_sets_that_run_aside() {
    let server = Server::on(Arc::default()).await;
    let ids = server.enqueue_two().await;
    let bystander = server.tenure().await.call(|engine| engine.for_run(1, |_| bug())).await;
    assert_eq!(bystander.unwrap_err().code(), Code::Unavailable);
    server.tenure().await;
    assert_eq!(server.work().await.1, ids[1]);
    assert_eq!(server.run(&ids[0]).await.wait_reason(), Wait::SetAside);
}

#[tokio::test]
async fn a_call_or_message_that_panics_is_refused_for_good_and_changes_nothing() {
    let server = Server::on(Arc::default()).await;
    let ids = server.enqueue_two().await;
    let tenure = server.tenure().await;
    assert_eq!(tenure.look(|_| bug()).await.unwrap_err().code(), Code::Internal);
    assert!(Arc::ptr_eq(&tenure, &server.tenure().await), "a query needs no new load");

    let half_done = |engine: &mut Engine| {
        engine.cancel_run(&belfry_engine::RunTarget::Id(1), None).unwrap();
        bug();
    };
    for _ in 0..3 {
        let refusal = server.tenure().await.call(half_done).await.unwrap_err();
        assert_eq!(refusal.code(), Code::Internal);
    }
    let tenure = server.tenure().await;
    let (session, mut mailbox) = tenure.sessions().open();
    tenure.tell((session, 0), half_done, || ()).await;
    assert_eq!(mailbox.recv().await.unwrap().unwrap_err().code(), Code::FailedPrecondition);
    server.tenure().await;
    assert_eq!(server.run(&ids[0]).await.state(), State::Waiting);
}

#[tokio::test]
async fn panics_that_nothing_is_to_blame_for_stop_the_server_in_the_end() {
    let server = Server::on(Arc::default()).await;
    for _ in 0..3 {
        let (sender, dropped) = tokio::sync::oneshot::channel::<()>();
        server.tenure().await.submit(|_| bug(), |()| drop(sender));
        dropped.await.unwrap_err();
    }
    let failure = tokio::time::timeout(Duration::from_secs(60), server.node.failed()).await;
    assert!(failure.unwrap().to_string().contains(&Failure::Internal.to_string()));
}

#[tokio::test]
async fn a_run_whose_payload_is_missing_fails_and_its_worker_goes_on() {
    let store = Arc::new(MemoryStore::default());
    let server = Server::on(store.clone()).await;
    let ids = server.enqueue_two().await;
    server.node.stop().await;
    let mut batch = Batch::default();
    batch.delete(store.keys(DEFAULT_NAME, &b"p"[..]..&b"q"[..], 1).unwrap().remove(0));
    store.commit(DEFAULT_NAME, store.acquire(DEFAULT_NAME).unwrap(), batch).unwrap();

    let server = Server::on(store).await;
    assert_eq!(server.work().await.1, ids[1]);
    let failed = server.run(&ids[0]).await;
    assert!(failed.state() == State::Failed && failed.error.contains("payload is missing"));
    let filter = Some(api::RunFilter { handler: "h".into(), ..Default::default() });
    let request = api::RetryRunsRequest { filter, ..Default::default() };
    assert_eq!(server.client().retry_runs(request).await.unwrap().into_inner().left, 1);
}
