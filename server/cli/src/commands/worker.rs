//! `belfry worker`

use std::{collections::BTreeMap, path::PathBuf, time::Duration};

use anyhow::ensure;
use belfry_client::{Client, Worker, limits};
use belfry_runner::{CommandWorker, JobFile, Ledger, Screen, WorkerOptions, spelling};
use tokio::sync::Mutex;

use crate::{connection::Connection, exit::BadInput, signals::StopSignals, text, values};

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
    /// What jobs can select this worker by, with worker_labels. May be repeated
    #[arg(long, value_name = "KEY=VALUE", value_parser = values::label)]
    label: Vec<(String, String)>,
    /// Serve only this queue. May be repeated [default: all]
    #[arg(long, value_name = "NAME", value_parser = values::name)]
    queue: Vec<String>,
}

/// Where a worker works: its own way there, and what it tells its commands.
pub struct Place {
    pub client: Client,
    pub server: String,
    pub namespace: String,
}

pub async fn run(args: Args, screen: Screen) -> anyhow::Result<()> {
    let commands = CommandWorker::new(&JobFile::load(&args.file)?)?;
    let count = commands.commands() as u64;
    ensure!(count > 0, "{}: no job has a command, so there is nothing to run", args.file.display());
    let signals = StopSignals::listen()?;
    let client = args.connection.client()?;
    let (server, namespace) = (args.connection.server, args.connection.namespace);
    let joined = format!("Working for {server}, with {}", text::count(count, "command"));
    let place = Place { client, server, namespace };
    let worker = args.options.worker(commands, place, &screen, None)?.on_joined({
        let screen = screen.clone();
        move |_| screen.line_now(joined.clone())
    });
    args.options.work(worker, signals, &screen).await
}

impl Options {
    pub fn labels(&self) -> Result<BTreeMap<String, String>, BadInput> {
        values::labels(self.label.clone())
    }

    pub fn worker(
        &self,
        commands: CommandWorker,
        Place { client, server, namespace }: Place,
        screen: &Screen,
        ledger: Option<Ledger>,
    ) -> anyhow::Result<Worker> {
        let screen = screen.clone();
        let options = WorkerOptions { server, namespace, lease: self.lease, screen, ledger };
        let mut worker =
            commands.into_worker(client, options)?.grace(self.grace).queues(&self.queue);
        for (key, value) in self.labels()? {
            worker = worker.label(key, value);
        }
        Ok(match self.slots {
            Some(slots) => worker.slots(slots),
            None => worker,
        })
    }

    /// Names the file's commands that this worker's queues or labels keep it from running.
    pub async fn name_unserved(&self, file: &JobFile, screen: &Screen) {
        for job in file.jobs().iter().filter(|job| job.has_command()).map(|job| &job.definition) {
            let queue = if job.queue.is_empty() { belfry_proto::DEFAULT_NAME } else { &job.queue };
            let served = self.queue.is_empty() || self.queue.iter().any(|own| own == queue);
            let labels = job.worker_labels.clone().into_iter().filter(|l| !self.label.contains(l));
            let mut missing: String =
                labels.map(|(key, value)| format!(" --label {key}={value}")).collect();
            missing.extend((!served).then(|| format!(" --queue {queue}")));
            if !missing.is_empty() {
                screen
                    .line(format!("{} needs another worker: this one has no{missing}", job.name))
                    .await;
            }
        }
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
