//! A token's secret, as a server or a client is given it.

use std::{fmt, fs::File, io, io::Read, path::Path};

use crate::limits::{MAX_SECRET_BYTES, MIN_SECRET_BYTES};

/// Text that is fit to be a token's secret. `Debug` does not show it.
#[derive(Clone, PartialEq, Eq)]
pub struct Secret(String);

impl Secret {
    /// Checks `text`, less any space or line ending around it. The error never quotes it.
    pub fn new(text: &str) -> Result<Self, String> {
        let text = text.trim();
        if !text.bytes().all(|byte| byte.is_ascii_graphic()) {
            Err("expected a token: one word of printable ASCII".into())
        } else if !(MIN_SECRET_BYTES..=MAX_SECRET_BYTES).contains(&text.len()) {
            let (min, max, got) = (MIN_SECRET_BYTES, MAX_SECRET_BYTES, text.len());
            Err(format!("expected a token of {min} to {max} characters, got {got}"))
        } else {
            Ok(Self(text.into()))
        }
    }

    /// The secret that is all of a file. The error names the file.
    pub fn read(path: &Path) -> Result<Self, String> {
        let most = 2 * MAX_SECRET_BYTES as u64;
        let text = File::open(path).and_then(|file| io::read_to_string(file.take(most)));
        let secret = text.map_err(|error| error.to_string()).and_then(|text| Self::new(&text));
        secret.map_err(|problem| format!("{}: {problem}", path.display()))
    }

    /// The text itself.
    pub fn expose(&self) -> &str {
        &self.0
    }
}

impl fmt::Debug for Secret {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("Secret(..)")
    }
}
