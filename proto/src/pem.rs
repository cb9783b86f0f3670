//! Reads the PEM files that TLS needs, for the server and the client alike. Errors name the file.

use std::{io, path::Path, sync::Arc};

use rustls::{
    InconsistentKeys, RootCertStore,
    crypto::{CryptoProvider, ring},
    pki_types::{
        CertificateDer, PrivateKeyDer,
        pem::{self, PemObject},
    },
    sign::{CertifiedKey, SingleCertAndKey},
};

/// The cryptography that Belfry uses, whatever else the program has installed.
#[allow(deprecated, reason = "ring has no post-quantum key exchange, but builds without cmake")]
pub fn provider() -> Arc<CryptoProvider> {
    Arc::new(ring::default_provider())
}

/// The certificate authorities in a file.
pub fn authorities(path: &Path) -> io::Result<RootCertStore> {
    let mut authorities = RootCertStore::empty();
    for certificate in certificates(path)? {
        authorities.add(certificate).map_err(|error| in_file(path, error))?;
    }
    Ok(authorities)
}

/// A certificate, with any intermediates after it, and the key that must match it.
pub fn identity(certificate: &Path, key: &Path) -> io::Result<Arc<SingleCertAndKey>> {
    let chain = certificates(certificate)?;
    let secret =
        PrivateKeyDer::from_pem_file(key).map_err(|error| unreadable(key, "private key", error))?;
    match CertifiedKey::from_der(chain, secret, &provider()) {
        Ok(identity) => Ok(Arc::new(identity.into())),
        Err(rustls::Error::InconsistentKeys(InconsistentKeys::KeyMismatch)) => {
            let certificate = certificate.display();
            Err(in_file(key, format!("this is not the key of the certificate in {certificate}")))
        }
        Err(error @ rustls::Error::InvalidCertificate(_)) => Err(in_file(certificate, error)),
        Err(error) => Err(in_file(key, error)),
    }
}

fn certificates(path: &Path) -> io::Result<Vec<CertificateDer<'static>>> {
    let found =
        CertificateDer::pem_file_iter(path).and_then(Iterator::collect::<Result<Vec<_>, _>>);
    found
        .and_then(|found| if found.is_empty() { Err(pem::Error::NoItemsFound) } else { Ok(found) })
        .map_err(|error| unreadable(path, "certificate", error))
}

/// The parser's own messages may quote the file, which can hold a key.
fn unreadable(path: &Path, what: &str, error: pem::Error) -> io::Error {
    match error {
        pem::Error::Io(error) => in_file(path, error),
        pem::Error::NoItemsFound => in_file(path, format!("expected a {what} as unencrypted PEM")),
        _ => in_file(path, format!("the {what} is cut short or malformed")),
    }
}

fn in_file(path: &Path, problem: impl std::fmt::Display) -> io::Error {
    io::Error::other(format!("{}: {problem}", path.display()))
}
