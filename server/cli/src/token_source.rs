//! Where a command gets its token: never from its command line, which any user can read.

use std::{env, path::PathBuf};

use belfry_client::Client;
use belfry_proto::{Secret, variables};

use crate::exit::BadInput;

#[derive(clap::Args)]
pub struct TokenSource {
    /// A file with the token, in place of BELFRY_TOKEN. For a server, its admin token
    #[arg(long, global = true, help_heading = "Connection", value_name = "FILE", env = variables::TOKEN_FILE)]
    token_file: Option<PathBuf>,
}

impl TokenSource {
    pub fn secret(&self) -> Result<Option<Secret>, BadInput> {
        let secret = match (&self.token_file, env::var_os(variables::TOKEN)) {
            (Some(file), _) => Secret::read(file),
            (None, Some(text)) => Secret::new(&text.to_string_lossy())
                .map_err(|problem| format!("{}: {problem}", variables::TOKEN)),
            (None, None) => return Ok(None),
        };
        secret.map(Some).map_err(BadInput)
    }

    pub fn give_to(&self, client: Client) -> anyhow::Result<Client> {
        Ok(match (self.secret()?, &self.token_file) {
            (_, Some(file)) => client.with_token_file(file)?,
            (Some(secret), None) => client.with_token(secret.expose())?,
            (None, None) => client,
        })
    }
}
