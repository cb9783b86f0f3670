//! The server process that a benchmark runs against.

use std::process::Stdio;

use anyhow::Context;
use belfry_proto::variables;
use tempfile::TempDir;
use tokio::{
    io::{AsyncBufReadExt, BufReader},
    process::{Child, Command},
};

/// Killed, and its data removed, when dropped.
pub struct Server {
    pub url: String,
    process: Child,
    _folder: TempDir,
}

impl Server {
    pub async fn start() -> anyhow::Result<Self> {
        let folder = tempfile::Builder::new().prefix("belfry-bench-").tempdir()?;
        let mut process = Command::new(std::env::current_exe()?)
            .args(["serve", "--listen", "127.0.0.1:0", "--data-dir"])
            .arg(folder.path())
            // Any token is meant for some other server.
            .env_remove(variables::TOKEN)
            .env_remove(variables::TOKEN_FILE)
            .stdout(Stdio::piped())
            .kill_on_drop(true)
            .spawn()?;
        let stdout = process.stdout.as_mut().context("the server has no output")?;
        let line = BufReader::new(stdout).lines().next_line().await?.unwrap_or_default();
        let url = line.find("http://").map(|start| line[start..].to_owned());
        Ok(Self { url: url.context("the server did not start")?, process, _folder: folder })
    }

    pub async fn stop(mut self) -> anyhow::Result<()> {
        Ok(self.process.kill().await?)
    }
}
