//! A client that is set up by the `BELFRY_*` variables.

use std::{env, path::PathBuf};

use belfry_proto::variables;

use crate::{Client, DEFAULT_SERVER, Error, Tls};

impl Client {
    /// Like [`new`](Self::new), for the server in `BELFRY_SERVER`, or else [`DEFAULT_SERVER`]. It
    /// also takes `BELFRY_NAMESPACE`, `BELFRY_TOKEN_FILE` or else `BELFRY_TOKEN`, `BELFRY_TLS_CA`,
    /// `BELFRY_TLS_CLIENT_CERT`, `BELFRY_TLS_CLIENT_KEY` and `BELFRY_ALLOW_PLAINTEXT`.
    pub fn from_env() -> Result<Self, Error> {
        let text = |name| env::var_os(name).map(|value| value.to_string_lossy().into_owned());
        let path = |name| env::var_os(name).map(PathBuf::from);

        let mut client = Self::new(text(variables::SERVER).as_deref().unwrap_or(DEFAULT_SERVER))?;
        match text(variables::NAMESPACE).as_deref() {
            Some("") => return Err(Error::invalid(variables::NAMESPACE, "expected a name")),
            Some(namespace) => client = client.with_namespace(namespace),
            None => {}
        }
        client = match (path(variables::TOKEN_FILE), text(variables::TOKEN)) {
            (Some(file), _) => client.with_token_file(file)?,
            (None, Some(secret)) => client.with_token(secret)?,
            (None, None) => client,
        };
        let tls = Tls {
            ca: path(variables::TLS_CA),
            client_cert: path(variables::TLS_CLIENT_CERT),
            client_key: path(variables::TLS_CLIENT_KEY),
        };
        if tls != Tls::default() {
            client = client.with_tls(tls)?;
        }
        match text(variables::ALLOW_PLAINTEXT).as_deref() {
            None | Some("false") => Ok(client),
            Some("true") => Ok(client.allow_plaintext()),
            Some(_) => Err(Error::invalid(variables::ALLOW_PLAINTEXT, "expected true or false")),
        }
    }
}
