//! Reads the PEM files that TLS needs, for the server and the client alike. Errors name the file.

use std::{
    fs, io,
    path::Path,
    sync::{Arc, LazyLock},
};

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

/// The authorities that the system trusts. Reading them takes many files, so it is done once.
pub fn system_authorities() -> Arc<RootCertStore> {
    static AUTHORITIES: LazyLock<Arc<RootCertStore>> = LazyLock::new(|| {
        let mut authorities = RootCertStore::empty();
        authorities.add_parsable_certificates(rustls_native_certs::load_native_certs().certs);
        Arc::new(authorities)
    });
    AUTHORITIES.clone()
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
    certified_key(certificate, key).map(|identity| Arc::new(identity.into()))
}

/// The same, for a use on both sides of connections.
pub fn certified_key(certificate: &Path, key: &Path) -> io::Result<CertifiedKey> {
    let chain = certificates(certificate)?;
    let secret = PrivateKeyDer::from_pem_slice(&read(key)?);
    let secret = secret.map_err(|error| unreadable(key, "private key", error))?;
    match CertifiedKey::from_der(chain, secret, &provider()) {
        Ok(identity) => Ok(identity),
        Err(rustls::Error::InconsistentKeys(InconsistentKeys::KeyMismatch)) => {
            let certificate = certificate.display();
            Err(in_file(key, format!("this is not the key of the certificate in {certificate}")))
        }
        Err(error @ rustls::Error::InvalidCertificate(_)) => {
            Err(in_file(certificate, explain(&error)))
        }
        Err(_) => Err(in_file(
            key,
            "expected an RSA key of 2,048 to 4,096 bits, or a P-256, P-384 or Ed25519 key",
        )),
    }
}

/// The error, in words that say what to do about the certificates that `openssl` makes by default.
pub fn explain(error: &rustls::Error) -> String {
    // rustls passes these on as opaque errors.
    match error.to_string() {
        text if text.contains("CaUsedAsEndEntity") => "the certificate is an authority's; make it \
            again with `-addext basicConstraints=critical,CA:FALSE`"
            .into(),
        text if text.contains("UnsupportedCertVersion") => {
            "the certificate is of X.509 version 1; \
            make it again with an extension, such as subjectAltName"
                .into()
        }
        text => text,
    }
}

/// Without the byte-order mark that some editors add.
fn read(path: &Path) -> io::Result<Vec<u8>> {
    let bytes = fs::read(path).map_err(|error| in_file(path, error))?;
    Ok(bytes.strip_prefix("\u{feff}".as_bytes()).unwrap_or(&bytes).to_vec())
}

fn certificates(path: &Path) -> io::Result<Vec<CertificateDer<'static>>> {
    let found: Result<Vec<_>, _> = CertificateDer::pem_slice_iter(&read(path)?).collect();
    found
        .and_then(|found| if found.is_empty() { Err(pem::Error::NoItemsFound) } else { Ok(found) })
        .map_err(|error| unreadable(path, "certificate", error))
}

/// The parser's own messages may quote the file, which can hold a key.
fn unreadable(path: &Path, what: &str, error: pem::Error) -> io::Error {
    match error {
        pem::Error::NoItemsFound => in_file(path, format!("expected a {what} as unencrypted PEM")),
        _ => in_file(path, format!("the {what} is cut short or malformed")),
    }
}

fn in_file(path: &Path, problem: impl std::fmt::Display) -> io::Error {
    io::Error::other(format!("{}: {problem}", path.display()))
}
