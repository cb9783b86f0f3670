//! `belfry worker`

use std::{path::PathBuf, time::Duration};

use anyhow::ensure;
use belfry_client::{Worker, limits};
use belfry_runner::{CommandWorker, JobFile, Ledger, Screen, WorkerOptions, spelling};
use tokio::sync::Mutex;

use crate::{connection::Connection, signals::StopSignals, text};

#[derive(clap::Args)]
pub struct Args {
    /// The job file
    file: PathBuf,
    #[command(flatten)]
    options: Options,
    #[command(flatten)]
    connection: Connection,
}

#[derive(clap::Args)]
pub struct Options {
    /// How long the worker may go unheard. A longer server outage stops exclusive commands
    #[arg(long, value_name = "DURATION", value_parser = lease, default_value = "5m")]
    lease: Duration,
    /// The most commands to run at once [default: 1,000 more than the file has]
    #[arg(long, value_name = "N", value_parser = clap::value_parser!(u32).range(1..=limits::MAX_SLOTS.into()))]
    slots: Option<u32>,
    /// How long running commands may go on after SIGTERM or Ctrl-C
    #[arg(long, value_name = "DURATION", value_parser = spelling::duration, default_value = "30s")]
    grace: Duration,
}

pub async fn run(args: Args, screen: Screen) -> anyhow::Result<()> {
    let commands = CommandWorker::new(&JobFile::load(&args.file)?)?;
    let count = commands.commands() as u64;
    ensure!(count > 0, "{}: no job has a command, so there is nothing to run", args.file.display());
    let signals = StopSignals::listen()?;
    let server = args.connection.server;
    let joined = format!("Working for {server}, with {}", text::count(count, "command"));
    let worker = args.options.worker(commands, &server, &screen, None)?.on_joined({
        let screen = screen.clone();
        move |_| screen.line_now(joined.clone())
    });
    args.options.work(worker, signals, &screen).await
}

impl Options {
    pub fn worker(
        &self,
        commands: CommandWorker,
        server: &str,
        screen: &Screen,
        ledger: Option<Ledger>,
    ) -> anyhow::Result<Worker> {
        let (server, screen) = (server.into(), screen.clone());
        let options = WorkerOptions { server, lease: self.lease, screen, ledger };
        let worker = commands.into_worker(options)?.grace(self.grace);
        Ok(match self.slots {
            Some(slots) => worker.slots(slots),
            None => worker,
        })
    }

    /// Runs `worker` until a signal has come and it has drained.
    pub async fn work(
        &self,
        worker: Worker,
        signals: StopSignals,
        screen: &Screen,
    ) -> anyhow::Result<()> {
        let signals = Mutex::new(signals);
        let shutdown = async {
            signals.lock().await.next().await;
            let grace = humantime::format_duration(self.grace);
            screen.line_now(format!(
                "Stopping: running commands have {grace} to finish. Ctrl-C again stops them now."
            ));
        };
        let force = async { signals.lock().await.next().await };
        Ok(worker.run_until_forced(shutdown, force).await?)
    }
}

fn lease(text: &str) -> Result<Duration, String> {
    let lease = spelling::duration(text)?;
    let allowed = (limits::MIN_LEASE..=limits::MAX_LEASE).contains(&lease);
    allowed.then_some(lease).ok_or("expected from 1s to 1h".into())
}
