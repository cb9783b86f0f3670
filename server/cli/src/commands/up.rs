//! `belfry up`

use std::path::PathBuf;

use anyhow::Context;
use belfry_client::{
    Client,
    proto::{ListJobsRequest, Worker},
};
use belfry_proto::{DEFAULT_NAME, LOCAL_CALLER};
use belfry_runner::{CommandWorker, JobFile, Ledger, Screen};
use futures_util::TryStreamExt;
use tokio::task::spawn_blocking;

use super::{
    apply,
    serve::{self, Server},
    worker,
};
use crate::{feed, signals::StopSignals, text};

const LEDGER_FOLDER: &str = "commands";
const MAX_STRAYS_NAMED: usize = 20;

#[derive(clap::Args)]
pub struct Args {
    /// The job file
    file: PathBuf,
    #[command(flatten)]
    server: serve::Args,
    #[command(flatten)]
    worker: worker::Options,
}

pub async fn run(args: Args, screen: Screen) -> anyhow::Result<()> {
    let file = JobFile::load(&args.file)?;
    let commands = CommandWorker::new(&file)?;
    args.worker.labels()?;
    let mut signals = StopSignals::listen()?;
    let Some(server) = signals.unless_stopped(Server::start(&args.server)).await.transpose()?
    else {
        return Ok(());
    };
    let result = tokio::select! {
        result = work(&args, &file, commands, &server, signals, &screen) => result,
        // The supervisors stop the commands when this process exits.
        error = server.failed() => Err(error),
    };
    server.stop().await;
    result
}

async fn work(
    args: &Args,
    file: &JobFile,
    commands: CommandWorker,
    server: &Server,
    mut signals: StopSignals,
    screen: &Screen,
) -> anyhow::Result<()> {
    // With the ledger's lock, any earlier `up` on this folder is known to be dead.
    let folder = args.server.place.folder().join(LEDGER_FOLDER);
    let ledger =
        Ledger::open(&folder).with_context(|| format!("cannot use {}", folder.display()))?;

    let Some(declared) = signals.unless_stopped(apply::declare(file, &server.client)).await else {
        return Ok(());
    };
    let declared = declared?;
    server.announce(screen);
    for line in declared.lines() {
        screen.line(line.into()).await;
    }
    name_strays(file, &server.client, screen).await?;
    args.worker.name_unserved(file, screen).await;
    let narrator = feed::Narrator::new(ledger.worker_name(), &server.url);
    tokio::spawn(feed::show(server.client.clone(), server.start_time, narrator, screen.clone()));

    let replaced = dead_workers(&ledger, &server.client, screen).await?;
    if commands.commands() == 0 {
        signals.next().await;
        return Ok(());
    }
    let (client, namespace) = (server.client.clone(), DEFAULT_NAME.into());
    let place = worker::Place { client, server: server.url.clone(), namespace };
    let worker = args.worker.worker(commands, place, screen, Some(ledger))?;
    args.worker.work(worker.replaces(replaced), signals, screen).await
}

/// Names the stored jobs that the file does not have.
async fn name_strays(file: &JobFile, client: &Client, screen: &Screen) -> anyhow::Result<()> {
    let mut stored = client.list_jobs(ListJobsRequest { page_size: 1000, ..Default::default() });
    let mut strays = 0;
    while let Some(listed) = stored.try_next().await? {
        let name = listed.job.unwrap_or_default().name;
        strays += usize::from(!file.has_job(&name));
        if !file.has_job(&name) && strays <= MAX_STRAYS_NAMED {
            let advice = "It stays scheduled; `belfry job delete` removes it.";
            screen.line(format!("{name} is in the store but not in the file. {advice}")).await;
        }
    }
    if let Some(more @ 1..) = strays.checked_sub(MAX_STRAYS_NAMED) {
        screen.line(format!("The same goes for {}.", text::count(more as u64, "other job"))).await;
    }
    Ok(())
}

/// Ends what earlier workers on this folder left running. Returns their ids if it is all gone.
async fn dead_workers(
    ledger: &Ledger,
    client: &Client,
    screen: &Screen,
) -> anyhow::Result<Vec<String>> {
    let old = ledger.clone();
    let in_doubt = spawn_blocking(move || old.end_old_commands()).await??;
    for record in &in_doubt {
        screen
            .line(format!(
                "A command from before the restart may still be running, so unfinished runs wait \
                 for the old lease to end. Its session is the supervisor's pid in {}",
                record.display()
            ))
            .await;
    }
    if !in_doubt.is_empty() {
        return Ok(Vec::new());
    }
    let workers: Vec<_> = client.list_workers().try_collect().await?;
    // Any worker can take the name, but only this process has the token.
    let is_ours = |old: &Worker| old.name == ledger.worker_name() && old.token == LOCAL_CALLER;
    Ok(workers.into_iter().filter(|old| is_ours(old) && !old.connected).map(|old| old.id).collect())
}
