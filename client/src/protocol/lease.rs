//! What a worker can prove about its lease.

use std::time::Duration;

/// The lease of one worker id.
#[derive(Debug)]
pub(super) struct Lease {
    pub worker_id: String,
    pub length: Duration,
    /// When the latest message that the server is known to have received was sent.
    proven: Duration,
    /// Exclusive attempts have been told to stop, and none has started since.
    lapsed: bool,
}

impl Lease {
    pub fn new(worker_id: String, length: Duration, hello_sent: Duration) -> Self {
        Self { worker_id, length, proven: hello_sent, lapsed: false }
    }

    /// Notes that the server received a hello or pong that was sent at `sent`.
    pub fn prove(&mut self, now: Duration, sent: Duration) {
        self.proven = self.proven.max(sent);
        self.lapsed &= !self.is_sound(now);
    }

    /// When exclusive attempts must have ended. The margin covers late timers and clock drift.
    pub fn deadline(&self) -> Duration {
        self.proven + self.length - self.length / 20
    }

    /// When exclusive attempts are told to stop, so that they have time to do it in good order.
    fn stop_time(&self) -> Duration {
        self.deadline() - self.length / 5
    }

    /// Whether exclusive attempts may start and carry on.
    pub fn is_sound(&self, now: Duration) -> bool {
        now < self.stop_time()
    }

    /// True once each time that the lease stops being sound.
    pub fn poll_lapse(&mut self, now: Duration) -> bool {
        let newly = !self.lapsed && !self.is_sound(now);
        self.lapsed |= newly;
        newly
    }

    pub fn next_timeout(&self) -> Option<Duration> {
        (!self.lapsed).then(|| self.stop_time())
    }
}
