//! Limits how much log is on its way to the server, since a pong has to queue behind it.
//!
//! Updates are not acknowledged, but a stream keeps its order: the ping that follows a pong, or the
//! ack of a result, proves that all which was sent before has arrived.

use std::collections::VecDeque;

use crate::{limits::MAX_LOG_BYTES, proto::WorkRequest};

/// Running attempts send nothing while this much is unproven.
const RUNNING_BYTES: u64 = 1 << 20;
/// Leaves room for one more whole log, so that a result waits at most for an ack, never for a ping.
const ENDED_BYTES: u64 = RUNNING_BYTES + MAX_LOG_BYTES as u64 + (256 << 10);

/// Counts the bytes of updates on one stream.
#[derive(Debug, Default)]
pub(super) struct Window {
    sent: u64,
    proven: u64,
    /// How much went before the latest pong.
    before_pong: u64,
    /// Attempts whose acks will prove more, each with how much went before its result.
    before_results: VecDeque<(String, u64)>,
}

impl Window {
    pub fn has_room_for_running(&self) -> bool {
        self.sent - self.proven < RUNNING_BYTES
    }

    pub fn has_room_for_ended(&self) -> bool {
        self.sent - self.proven < ENDED_BYTES
    }

    pub fn spend(&mut self, bytes: usize) {
        self.sent += bytes as u64;
    }

    /// Notes what the answers to this message will prove.
    pub fn mark(&mut self, request: &WorkRequest) {
        if request.pong.is_some() {
            self.before_pong = self.sent;
        }
        let marked = self.before_results.back().map_or(self.proven, |(_, sent)| *sent);
        if let Some(result) = request.results.last().filter(|_| self.sent > marked) {
            self.before_results.push_back((result.attempt.clone(), self.sent));
        }
    }

    pub fn pong_arrived(&mut self) {
        self.prove(self.before_pong);
    }

    pub fn result_arrived(&mut self, attempt: &str) {
        if let Some(&(_, sent)) = self.before_results.front().filter(|(id, _)| id == attempt) {
            self.prove(sent);
        }
    }

    fn prove(&mut self, sent: u64) {
        self.proven = self.proven.max(sent);
        while self.before_results.pop_front_if(|(_, sent)| *sent <= self.proven).is_some() {}
    }
}
