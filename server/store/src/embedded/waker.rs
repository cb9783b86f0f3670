//! Keeps a failed write from hanging a commit.
//!
//! On one of its paths, sled notes a write error without waking the flush that waits for that write. Any
//! further attempt to write does wake it, so this makes one.

use std::io;
use std::sync::mpsc::{self, RecvTimeoutError, Sender};
use std::thread::{self, JoinHandle};
use std::time::Duration;

const INTERVAL: Duration = Duration::from_millis(500);

/// A thread that watches for sled's write error until this is dropped.
pub(super) struct Waker(Option<(Sender<()>, JoinHandle<()>)>);

impl Waker {
    pub(super) fn start(config: sled::Config, sled: sled::Db) -> io::Result<Waker> {
        let (stop, stopped) = mpsc::channel();
        let thread = thread::Builder::new().name("store-waker".to_owned()).spawn(move || {
            while stopped.recv_timeout(INTERVAL) == Err(RecvTimeoutError::Timeout) {
                if config.global_error().is_err() {
                    // This fails with the same error, and writes nothing.
                    let _ = sled.insert(b"wake", &[]);
                }
            }
        })?;
        Ok(Waker(Some((stop, thread))))
    }
}

impl Drop for Waker {
    fn drop(&mut self) {
        if let Some((stop, thread)) = self.0.take() {
            drop(stop);
            let _ = thread.join();
        }
    }
}
