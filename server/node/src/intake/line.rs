//! Where calls wait, still undecoded, for their turn at a namespace's engine.
//!
//! A few callers that each wait for their answer cannot overload anything, however much each call
//! asks for. So it takes both a crowd and a delay for a call to be shed. From then until the crowd
//! has thinned, the surplus is shed as it arrives.

use std::{
    collections::HashMap,
    sync::{
        Arc,
        atomic::{AtomicBool, Ordering::Relaxed},
    },
};

use belfry_proto::{DEFAULT_NAME, NAMESPACE_HEADER, limits};
use http::HeaderMap;
use parking_lot::Mutex;
use tokio::{sync::Semaphore, time::timeout};

/// The weight of the calls that have a turn at once: about 40,000 runs. That keeps the engine and
/// the committer both busy, and takes them a small part of a second.
pub(super) const TURNS_WEIGHT: usize = 16 * 1024 * 1024;

/// A line for each namespace, so that a flood in one does not hold up another's calls.
#[derive(Default)]
pub(super) struct Lines(Mutex<HashMap<Box<[u8]>, Arc<Line>>>);

struct Line {
    turns: Semaphore,
    is_overloaded: AtomicBool,
}

/// A call's place in a line, and then its turn. A line's references count its calls.
pub(super) struct Ticket {
    line: Arc<Line>,
    is_patient: bool,
    weight: usize,
}

impl Lines {
    /// Nothing, if the call is to be shed.
    pub fn join(&self, headers: &HeaderMap) -> Option<Ticket> {
        let line = self.find(headers);
        let others = Arc::strong_count(&line) - 2;
        if others < limits::PATIENT_CALLS / 2 {
            line.is_overloaded.store(false, Relaxed);
        }
        let is_patient = others < limits::PATIENT_CALLS;
        let has_hope = is_patient || !line.is_overloaded.load(Relaxed);
        has_hope.then(|| Ticket { line, is_patient, weight: 0 })
    }

    fn find(&self, headers: &HeaderMap) -> Arc<Line> {
        let named = headers.get(NAMESPACE_HEADER).filter(|name| !name.is_empty());
        let namespace = named.map_or(DEFAULT_NAME.as_bytes(), |name| name.as_bytes());
        let mut lines = self.0.lock();
        if let Some(line) = lines.get(namespace) {
            return line.clone();
        }
        lines.retain(|_, line| Arc::strong_count(line) > 1);
        let line = Line { turns: Semaphore::new(TURNS_WEIGHT), is_overloaded: false.into() };
        lines.entry(namespace.into()).or_insert(Arc::new(line)).clone()
    }
}

impl Ticket {
    /// Nothing, if the call is to be shed.
    pub async fn wait_for_turn(mut self, weight: usize) -> Option<Self> {
        let weight = weight.min(TURNS_WEIGHT);
        let turn = self.line.turns.acquire_many(weight as u32);
        let turn = match self.is_patient {
            true => Ok(turn.await),
            false => timeout(limits::MAX_WAIT_FOR_TURN, turn).await,
        };
        turn.inspect_err(|_| self.line.is_overloaded.store(true, Relaxed)).ok()?.ok()?.forget();
        self.weight = weight;
        Some(self)
    }
}

impl Drop for Ticket {
    fn drop(&mut self) {
        self.line.turns.add_permits(self.weight);
    }
}

#[cfg(test)]
mod tests {
    use futures_util::future::join_all;

    use super::*;

    #[tokio::test(start_paused = true)]
    async fn only_a_crowd_is_shed_and_only_in_its_own_namespace() {
        let (lines, here) = (Lines::default(), HeaderMap::new());
        let wait = |headers, weight| lines.join(headers).unwrap().wait_for_turn(weight);
        let stuck = wait(&here, usize::MAX).await.unwrap();
        let mut patient = Box::pin(join_all((1..limits::PATIENT_CALLS).map(|_| wait(&here, 1))));
        assert!(timeout(limits::MAX_LEASE, &mut patient).await.is_err());

        assert!(wait(&here, 1).await.is_none());
        assert!(lines.join(&here).is_none());
        let mut elsewhere = HeaderMap::new();
        elsewhere.insert(NAMESPACE_HEADER, "other".parse().unwrap());
        assert!(wait(&elsewhere, usize::MAX).await.is_some());

        drop(stuck);
        assert!(patient.await.iter().all(Option::is_some));
        let crowd = join_all((0..2 * limits::PATIENT_CALLS).map(|_| wait(&here, 1))).await;
        assert!(crowd.iter().all(Option::is_some));
    }
}
