//! A server's settings.

use std::{
    net::{Ipv4Addr, SocketAddr},
    path::PathBuf,
    time::Duration,
};

use crate::StartError;

const GIB: u64 = 1 << 30;
const MIN_BYTES: u64 = 1024;
const MIN_RETENTION_AGE: Duration = Duration::from_secs(1);

/// How a server is set up.
#[derive(Clone, Debug)]
pub struct Config {
    /// Where the embedded store is kept.
    pub data_dir: PathBuf,
    /// The gRPC address. It must be a loopback address.
    pub listen: SocketAddr,
    /// How long events and finished runs are kept, in time that a server has been running.
    pub retention_age: Duration,
    /// How much of them is kept.
    pub retention_bytes: u64,
    /// New jobs and runs are refused while the live state is reckoned to be larger than this.
    pub memory_budget_bytes: u64,
}

impl Default for Config {
    fn default() -> Self {
        Self {
            data_dir: PathBuf::from("belfry-data"),
            listen: SocketAddr::from((Ipv4Addr::LOCALHOST, 7470)),
            retention_age: Duration::from_secs(7 * 24 * 3600),
            retention_bytes: GIB,
            memory_budget_bytes: 4 * GIB,
        }
    }
}

impl Config {
    pub(crate) fn check(&self) -> Result<(), StartError> {
        if !self.listen.ip().to_canonical().is_loopback() {
            return Err(StartError::NotLoopback(self.listen));
        }
        // Other programs take 0 to mean "no limit". Here it would erase all history at once.
        if self.retention_age < MIN_RETENTION_AGE {
            let (min, age) = (MIN_RETENTION_AGE, self.retention_age);
            let message = format!("--retention-age must be at least {min:?}, got {age:?}");
            return Err(StartError::Setting(message));
        }
        let sizes = [
            ("--retention-bytes", self.retention_bytes),
            ("--memory-budget", self.memory_budget_bytes),
        ];
        match sizes.into_iter().find(|(_, bytes)| *bytes < MIN_BYTES) {
            Some((flag, bytes)) => Err(StartError::Setting(format!(
                "{flag} must be at least 1 KiB, got {bytes} bytes"
            ))),
            None => Ok(()),
        }
    }
}
