//! A server's settings.

use std::{
    net::{Ipv4Addr, SocketAddr},
    path::PathBuf,
    time::Duration,
};

use belfry_proto::Secret;

use crate::{Advertised, PostgresUrl, StartError, TlsFiles, catalog::Contents};

const GIB: u64 = 1 << 30;
const MIN_BYTES: u64 = 1024;
const MIN_RETENTION_AGE: Duration = Duration::from_secs(1);

/// How a server is set up.
#[derive(Clone, Debug)]
pub struct Config {
    /// Where the embedded store is kept.
    pub data_dir: PathBuf,
    /// The database that a cluster shares, which takes the place of the embedded store.
    pub postgres: Option<PostgresUrl>,
    /// Where the cluster's other nodes reach this one. By default, where it listens.
    pub advertise: Option<Advertised>,
    /// The gRPC address. Any but a loopback address needs tokens and TLS.
    pub listen: SocketAddr,
    /// The HTTP address, if any, under the same rule.
    pub http_listen: Option<SocketAddr>,
    /// A token for an admin of all namespaces. It is not stored.
    pub admin_token: Option<Secret>,
    /// Makes both addresses speak TLS.
    pub tls: Option<TlsFiles>,
    /// The operator's word that a proxy provides TLS.
    pub behind_tls_proxy: bool,
    /// How long events and finished runs are kept, in time that a server has been running.
    pub retention_age: Duration,
    /// How much of them is kept, in each namespace.
    pub retention_bytes: u64,
    /// A namespace refuses new jobs and runs while its live state is reckoned to be larger than this.
    pub memory_budget_bytes: u64,
}

impl Default for Config {
    fn default() -> Self {
        Self {
            data_dir: PathBuf::from("belfry-data"),
            postgres: None,
            advertise: None,
            listen: SocketAddr::from((Ipv4Addr::LOCALHOST, 7470)),
            http_listen: None,
            admin_token: None,
            tls: None,
            behind_tls_proxy: false,
            retention_age: Duration::from_secs(7 * 24 * 3600),
            retention_bytes: GIB,
            memory_budget_bytes: crate::memory::default_budget(),
        }
    }
}

impl Config {
    /// Refuses to serve strangers, and to serve nobody.
    pub(crate) fn check_tokens(&self, catalog: &Contents) -> Result<(), StartError> {
        if self.admin_token.is_some() || !catalog.tokens.is_empty() {
            return Ok(());
        }
        let proxied = self.behind_tls_proxy.then_some(self.listen);
        match self.beyond_loopback().or(proxied) {
            Some(address) => Err(StartError::NoToken(address)),
            None if catalog.head.needs_tokens => Err(StartError::TokenGone),
            None => Ok(()),
        }
    }

    fn beyond_loopback(&self) -> Option<SocketAddr> {
        let mut addresses = std::iter::once(self.listen).chain(self.http_listen);
        addresses.find(|address| !address.ip().to_canonical().is_loopback())
    }

    pub(crate) fn check(&self) -> Result<(), StartError> {
        let has_tls = self.tls.is_some() || self.behind_tls_proxy;
        if let Some(address) = self.beyond_loopback().filter(|_| !has_tls) {
            return Err(StartError::NoTls(address));
        }
        if self.postgres.is_none() && !self.data_dir.exists() {
            self.check_tokens(&Contents::default())?;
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
