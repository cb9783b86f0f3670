//! The secret that a client sends.

use std::path::PathBuf;

use belfry_proto::Secret;
use parking_lot::Mutex;
use tonic::metadata::AsciiMetadataValue;

use crate::Error;

#[derive(Debug)]
pub(crate) struct Token {
    /// Read for each call, so that a rotation needs no restart.
    file: Option<PathBuf>,
    last_whole: Mutex<Secret>,
}

impl Token {
    pub fn new(secret: &str) -> Result<Self, String> {
        Ok(Self { file: None, last_whole: Mutex::new(Secret::new(secret)?) })
    }

    pub fn in_file(file: PathBuf) -> Result<Self, String> {
        Ok(Self { last_whole: Mutex::new(Secret::read(&file)?), file: Some(file) })
    }

    /// The value of the `authorization` header.
    pub fn header(&self) -> Result<AsciiMetadataValue, Error> {
        let mut secret = self.last_whole.lock();
        match self.file.as_deref().map(Secret::read) {
            Some(Ok(latest)) => *secret = latest,
            Some(Err(problem)) => tracing::debug!(problem, "keeping the token last read"),
            None => {}
        }
        let header = AsciiMetadataValue::try_from(format!("Bearer {}", secret.expose()));
        let mut header = header.map_err(|_| Error::invalid("token", "expected printable ASCII"))?;
        header.set_sensitive(true);
        Ok(header)
    }
}
