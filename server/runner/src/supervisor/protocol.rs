//! What a worker and a supervisor say to each other, as lines of JSON on a socket.
//!
//! The worker sends a [`Launch`]. The supervisor answers [`Report::Ready`] once it could be found
//! after a crash and has made the attempt's folder. The worker fills that, and its first [`Order`]
//! starts the command. The supervisor's last word is [`Report::Ended`], and it removes the folder
//! when the worker hangs up.

use std::{
    collections::BTreeMap,
    io,
    path::PathBuf,
    time::{Duration, Instant},
};

use rustix::time::{ClockId, clock_gettime};
use serde::{Deserialize, Serialize};

/// A command to run.
#[derive(Clone, Debug, Deserialize, Serialize)]
pub struct Launch {
    pub argv: Vec<String>,
    /// Changes to the worker's environment; `None` removes a variable.
    pub env: BTreeMap<String, Option<String>>,
    pub dir: Option<PathBuf>,
    pub stdin: PathBuf,
    pub credentials: Option<Credentials>,
    /// The limit on open files from before the worker raised its own.
    pub open_files: Option<u64>,
    pub lease: Duration,
    pub timeout: Option<Duration>,
    /// The attempt's private folder, which does not exist yet.
    pub workspace: PathBuf,
    /// Where to leave a note for a restarted worker.
    pub record: Option<PathBuf>,
}

/// Who a command runs as.
#[derive(Clone, Debug, Deserialize, Serialize)]
pub struct Credentials {
    pub uid: u32,
    pub gid: u32,
    pub groups: Vec<u32>,
}

/// Sent again and again, so that silence shows that the worker is frozen.
#[derive(Clone, Copy, Debug, Deserialize, Serialize)]
pub struct Order {
    /// When the command must be gone, on the clock of [`now`]; `Duration::MAX` for never.
    pub deadline: Duration,
    /// The command is to stop now.
    pub stop: bool,
}

#[derive(Debug, Deserialize, Serialize)]
pub enum Report {
    Ready,
    /// Nothing of the command is running.
    Ended(Ending),
}

#[derive(Debug, Deserialize, PartialEq, Serialize)]
pub enum Ending {
    /// The shell ended by itself, with this wait status.
    Exited {
        status: i32,
        stopped_leftovers: bool,
    },
    Stopped(Cause),
    NotStarted(String),
}

/// Why a command was cut short.
#[derive(Clone, Copy, Debug, Deserialize, PartialEq, Serialize)]
pub enum Cause {
    Ordered,
    Deadline,
    Timeout,
    WorkerDied,
    SupervisorDied,
}

pub fn encode(message: &impl Serialize) -> io::Result<Vec<u8>> {
    let mut line = serde_json::to_vec(message)?;
    line.push(b'\n');
    Ok(line)
}

/// The monotonic clock, which all processes share. A deadline sent as time left would be
/// stretched by any delay on its way.
pub fn now() -> Duration {
    clock_gettime(ClockId::Monotonic).try_into().unwrap_or_default()
}

/// `instant` on the clock of [`now`]. A freeze between the two readings makes it early, not late.
pub fn on_shared_clock(instant: Instant) -> Duration {
    now() + instant.saturating_duration_since(Instant::now())
}
