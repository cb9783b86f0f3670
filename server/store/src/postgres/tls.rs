//! TLS to the database, with libpq's meaning for each `sslmode`.

use std::{
    io,
    path::{Path, PathBuf},
    sync::Arc,
};

use belfry_proto::{pem, verifier::Verifier};
use rustls::{
    ClientConfig, RootCertStore, client::verify_server_cert_signed_by_trust_anchor,
    server::ParsedCertificate,
};
use tokio_postgres_rustls::MakeRustlsConnect;

#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub(super) enum Check {
    NoTls,
    #[default]
    IfOffered,
    Encrypted,
    Authority,
    AuthorityAndName,
}

#[derive(Clone, Default)]
pub(super) struct TlsOptions {
    pub check: Check,
    pub authorities: Option<PathBuf>,
    pub certificate: Option<PathBuf>,
    pub key: Option<PathBuf>,
}

impl TlsOptions {
    /// Whoever names authorities wants them to be used.
    pub fn effective_check(&self) -> Check {
        match (self.check, &self.authorities) {
            (Check::NoTls | Check::AuthorityAndName, _) => self.check,
            // Anyone can get a certificate from the system's, so only the name says anything.
            (Check::Authority, _) | (_, Some(_)) if self.own_authorities().is_none() => {
                Check::AuthorityAndName
            }
            (_, Some(_)) => Check::Authority,
            (check, None) => check,
        }
    }

    fn own_authorities(&self) -> Option<&Path> {
        self.authorities.as_deref().filter(|path| *path != "system")
    }

    /// Reads the files afresh, so that renewals need no restart.
    pub fn load(&self) -> io::Result<MakeRustlsConnect> {
        let builder = ClientConfig::builder_with_provider(pem::provider())
            .with_safe_default_protocol_versions()
            .map_err(io::Error::other)?;
        let authorities = || match self.own_authorities() {
            Some(path) => pem::authorities(path).map(Arc::new),
            None => Ok(pem::system_authorities()),
        };
        let builder = match self.effective_check() {
            Check::AuthorityAndName => builder.with_root_certificates(authorities()?),
            Check::Authority => {
                builder.dangerous().with_custom_certificate_verifier(issued_by(authorities()?))
            }
            _ => builder
                .dangerous()
                .with_custom_certificate_verifier(Verifier::new(|_, _, _| Ok(()))),
        };
        let mut config = match (&self.certificate, &self.key) {
            (Some(certificate), Some(key)) => {
                builder.with_client_cert_resolver(pem::identity(certificate, key)?)
            }
            (None, None) => builder.with_no_client_auth(),
            _ => return Err(io::Error::other("sslcert and sslkey go together")),
        };
        config.alpn_protocols = vec![b"postgresql".to_vec()];
        Ok(MakeRustlsConnect::new(config))
    }
}

fn issued_by(authorities: Arc<RootCertStore>) -> Arc<Verifier> {
    let algorithms = pem::provider().signature_verification_algorithms.all;
    Verifier::new(move |certificate, chain, now| {
        let parsed = ParsedCertificate::try_from(certificate)?;
        verify_server_cert_signed_by_trust_anchor(&parsed, &authorities, chain, now, algorithms)
    })
}
