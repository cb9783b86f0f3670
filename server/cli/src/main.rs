//! The `belfry` command.

mod bench;
mod commands;
mod connection;
mod exit;
mod feed;
mod health;
mod signals;
mod telemetry;
mod text;

use std::{io, process::ExitCode};

use belfry_runner::{Screen, supervisor};
use clap::{Parser, Subcommand};

use crate::commands::{apply, job, run, serve, up, worker};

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
    /// Declare a job file's jobs to a server
    Apply(apply::Args),
    /// Run a job file's commands for a server
    Worker(worker::Args),
    /// List, show, pause, resume, run or delete jobs
    Job(job::Args),
    /// List, show or cancel runs
    Run(run::Args),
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
