//! The server's certificate, which follows its files.

use std::{fs, io, path::PathBuf, sync::Arc, time::Duration};

use belfry_proto::pem;
use rustls::{ServerConfig, server::WebPkiClientVerifier};
use tokio::sync::watch;

/// How often the files are read. Kubernetes and certbot swap links, which a watcher would miss.
const POLL: Duration = Duration::from_secs(1);

/// The PEM files of a server that speaks TLS.
#[derive(Clone, Debug)]
pub struct TlsFiles {
    /// Its certificate, followed by any intermediates.
    pub certificate: PathBuf,
    /// That certificate's key.
    pub key: PathBuf,
    /// If given, only clients with a certificate from one of these authorities can connect.
    pub client_authorities: Option<PathBuf>,
}

/// The latest settings that were whole.
pub(crate) type Tls = watch::Receiver<ServerConfig>;

impl TlsFiles {
    /// Loads the files, and again when they change, for as long as the result is kept.
    pub(crate) fn follow(&self) -> io::Result<Tls> {
        let loaded = self.bytes();
        let (sender, tls) = watch::channel(self.load()?);
        tokio::spawn(Arc::new(self.clone()).reload(loaded, sender));
        Ok(tls)
    }

    async fn reload(self: Arc<Self>, mut tried: Bytes, sender: watch::Sender<ServerConfig>) {
        let mut previous = tried.clone();
        while tokio::time::timeout(POLL, sender.closed()).await.is_err() {
            let Some(now) = self.off_thread(Self::bytes).await else { return };
            // Files that are still changing could pass for whole, as a chain without its end does.
            if std::mem::replace(&mut previous, now.clone()) != now || now == tried {
                continue;
            }
            tried = now;
            match self.off_thread(Self::load).await {
                Some(Ok(config)) => {
                    sender.send_replace(config);
                    tracing::info!("new connections use the renewed TLS files");
                }
                Some(Err(error)) => {
                    tracing::warn!(%error, "cannot use the changed TLS files; keeping the old ones");
                }
                None => return,
            }
        }
    }

    async fn off_thread<T: Send + 'static>(self: &Arc<Self>, read: fn(&Self) -> T) -> Option<T> {
        let files = self.clone();
        tokio::task::spawn_blocking(move || read(&files)).await.ok()
    }

    fn bytes(&self) -> Bytes {
        let paths = [&self.certificate, &self.key].into_iter().chain(&self.client_authorities);
        paths.map(|path| fs::read(path).ok()).collect()
    }

    fn load(&self) -> io::Result<ServerConfig> {
        let verifier = match &self.client_authorities {
            Some(path) => {
                let authorities = Arc::new(pem::authorities(path)?);
                let builder =
                    WebPkiClientVerifier::builder_with_provider(authorities, pem::provider());
                builder.build().map_err(io::Error::other)?
            }
            None => WebPkiClientVerifier::no_client_auth(),
        };
        Ok(ServerConfig::builder_with_provider(pem::provider())
            .with_safe_default_protocol_versions()
            .map_err(io::Error::other)?
            .with_client_cert_verifier(verifier)
            .with_cert_resolver(pem::identity(&self.certificate, &self.key)?))
    }
}

/// What each file holds, if it can be read.
type Bytes = Vec<Option<Vec<u8>>>;
