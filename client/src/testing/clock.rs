//! Moves the clock, and carries messages between the engine and the workers.

use std::time::Duration;

use belfry_engine::{Micros, Now, WorkerInput};

use super::Harness;
use crate::{proto::WorkResponse, worker::LocalWorker};

impl Harness {
    /// Moves the clock on, and runs all that falls due up to and including the new time, each at its
    /// own moment. With zero, runs what is due now.
    ///
    /// # Panics
    ///
    /// If `by` is more than 1,000 years.
    pub async fn advance(&mut self, by: Duration) {
        assert!(by.as_secs() <= 1000 * 366 * 86_400, "expected at most 1,000 years, got {by:?}");
        let end = self.engine.now().wall + by.as_micros() as Micros;
        loop {
            self.settle().await;
            let Now { wall, steady } = self.engine.now();
            if wall >= end {
                return;
            }
            // Not `next_tick`, which asks for ten a second and would make a test of a month slow.
            let step = self.engine.next_due().map_or(end, |due| due.clamp(wall, end)) - wall;
            self.engine.advance(Now { wall: wall + step, steady: steady + step });
        }
    }

    /// Goes on until nothing more happens at this instant.
    async fn settle(&mut self) {
        loop {
            self.engine.tick();
            let was_busy = self.exchange();
            let started: Vec<_> = self.workers.iter_mut().map(LocalWorker::start).collect();
            for (worker, &count) in self.workers.iter_mut().zip(&started) {
                worker.finish(count).await;
            }
            let ran = started.iter().any(|&count| count > 0);
            if !(was_busy || ran || self.engine.next_tick().is_zero()) {
                return;
            }
        }
    }

    /// Passes messages until there are none, and says whether anything happened.
    pub(super) fn exchange(&mut self) -> bool {
        let mut was_busy = false;
        loop {
            for (session, worker) in (0..).zip(&mut self.workers) {
                while let Some(request) = worker.poll_request() {
                    let input =
                        WorkerInput::new(request, false).expect("workers keep the protocol");
                    self.engine.worker_message(session, input);
                    was_busy = true;
                }
            }
            let mut output = self.engine.take_output();
            let ids = self.engine.ids();
            self.history.store(&mut output, ids);
            if output.messages.is_empty() {
                return was_busy || !output.events.is_empty();
            }
            was_busy = true;
            for (session, message) in output.messages {
                let firings = message.firings.iter().map(|firing| {
                    let stored = firing.stored_payload().map(|blob| self.history.read((blob, 0)));
                    firing.to_api(ids, stored)
                });
                self.workers[session as usize].receive(WorkResponse {
                    firings: firings.collect(),
                    welcome: message.welcome,
                    ping: message.ping,
                    acks: message.acks.into_iter().map(|ack| ack.part).collect(),
                    cancels: message.cancels.into_iter().map(|cancel| cancel.part).collect(),
                    draining: None,
                });
            }
        }
    }
}
