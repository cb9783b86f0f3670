//! A session on a fake clock, with a lease of 1,000 ms.

mod drain;
mod lease;
mod results;
mod updates;

use std::{iter, time::Duration};

use super::{Action, Session, StopReason};
use crate::{
    convert,
    proto::{
        Ack, AttemptResult, Cancel, Firing, Hello, Ping, Welcome, WorkRequest, WorkResponse,
        attempt_result::Outcome, stop_reason::Kind,
    },
};

const fn ms(millis: u64) -> Duration {
    Duration::from_millis(millis)
}

struct Rig {
    session: Session,
    now: Duration,
    actions: Vec<(Duration, Action)>,
}

impl Rig {
    fn new(slots: u32) -> Self {
        let lease = Some(convert::duration(ms(1000)));
        let hello = Hello { slots, lease, replaces: vec!["old".into()], ..Default::default() };
        Self { session: Session::new(hello, 7), now: Duration::ZERO, actions: Vec::new() }
    }

    /// Welcomed as `w1` at time 0, with its first pong sent.
    fn joined(slots: u32) -> Self {
        let mut rig = Self::new(slots);
        rig.hello();
        rig.receive(welcome("w1"));
        rig.sent();
        rig.actions();
        rig
    }

    fn collect(&mut self) {
        let now = self.now;
        self.actions
            .extend(iter::from_fn(|| self.session.poll_action()).map(|action| (now, action)));
    }

    /// Moves to the next timeout, and only then, so that a timer that is not named is missed.
    fn step(&mut self) {
        self.now = self.now.max(self.session.next_timeout());
        self.session.handle_timeout(self.now);
        self.collect();
    }

    fn run_to(&mut self, millis: u64) {
        while self.session.next_timeout() <= ms(millis) {
            self.step();
        }
        self.now = ms(millis);
    }

    /// Runs until an action that `wanted` picks, and says when it came.
    fn run_until(&mut self, wanted: impl Fn(&Action) -> bool) -> Duration {
        for _ in 0..1000 {
            if let Some(at) = self.actions.iter().position(|(_, action)| wanted(action)) {
                return self.actions.remove(at).0;
            }
            self.step();
        }
        panic!("it never came");
    }

    /// Lets the next connection succeed, and returns its first message.
    fn hello(&mut self) -> WorkRequest {
        self.actions.retain(|(_, action)| *action != Action::Connect);
        self.run_until(|action| *action == Action::Connect);
        self.session.handle_connected();
        self.sent()
    }

    fn break_stream(&mut self) {
        self.session.handle_disconnected(self.now);
        self.collect();
    }

    fn receive(&mut self, response: WorkResponse) {
        self.session.handle_response(self.now, response);
        self.collect();
    }

    fn sent(&mut self) -> WorkRequest {
        self.session.poll_request(self.now).expect("a message")
    }

    /// Keeps up pings and pongs, one every 100 ms.
    fn ping_to(&mut self, millis: u64) {
        while self.now < ms(millis) {
            self.run_to(self.now.as_millis() as u64 + 100);
            self.receive(ping());
            assert!(self.sent().pong.is_some());
        }
    }

    fn end(&mut self, id: &str) {
        self.end_with(result(id));
    }

    fn end_with(&mut self, result: AttemptResult) {
        self.session.handle_result(self.now, result);
        self.collect();
    }

    fn shut_down(&mut self, grace: u64) {
        self.session.handle_shutdown(self.now, ms(grace));
        self.collect();
    }

    fn actions(&mut self) -> Vec<Action> {
        self.actions.drain(..).map(|(_, action)| action).collect()
    }

    /// The starts and stops since the last look, in short.
    fn work(&mut self) -> Vec<String> {
        let describe = |action| match action {
            Action::Start { slot, firing } => Some(format!("start {} in {slot}", firing.attempt)),
            Action::Stop { slot, reason } => Some(format!("stop {slot}: {reason:?}")),
            _ => None,
        };
        self.actions().into_iter().filter_map(describe).collect()
    }
}

const NOTHING: [&str; 0] = [];

fn welcome(id: &str) -> WorkResponse {
    let welcome = Welcome { worker_id: id.into(), lease: Some(convert::duration(ms(1000))) };
    WorkResponse { welcome: Some(welcome), ..ping() }
}

fn ping() -> WorkResponse {
    WorkResponse { ping: Some(Ping { id: "p".into() }), ..Default::default() }
}

/// An attempt whose id starts with `x` is exclusive.
fn firings(ids: &[&str]) -> WorkResponse {
    let firing = |id: &&str| Firing {
        attempt: id.to_string(),
        exclusive: id.starts_with('x'),
        ..Default::default()
    };
    WorkResponse { firings: ids.iter().map(firing).collect(), ..Default::default() }
}

fn ack(id: &str) -> WorkResponse {
    let ack = Ack { attempt: id.into(), accepted: true, note: String::new() };
    WorkResponse { acks: vec![ack], ..Default::default() }
}

fn cancel(id: &str, reason: Kind) -> WorkResponse {
    let cancel = Cancel { attempt: id.into(), reason: reason.into() };
    WorkResponse { cancels: vec![cancel], ..Default::default() }
}

fn result(id: &str) -> AttemptResult {
    AttemptResult { attempt: id.into(), outcome: Outcome::Succeeded.into(), ..Default::default() }
}

fn outcomes(request: &WorkRequest) -> Vec<(&str, Outcome)> {
    request.results.iter().map(|result| (result.attempt.as_str(), result.outcome())).collect()
}
