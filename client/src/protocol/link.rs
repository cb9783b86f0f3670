//! The state of the stream to the server, and when to give up on it or try another.

use std::time::Duration;

use backon::{BackoffBuilder, ExponentialBackoff, ExponentialBuilder};

use super::window::Window;

const MIN_BACKOFF: Duration = Duration::from_millis(10);
const MAX_BACKOFF: Duration = Duration::from_millis(500);
const MAX_CONNECT_TIME: Duration = Duration::from_secs(10);

#[derive(Debug)]
pub(super) enum Link {
    /// There is no stream.
    Down,
    /// A connection is being made.
    Connecting,
    /// It is made, and the hello is still to be sent.
    Connected,
    /// The welcome is awaited.
    Greeting {
        hello_sent: Duration,
        drain_sent: bool,
    },
    Open(Stream),
    /// The sending side is closed, and the end of the stream is awaited.
    Closing,
}

/// What belongs to one welcomed stream, and means nothing on the next.
#[derive(Debug, Default)]
pub(super) struct Stream {
    pub unanswered_ping: Option<String>,
    /// When the latest pong was sent. The next ping proves that it arrived.
    pub pong_sent: Option<Duration>,
    pub drain_sent: bool,
    pub drain_confirmed: bool,
    pub window: Window,
}

/// Paces the tries at a new stream.
#[derive(Debug)]
pub(super) struct Redial {
    seed: u64,
    /// `None` until a stream has failed since the last one that worked.
    delays: Option<ExponentialBackoff>,
    failures: u32,
}

impl Redial {
    pub fn new(seed: u64) -> Self {
        Self { seed, delays: None, failures: 0 }
    }

    pub fn reset(&mut self) {
        *self = Self::new(self.seed.wrapping_add(1));
    }

    /// Counts a failure and says how long to wait: with jitter, at most a tenth of the lease.
    pub fn next_delay(&mut self, lease: Duration) -> Duration {
        self.failures = self.failures.saturating_add(1);
        let delays = self.delays.get_or_insert_with(|| {
            ExponentialBuilder::new()
                .with_min_delay(MIN_BACKOFF)
                .with_max_delay(MAX_BACKOFF.min(lease / 20))
                .with_jitter()
                .with_jitter_seed(self.seed)
                .without_max_times()
                .build()
        });
        delays.next().unwrap_or(MAX_BACKOFF)
    }

    /// How long connecting and the welcome may take. The first tries are short enough to save the
    /// lease; later ones are long enough for a slow server.
    pub fn connect_time(&self, lease: Duration) -> Duration {
        MAX_CONNECT_TIME.min(if self.failures < 2 { lease / 3 } else { lease })
    }
}
