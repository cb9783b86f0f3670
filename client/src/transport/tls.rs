//! The client's side of TLS. Its files are read for each new connection, so renewals need no restart.

use std::{io, path::PathBuf, sync::Arc};

use belfry_proto::pem;
use parking_lot::Mutex;
use rustls::{ClientConfig, pki_types::ServerName};
use tokio::net::TcpStream;
use tokio_rustls::{TlsConnector, client::TlsStream};

/// The PEM files for an `https://` server, for [`Client::with_tls`](crate::Client::with_tls).
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Tls {
    /// The authorities to trust, in place of the system's.
    pub ca: Option<PathBuf>,
    /// For mutual TLS: the client's certificate, followed by any intermediates.
    pub client_cert: Option<PathBuf>,
    /// That certificate's key.
    pub client_key: Option<PathBuf>,
}

impl Tls {
    fn load(&self) -> io::Result<Arc<ClientConfig>> {
        let authorities = match &self.ca {
            Some(path) => Arc::new(pem::authorities(path)?),
            None => pem::system_authorities(),
        };
        let builder = ClientConfig::builder_with_provider(pem::provider())
            .with_safe_default_protocol_versions()
            .map_err(io::Error::other)?
            .with_root_certificates(authorities);
        let mut config = match (&self.client_cert, &self.client_key) {
            (Some(cert), Some(key)) => builder.with_client_cert_resolver(pem::identity(cert, key)?),
            (None, None) => builder.with_no_client_auth(),
            _ => return Err(io::Error::other("a client certificate and its key go together")),
        };
        config.alpn_protocols = vec![b"h2".to_vec()];
        Ok(Arc::new(config))
    }
}

#[derive(Default)]
pub(super) struct TlsSource {
    files: Tls,
    last_whole: Mutex<Option<Arc<ClientConfig>>>,
}

impl TlsSource {
    pub fn new(files: Tls) -> io::Result<Self> {
        Ok(Self { last_whole: Mutex::new(Some(files.load()?)), files })
    }

    pub async fn secure(&self, host: &str, socket: TcpStream) -> io::Result<TlsStream<TcpStream>> {
        let name = ServerName::try_from(host.to_owned()).map_err(io::Error::other)?;
        TlsConnector::from(self.config()?).connect(name, socket).await
    }

    fn config(&self) -> io::Result<Arc<ClientConfig>> {
        let loaded = self.files.load();
        let mut last_whole = self.last_whole.lock();
        match (loaded, &*last_whole) {
            (Ok(config), _) => Ok(last_whole.insert(config).clone()),
            (Err(error), Some(config)) => {
                tracing::warn!(%error, "cannot use the changed TLS files; keeping the old ones");
                Ok(config.clone())
            }
            (Err(error), None) => Err(error),
        }
    }
}
