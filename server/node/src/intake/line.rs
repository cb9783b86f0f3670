//! Where calls wait, still undecoded, for their turn at a namespace's engine.

use std::{collections::HashMap, sync::Arc};

use belfry_proto::{DEFAULT_NAME, NAMESPACE_HEADER, limits};
use http::HeaderMap;
use parking_lot::Mutex;
use tokio::sync::{OwnedSemaphorePermit, Semaphore};

/// The weight of the calls that have a turn at once: about 40,000 runs. That keeps the engine and
/// the committer both busy, and takes them a small part of a second.
pub(super) const TURNS_WEIGHT: usize = 16 * 1024 * 1024;

pub(super) type Turn = OwnedSemaphorePermit;

/// A line for each namespace, so that a flood in one sheds nothing of another's. Each call that is
/// waiting or has a turn holds one reference to its line.
#[derive(Default)]
pub(super) struct Lines(Mutex<HashMap<Box<[u8]>, Arc<Semaphore>>>);

impl Lines {
    /// Nothing, if the call is to be shed.
    ///
    /// A few callers that each wait for their answer cannot overload anything, however much each
    /// call asks for. So it takes both a crowd and a delay.
    pub async fn wait(&self, headers: &HeaderMap, weight: usize) -> Option<Turn> {
        let line = self.join(headers);
        let others = Arc::strong_count(&line) - 2;
        let turn = line.acquire_many_owned(weight.min(TURNS_WEIGHT) as u32);
        match others < limits::PATIENT_CALLS {
            true => turn.await.ok(),
            false => tokio::time::timeout(limits::MAX_WAIT_FOR_TURN, turn).await.ok()?.ok(),
        }
    }

    fn join(&self, headers: &HeaderMap) -> Arc<Semaphore> {
        let named = headers.get(NAMESPACE_HEADER).filter(|name| !name.is_empty());
        let namespace = named.map_or(DEFAULT_NAME.as_bytes(), |name| name.as_bytes());
        let mut lines = self.0.lock();
        if let Some(line) = lines.get(namespace) {
            return line.clone();
        }
        lines.retain(|_, line| Arc::strong_count(line) > 1);
        lines.entry(namespace.into()).or_insert(Arc::new(Semaphore::new(TURNS_WEIGHT))).clone()
    }
}

#[cfg(test)]
mod tests {
    use futures_util::{FutureExt, future::join_all};

    use super::*;

    #[tokio::test]
    async fn only_a_crowd_is_shed_and_only_in_its_own_namespace() {
        let (lines, here) = (Lines::default(), HeaderMap::new());
        let stuck = lines.wait(&here, usize::MAX).await.unwrap();
        let mut patient: Vec<_> =
            (1..limits::PATIENT_CALLS).map(|_| lines.wait(&here, 1).boxed()).collect();
        assert!(patient.iter_mut().all(|call| call.now_or_never().is_none()));

        assert!(lines.wait(&here, 1).await.is_none());
        let mut elsewhere = HeaderMap::new();
        elsewhere.insert(NAMESPACE_HEADER, "other".parse().unwrap());
        assert!(lines.wait(&elsewhere, usize::MAX).await.is_some());
        drop(stuck);
        assert!(join_all(patient).await.iter().all(Option::is_some));
    }
}
