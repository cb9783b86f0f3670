//! A worker's stream: its hello, its other messages, and its end.

use std::{collections::BTreeSet, sync::Arc};

use belfry_proto::limits;

use super::{Engine, results::Claim};
use crate::{
    AttemptId, Closing, Micros, RunId, SessionId, Unless, WorkerId, WorkerInput,
    api::{self, stop_reason::Kind as StopReason},
    dispatch::Skills,
    event::Change,
    record::Worker,
    time::api_duration,
    worker_input::{Hello, Reported},
};

/// A worker's open stream.
#[derive(Debug)]
pub(super) struct Link {
    pub session: SessionId,
    pub skills: Arc<Skills>,
    pub slots: u32,
    /// How many pings have been sent, which is the id of the latest.
    pub pings: u64,
    pub pinged: Micros,
    pub awaits_pong: bool,
    pub draining: bool,
    /// Attempts that it has lost but is still stopping. Each takes a slot until it is reported.
    strays: BTreeSet<String>,
}

impl Engine {
    /// Takes a message from a worker. One for a stream that the engine has ended is dropped.
    pub fn worker_message(&mut self, session: SessionId, input: WorkerInput) {
        if let Some(hello) = input.hello {
            self.hello(session, hello);
        }
        let Some(&worker) = self.sessions.get(&session) else { return };
        if let Some(id) = input.pong {
            self.pong(worker, &id);
        }
        if input.drain {
            self.link(worker).draining = true;
            self.dispatcher.remove_worker(worker);
            self.output.to(session).draining = true;
        }
        if !input.results.is_empty() {
            self.results(session, worker, input.results);
        }
    }

    /// A stream has broken. Its worker keeps its lease, and may come back.
    pub fn worker_disconnected(&mut self, session: SessionId) {
        if let Some(&worker) = self.sessions.get(&session) {
            self.unlink(worker, None);
        }
    }

    /// A worker has closed its side of a stream. With nothing held, that ends its lease.
    pub fn worker_closed(&mut self, session: SessionId) {
        let Some(&worker) = self.sessions.get(&session) else { return };
        self.unlink(worker, Some(Closing::Finished));
        if self.leases[&worker].held.is_empty() {
            self.end_lease(worker, "it closed its stream");
        }
    }

    fn hello(&mut self, session: SessionId, hello: Hello) {
        let known = self.find_worker(&hello.worker_id);
        if known.is_none() && self.leases.len() >= limits::MAX_WORKERS {
            self.output.to(session).closing = Some(Closing::Full);
            return;
        }
        for dead in &hello.replaces {
            if let Some(dead) = self.find_worker(dead).filter(|&dead| Some(dead) != known) {
                self.end_lease(dead, "a worker that knew it to be dead replaced it");
            }
        }
        let worker = known.unwrap_or_else(|| {
            let id = self.state.counters.worker + 1;
            self.emit(Change::WorkerJoined(Worker { id, name: hello.name, lease: hello.lease }));
            self.grant_lease(id);
            id
        });

        self.unlink(worker, Some(Closing::Replaced));
        self.sessions.insert(session, worker);
        self.lease(worker).link = Some(Link {
            session,
            skills: hello.skills,
            slots: hello.slots,
            pings: 0,
            pinged: 0,
            awaits_pong: false,
            draining: false,
            strays: BTreeSet::new(),
        });
        let lease = Some(api_duration(self.state.workers[&worker].lease));
        let welcome = api::Welcome { worker_id: self.ids().worker(worker), lease };
        self.output.to(session).welcome = Some(welcome);
        self.ping(worker);
        self.renew_lease(worker);
        self.postpone_timeouts(worker);
        self.reconcile(session, worker, hello.holding);
        // An ack must not overtake a firing that was sent again, or the worker would forget the
        // attempt and then run it a second time.
        self.output.end_message(session);
    }

    fn find_worker(&self, id: &str) -> Option<WorkerId> {
        self.ids().parse_worker(id).filter(|worker| self.leases.contains_key(worker))
    }

    /// Brings a worker's view of what it holds into line with the server's.
    fn reconcile(&mut self, session: SessionId, worker: WorkerId, holding: BTreeSet<String>) {
        let mut listed = BTreeSet::new();
        for attempt in holding {
            match self.claim(worker, &attempt) {
                Claim::Holds(run) => {
                    listed.insert(run);
                }
                Claim::Reported => {}
                Claim::Lost(reported) => {
                    self.link(worker).strays.insert(attempt.clone());
                    self.send_lost(session, attempt, reported);
                }
            }
        }
        let held: Vec<RunId> = self.leases[&worker].held.keys().copied().collect();
        for run in held {
            if !listed.contains(&run) {
                self.send_firing(run, session);
            }
            self.send_stop(run);
        }
    }

    pub(super) fn send_lost(
        &mut self,
        to: SessionId,
        attempt: String,
        reported: Option<AttemptId>,
    ) {
        let part = api::Cancel { attempt, reason: StopReason::Lost.into() };
        self.output.to(to).cancels.push(Unless { part, reported });
    }

    fn pong(&mut self, worker: WorkerId, id: &str) {
        let load = self.load(worker);
        let link = self.link(worker);
        // Only the answer to the latest ping shows that the worker is still reading.
        if !link.awaits_pong || id.parse() != Ok(link.pings) {
            return;
        }
        link.awaits_pong = false;
        if link.pings == 1 && !link.draining {
            let (skills, slots) = (link.skills.clone(), link.slots as usize);
            self.dispatcher.add_worker(worker, &skills, slots, load);
        }
        self.renew_lease(worker);
    }

    fn results(&mut self, session: SessionId, worker: WorkerId, results: Vec<Reported>) {
        let link = self.link(worker);
        let is_draining = link.draining;
        if !link.strays.is_empty() {
            for result in &results {
                link.strays.remove(&result.attempt);
            }
        }
        let acks = results.into_iter().map(|result| self.take_result(worker, result, is_draining));
        let acks: Vec<_> = acks.collect();
        self.output.to(session).acks.extend(acks);
        self.dispatcher.set_load(worker, self.load(worker));
    }

    fn load(&self, worker: WorkerId) -> usize {
        let lease = &self.leases[&worker];
        lease.held.len() + lease.link.as_ref().map_or(0, |link| link.strays.len())
    }

    fn link(&mut self, worker: WorkerId) -> &mut Link {
        self.lease(worker).link.as_mut().expect("a worker with a session has a link")
    }

    /// Stops using the worker's stream, if it has one, and ends it for the reason given.
    pub(super) fn unlink(&mut self, worker: WorkerId, closing: Option<Closing>) {
        let Some(link) = self.lease(worker).link.take() else { return };
        self.sessions.remove(&link.session);
        self.dispatcher.remove_worker(worker);
        if closing.is_some() {
            self.output.to(link.session).closing = closing;
        }
    }
}
