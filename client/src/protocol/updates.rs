//! The way in for logs and progress, from any thread.

use std::sync::{
    Arc,
    atomic::{AtomicUsize, Ordering},
};

use parking_lot::{Mutex, MutexGuard};
use tokio::sync::Notify;

use super::backlog::{Backlog, line_bytes};
use crate::{
    limits::{MAX_LOG_BYTES, MAX_LOG_LINE_BYTES, MAX_PROGRESS_MESSAGE_BYTES},
    proto::{Progress, log_source::Kind},
};

/// Takes logs and progress for a [`Session`](super::Session) to send, each before its attempt's
/// result. It never waits for the network. Clones share one backlog.
#[derive(Clone, Debug, Default)]
pub struct Updates(Arc<Shared>);

#[derive(Debug, Default)]
struct Shared {
    backlog: Mutex<Backlog>,
    added: Notify,
}

impl Updates {
    /// Adds each line of `text` to an attempt's log. `logged` is that attempt's own count of bytes,
    /// which starts at 0.
    pub fn log(&self, attempt: &str, logged: &AtomicUsize, source: Kind, text: &str) {
        for line in text.lines().chain(text.is_empty().then_some("")) {
            // One line goes past the limit, so that the server can say that the log is full.
            if logged.load(Ordering::Relaxed) > MAX_LOG_BYTES {
                return;
            }
            let line = &line[..line.floor_char_boundary(MAX_LOG_LINE_BYTES)];
            if self.add(|backlog| backlog.add_line(attempt, source, line)) {
                logged.fetch_add(line_bytes(line), Ordering::Relaxed);
            }
        }
    }

    /// Replaces any progress that the attempt has not yet sent.
    pub fn progress(&self, attempt: &str, percent: f64, message: &str) {
        let percent = if percent.is_nan() { 0.0 } else { percent.clamp(0.0, 100.0) };
        let message = message[..message.floor_char_boundary(MAX_PROGRESS_MESSAGE_BYTES)].to_owned();
        self.add(|backlog| backlog.set_progress(attempt, Progress { percent, message }));
    }

    /// Completes when something has been added to an empty backlog: the session may have a request.
    pub async fn added(&self) {
        self.0.added.notified().await;
    }

    fn add<T>(&self, add: impl FnOnce(&mut Backlog) -> T) -> T {
        let mut backlog = self.backlog();
        if backlog.is_empty() {
            self.0.added.notify_one();
        }
        add(&mut backlog)
    }

    pub(super) fn backlog(&self) -> MutexGuard<'_, Backlog> {
        self.0.backlog.lock()
    }
}
