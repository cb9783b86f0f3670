//! A worker on the generated stubs. It answers pings, and does only what a test tells it besides.

use std::{
    collections::VecDeque,
    sync::{Arc, Mutex, MutexGuard},
};

use belfry_client::proto::{
    Ack, AttemptResult, AttemptUpdate, Cancel, Firing, Hello, NewLogLine, Pong, Welcome,
    WorkRequest, WorkResponse, attempt_result::Outcome, workers_client::WorkersClient,
};
use futures_util::stream;
use tokio::sync::mpsc::{self, UnboundedSender, WeakUnboundedSender};
use tokio_util::task::AbortOnDropHandle;
use tonic::{Status, Streaming};

use super::{Caller, SHORT_LEASE, eventually, server::connect, until};

/// A hello for the handler `h`.
pub fn hello(slots: u32) -> Hello {
    Hello { name: "raw".into(), handlers: vec!["h".into()], slots, ..Default::default() }
}

pub fn short_lease(slots: u32) -> Hello {
    Hello { lease: SHORT_LEASE.try_into().ok(), ..hello(slots) }
}

pub fn result(firing: &Firing, outcome: Outcome) -> AttemptResult {
    AttemptResult { attempt: firing.attempt.clone(), outcome: outcome.into(), ..Default::default() }
}

pub fn success(firing: &Firing) -> AttemptResult {
    result(firing, Outcome::Succeeded)
}

pub fn failure(firing: &Firing) -> AttemptResult {
    AttemptResult { error: "broken".into(), ..result(firing, Outcome::Failed) }
}

/// What has arrived and has not been taken.
#[derive(Default)]
pub struct Inbox {
    pub welcome: Option<Welcome>,
    pub pings: VecDeque<String>,
    pub firings: VecDeque<Firing>,
    pub acks: VecDeque<Ack>,
    pub cancels: VecDeque<Cancel>,
    pub draining: bool,
    pub end: Option<Status>,
    answers_pings: bool,
    is_deaf: bool,
}

pub struct RawWorker {
    sender: Option<UnboundedSender<WorkRequest>>,
    inbox: Arc<Mutex<Inbox>>,
    _reader: AbortOnDropHandle<()>,
}

impl RawWorker {
    /// Opens a stream. It sends nothing by itself, not even pongs.
    pub async fn open(address: &str) -> Self {
        Self::open_as(address, Caller::default()).await
    }

    pub async fn open_as(address: &str, caller: Caller<'_>) -> Self {
        let (sender, mut receiver) = mpsc::unbounded_channel();
        let requests = caller.request(stream::poll_fn(move |context| receiver.poll_recv(context)));
        let responses = WorkersClient::new(connect(address).await).work(requests).await.unwrap();
        let inbox = Arc::<Mutex<Inbox>>::default();
        let reader = tokio::spawn(read(responses.into_inner(), inbox.clone(), sender.downgrade()));
        Self { sender: Some(sender), inbox, _reader: AbortOnDropHandle::new(reader) }
    }

    /// Says hello, waits for the welcome, and answers every ping.
    pub async fn join(address: &str, hello: Hello) -> Self {
        Self::join_as(address, Caller::default(), hello).await
    }

    pub async fn join_as(address: &str, caller: Caller<'_>, hello: Hello) -> Self {
        let worker = Self::open_as(address, caller).await;
        worker.inbox().answers_pings = true;
        worker.send(WorkRequest { hello: Some(hello), ..Default::default() });
        worker.welcome().await;
        worker
    }

    /// The same worker on a new stream.
    pub async fn rejoin(&self, address: &str, slots: u32, holding: &[&Firing]) -> Self {
        let worker_id = self.welcome().await.worker_id;
        let holding = holding.iter().map(|firing| firing.attempt.clone()).collect();
        Self::join(address, Hello { worker_id, holding, ..hello(slots) }).await
    }

    pub fn inbox(&self) -> MutexGuard<'_, Inbox> {
        self.inbox.lock().unwrap()
    }

    pub fn send(&self, message: WorkRequest) {
        self.sender.as_ref().unwrap().send(message).unwrap();
    }

    /// For a stream that the server may have closed.
    pub fn try_send(&self, message: WorkRequest) {
        self.sender.as_ref().unwrap().send(message).ok();
    }

    pub fn send_if_open(&self, message: WorkRequest) {
        if let Some(sender) = &self.sender {
            sender.send(message).ok();
        }
    }

    /// Closes its sending side.
    pub fn close(&mut self) {
        self.sender = None;
    }

    /// Keeps its connection, and reads no more.
    pub fn go_deaf(&self) {
        self.inbox().is_deaf = true;
    }

    pub async fn take<T>(&self, what: &str, take: impl Fn(&mut Inbox) -> Option<T>) -> T {
        eventually(what, async || {
            let mut inbox = self.inbox();
            let taken = take(&mut inbox);
            assert!(taken.is_some() || inbox.end.is_none(), "no {what}, but {:?}", inbox.end);
            taken
        })
        .await
    }

    pub async fn welcome(&self) -> Welcome {
        self.take("a welcome", |inbox| inbox.welcome.clone()).await
    }

    pub async fn ping(&self) -> String {
        self.take("a ping", |inbox| inbox.pings.pop_front()).await
    }

    pub async fn firing(&self) -> Firing {
        self.take("a firing", |inbox| inbox.firings.pop_front()).await
    }

    pub async fn cancel(&self) -> Cancel {
        self.take("a cancel", |inbox| inbox.cancels.pop_front()).await
    }

    pub async fn end(&self) -> Status {
        self.take("the stream's end", |inbox| inbox.end.clone()).await
    }

    /// Adds lines to an attempt's log.
    pub fn log(&self, firing: &Firing, lines: impl IntoIterator<Item: Into<String>>) {
        let line = |text: String| NewLogLine { text, ..Default::default() };
        let lines = lines.into_iter().map(Into::into).map(line).collect();
        let update = AttemptUpdate { attempt: firing.attempt.clone(), lines, progress: None };
        self.send(WorkRequest { updates: vec![update], ..Default::default() });
    }

    pub async fn report(&self, result: AttemptResult) -> Ack {
        let attempt = result.attempt.clone();
        self.send(WorkRequest { results: vec![result], ..Default::default() });
        let ack = self.take("an ack", |inbox| inbox.acks.pop_front()).await;
        assert_eq!(ack.attempt, attempt);
        ack
    }

    /// Reports a result that must be accepted.
    pub async fn finish(&self, result: AttemptResult) {
        let ack = self.report(result).await;
        assert!(ack.accepted, "{ack:?}");
    }

    /// Takes the next firing and reports success.
    pub async fn complete_next(&self) -> Firing {
        let firing = self.firing().await;
        self.finish(success(&firing)).await;
        firing
    }

    /// Waits for this many firings, and reports their success in one message.
    pub async fn complete_all(&self, count: usize) {
        self.end_all(count, success).await;
    }

    pub async fn end_all(&self, count: usize, ending: fn(&Firing) -> AttemptResult) {
        until("every firing", async || self.inbox().firings.len() == count).await;
        let results = self.inbox().firings.drain(..).map(|firing| ending(&firing)).collect();
        self.send(WorkRequest { results, ..Default::default() });
        until("every ack", async || self.inbox().acks.len() == count).await;
        assert!(self.inbox().acks.drain(..).all(|ack| ack.accepted));
    }
}

async fn read(
    mut responses: Streaming<WorkResponse>,
    inbox: Arc<Mutex<Inbox>>,
    sender: WeakUnboundedSender<WorkRequest>,
) {
    loop {
        let next = responses.message().await;
        if inbox.lock().unwrap().is_deaf {
            return std::future::pending().await;
        }
        let mut inbox = inbox.lock().unwrap();
        let Ok(Some(message)) = next else {
            inbox.end = Some(next.err().unwrap_or(Status::ok("")));
            return;
        };
        if let Some(ping) = message.ping {
            if let Some(sender) = sender.upgrade().filter(|_| inbox.answers_pings) {
                let pong = Some(Pong { id: ping.id.clone() });
                let _ = sender.send(WorkRequest { pong, ..Default::default() });
            }
            inbox.pings.push_back(ping.id);
        }
        inbox.welcome = inbox.welcome.take().or(message.welcome);
        inbox.firings.extend(message.firings);
        inbox.acks.extend(message.acks);
        inbox.cancels.extend(message.cancels);
        inbox.draining |= message.draining.is_some();
    }
}
