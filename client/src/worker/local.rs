//! A worker with no network and no clock, for [`testing`](crate::testing).

use std::{sync::Arc, time::Duration};

use tokio::sync::mpsc;

use super::{
    Context, OnJoined, Worker,
    handler::{Ended, Launcher},
    lease::SharedLease,
    middleware,
};
use crate::{
    Error, clock,
    proto::{WorkRequest, WorkResponse},
    protocol::{Action, Session},
};

/// The session's clock stands still, so its lease never runs out.
const NOW: Duration = Duration::ZERO;

/// A lease deadline that no test reaches.
const FAR_OFF: Duration = Duration::from_secs(365 * 86_400);

pub(crate) struct LocalWorker {
    session: Session,
    launcher: Arc<Launcher>,
    results: mpsc::UnboundedReceiver<Ended>,
    lease: Arc<SharedLease>,
    on_joined: OnJoined,
}

impl LocalWorker {
    pub fn new(worker: Worker) -> Result<Self, Error> {
        let mut session = Session::new(worker.hello()?, 0);
        session.handle_timeout(NOW);
        session.handle_connected();
        let lease = SharedLease::new(String::new(), worker.lease, session.updates().clone());
        let (ended, results) = mpsc::unbounded_channel();
        let handlers = middleware::apply(worker.middleware, worker.handlers);
        let launcher = Arc::new(Launcher { handlers, stop_timeout: worker.stop_timeout, ended });
        Ok(Self { session, launcher, results, lease: Arc::new(lease), on_joined: worker.on_joined })
    }

    pub fn poll_request(&mut self) -> Option<WorkRequest> {
        self.session.poll_request(NOW)
    }

    pub fn receive(&mut self, response: WorkResponse) {
        self.session.handle_response(NOW, response);
    }

    /// Starts what it has been given, and says how many attempts that was.
    pub fn start(&mut self) -> usize {
        let mut starting = Vec::new();
        while let Some(action) = self.session.poll_action() {
            match action {
                Action::Joined { worker_id, lease } => {
                    (self.on_joined)(&worker_id);
                    let updates = self.session.updates().clone();
                    self.lease = Arc::new(SharedLease::new(worker_id, lease, updates));
                    self.lease.set_deadline(clock::now() + FAR_OFF);
                }
                Action::Start { slot, firing } => {
                    starting.push((slot, Context::new(firing, self.lease.clone())));
                }
                Action::Stop { slot, reason } => {
                    let named = starting.iter().filter(|(taken, _)| *taken == slot);
                    named.for_each(|(_, context)| context.stop(reason));
                }
                // The rest are about the connection, which cannot fail.
                _ => {}
            }
        }
        let count = starting.len();
        self.launcher.launch(starting);
        count
    }

    /// Waits for the attempts that [`start`](Self::start) counted.
    pub async fn finish(&mut self, count: usize) {
        for _ in 0..count {
            if let Some((_, result)) = self.results.recv().await {
                self.session.handle_result(NOW, result);
            }
        }
    }
}
