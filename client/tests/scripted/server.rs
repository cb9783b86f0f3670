//! A server that hands every call to the test.

use std::{net::SocketAddr, time::Duration};

use belfry_client::{
    Client, Error, Worker,
    proto::{
        scheduler_server::{Scheduler, SchedulerServer},
        workers_server::{Workers, WorkersServer},
        *,
    },
};
use prost::Message;
use tokio::{
    sync::{mpsc, oneshot},
    task::JoinHandle,
};
use tokio_stream::{StreamExt, wrappers::UnboundedReceiverStream};
use tonic::{
    Request, Response, Status, Streaming, codegen::BoxStream, metadata::MetadataMap,
    transport::server::TcpIncoming,
};

/// Long enough that no lease timer fires in a test that is not about them.
pub const LONG: Duration = Duration::from_secs(3600);

/// Fails a test that would otherwise hang.
pub async fn soon<T>(future: impl Future<Output = T>) -> T {
    tokio::time::timeout(Duration::from_secs(60), future).await.expect("it never happened")
}

pub struct Server {
    pub client: Client,
    calls: mpsc::UnboundedReceiver<Call>,
}

/// A call in progress. Dropping it ends the reply.
pub struct Call {
    pub headers: MetadataMap,
    pub peer: SocketAddr,
    requests: BoxStream<Vec<u8>>,
    replies: mpsc::UnboundedSender<Result<Vec<u8>, Status>>,
}

impl Server {
    pub fn start() -> Self {
        let incoming = TcpIncoming::bind(([127, 0, 0, 1], 0).into()).unwrap();
        let client = Client::new(incoming.local_addr().unwrap().to_string()).unwrap();
        let (sender, calls) = mpsc::unbounded_channel();
        let router = tonic::transport::Server::builder()
            .add_service(SchedulerServer::new(Relay(sender.clone())))
            .add_service(WorkersServer::new(Relay(sender)));
        tokio::spawn(router.serve_with_incoming(incoming.with_nodelay(Some(true))));
        Self { client, calls }
    }

    pub async fn accept(&mut self) -> Call {
        soon(self.calls.recv()).await.unwrap()
    }

    /// Answers the next call, and returns its request.
    pub async fn answer<M: Message + Default>(&mut self, reply: Result<impl Message, Status>) -> M {
        let mut call = self.accept().await;
        match reply {
            Ok(reply) => call.send(reply),
            Err(status) => call.fail(status),
        }
        call.next().await.unwrap()
    }

    pub fn worker(&self) -> Worker {
        Worker::new(self.client.clone()).lease(LONG)
    }

    /// Runs the worker and welcomes it as `w1`.
    pub async fn join(&mut self, worker: Worker) -> (Running, Call) {
        let running = Running::start(worker);
        (running, self.welcome("w1").await.1)
    }

    /// Accepts a worker's stream.
    pub async fn welcome(&mut self, id: &str) -> (Hello, Call) {
        let mut call = self.accept().await;
        let hello = call.next::<WorkRequest>().await.unwrap().hello.unwrap();
        call.send(welcome(id, LONG));
        (hello, call)
    }
}

impl Call {
    /// The next request; `None` once the client has closed its side.
    pub async fn next<M: Message + Default>(&mut self) -> Option<M> {
        soon(self.requests.next()).await.map(|bytes| M::decode(&*bytes.unwrap()).unwrap())
    }

    pub fn send(&self, message: impl Message) {
        self.replies.send(Ok(message.encode_to_vec())).unwrap();
    }

    pub fn fail(&self, status: Status) {
        self.replies.send(Err(status)).unwrap();
    }

    pub fn fire(&self, firing: Firing) {
        self.send(WorkResponse { firings: vec![firing], ..Default::default() });
    }

    pub fn cancel(&self, attempt: &str, reason: stop_reason::Kind) {
        let cancel = Cancel { attempt: attempt.into(), reason: reason.into() };
        self.send(WorkResponse { cancels: vec![cancel], ..Default::default() });
    }

    /// Pings, and checks that the very next message is the pong and nothing else.
    pub async fn expect_only_pong(&mut self, id: &str) {
        self.send(WorkResponse { ping: Some(Ping { id: id.into() }), ..Default::default() });
        let pong = WorkRequest { pong: Some(Pong { id: id.into() }), ..Default::default() };
        assert_eq!(self.next().await, Some(pong));
    }

    /// The next result, which must come alone.
    pub async fn result(&mut self) -> AttemptResult {
        loop {
            let mut request: WorkRequest = self.next().await.unwrap();
            if let Some(result) = request.results.pop() {
                assert_eq!(request.results, []);
                return result;
            }
        }
    }
}

pub fn welcome(id: &str, lease: Duration) -> WorkResponse {
    let welcome = Welcome { worker_id: id.into(), lease: Some(lease.try_into().unwrap()) };
    WorkResponse { welcome: Some(welcome), ..Default::default() }
}

/// An attempt whose id is its handler's name.
pub fn firing(handler: &str) -> Firing {
    Firing { attempt: handler.into(), handler: handler.into(), ..Default::default() }
}

/// A worker at work. Dropping this asks it to drain.
pub struct Running {
    pub shut_down: oneshot::Sender<()>,
    pub force: oneshot::Sender<()>,
    pub task: JoinHandle<Result<(), Error>>,
}

impl Running {
    pub fn start(worker: Worker) -> Self {
        let ((shut_down, shutdown), (force, forced)) = (oneshot::channel(), oneshot::channel());
        Self { shut_down, force, task: tokio::spawn(worker.run_until_forced(shutdown, forced)) }
    }
}

struct Relay(mpsc::UnboundedSender<Call>);

type Reply<T> = Result<Response<T>, Status>;

impl Relay {
    fn stream<M: Message + 'static, R: Message + Default + 'static>(
        &self,
        request: Request<impl tokio_stream::Stream<Item = Result<M, Status>> + Send + 'static>,
    ) -> BoxStream<R> {
        let (peer, headers) = (request.remote_addr().unwrap(), request.metadata().clone());
        let requests = Box::pin(request.into_inner().map(|message| Ok(message?.encode_to_vec())));
        let (replies, sent) = mpsc::unbounded_channel();
        self.0.send(Call { headers, peer, requests, replies }).ok();
        Box::pin(UnboundedReceiverStream::new(sent).map(|sent| Ok(R::decode(&*sent?).unwrap())))
    }

    fn single<R: Message + Default + 'static>(
        &self,
        request: Request<impl Message + 'static>,
    ) -> BoxStream<R> {
        self.stream(request.map(|message| tokio_stream::once(Ok(message))))
    }
}

macro_rules! relay {
    ($service:ident { $($method:ident($request:ty) -> $reply:ty;)* } $($rest:tt)*) => {
        #[tonic::async_trait]
        impl $service for Relay {
            $(async fn $method(&self, request: Request<$request>) -> Reply<$reply> {
                self.single(request).next().await.unwrap().map(Response::new)
            })*
            $($rest)*
        }
    };
}

relay! {
    Scheduler {
        schedule_job(ScheduleJobRequest) -> ScheduleJobResponse;
        get_job(GetJobRequest) -> GetJobResponse;
        list_jobs(ListJobsRequest) -> ListJobsResponse;
        delete_job(DeleteJobRequest) -> DeleteJobResponse;
        pause_trigger(PauseTriggerRequest) -> PauseTriggerResponse;
        resume_trigger(ResumeTriggerRequest) -> ResumeTriggerResponse;
        preview_trigger(PreviewTriggerRequest) -> PreviewTriggerResponse;
        run_job(RunJobRequest) -> RunJobResponse;
        enqueue(EnqueueRequest) -> EnqueueResponse;
        get_run(GetRunRequest) -> GetRunResponse;
        list_runs(ListRunsRequest) -> ListRunsResponse;
        cancel_run(CancelRunRequest) -> CancelRunResponse;
        retry_run(RetryRunRequest) -> RetryRunResponse;
        release_run(ReleaseRunRequest) -> ReleaseRunResponse;
        move_run(MoveRunRequest) -> MoveRunResponse;
        cancel_runs(CancelRunsRequest) -> CancelRunsResponse;
        retry_runs(RetryRunsRequest) -> RetryRunsResponse;
        wait_run(WaitRunRequest) -> WaitRunResponse;
        backfill(BackfillRequest) -> BackfillResponse;
        explain_job(ExplainJobRequest) -> ExplainJobResponse;
        replan_triggers(ReplanTriggersRequest) -> ReplanTriggersResponse;
        set_calendar(SetCalendarRequest) -> SetCalendarResponse;
        get_calendar(GetCalendarRequest) -> GetCalendarResponse;
        list_calendars(ListCalendarsRequest) -> ListCalendarsResponse;
        delete_calendar(DeleteCalendarRequest) -> DeleteCalendarResponse;
        set_queue(SetQueueRequest) -> SetQueueResponse;
        list_queues(ListQueuesRequest) -> ListQueuesResponse;
    }
    type StreamRunLogStream = BoxStream<StreamRunLogResponse>;
    async fn stream_run_log(
        &self,
        request: Request<StreamRunLogRequest>,
    ) -> Reply<Self::StreamRunLogStream> {
        Ok(Response::new(self.single(request)))
    }
    type StreamEventsStream = BoxStream<StreamEventsResponse>;
    async fn stream_events(
        &self,
        request: Request<StreamEventsRequest>,
    ) -> Reply<Self::StreamEventsStream> {
        Ok(Response::new(self.single(request)))
    }
}

relay! {
    Workers {
        list_workers(ListWorkersRequest) -> ListWorkersResponse;
        drain_worker(DrainWorkerRequest) -> DrainWorkerResponse;
    }
    type WorkStream = BoxStream<WorkResponse>;
    async fn work(&self, request: Request<Streaming<WorkRequest>>) -> Reply<Self::WorkStream> {
        Ok(Response::new(self.stream(request)))
    }
}
