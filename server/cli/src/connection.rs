//! How client commands find their server.

use std::time::Duration;

use anyhow::Context;
use belfry_client::{Client, DEFAULT_SERVER};

/// Rides out a restart in mid-command, without keeping a person waiting for long.
const RETRY_FOR: Duration = Duration::from_secs(5);

#[derive(clap::Args)]
pub struct Connection {
    /// The server's address
    #[arg(long, global = true, value_name = "URL", env = "BELFRY_SERVER", default_value = DEFAULT_SERVER)]
    pub server: String,
}

impl Connection {
    /// Fails at once if nothing is listening.
    pub async fn open(&self) -> anyhow::Result<Client> {
        let client = Client::connect(&self.server).await;
        let advice =
            "no server to talk to (start `belfry serve`, or set --server or BELFRY_SERVER)";
        Ok(client.context(advice)?.with_retry_for(RETRY_FOR))
    }
}
