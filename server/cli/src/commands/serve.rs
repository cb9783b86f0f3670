//! `belfry serve`

use std::{
    net::{Ipv4Addr, Ipv6Addr, SocketAddr, ToSocketAddrs},
    path::PathBuf,
    time::{Duration, SystemTime},
};

use belfry_client::Client;
use belfry_node::{Advertised, Config, Node, TlsFiles};
use belfry_runner::{Screen, spelling};
use bytesize::ByteSize;
use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};

use crate::{
    exit::BadInput,
    health,
    place::Place,
    signals::{self, StopSignals},
    token_source::TokenSource,
};

/// The store survives an exit at any moment, so a reload or a stuck disk is not waited for.
const STOP_LIMIT: Duration = Duration::from_secs(5);

#[derive(clap::Args)]
#[group(id = "serve")]
pub struct Args {
    #[command(flatten)]
    pub place: Place,
    /// Where to serve gRPC. Beyond loopback, that needs a token and TLS. Port 0 picks a free port
    #[arg(long, value_name = "HOST:PORT", value_parser = address, default_value_t = Config::default().listen)]
    listen: SocketAddr,
    /// Where a cluster's other nodes reach this one [default: where it listens]
    #[arg(long, value_name = "HOST:PORT")]
    advertise: Option<Advertised>,
    /// Also serve GET /healthz over HTTP on this address, such as 127.0.0.1:7471, under the same rule
    #[arg(long, value_name = "HOST:PORT", value_parser = address)]
    http_listen: Option<SocketAddr>,
    #[command(flatten)]
    token: TokenSource,
    /// Speak TLS with this certificate, followed by any intermediates. Renewals need no restart
    #[arg(long, help_heading = "Connection", value_name = "FILE", requires = "tls_key")]
    tls_cert: Option<PathBuf>,
    /// That certificate's key
    #[arg(long, help_heading = "Connection", value_name = "FILE", requires = "tls_cert")]
    tls_key: Option<PathBuf>,
    /// Accept only clients with a certificate from these authorities
    #[arg(long, help_heading = "Connection", value_name = "FILE", requires = "tls_cert")]
    tls_client_ca: Option<PathBuf>,
    /// State that a proxy provides TLS, and that nothing else can reach the server
    #[arg(long, help_heading = "Connection")]
    behind_tls_proxy: bool,
    /// How long to keep events and finished runs
    #[arg(long, value_name = "DURATION", value_parser = spelling::duration, default_value = show_age())]
    retention_age: Duration,
    /// The most history to keep, in each namespace
    #[arg(long, value_name = "SIZE", value_parser = size, default_value_t = ByteSize(Config::default().retention_bytes))]
    retention_bytes: ByteSize,
    /// All namespaces' memory for jobs and unfinished runs, past which new work is refused
    #[arg(long, value_name = "SIZE", value_parser = size, default_value_t = ByteSize(Config::default().memory_budget_bytes))]
    memory_budget: ByteSize,
}

/// Each worker has a connection, and the usual 1,024 files are too few. `up` leaves the limit
/// alone, since its commands would inherit it.
pub fn allow_many_files() {
    let most_files = getrlimit(Resource::Nofile).maximum;
    setrlimit(Resource::Nofile, Rlimit { current: most_files, maximum: most_files }).ok();
}

pub async fn run(args: Args, screen: Screen) -> anyhow::Result<()> {
    args.place.check_is_one()?;
    allow_many_files();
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
    scheme: &'static str,
    pub start_time: SystemTime,
    /// How other programs on this machine reach it.
    pub url: String,
    /// An admin's, which needs no token or certificate.
    pub client: Client,
}

impl Server {
    pub async fn start(args: &Args) -> anyhow::Result<Self> {
        let tls = args.tls_cert.clone().zip(args.tls_key.clone()).map(|(certificate, key)| {
            TlsFiles { certificate, key, client_authorities: args.tls_client_ca.clone() }
        });
        let scheme = if tls.is_some() { "https" } else { "http" };
        let postgres = args.place.database()?;
        if args.advertise.is_some() && postgres.is_none() {
            return Err(
                BadInput("--advertise is for a cluster, and needs --postgres".into()).into()
            );
        }
        signals::survive_file_size_limit()?;
        let start_time = SystemTime::now();
        let mut node = Node::start(Config {
            data_dir: args.place.folder(),
            postgres,
            advertise: args.advertise.clone(),
            listen: args.listen,
            http_listen: args.http_listen,
            admin_token: args.token.secret()?,
            tls,
            behind_tls_proxy: args.behind_tls_proxy,
            retention_age: args.retention_age,
            retention_bytes: args.retention_bytes.0,
            memory_budget_bytes: args.memory_budget.0,
        })
        .await?;
        let url = format!("{scheme}://{}", from_this_machine(node.address()));
        let door = node.local_door();
        let client = Client::in_process(move || door.connect());
        let http = health::spawn(&mut node, client.clone());
        Ok(Self { node, http, scheme, start_time, url, client })
    }

    pub fn announce(&self, screen: &Screen) {
        let scheme = self.scheme;
        screen.line_now(format!("Belfry is listening on {scheme}://{}", self.node.address()));
        if let Some(url) = self.node.advertised() {
            screen.line_now(format!("Other nodes reach it at {url}"));
        }
        if let Some(address) = self.http {
            screen.line_now(format!("Its health is at {scheme}://{address}/healthz"));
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

fn from_this_machine(mut address: SocketAddr) -> SocketAddr {
    match address {
        _ if !address.ip().is_unspecified() => {}
        SocketAddr::V4(_) => address.set_ip(Ipv4Addr::LOCALHOST.into()),
        SocketAddr::V6(_) => address.set_ip(Ipv6Addr::LOCALHOST.into()),
    }
    address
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
