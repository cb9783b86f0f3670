//! Sends runs that are enqueued at the same moment in one call, which costs little more than one of them.
//!
//! No run waits for another's answer, or for a timer: a batch is whatever the runtime's other ready
//! tasks add while it takes one turn.

use std::sync::{
    Arc,
    atomic::{AtomicUsize, Ordering::Relaxed},
};

use belfry_proto::trace::TraceContext;
use parking_lot::Mutex;
use prost::Message;
use tokio::{
    runtime::{self, Handle},
    sync::oneshot,
};
use tracing::Span;

use super::{new_id, required};
use crate::{Client, Error, proto::NewRun};

const MAX_RUNS: usize = 1000;
/// A larger run gains nothing from company.
const MAX_RUN_BYTES: usize = 4096;

/// Nothing if the batch was invalid. Each run is then sent alone, so that only the culprit fails.
type Verdict = Option<Result<String, Error>>;
type Batch = Vec<(NewRun, oneshot::Sender<Verdict>)>;

/// Shared by the clients that would send just the same call.
#[derive(Default)]
pub(crate) struct Merger {
    callers: AtomicUsize,
    /// With the runtime that is to send it. No other's callers join, since it may be standing still.
    gathered: Mutex<Option<(runtime::Id, Batch)>>,
}

impl std::fmt::Debug for Merger {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_struct("Merger").finish_non_exhaustive()
    }
}

/// Counts as a caller until it is dropped.
struct Calling<'a>(&'a Merger);

impl Drop for Calling<'_> {
    fn drop(&mut self) {
        self.0.callers.fetch_sub(1, Relaxed);
    }
}

/// The duty to send what has gathered. If its runtime ends first, the callers learn of that.
struct Duty(Option<Arc<Merger>>);

impl Duty {
    fn take(&mut self) -> Batch {
        let gathered = self.0.take().and_then(|merger| merger.gathered.lock().take());
        gathered.map(|(_, batch)| batch).unwrap_or_default()
    }
}

impl Drop for Duty {
    fn drop(&mut self) {
        self.take();
    }
}

impl Client {
    pub(super) async fn enqueue_merged(&self, run: NewRun) -> Result<String, Error> {
        let merger = self.merger();
        let (others, _calling) = (merger.callers.fetch_add(1, Relaxed), Calling(merger));
        // A run keeps the trace of the call that made it.
        let may_merge = others > 0
            && run.encoded_len() <= MAX_RUN_BYTES
            && TraceContext::of(&Span::current()).is_empty();
        if may_merge && let Some(verdict) = self.gather(&run) {
            let ended =
                || Error::Unavailable("the runtime that was sending the run has ended".into());
            if let Some(outcome) = verdict.await.map_err(|_| ended())? {
                return outcome;
            }
        }
        self.enqueue_with_id(new_id(), run).await
    }

    fn gather(&self, run: &NewRun) -> Option<oneshot::Receiver<Verdict>> {
        let (sender, verdict) = oneshot::channel();
        let (entry, own) = ((run.clone(), sender), Handle::current().id());
        let mut gathered = self.merger().gathered.lock();
        let (runtime, batch) = gathered.get_or_insert_with(|| (own, Batch::new()));
        if *runtime != own || batch.len() >= MAX_RUNS {
            return None;
        }
        let is_first = batch.is_empty();
        batch.push(entry);
        drop(gathered);
        if is_first {
            tokio::spawn(self.clone().send_gathered(Duty(Some(self.merger().clone()))));
        }
        Some(verdict)
    }

    async fn send_gathered(self, mut duty: Duty) {
        tokio::task::yield_now().await;
        let wanted = duty.take().into_iter().filter(|(_, caller)| !caller.is_closed());
        let (runs, mut callers): (Vec<_>, Vec<_>) = wanted.unzip();
        let abandoned = async {
            for caller in &mut callers {
                caller.closed().await;
            }
        };
        let mut outcome = tokio::select! {
            outcome = self.enqueue_all(runs) => outcome.map(Vec::into_iter),
            () = abandoned => return,
        };
        for caller in callers {
            let verdict = match &mut outcome {
                Ok(ids) => Some(required(ids.next())),
                Err(Error::InvalidArgument { .. }) => None,
                Err(error) => Some(Err(error.copy())),
            };
            caller.send(verdict).ok();
        }
    }
}
