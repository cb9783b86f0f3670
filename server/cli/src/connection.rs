//! How client commands find their server, and prove who they are.

use std::{path::PathBuf, time::Duration};

use belfry_client::{Client, DEFAULT_SERVER, Error, Tls};
use belfry_proto::{DEFAULT_NAME, variables};

use crate::{token_source::TokenSource, values};

/// Rides out a restart or a takeover in mid-command, without keeping a person waiting for long.
const RETRY_FOR: Duration = Duration::from_secs(5);
const HEADING: &str = "Connection";

#[derive(clap::Args)]
pub struct Connection {
    /// The server's address, or those of a cluster's nodes with commas between them
    #[arg(long, global = true, help_heading = HEADING, value_name = "URL",
          env = variables::SERVER, default_value = DEFAULT_SERVER)]
    pub server: String,
    /// The namespace to work in
    #[arg(short, long, global = true, help_heading = HEADING, value_name = "NAME",
          value_parser = values::name, env = variables::NAMESPACE, default_value = DEFAULT_NAME)]
    pub namespace: String,
    #[command(flatten)]
    token: TokenSource,
    /// The authorities to trust for an https:// server [default: the system's]
    #[arg(long, global = true, help_heading = HEADING, value_name = "FILE", env = variables::TLS_CA)]
    tls_ca: Option<PathBuf>,
    /// The certificate to show a server that asks for one
    #[arg(long, global = true, help_heading = HEADING, value_name = "FILE", env = variables::TLS_CLIENT_CERT)]
    tls_client_cert: Option<PathBuf>,
    /// That certificate's key
    #[arg(long, global = true, help_heading = HEADING, value_name = "FILE", env = variables::TLS_CLIENT_KEY)]
    tls_client_key: Option<PathBuf>,
    /// Send the token to another machine without TLS, as inside an encrypted network
    #[arg(long, global = true, help_heading = HEADING, env = variables::ALLOW_PLAINTEXT)]
    allow_plaintext: bool,
}

impl Connection {
    /// A client that connects when it is first used.
    pub fn client(&self) -> anyhow::Result<Client> {
        let client = Client::new(&self.server)?.with_namespace(&self.namespace);
        let mut client = self.token.give_to(client)?;
        let tls = Tls {
            ca: self.tls_ca.clone(),
            client_cert: self.tls_client_cert.clone(),
            client_key: self.tls_client_key.clone(),
        };
        if tls != Tls::default() {
            client = client.with_tls(tls)?;
        }
        Ok(if self.allow_plaintext { client.allow_plaintext() } else { client })
    }

    /// Fails at once if nothing is listening.
    pub async fn open(&self) -> anyhow::Result<Client> {
        match self.client()?.connected().await {
            Err(error @ Error::Unavailable(_)) => Err(anyhow::Error::from(error).context(
                "no server to talk to (start `belfry serve`, or set --server or BELFRY_SERVER)",
            )),
            client => {
                Ok(client?.with_retry_for(RETRY_FOR * (1 + u32::from(self.server.contains(',')))))
            }
        }
    }
}
