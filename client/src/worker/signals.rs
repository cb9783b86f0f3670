//! The signals that ask a worker to shut down.

use std::io;

#[cfg(unix)]
use tokio::signal::unix::{Signal, SignalKind, signal};
#[cfg(windows)]
use tokio::signal::windows::{CtrlC, CtrlShutdown, ctrl_c, ctrl_shutdown};
use tokio::sync::Mutex;

#[cfg(unix)]
type Listeners = (Signal, Signal);
#[cfg(windows)]
type Listeners = (CtrlC, CtrlShutdown);

pub(super) struct Signals(Mutex<Listeners>);

impl Signals {
    /// Takes the signals over now, so that none is missed between two waits.
    pub fn listen() -> io::Result<Self> {
        #[cfg(unix)]
        let listeners = (signal(SignalKind::interrupt())?, signal(SignalKind::terminate())?);
        #[cfg(windows)]
        let listeners = (ctrl_c()?, ctrl_shutdown()?);
        Ok(Self(Mutex::new(listeners)))
    }

    pub async fn next(&self) {
        let (interrupt, terminate) = &mut *self.0.lock().await;
        tokio::select! {
            _ = interrupt.recv() => {}
            _ = terminate.recv() => {}
        }
    }
}
