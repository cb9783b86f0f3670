//! The server process that a benchmark runs against.

use std::{fs, io, os::unix::fs::MetadataExt, path::Path, process::Stdio, time::Duration};

use anyhow::Context;
use belfry_client::{Client, Error, Tls};
use belfry_proto::variables;
use belfry_store::postgres::PostgresStore;
use rustix::process::{Pid, Signal, kill_process};
use tempfile::TempDir;
use tokio::{
    io::{AsyncBufReadExt, BufReader},
    process::{Child, Command},
    task::block_in_place,
};

use super::conditions::Conditions;
use crate::{place::parse_url, text};

const HOST: &str = "127.0.0.1";
const ANY_PORT: &str = "127.0.0.1:0";
const CERTIFICATE: &str = "certificate.pem";
const KEY: &str = "key.pem";

/// Killed, and its data removed, when dropped.
pub struct Server {
    node: Node,
    serve: Vec<String>,
    /// If it is a secure one.
    token: Option<String>,
    database: Option<Database>,
    folder: TempDir,
}

pub struct Node {
    pub url: String,
    process: Child,
}

impl Node {
    pub async fn end(&mut self, signal: Signal) -> anyhow::Result<()> {
        let id = self.process.id().and_then(|id| Pid::from_raw(id.cast_signed()));
        kill_process(id.context("the server has stopped")?, signal)?;
        Ok(self.process.wait().await.map(drop)?)
    }
}

/// A schema of its own.
struct Database {
    url: String,
    store: PostgresStore,
}

impl Database {
    fn create(url: &str) -> anyhow::Result<Self> {
        let joint = if url.contains('?') { '&' } else { '?' };
        let url = format!("{}{joint}schema=belfry_bench_{:x}", url.trim(), fastrand::u64(..));
        let parsed = parse_url("--postgres", &url)?;
        Ok(Self { store: block_in_place(|| PostgresStore::open(&parsed))?, url })
    }
}

impl Drop for Database {
    fn drop(&mut self) {
        if let Err(error) = block_in_place(|| self.store.destroy()) {
            text::remark(&format!("a schema belfry_bench_* is left behind: {error}"));
        }
    }
}

impl Server {
    pub async fn start(conditions: &Conditions) -> anyhow::Result<Self> {
        let folder = tempfile::Builder::new().prefix("belfry-bench-").tempdir()?;
        let database = conditions.postgres.as_deref().map(Database::create).transpose()?;
        let token = conditions.secure.then(|| secure(folder.path())).transpose()?;
        let serve = conditions.serve.clone();
        let node =
            launch(folder.path(), ANY_PORT, &serve, token.as_ref(), database.as_ref()).await?;
        Ok(Self { node, serve, token, database, folder })
    }

    async fn launch(&self, address: &str) -> anyhow::Result<Node> {
        let Self { serve, token, database, folder, .. } = self;
        launch(folder.path(), address, serve, token.as_ref(), database.as_ref()).await
    }

    /// A client with a connection of its own.
    pub fn client(&self) -> Result<Client, Error> {
        self.client_at(&self.node.url)
    }

    /// Likewise, which uses this server once another node has failed.
    pub fn client_with_first(&self, other: &str) -> Result<Client, Error> {
        self.client_at(&format!("{other},{}", self.node.url))
    }

    fn client_at(&self, urls: &str) -> Result<Client, Error> {
        let client = Client::new(urls)?;
        let Some(token) = &self.token else { return Ok(client) };
        let ca = Some(self.folder.path().join(CERTIFICATE));
        client.with_tls(Tls { ca, ..Tls::default() })?.with_token(token)
    }

    pub async fn kill(&mut self) -> anyhow::Result<()> {
        self.node.end(Signal::KILL).await
    }

    /// Kills it, and starts it again at its address.
    pub async fn restart(&mut self) -> anyhow::Result<()> {
        self.kill().await?;
        self.node = self.launch(self.node.url.rsplit('/').next().unwrap_or(ANY_PORT)).await?;
        Ok(())
    }

    /// Starts another node, which stands for the server from now on. Returns the earlier one.
    pub async fn add_node(&mut self) -> anyhow::Result<Node> {
        let next = self.launch(ANY_PORT).await?;
        Ok(std::mem::replace(&mut self.node, next))
    }

    /// Its proportional set size, in MiB.
    pub fn memory_mb(&self) -> anyhow::Result<u64> {
        let text = self.read_status("smaps_rollup")?;
        let kib = text.split_whitespace().skip_while(|word| *word != "Pss:").nth(1);
        Ok(kib.context("the system gives no size")?.parse::<u64>()? >> 10)
    }

    pub fn processor_time(&self) -> anyhow::Result<Duration> {
        let text = self.read_status("stat")?;
        let after_name = text.rsplit(')').next().unwrap_or_default();
        let user_and_system = after_name.split_whitespace().skip(11).take(2);
        let ticks = user_and_system.map(str::parse::<u64>).sum::<Result<u64, _>>()?;
        Ok(Duration::from_secs(ticks) / rustix::param::clock_ticks_per_second() as u32)
    }

    fn read_status(&self, file: &str) -> anyhow::Result<String> {
        let id = self.node.process.id().context("the server has stopped")?;
        Ok(fs::read_to_string(format!("/proc/{id}/{file}"))?)
    }

    /// What its data takes of the disk, in MiB.
    pub fn disk_mb(&self) -> anyhow::Result<u64> {
        let bytes = match &self.database {
            Some(database) => block_in_place(|| database.store.disk_bytes())?,
            None => bytes_in(self.folder.path())?,
        };
        Ok(bytes >> 20)
    }
}

/// Writes a certificate and its key, and returns a token.
fn secure(folder: &Path) -> anyhow::Result<String> {
    let made = rcgen::generate_simple_self_signed([HOST.to_owned()])?;
    fs::write(folder.join(CERTIFICATE), made.cert.pem())?;
    fs::write(folder.join(KEY), made.signing_key.serialize_pem())?;
    Ok(uuid::Uuid::new_v4().to_string())
}

async fn launch(
    folder: &Path,
    address: &str,
    options: &[String],
    token: Option<&String>,
    database: Option<&Database>,
) -> anyhow::Result<Node> {
    let mut command = Command::new(std::env::current_exe()?);
    command.args(["serve", "--listen", address]).args(options);
    // These are meant for some other server.
    command.env_remove(variables::TOKEN).env_remove(variables::TOKEN_FILE);
    match database {
        Some(database) => command.env(variables::POSTGRES, &database.url),
        None => command.env_remove(variables::POSTGRES).arg("--data-dir").arg(folder.join("data")),
    };
    if let Some(token) = token {
        command.env(variables::TOKEN, token).arg("--tls-cert").arg(folder.join(CERTIFICATE));
        command.arg("--tls-key").arg(folder.join(KEY));
    }
    command.stdout(Stdio::piped()).kill_on_drop(true);
    let mut process = command.spawn()?;
    let stdout = process.stdout.as_mut().context("the server has no output")?;
    let line = BufReader::new(stdout).lines().next_line().await?.unwrap_or_default();
    let url = line.split_whitespace().find(|word| word.contains("://"));
    Ok(Node { url: url.context("the server did not start")?.to_owned(), process })
}

fn bytes_in(path: &Path) -> io::Result<u64> {
    let metadata = path.symlink_metadata()?;
    if metadata.is_dir() {
        fs::read_dir(path)?.map(|entry| bytes_in(&entry?.path())).sum()
    } else {
        Ok(metadata.blocks() * 512)
    }
}
