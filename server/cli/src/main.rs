//! The `belfry` command.

mod bench;
mod commands;
mod confirm;
mod connection;
mod exit;
mod feed;
mod health;
mod place;
mod signals;
mod telemetry;
mod text;
mod token_source;
mod values;

use std::{io, process::ExitCode};

use belfry_runner::{Screen, supervisor};
use clap::{Parser, Subcommand};

use crate::commands::{
    apply, audit, backup, calendar, cluster, events, job, namespace, preview, queue, replan,
    restore, run, serve, token, up, verify, why, worker, workers,
};

#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

/// A durable job scheduler. To start: belfry up FILE
#[derive(Parser)]
#[command(version)]
struct Cli {
    #[command(subcommand)]
    command: Command,
}

#[derive(Subcommand)]
enum Command {
    /// Serve, declare a job file's jobs and run its commands, all in one process
    Up(up::Args),
    /// Run the server
    Serve(serve::Args),
    /// Declare a job file's calendars, queues and jobs to a server
    Apply(apply::Args),
    /// Run a job file's commands for a server
    Worker(worker::Args),
    /// List, show, pause, resume, run, backfill or delete jobs
    Job(job::Args),
    /// Enqueue, list, show, follow, retry, cancel, release or move runs
    Run(run::Args),
    /// Say what became of a job's last slots and why, and what comes next
    Why(why::Args),
    /// Say what a schedule means and when it fires. Only calendars need a server
    Preview(preview::Args),
    /// List, limit, pause or resume queues
    Queue(queue::Args),
    /// List, show, set or delete calendars: named times at which triggers do not fire
    Calendar(calendar::Args),
    /// Create, list, delete, pause or resume namespaces
    Namespace(namespace::Args),
    /// Create, list, rotate or revoke tokens
    Token(token::Args),
    /// Say who created and deleted namespaces and tokens
    Audit(audit::Args),
    /// Show a cluster's nodes and what each owns, or rebalance them
    Cluster(cluster::Args),
    /// List or drain the server's workers
    Workers(workers::Args),
    /// Print or follow the server's events
    Events(events::Args),
    /// Bring back the triggers that a wrong clock left in the future. First put the clock right
    Replan(replan::Args),
    /// Save a consistent copy of a running server in a file
    Backup(backup::Args),
    /// Fill a new data folder or database from a backup
    Restore(restore::Args),
    /// Check a backup, or the data folder of a stopped server
    Verify(verify::Args),
    /// Measure a server that this command starts, with its data under TMPDIR
    Bench(bench::Args),
    /// Watch over one command for the worker that started this process
    #[command(name = supervisor::SUBCOMMAND, hide = true)]
    Supervise {
        /// The command's job, for people who read `ps`
        job: String,
    },
}

fn main() -> ExitCode {
    exit::report(match Cli::try_parse().map(|cli| cli.command) {
        Err(usage) if usage.use_stderr() => Err(usage.into()),
        Err(help) => help.print().map_err(Into::into),
        Ok(Command::Supervise { .. }) => supervisor::supervise().map_err(Into::into),
        Ok(Command::Up(args)) => with_screen(|screen| up::run(args, screen)),
        Ok(Command::Serve(args)) => with_screen(|screen| serve::run(args, screen)),
        Ok(Command::Worker(args)) => with_screen(|screen| worker::run(args, screen)),
        Ok(Command::Apply(args)) => block_on(apply::run(args)),
        Ok(Command::Job(args)) => block_on(job::run(args)),
        Ok(Command::Run(args)) => block_on(run::run(args)),
        Ok(Command::Why(args)) => block_on(why::run(args)),
        Ok(Command::Preview(args)) => block_on(preview::run(args)),
        Ok(Command::Queue(args)) => block_on(queue::run(args)),
        Ok(Command::Calendar(args)) => block_on(calendar::run(args)),
        Ok(Command::Namespace(args)) => block_on(namespace::run(args)),
        Ok(Command::Token(args)) => block_on(token::run(args)),
        Ok(Command::Audit(args)) => block_on(audit::run(args)),
        Ok(Command::Cluster(args)) => block_on(cluster::run(args)),
        Ok(Command::Workers(args)) => block_on(workers::run(args)),
        Ok(Command::Events(args)) => block_on(events::run(args)),
        Ok(Command::Replan(args)) => block_on(replan::run(args)),
        Ok(Command::Backup(args)) => block_on(backup::run(args)),
        Ok(Command::Restore(args)) => restore::run(args),
        Ok(Command::Verify(args)) => verify::run(args),
        Ok(Command::Bench(args)) => block_on(bench::run(args)),
    })
}

/// Runs a command with a runtime and telemetry.
fn block_on(command: impl Future<Output = anyhow::Result<()>>) -> anyhow::Result<()> {
    let runtime = tokio::runtime::Runtime::new()?;
    let telemetry = runtime.block_on(async { telemetry::start() })?;
    let result = runtime.block_on(command);
    telemetry.flush();
    runtime.shutdown_background();
    result
}

/// Runs a long-lived command, whose standard output must never hold it up.
fn with_screen<F>(command: impl FnOnce(Screen) -> F) -> anyhow::Result<()>
where
    F: Future<Output = anyhow::Result<()>>,
{
    let screen = Screen::new(io::stdout());
    let result = block_on(command(screen.clone()));
    screen.flush();
    result
}

#[cfg(test)]
mod tests {
    use clap::CommandFactory;

    #[test]
    fn the_options_are_consistent() {
        super::Cli::command().debug_assert();
    }
}
