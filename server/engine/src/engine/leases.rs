//! Keeping workers' leases: pings, renewal and expiry.

use std::{
    collections::{BTreeMap, BTreeSet},
    time::Duration,
};

use super::{Engine, sessions::Link};
use crate::{
    Closing, Micros, SessionId, WorkerId,
    api::{self, attempt::Outcome, on_lost},
    event::{Change, WorkerLeft},
    ids::Part,
    time::micros,
};

/// The expiry of a lease that has ended, and whose worker is kept for its held attempts.
const LAPSED: Micros = Micros::MAX;
const PINGS_PER_LEASE: Micros = 10;
/// A tick that is later than this is a stall, and not just a busy machine.
const MIN_STALL: Micros = micros(Duration::from_millis(100));

/// A worker as this engine knows it. Times are on the steady clock, except `last_contact`.
#[derive(Debug, Default)]
pub(super) struct Lease {
    length: Micros,
    expires: Micros,
    /// Its entry in the engine's `lease_timers`.
    timer: Micros,
    pub last_contact: Option<Micros>,
    /// The parts whose attempts it holds, each with its entry in the engine's `timeouts`.
    pub held: BTreeMap<Part, Option<Micros>>,
    /// Broadcast shards that wait for it to have a free slot.
    pub kept_shards: BTreeSet<Part>,
    pub link: Option<Link>,
}

/// Why a lease ends.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Departure {
    /// The worker may be frozen or cut off, with its attempts still running.
    Silent,
    Closed,
    Replaced,
}

impl Departure {
    fn reason(self) -> &'static str {
        match self {
            Self::Silent => "its lease ran out",
            Self::Closed => "it closed its stream",
            Self::Replaced => "a worker that knew it to be dead replaced it",
        }
    }
}

impl Lease {
    pub fn session(&self) -> Option<SessionId> {
        self.link.as_ref().map(|link| link.session)
    }

    /// Whether it is on its way to taking firings: reconnecting, or yet to answer its first ping.
    pub fn is_expected(&self) -> bool {
        self.expires != LAPSED && self.link.as_ref().is_none_or(|link| !link.has_answered())
    }

    /// A ping tells the worker that its previous pong arrived, so none is due until it has.
    fn next_ping(&self) -> Option<Micros> {
        let link = self.link.as_ref().filter(|link| !link.awaits_pong)?;
        Some(link.pinged + self.length / PINGS_PER_LEASE)
    }
}

impl Engine {
    pub(super) fn lease(&mut self, worker: WorkerId) -> &mut Lease {
        self.leases.get_mut(&worker).expect("a worker keeps its lease while it is in use")
    }

    pub(super) fn grant_lease(&mut self, worker: WorkerId) {
        let length = self.state.workers[&worker].lease;
        let lease = Lease { length, expires: self.now.steady + length, ..Lease::default() };
        self.leases.insert(worker, lease);
        self.reset_lease_timer(worker);
    }

    pub(super) fn renew_lease(&mut self, worker: WorkerId) {
        let now = self.now;
        let lease = self.lease(worker);
        lease.expires = now.steady + lease.length;
        lease.last_contact = Some(now.wall);
        self.reset_lease_timer(worker);
    }

    fn reset_lease_timer(&mut self, worker: WorkerId) {
        let lease = self.lease(worker);
        let timer = lease.next_ping().map_or(lease.expires, |ping| ping.min(lease.expires));
        let old = std::mem::replace(&mut lease.timer, timer);
        self.lease_timers.remove(&(old, worker));
        self.lease_timers.insert((timer, worker));
    }

    /// Does not count the server's own stall against its workers.
    pub(super) fn allow_for_stall(&mut self, stall: Micros) {
        if stall < MIN_STALL {
            return;
        }
        let live = self.leases.iter().filter(|(_, lease)| lease.expires != LAPSED);
        let workers: Vec<WorkerId> = live.map(|(worker, _)| *worker).collect();
        for worker in workers {
            let now = self.now.steady;
            let lease = self.lease(worker);
            // After a long stall the worker has given up its stream, and needs time to come back.
            // Short ones only stop the count, or frequent hiccups would keep the dead alive.
            let is_long = stall >= lease.length / PINGS_PER_LEASE * 2;
            let full = now + lease.length;
            lease.expires = if is_long { full } else { full.min(lease.expires + stall) };
            self.reset_lease_timer(worker);
            if is_long {
                self.postpone_timeouts(worker);
            }
        }
    }

    pub(super) fn tend_leases(&mut self) {
        while let Some(&(due, worker)) = self.lease_timers.first()
            && due <= self.now.steady
        {
            if self.leases[&worker].expires <= self.now.steady {
                self.end_lease(worker, Departure::Silent);
            } else {
                self.ping(worker);
                self.reset_lease_timer(worker);
            }
        }
    }

    pub(super) fn ping(&mut self, worker: WorkerId) {
        let now = self.now.steady;
        let Some(link) = &mut self.lease(worker).link else { return };
        (link.pings, link.pinged, link.awaits_pong) = (link.pings + 1, now, true);
        let (session, id) = (link.session, link.pings.to_string());
        self.output.to(session).ping = Some(api::Ping { id });
    }

    /// Takes all that a worker holds from it, apart from what must be held.
    pub(super) fn end_lease(&mut self, worker: WorkerId, departure: Departure) {
        let cause = format!(
            "worker {:?} was lost: {}",
            self.state.workers[&worker].name,
            departure.reason()
        );
        let held: Vec<Part> = self.leases[&worker].held.keys().copied().collect();
        for part in held {
            let (run, running) = self.state.attempt(part);
            // An attempt that does not stop itself may overlap one that needs it to have stopped.
            let must_hold = running.terms.on_lost() == on_lost::Policy::Hold
                || (!running.terms.exclusive && self.needs_exclusion(run));
            if must_hold && departure == Departure::Silent {
                self.set_held(part, true);
                continue;
            }
            if let Some(session) = self.leases[&worker].session() {
                self.send_lost(session, self.ids().attempt(running.attempt.id(part.run)), None);
            }
            let verdict = self.loss(part, Outcome::Lost, true, cause.clone());
            self.for_run(part.run, |engine| engine.end_attempt(part, verdict));
        }
        self.unlink(worker, Some(Closing::LeaseEnded));
        let lease = self.lease(worker);
        lease.expires = LAPSED;
        let timer = lease.timer;
        self.lease_timers.remove(&(timer, worker));
        self.offer_kept_shards(worker);
        self.forget_if_done(worker, departure);
    }

    /// Forgets a worker whose lease has ended, once it has no held attempts.
    pub(super) fn forget_if_done(&mut self, id: WorkerId, departure: Departure) {
        if self.leases[&id].expires == LAPSED && self.leases[&id].held.is_empty() {
            self.leases.remove(&id);
            let (worker, reason) = (self.state.workers[&id].clone(), departure.reason().to_owned());
            self.emit(Change::WorkerLeft(WorkerLeft { worker, reason }));
        }
    }
}
