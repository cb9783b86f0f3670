//! `belfry serve`

use std::{
    net::{SocketAddr, ToSocketAddrs},
    path::PathBuf,
    time::{Duration, SystemTime},
};

use belfry_client::Client;
use belfry_node::{Config, Node};
use belfry_runner::{Screen, spelling};
use bytesize::ByteSize;

use crate::{
    health,
    signals::{self, StopSignals},
};

/// The store survives an exit at any moment, so a reload or a stuck disk is not waited for.
const STOP_LIMIT: Duration = Duration::from_secs(5);

#[derive(clap::Args)]
#[group(id = "serve")]
pub struct Args {
    /// The folder that holds the store
    #[arg(long, value_name = "DIR", default_value_os_t = Config::default().data_dir)]
    pub data_dir: PathBuf,
    /// Where to serve gRPC: a loopback address. Port 0 picks a free port
    #[arg(long, value_name = "HOST:PORT", value_parser = address, default_value_t = Config::default().listen)]
    listen: SocketAddr,
    /// Also serve GET /healthz over HTTP on this loopback address, such as 127.0.0.1:7471
    #[arg(long, value_name = "HOST:PORT", value_parser = address)]
    http_listen: Option<SocketAddr>,
    /// How long to keep events and finished runs
    #[arg(long, value_name = "DURATION", value_parser = spelling::duration, default_value = show_age())]
    retention_age: Duration,
    /// The most history to keep
    #[arg(long, value_name = "SIZE", value_parser = size, default_value_t = ByteSize(Config::default().retention_bytes))]
    retention_bytes: ByteSize,
    /// The memory for jobs and unfinished runs, past which new work is refused
    #[arg(long, value_name = "SIZE", value_parser = size, default_value_t = ByteSize(Config::default().memory_budget_bytes))]
    memory_budget: ByteSize,
}

pub async fn run(args: Args, screen: Screen) -> anyhow::Result<()> {
    let mut signals = StopSignals::listen()?;
    let Some(server) = signals.unless_stopped(Server::start(&args)).await.transpose()? else {
        return Ok(());
    };
    server.announce(&screen);
    let result = tokio::select! {
        () = signals.next() => Ok(()),
        error = server.failed() => Err(error),
    };
    server.stop().await;
    result
}

/// A node in this process.
pub struct Server {
    node: Node,
    http: Option<SocketAddr>,
    pub start_time: SystemTime,
    pub url: String,
    pub client: Client,
}

impl Server {
    pub async fn start(args: &Args) -> anyhow::Result<Self> {
        let listener = match args.http_listen {
            Some(address) => Some(health::bind(address).await?),
            None => None,
        };
        signals::survive_file_size_limit()?;
        let start_time = SystemTime::now();
        let node = Node::start(Config {
            data_dir: args.data_dir.clone(),
            listen: args.listen,
            retention_age: args.retention_age,
            retention_bytes: args.retention_bytes.0,
            memory_budget_bytes: args.memory_budget.0,
        })
        .await?;
        let url = format!("http://{}", node.address());
        let client = Client::new(&url)?;
        let http = listener.as_ref().map(|listener| listener.local_addr()).transpose()?;
        if let Some(listener) = listener {
            health::spawn(listener, client.clone());
        }
        Ok(Self { node, http, start_time, url, client })
    }

    pub fn announce(&self, screen: &Screen) {
        screen.line_now(format!("Belfry is listening on {}", self.url));
        if let Some(address) = self.http {
            screen.line_now(format!("Its health is at http://{address}/healthz"));
        }
    }

    /// Resolves if the node cannot go on.
    pub async fn failed(&self) -> anyhow::Error {
        anyhow::Error::from(self.node.failed().await).context("the server cannot go on")
    }

    pub async fn stop(self) {
        if tokio::time::timeout(STOP_LIMIT, self.node.stop()).await.is_err() {
            tracing::warn!(
                "exiting while the store is still busy; all that was answered is on disk"
            );
        }
    }
}

fn address(text: &str) -> Result<SocketAddr, String> {
    let expected = "expected a host and a port, such as 127.0.0.1:7470";
    let found = text.to_socket_addrs().map_err(|error| format!("{expected}: {error}"))?;
    // IPv4 first, which is what clients try by default.
    found.min_by_key(SocketAddr::is_ipv6).ok_or_else(|| expected.into())
}

fn show_age() -> String {
    humantime::format_duration(Config::default().retention_age).to_string()
}

fn size(text: &str) -> Result<ByteSize, &'static str> {
    text.parse().map_err(|_| "expected a size such as 500MiB or 2GB")
}
