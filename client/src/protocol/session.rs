//! One worker's life, across all its streams and worker ids.

use std::{collections::VecDeque, time::Duration};

use super::{
    StopReason, Updates,
    attempts::Attempts,
    lease::Lease,
    link::{Link, Redial, Stream},
};
use crate::{
    limits,
    proto::{self, Ack, AttemptResult, Firing, Hello, Welcome, WorkRequest, WorkResponse},
};

/// How long a drain that has nothing left to run waits for the server, at the least.
const FAREWELL_TIME: Duration = Duration::from_secs(3);

/// Something for a [`Session`]'s driver to do.
#[derive(Clone, Debug, PartialEq)]
#[allow(clippy::large_enum_variant, reason = "nearly all are starts; a box would slow each one")]
pub enum Action {
    /// Open a stream on a new connection, then call [`Session::handle_connected`].
    Connect,
    /// The server has gone quiet: drop the connection, and pass on nothing more from it.
    Disconnect,
    /// Close the stream's sending side.
    CloseSending,
    /// The worker has a new id. Whatever it held under an earlier one is lost.
    Joined {
        /// From the welcome.
        worker_id: String,
        /// The lease in effect.
        lease: Duration,
    },
    /// Run an attempt, then call [`Session::handle_result`].
    Start {
        /// Below the worker's `slots`, and this attempt's until its result is handed in.
        slot: usize,
        /// What to run. It is boxed because it is large, and is moved many times.
        firing: Box<Firing>,
    },
    /// Tell an attempt to stop. This comes once, and again only if it is then lost.
    Stop {
        /// From its `Start`.
        slot: usize,
        /// Why it is to stop.
        reason: StopReason,
    },
    /// Log this ack: it refuses a result or carries a note.
    Note(Ack),
    /// Nothing is running, and the session is over.
    Exit {
        /// How many results the server never acknowledged.
        unacknowledged: usize,
    },
}

#[derive(Debug)]
struct Drain {
    grace_end: Duration,
    grace_over: bool,
    /// Since when nothing has been waiting or running.
    idle_since: Option<Duration>,
    /// The server has refused the worker for good, so there is nothing to wait for.
    refused: bool,
}

/// The worker's side of the `Work` stream.
///
/// After any `handle_` call, take actions from [`poll_action`](Self::poll_action) until there are
/// none. Then send what [`poll_request`](Self::poll_request) returns, and call
/// [`handle_timeout`](Self::handle_timeout) by [`next_timeout`](Self::next_timeout).
#[derive(Debug)]
pub struct Session {
    hello: Hello,
    link: Link,
    /// When to dial, if the link is down, or else when to give up on it.
    link_timeout: Duration,
    redial: Redial,
    lease: Option<Lease>,
    attempts: Attempts,
    updates: Updates,
    drain: Option<Drain>,
    actions: VecDeque<Action>,
    exited: bool,
}

impl Session {
    /// A worker that will introduce itself with `hello`. `seed` decides the jitter.
    pub fn new(hello: Hello, seed: u64) -> Self {
        Self {
            hello,
            link: Link::Down,
            link_timeout: Duration::ZERO,
            redial: Redial::new(seed),
            lease: None,
            attempts: Attempts::default(),
            updates: Updates::default(),
            drain: None,
            actions: VecDeque::new(),
            exited: false,
        }
    }

    /// By when exclusive attempts under the current worker id must have ended.
    pub fn deadline(&self) -> Option<Duration> {
        self.lease.as_ref().map(Lease::deadline)
    }

    /// Where running attempts put their logs and progress.
    pub fn updates(&self) -> &Updates {
        &self.updates
    }

    /// The connection that [`Action::Connect`] asked for is made.
    pub fn handle_connected(&mut self) {
        if matches!(self.link, Link::Connecting) {
            self.link = Link::Connected;
        }
    }

    /// The stream has ended or could not be opened, and another may fare better.
    pub fn handle_disconnected(&mut self, now: Duration) {
        if matches!(self.link, Link::Closing) {
            return self.exit();
        }
        self.link = Link::Down;
        self.link_timeout = now + self.redial.next_delay(self.lease_length());
        self.advance(now);
    }

    /// The server has refused the worker, and always will. Everything stops.
    pub fn handle_refused(&mut self, now: Duration) {
        self.link = Link::Down;
        self.link_timeout = Duration::MAX;
        self.begin_drain(now).refused = true;
        self.advance(now);
    }

    /// A message has come on the current stream.
    pub fn handle_response(&mut self, now: Duration, response: WorkResponse) {
        if let Some(welcome) = response.welcome {
            self.welcome(now, welcome);
        }
        let (Link::Open(stream), Some(lease)) = (&mut self.link, &mut self.lease) else { return };
        if let Some(ping) = response.ping {
            if let Some(sent) = stream.pong_sent.take() {
                lease.prove(now, sent);
                stream.window.pong_arrived();
                self.redial.reset();
            }
            stream.unanswered_ping = Some(ping.id);
            self.link_timeout = now + lease.length / 3;
        }
        stream.drain_confirmed |= response.draining.is_some();
        for firing in response.firings {
            self.attempts.receive(firing);
        }
        for cancel in response.cancels {
            self.attempts.stop(&cancel.attempt, cancel.reason().into(), &mut self.actions);
        }
        // Acks come last, so that a repeated firing beside its own ack is still recognised.
        for ack in response.acks {
            if !ack.accepted || !ack.note.is_empty() {
                self.actions.push_back(Action::Note(ack.clone()));
            }
            stream.window.result_arrived(&ack.attempt);
            self.attempts.acknowledge(ack.attempt);
        }
        self.advance(now);
    }

    /// A started attempt has really ended.
    pub fn handle_result(&mut self, now: Duration, result: impl Into<Box<AttemptResult>>) {
        self.attempts.end(result.into());
        self.advance(now);
    }

    /// Begins to shut down, giving attempts `grace` to finish. A later call can only shorten it.
    pub fn handle_shutdown(&mut self, now: Duration, grace: Duration) {
        self.begin_drain(now.saturating_add(grace));
        self.advance(now);
    }

    /// Time has passed. Calling this early does no harm.
    pub fn handle_timeout(&mut self, now: Duration) {
        self.advance(now);
        if self.exited || now < self.link_timeout {
            return;
        }
        if matches!(self.link, Link::Down) {
            self.link = Link::Connecting;
            self.link_timeout = now + self.redial.connect_time(self.lease_length());
            self.actions.push_back(Action::Connect);
        } else {
            self.actions.push_back(Action::Disconnect);
            self.handle_disconnected(now);
        }
    }

    /// When [`handle_timeout`](Self::handle_timeout) is next due.
    pub fn next_timeout(&self) -> Duration {
        let lease = self.lease.as_ref().and_then(Lease::next_timeout);
        let grace = self.drain.as_ref().filter(|drain| !drain.grace_over).map(|d| d.grace_end);
        let timers = [lease, grace, self.give_up_time()];
        timers.into_iter().flatten().fold(self.link_timeout, Duration::min)
    }

    /// The next thing to do.
    pub fn poll_action(&mut self) -> Option<Action> {
        self.actions.pop_front()
    }

    /// Whether it is worth calling [`poll_request`](Self::poll_request).
    pub fn has_request(&self) -> bool {
        match &self.link {
            Link::Connected => true,
            Link::Open(stream) => {
                stream.unanswered_ping.is_some()
                    || self.attempts.has_unsent()
                    || (self.drain.is_some() && !stream.drain_sent)
                    || self.updates.backlog().has_ready(&stream.window)
            }
            Link::Down | Link::Connecting | Link::Greeting { .. } | Link::Closing => false,
        }
    }

    /// The next message, with all that is ready. It must not have been sent before `now`.
    pub fn poll_request(&mut self, now: Duration) -> Option<WorkRequest> {
        if !self.has_request() {
            return None;
        }
        let mut request = WorkRequest::default();
        let draining = self.drain.is_some();
        if let Link::Open(stream) = &mut self.link {
            if let Some(id) = stream.unanswered_ping.take() {
                request.pong = Some(proto::Pong { id });
                stream.pong_sent = Some(now);
            }
            request.drain = (draining && !stream.drain_sent).then_some(proto::Drain {});
            stream.drain_sent = draining;
            let mut backlog = self.updates.backlog();
            request.updates = backlog.take(&mut stream.window, |end| self.attempts.send_next(end));
            request.results = backlog.hold_back(self.attempts.take_unsent());
            stream.window.mark(&request);
        } else {
            request.hello = Some(Hello { holding: self.attempts.ids(), ..self.hello.clone() });
            request.drain = draining.then_some(proto::Drain {});
            self.link = Link::Greeting { hello_sent: now, drain_sent: draining };
        }
        Some(request).filter(|request| *request != WorkRequest::default())
    }

    fn welcome(&mut self, now: Duration, welcome: Welcome) {
        let Link::Greeting { hello_sent, drain_sent } = self.link else { return };
        match &mut self.lease {
            Some(lease) if lease.worker_id == welcome.worker_id => lease.prove(now, hello_sent),
            _ => {
                let lease = lease_length(welcome.lease.or(self.hello.lease));
                let worker_id = welcome.worker_id;
                self.hello.worker_id.clone_from(&worker_id);
                self.hello.replaces.clear();
                self.lease = Some(Lease::new(worker_id.clone(), lease, hello_sent));
                self.attempts.stop_waiting(StopReason::Lost, &mut self.actions);
                self.attempts.stop_running(StopReason::Lost, &mut self.actions);
                self.actions.push_back(Action::Joined { worker_id, lease });
            }
        }
        self.link = Link::Open(Stream { drain_sent, ..Stream::default() });
        self.link_timeout = now + self.lease_length() / 3;
        self.updates.backlog().forget_results();
        self.attempts.resend_all();
    }

    fn lease_length(&self) -> Duration {
        self.lease.as_ref().map_or_else(|| lease_length(self.hello.lease), |lease| lease.length)
    }

    fn begin_drain(&mut self, grace_end: Duration) -> &mut Drain {
        let fresh = Drain { grace_end, grace_over: false, idle_since: None, refused: false };
        let drain = self.drain.get_or_insert(fresh);
        drain.grace_end = drain.grace_end.min(grace_end);
        drain
    }

    /// Stops, starts and finishes whatever the state now calls for.
    fn advance(&mut self, now: Duration) {
        if let Some(drain) = &mut self.drain
            && now >= drain.grace_end
        {
            if !drain.grace_over {
                self.attempts.stop_running(StopReason::Shutdown, &mut self.actions);
            }
            drain.grace_over = true;
            self.attempts.stop_waiting(StopReason::Shutdown, &mut self.actions);
        }
        if let Some(lease) = &mut self.lease {
            if lease.poll_lapse(now) {
                self.attempts.stop_exclusive(&mut self.actions);
            }
            self.attempts.start(self.hello.slots as usize, lease.is_sound(now), &mut self.actions);
        }
        self.advance_drain(now);
    }

    fn advance_drain(&mut self, now: Duration) {
        let Some(drain) = &mut self.drain else { return };
        if self.attempts.unfinished() > 0 {
            drain.idle_since = None;
            return;
        }
        drain.idle_since.get_or_insert(now);
        let holds_nothing = self.attempts.held() == 0;
        if drain.refused
            || (holds_nothing && matches!(self.link, Link::Down))
            || self.give_up_time().is_some_and(|time| now >= time)
        {
            self.exit();
        } else if holds_nothing
            && matches!(self.link, Link::Open(Stream { drain_confirmed: true, .. }))
        {
            self.link = Link::Closing;
            self.link_timeout = now + FAREWELL_TIME;
            self.actions.push_back(Action::CloseSending);
        }
    }

    /// When a drain stops waiting for the server. Results are worth the rest of the grace.
    fn give_up_time(&self) -> Option<Duration> {
        let drain = self.drain.as_ref()?;
        let soonest = drain.idle_since? + FAREWELL_TIME;
        match (&self.link, self.attempts.held()) {
            (Link::Closing, _) => None,
            (_, 0) => Some(soonest),
            _ => Some(soonest.max(drain.grace_end)),
        }
    }

    fn exit(&mut self) {
        if !self.exited {
            self.exited = true;
            self.link = Link::Down;
            self.actions.push_back(Action::Exit { unacknowledged: self.attempts.held() });
        }
    }
}

fn lease_length(lease: Option<belfry_proto::Duration>) -> Duration {
    let length = lease.and_then(|lease| Duration::try_from(lease).ok());
    length.unwrap_or(limits::DEFAULT_LEASE).min(limits::MAX_LEASE)
}
