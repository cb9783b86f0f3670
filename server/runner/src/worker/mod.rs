//! The command worker: a handler for each of a job file's commands.

mod account;
mod attempt;
mod output;
mod progress;
mod result_file;
mod supervised;
mod workspace;

use std::{collections::HashMap, env, io, sync::Arc, time::Duration};

use belfry_client::{Client, Worker, limits};
use belfry_proto::variables;
use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};

use self::account::Account;
pub(crate) use self::workspace::RUN_VARIABLES;
use crate::{FileError, JobFile, Ledger, Screen, job_file::Command};

/// Beyond a slot for each command, for jobs whose runs may overlap.
const SPARE_SLOTS: usize = 1_000;

/// A job file's commands, ready to run on this machine.
#[derive(Debug)]
pub struct CommandWorker {
    runnables: HashMap<String, Arc<Runnable>>,
}

/// How a [`CommandWorker`] runs.
#[derive(Debug)]
pub struct WorkerOptions {
    /// The server's URL, for commands that call `belfry`.
    pub server: String,
    /// The worker's namespace, for the same.
    pub namespace: String,
    /// How long the worker may go unheard.
    pub lease: Duration,
    /// Where starts, output and results are shown.
    pub screen: Screen,
    /// Where to record running commands for a successor.
    pub ledger: Option<Ledger>,
}

#[derive(Debug)]
struct Runnable {
    command: Command,
    account: Option<Account>,
}

struct Shared {
    options: WorkerOptions,
    /// The limit that the worker was started with, which its commands get back.
    open_files: Option<u64>,
}

impl CommandWorker {
    /// Fails if a command names a user that it cannot be run as.
    pub fn new(file: &JobFile) -> Result<Self, FileError> {
        let mut runnables = HashMap::new();
        for job in file.jobs() {
            let Some(command) = job.command.clone() else { continue };
            let account = command.user.as_ref().map(|(user, line)| {
                Account::find(user).map_err(|why| file.error(*line, format!("user: {why}")))
            });
            let runnable = Runnable { command, account: account.transpose()? };
            runnables.insert(job.definition.handler.clone(), Arc::new(runnable));
        }
        Ok(Self { runnables })
    }

    /// How many commands it has.
    pub fn commands(&self) -> usize {
        self.runnables.len()
    }

    /// A worker with so many slots that, as under cron, a command does not wait for others.
    ///
    /// This raises the process's limit on open files, since each running command takes four. The
    /// program must answer to [`supervisor::SUBCOMMAND`](crate::supervisor::SUBCOMMAND).
    pub fn into_worker(self, client: Client, options: WorkerOptions) -> io::Result<Worker> {
        hide_token()?;
        let limit = getrlimit(Resource::Nofile);
        setrlimit(Resource::Nofile, Rlimit { current: limit.maximum, ..limit })?;
        let name = match &options.ledger {
            Some(ledger) => ledger.worker_name().to_owned(),
            None => {
                let host = nix::unistd::gethostname().unwrap_or_default();
                format!("{}-{}", host.display(), std::process::id())
            }
        };
        let slots = (self.commands() + SPARE_SLOTS).min(limits::MAX_SLOTS as usize) as u32;
        let mut worker = Worker::new(client).name(name).slots(slots).lease(options.lease);
        let shared = Arc::new(Shared { options, open_files: limit.current });
        for (handler, runnable) in self.runnables {
            let shared = Arc::clone(&shared);
            let run = move |context| attempt::run(context, runnable.clone(), shared.clone());
            worker = worker.handle_raw(handler, run);
        }
        Ok(worker)
    }
}

/// A command that runs as the worker's user could otherwise read the token or the database's URL in `/proc`.
fn hide_token() -> io::Result<()> {
    #[cfg(target_os = "linux")]
    if [variables::TOKEN, variables::POSTGRES].iter().any(|name| env::var_os(name).is_some()) {
        rustix::process::set_dumpable_behavior(rustix::process::DumpableBehavior::NotDumpable)?;
    }
    Ok(())
}
