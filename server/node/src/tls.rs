//! The server's certificate, which follows its files.

use std::{fs, io, path::PathBuf, sync::Arc, time::Duration};

use belfry_proto::{pem, verifier::Verifier};
use parking_lot::RwLock;
use rustls::{
    CertificateError, ClientConfig, ConfigBuilder, ServerConfig, WantsVerifier,
    server::WebPkiClientVerifier,
    sign::{CertifiedKey, SingleCertAndKey},
};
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
#[derive(Clone)]
pub(crate) struct Tls {
    loaded: watch::Receiver<Loaded>,
    nodes: NodeCertificates,
}

struct Loaded {
    server: ServerConfig,
    identity: Arc<CertifiedKey>,
}

/// Nodes know each other by the certificates that they have put in the database. So those need not
/// be for their addresses, nor from the clients' authorities.
#[derive(Clone, Default)]
struct NodeCertificates(Arc<RwLock<Vec<Vec<u8>>>>);

impl NodeCertificates {
    fn has(&self, certificate: &[u8]) -> bool {
        self.0.read().iter().any(|known| known == certificate)
    }
}

impl Tls {
    pub fn server_config(&self) -> ServerConfig {
        self.loaded.borrow().server.clone()
    }

    pub fn certificate(&self) -> Option<Vec<u8>> {
        self.loaded.borrow().identity.cert.first().map(|own| own.to_vec())
    }

    pub fn trust_nodes(&self, certificates: Vec<Vec<u8>>) {
        *self.nodes.0.write() = certificates;
    }

    pub fn towards_nodes(
        &self,
        builder: ConfigBuilder<ClientConfig, WantsVerifier>,
    ) -> ClientConfig {
        let nodes = self.nodes.clone();
        let verifier = Verifier::new(move |certificate, _, _| {
            nodes.has(certificate).then_some(()).ok_or(CertificateError::UnknownIssuer.into())
        });
        let identity = SingleCertAndKey::from(self.loaded.borrow().identity.clone());
        let builder = builder.dangerous().with_custom_certificate_verifier(verifier);
        builder.with_client_cert_resolver(Arc::new(identity))
    }
}

impl TlsFiles {
    /// Loads the files, and again when they change, for as long as the result is kept.
    pub(crate) fn follow(&self) -> io::Result<Tls> {
        let (bytes, nodes) = (self.bytes(), NodeCertificates::default());
        let (sender, loaded) = watch::channel(self.load(&nodes)?);
        tokio::spawn(Arc::new(self.clone()).reload(bytes, nodes.clone(), sender));
        Ok(Tls { loaded, nodes })
    }

    async fn reload(
        self: Arc<Self>,
        mut tried: Bytes,
        nodes: NodeCertificates,
        sender: watch::Sender<Loaded>,
    ) {
        let mut previous = tried.clone();
        while tokio::time::timeout(POLL, sender.closed()).await.is_err() {
            let Some(now) = self.off_thread(Self::bytes).await else { return };
            // Files that are still changing could pass for whole, as a chain without its end does.
            if std::mem::replace(&mut previous, now.clone()) != now || now == tried {
                continue;
            }
            tried = now;
            let nodes = nodes.clone();
            match self.off_thread(move |files| files.load(&nodes)).await {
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

    async fn off_thread<T: Send + 'static>(
        self: &Arc<Self>,
        read: impl FnOnce(&Self) -> T + Send + 'static,
    ) -> Option<T> {
        let files = self.clone();
        tokio::task::spawn_blocking(move || read(&files)).await.ok()
    }

    fn bytes(&self) -> Bytes {
        let paths = [&self.certificate, &self.key].into_iter().chain(&self.client_authorities);
        paths.map(|path| fs::read(path).ok()).collect()
    }

    fn load(&self, nodes: &NodeCertificates) -> io::Result<Loaded> {
        let verifier = match &self.client_authorities {
            Some(path) => {
                let authorities = Arc::new(pem::authorities(path)?);
                let builder =
                    WebPkiClientVerifier::builder_with_provider(authorities, pem::provider());
                let (clients, nodes) = (builder.build().map_err(io::Error::other)?, nodes.clone());
                let hints = clients.root_hint_subjects().to_vec();
                Verifier::with_hints(hints, move |certificate, chain, now| {
                    match nodes.has(certificate) {
                        true => Ok(()),
                        false => clients.verify_client_cert(certificate, chain, now).map(drop),
                    }
                })
            }
            None => WebPkiClientVerifier::no_client_auth(),
        };
        let identity = Arc::new(pem::certified_key(&self.certificate, &self.key)?);
        let server = ServerConfig::builder_with_provider(pem::provider())
            .with_safe_default_protocol_versions()
            .map_err(io::Error::other)?
            .with_client_cert_verifier(verifier)
            .with_cert_resolver(Arc::new(SingleCertAndKey::from(identity.clone())));
        Ok(Loaded { server, identity })
    }
}

/// What each file holds, if it can be read.
type Bytes = Vec<Option<Vec<u8>>>;
