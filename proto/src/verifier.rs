//! Judging a TLS peer's certificate by a rule of one's own.

use std::{fmt, sync::Arc};

use rustls::{
    DigitallySignedStruct, DistinguishedName, Error, SignatureScheme,
    client::danger::{HandshakeSignatureValid, ServerCertVerified, ServerCertVerifier},
    crypto::{WebPkiSupportedAlgorithms, verify_tls12_signature, verify_tls13_signature},
    pki_types::{CertificateDer, ServerName, UnixTime},
    server::danger::{ClientCertVerified, ClientCertVerifier},
};

use crate::pem;

type Rule = dyn Fn(&CertificateDer, &[CertificateDer], UnixTime) -> Result<(), Error> + Send + Sync;

/// Accepts a server or a client whose certificate passes a rule, and which has that certificate's key.
pub struct Verifier {
    rule: Box<Rule>,
    hints: Vec<DistinguishedName>,
    algorithms: WebPkiSupportedAlgorithms,
}

impl Verifier {
    /// `rule` is given the peer's certificate, its intermediates and the time.
    pub fn new(
        rule: impl Fn(&CertificateDer, &[CertificateDer], UnixTime) -> Result<(), Error>
        + Send
        + Sync
        + 'static,
    ) -> Arc<Self> {
        Self::with_hints(Vec::new(), rule)
    }

    /// Like [`Verifier::new`], and names to clients the authorities whose certificates are wanted.
    pub fn with_hints(
        hints: Vec<DistinguishedName>,
        rule: impl Fn(&CertificateDer, &[CertificateDer], UnixTime) -> Result<(), Error>
        + Send
        + Sync
        + 'static,
    ) -> Arc<Self> {
        let algorithms = pem::provider().signature_verification_algorithms;
        Arc::new(Self { rule: Box::new(rule), hints, algorithms })
    }
}

impl fmt::Debug for Verifier {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str("Verifier")
    }
}

/// The methods that both traits have.
macro_rules! usual_signature_checks {
    () => {
        fn verify_tls12_signature(
            &self,
            message: &[u8],
            certificate: &CertificateDer,
            signature: &DigitallySignedStruct,
        ) -> Result<HandshakeSignatureValid, Error> {
            verify_tls12_signature(message, certificate, signature, &self.algorithms)
        }

        fn verify_tls13_signature(
            &self,
            message: &[u8],
            certificate: &CertificateDer,
            signature: &DigitallySignedStruct,
        ) -> Result<HandshakeSignatureValid, Error> {
            verify_tls13_signature(message, certificate, signature, &self.algorithms)
        }

        fn supported_verify_schemes(&self) -> Vec<SignatureScheme> {
            self.algorithms.supported_schemes()
        }
    };
}

impl ServerCertVerifier for Verifier {
    fn verify_server_cert(
        &self,
        certificate: &CertificateDer,
        intermediates: &[CertificateDer],
        _: &ServerName,
        _: &[u8],
        now: UnixTime,
    ) -> Result<ServerCertVerified, Error> {
        (self.rule)(certificate, intermediates, now).map(|()| ServerCertVerified::assertion())
    }

    usual_signature_checks!();
}

impl ClientCertVerifier for Verifier {
    fn root_hint_subjects(&self) -> &[DistinguishedName] {
        &self.hints
    }

    fn verify_client_cert(
        &self,
        certificate: &CertificateDer,
        intermediates: &[CertificateDer],
        now: UnixTime,
    ) -> Result<ClientCertVerified, Error> {
        (self.rule)(certificate, intermediates, now).map(|()| ClientCertVerified::assertion())
    }

    usual_signature_checks!();
}
