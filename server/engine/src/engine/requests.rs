//! Remembering request ids, so that a retried call takes effect once.

use std::time::Duration;

use belfry_proto::limits;

use super::{Engine, MAX_PER_TICK};
use crate::{RequestId, event::Change, record::Request, time::micros};

/// Expired ids are left this long, so that one event forgets many.
const FORGETTING_SLACK: Duration = Duration::from_secs(1);

impl Engine {
    /// What an earlier call with this id did, if there was one.
    pub(super) fn earlier(&self, request: Option<RequestId>) -> Option<Request> {
        self.state.request(request?).copied()
    }

    /// Records that a call has taken effect, having made the last `runs` runs.
    pub(super) fn remember(&mut self, request: Option<RequestId>, runs: usize) {
        if let Some(id) = request {
            let first_run = self.state.counters.run + 1 - runs as u64;
            let request = Request { id, time: self.now.wall, first_run, runs: runs as u32 };
            self.emit(Change::RequestRemembered(request));
        }
    }

    pub(super) fn forget_old_requests(&mut self) {
        let cutoff = self.now.wall - micros(limits::REQUEST_ID_LIFETIME);
        let oldest = self.state.requests().next();
        if oldest.is_some_and(|oldest| oldest.time < cutoff - micros(FORGETTING_SLACK)) {
            let expired = self.state.requests().take_while(|request| request.time < cutoff);
            let count = expired.take(4 * MAX_PER_TICK).count();
            self.emit(Change::RequestsForgotten(count as u32));
        }
    }
}
