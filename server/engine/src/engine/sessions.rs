//! A worker's stream: its hello, its other messages, and its end.

use std::{collections::BTreeSet, sync::Arc};

use belfry_proto::limits;
use xxhash_rust::xxh3::xxh3_64;

use super::{Engine, leases::Departure, results::Claim};
use crate::{
    AttemptId, Closing, JobId, Micros, Refusal, RequestId, SessionId, Unless, WorkerId,
    WorkerInput,
    api::{self, stop_reason::Kind as StopReason},
    dispatch::Skills,
    event::Change,
    ids::Part,
    record::Worker,
    request::{Hello, Reported},
    time::api_duration,
    validate,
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
    /// Hashes of the attempts that it has lost but is still stopping. Each takes a slot until it is
    /// reported.
    strays: BTreeSet<u64>,
    /// How many attempts its hello listed.
    holding: usize,
    /// An attempt with a higher fence has been on no other stream.
    pub fence_at_hello: u64,
}

impl Link {
    pub fn has_answered(&self) -> bool {
        self.pings > 1 || !self.awaits_pong
    }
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
            self.reconsider(worker);
            self.output.to(session).draining = true;
        }
        for update in input.updates {
            self.take_update(worker, update);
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
            self.end_lease(worker, Departure::Closed);
        }
    }

    fn hello(&mut self, session: SessionId, hello: Hello) {
        // Worker ids can be guessed, so they count only from the token that they were given to.
        // One from before the server had tokens goes to the first token that names it.
        let is_own = |worker: &WorkerId| {
            let token = &self.state.workers[worker].token;
            token.is_none() || *token == self.caller
        };
        if !hello.replaces.iter().filter_map(|id| self.find_worker(id)).all(|dead| is_own(&dead)) {
            self.output.to(session).closing = Some(Closing::Forbidden);
            return;
        }
        let known = self.find_worker(&hello.worker_id).filter(is_own);
        if known.is_none() && self.leases.len() >= limits::MAX_WORKERS {
            self.output.to(session).closing = Some(Closing::Full);
            return;
        }
        if !self.has_room_for_hello(&hello, known) {
            self.output.to(session).closing = Some(Closing::NoMemory);
            return;
        }
        for dead in &hello.replaces {
            if let Some(dead) = self.find_worker(dead).filter(|&dead| Some(dead) != known) {
                self.end_lease(dead, Departure::Replaced);
            }
        }
        let worker = known.unwrap_or_else(|| {
            let id = self.state.counters.worker + 1;
            let (name, lease, token) = (hello.name, hello.lease, self.caller.clone());
            let worker = Worker { id, name, lease, token, ..Worker::default() };
            self.emit(Change::WorkerJoined(worker));
            self.grant_lease(id);
            id
        });

        if self.state.workers[&worker].token != self.caller {
            let token = self.caller.clone();
            self.emit(Change::WorkerJoined(Worker {
                token,
                ..self.state.workers[&worker].clone()
            }));
        }

        self.unlink(worker, Some(Closing::Replaced));
        self.sessions.insert(session, worker);
        self.lease(worker).link = Some(Link {
            session,
            skills: self.hellos.add(hello.skills, hello.holding.len()),
            holding: hello.holding.len(),
            fence_at_hello: self.state.counters.fence,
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
                Claim::Holds(part) => drop(listed.insert(part)),
                Claim::Reported => {}
                Claim::Lost(reported) => {
                    self.link(worker).strays.insert(xxh3_64(attempt.as_bytes()));
                    self.send_lost(session, attempt, reported);
                }
            }
        }
        // A worker that keeps its id must hear of what it has lost together with the welcome.
        self.output.end_message(session);
        let held: Vec<Part> = self.leases[&worker].held.keys().copied().collect();
        for part in held {
            self.set_held(part, false);
            if !listed.contains(&part) {
                self.send_firing(part);
            }
            self.send_stop(part);
        }
    }

    /// Follows the end of an attempt that its worker may still be running.
    pub(super) fn disown(&mut self, attempt: AttemptId) {
        if let Some(session) = self.leases[&attempt.worker].session() {
            let text = self.ids().attempt(attempt);
            self.link(attempt.worker).strays.insert(xxh3_64(text.as_bytes()));
            self.send_lost(session, text, None);
        }
        self.forget_if_done(attempt.worker, Departure::Silent);
    }

    /// Gives a worker no more firings, or lets it have them again.
    pub fn drain_worker(
        &mut self,
        request: &api::DrainWorkerRequest,
    ) -> Result<api::Worker, Refusal> {
        let name = validate::name("id", &request.id)?;
        let id = self
            .find_worker(&name)
            .ok_or_else(|| Refusal::NotFound(format!("there is no worker {name:?}")))?;
        self.once(RequestId::new(&["DrainWorker", &name], &request.request_id)?, |engine| {
            let worker = Worker { drained: !request.undo, ..engine.state.workers[&id].clone() };
            if worker != engine.state.workers[&id] {
                engine.emit(Change::WorkerDrainSet(worker));
                engine.reconsider(id);
            }
            Ok(())
        })?;
        Ok(self.worker(id))
    }

    /// Tells the dispatcher whether the worker takes firings, after a change to that.
    fn reconsider(&mut self, worker: WorkerId) {
        self.dispatcher.remove_worker(worker);
        let Worker { name, drained, .. } = &self.state.workers[&worker];
        if let Some(link) = &self.leases[&worker].link
            && link.has_answered()
            && !(link.draining || *drained)
        {
            self.dispatcher.add_worker(worker, name, &link.skills, link.slots as usize);
            self.resume_postponed(0, JobId::MAX);
        }
        self.update_load(worker);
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
        let link = self.link(worker);
        // Only the answer to the latest ping shows that the worker is still reading.
        if !link.awaits_pong || id.parse() != Ok(link.pings) {
            return;
        }
        link.awaits_pong = false;
        if link.pings == 1 {
            self.reconsider(worker);
        }
        self.renew_lease(worker);
    }

    fn results(&mut self, session: SessionId, worker: WorkerId, results: Vec<Reported>) {
        let link = self.link(worker);
        let is_draining = link.draining;
        if !link.strays.is_empty() {
            for result in &results {
                link.strays.remove(&xxh3_64(result.attempt.as_bytes()));
            }
        }
        let acks = results.into_iter().map(|result| self.take_result(worker, result, is_draining));
        let acks: Vec<_> = acks.collect();
        self.output.to(session).acks.extend(acks);
        self.update_load(worker);
    }

    pub(super) fn update_load(&mut self, worker: WorkerId) {
        let lease = &self.leases[&worker];
        self.dispatcher.set_load(
            worker,
            lease.held.len() + lease.link.as_ref().map_or(0, |link| link.strays.len()),
        );
        self.offer_kept_shards(worker);
    }

    fn link(&mut self, worker: WorkerId) -> &mut Link {
        self.lease(worker).link.as_mut().expect("a worker with a session has a link")
    }

    /// Stops using the worker's stream, if it has one, and ends it for the reason given.
    pub(super) fn unlink(&mut self, worker: WorkerId, closing: Option<Closing>) {
        let Some(link) = self.lease(worker).link.take() else { return };
        self.sessions.remove(&link.session);
        self.hellos.remove(&link.skills, link.holding);
        self.dispatcher.remove_worker(worker);
        if closing.is_some() {
            self.output.to(link.session).closing = closing;
        }
    }
}
