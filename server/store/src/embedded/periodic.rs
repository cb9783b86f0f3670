//! A chore on a thread of its own.

use std::io;
use std::sync::mpsc::{self, RecvTimeoutError, Sender};
use std::thread::{self, JoinHandle};
use std::time::Duration;

/// Does a chore at intervals, and a last time when it is dropped.
pub(super) struct Periodic(Option<(Sender<()>, JoinHandle<()>)>);

impl Periodic {
    pub(super) fn start(
        name: &str,
        interval: Duration,
        chore: impl Fn() + Send + 'static,
    ) -> io::Result<Periodic> {
        let (stop, stopped) = mpsc::channel();
        let thread = thread::Builder::new().name(name.to_owned()).spawn(move || {
            while stopped.recv_timeout(interval) == Err(RecvTimeoutError::Timeout) {
                chore();
            }
            chore();
        })?;
        Ok(Periodic(Some((stop, thread))))
    }
}

impl Drop for Periodic {
    fn drop(&mut self) {
        if let Some((stop, thread)) = self.0.take() {
            drop(stop);
            let _ = thread.join();
        }
    }
}
