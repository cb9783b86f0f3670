//! The server process that a benchmark runs against.

use std::{
    fs, io,
    os::unix::fs::MetadataExt,
    path::{Path, PathBuf},
    process::Stdio,
    time::Duration,
};

use anyhow::Context;
use belfry_client::{Client, Error, Tls};
use belfry_proto::variables;
use tempfile::TempDir;
use tokio::{
    io::{AsyncBufReadExt, BufReader},
    process::{Child, Command},
};

use super::conditions::Conditions;

const HOST: &str = "127.0.0.1";

/// Killed, and its data removed, when dropped.
pub struct Server {
    url: String,
    process: Child,
    command: Command,
    /// The certificate and the token, if it has them.
    credentials: Option<(PathBuf, String)>,
    folder: TempDir,
}

impl Server {
    pub async fn start(conditions: &Conditions) -> anyhow::Result<Self> {
        let folder = tempfile::Builder::new().prefix("belfry-bench-").tempdir()?;
        let mut command = Command::new(std::env::current_exe()?);
        command
            .args(["serve", "--listen", &format!("{HOST}:0"), "--data-dir"])
            .arg(folder.path().join("data"))
            .args(&conditions.serve)
            // Any token is meant for some other server.
            .env_remove(variables::TOKEN)
            .env_remove(variables::TOKEN_FILE)
            .stdout(Stdio::piped())
            .kill_on_drop(true);
        let credentials = conditions.secure.then(|| secure(&mut command, folder.path()));
        let credentials = credentials.transpose()?;
        let (process, url) = launch(&mut command).await?;
        Ok(Self { url, process, command, credentials, folder })
    }

    /// A client with a connection of its own.
    pub fn client(&self) -> Result<Client, Error> {
        let client = Client::new(&self.url)?;
        let Some((certificate, token)) = &self.credentials else { return Ok(client) };
        client.with_tls(Tls { ca: Some(certificate.clone()), ..Tls::default() })?.with_token(token)
    }

    pub async fn kill(&mut self) -> io::Result<()> {
        self.process.kill().await
    }

    /// Starts it again after [`Server::kill`], on another port.
    pub async fn restart(&mut self) -> anyhow::Result<()> {
        (self.process, self.url) = launch(&mut self.command).await?;
        Ok(())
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
        let id = self.process.id().context("the server has stopped")?;
        Ok(fs::read_to_string(format!("/proc/{id}/{file}"))?)
    }

    /// What its data folder takes of the disk, in MiB.
    pub fn disk_mb(&self) -> io::Result<u64> {
        Ok(bytes_in(self.folder.path())? >> 20)
    }
}

fn secure(command: &mut Command, folder: &Path) -> anyhow::Result<(PathBuf, String)> {
    let made = rcgen::generate_simple_self_signed([HOST.to_owned()])?;
    let (certificate, key) = (folder.join("certificate.pem"), folder.join("key.pem"));
    fs::write(&certificate, made.cert.pem())?;
    fs::write(&key, made.signing_key.serialize_pem())?;
    let token = uuid::Uuid::new_v4().to_string();
    command.arg("--tls-cert").arg(&certificate).arg("--tls-key").arg(key);
    command.env(variables::TOKEN, &token);
    Ok((certificate, token))
}

async fn launch(command: &mut Command) -> anyhow::Result<(Child, String)> {
    let mut process = command.spawn()?;
    let stdout = process.stdout.as_mut().context("the server has no output")?;
    let line = BufReader::new(stdout).lines().next_line().await?.unwrap_or_default();
    let url = line.split_whitespace().find(|word| word.contains("://"));
    Ok((process, url.context("the server did not start")?.to_owned()))
}

fn bytes_in(path: &Path) -> io::Result<u64> {
    let metadata = path.symlink_metadata()?;
    if metadata.is_dir() {
        fs::read_dir(path)?.map(|entry| bytes_in(&entry?.path())).sum()
    } else {
        Ok(metadata.blocks() * 512)
    }
}
