//! Keeping workers' leases: pings, renewal and expiry.

use std::{collections::BTreeMap, time::Duration};

use super::{Engine, attempts::Loss, sessions::Link};
use crate::{
    Closing, Micros, RunId, SessionId, WorkerId, api,
    event::{Change, WorkerLeft},
    time::micros,
};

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
    /// The runs whose attempts it holds, each with its entry in the engine's `timeouts`.
    pub held: BTreeMap<RunId, Option<Micros>>,
    pub link: Option<Link>,
}

impl Lease {
    pub fn session(&self) -> Option<SessionId> {
        self.link.as_ref().map(|link| link.session)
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
        lease.expires = lease.expires.max(now.steady + lease.length);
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
        let workers: Vec<WorkerId> = self.leases.keys().copied().collect();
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
                self.end_lease(worker, "its lease ran out");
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

    /// Forgets a worker. All that it holds is lost.
    pub(super) fn end_lease(&mut self, id: WorkerId, reason: &str) {
        let worker = self.state.workers[&id].clone();
        let held: Vec<RunId> = self.leases[&id].held.keys().copied().collect();
        for run in held {
            if let Some(session) = self.leases[&id].session() {
                let attempt = self.ids().attempt(self.attempt(run).1.attempt.id(run));
                self.send_lost(session, attempt, None);
            }
            let cause = format!("worker {:?} was lost: {reason}", worker.name);
            self.lose_attempt(run, Loss::LeaseEnded, cause);
        }
        self.unlink(id, Some(Closing::LeaseEnded));
        if let Some(lease) = self.leases.remove(&id) {
            self.lease_timers.remove(&(lease.timer, id));
        }
        self.emit(Change::WorkerLeft(WorkerLeft { worker, reason: reason.to_owned() }));
    }
}
