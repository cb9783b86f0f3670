//! Belfry's job files and command worker.
//!
//! [`JobFile::load`] checks a file, [`apply`] declares its jobs, and a [`CommandWorker`] runs its
//! commands, each under a [`supervisor`] process. Running commands needs Linux.

mod apply;
mod job_file;
mod ledger;
mod screen;
pub mod spelling;
pub mod supervisor;
mod trigger_names;
mod worker;

pub use apply::{Applied, ApplyError, apply};
pub use job_file::{FileError, FileJob, JobFile, read_trigger};
pub use ledger::Ledger;
pub use screen::{Screen, harmless};
pub use worker::{CommandWorker, WorkerOptions};
