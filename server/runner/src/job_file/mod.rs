//! Job files: YAML that declares jobs and holds their commands.

mod job;
mod syntax;
#[cfg(test)]
mod tests;
mod trigger;

use std::{
    collections::{BTreeMap, HashMap},
    fmt,
    fs::File,
    io::Read,
    path::{Path, PathBuf},
};

use belfry_client::proto;
use jiff::{Timestamp, tz::TimeZone};

const MAX_FILE_MIB: u64 = 8;

/// A job file that has passed every check that needs no server.
#[derive(Debug)]
pub struct JobFile {
    path: PathBuf,
    jobs: Vec<FileJob>,
}

/// One of a file's jobs.
#[derive(Debug, PartialEq)]
pub struct FileJob {
    /// What the server is told. Triggers that the file leaves unnamed have no name yet.
    pub definition: proto::Job,
    /// What a command worker runs, unless the job names a handler. The server never sees it.
    pub(crate) command: Option<Command>,
    /// The index and line of each cron with no slot ahead.
    pub(crate) spent_crons: Vec<(usize, u64)>,
}

/// A shell command and its surroundings.
#[derive(Clone, Debug, PartialEq)]
pub(crate) struct Command {
    /// The shell, its options, `-c` and the command's text.
    pub argv: Vec<String>,
    pub env: BTreeMap<String, String>,
    pub dir: Option<PathBuf>,
    /// A name or a number, and its line. Only a machine that runs the command need know the user.
    pub user: Option<(String, u64)>,
}

/// What is wrong with a job file, and where.
#[derive(Debug, thiserror::Error)]
pub struct FileError {
    path: PathBuf,
    problem: Problem,
}

#[derive(Debug)]
pub(crate) struct Problem {
    /// From 1, or 0 for the file as a whole.
    line: u64,
    message: String,
}

/// What a file's meaning depends on, besides its text.
struct Surroundings {
    folder: PathBuf,
    local_zone: TimeZone,
    now: Timestamp,
}

impl JobFile {
    /// Reads the file at `path` and checks all of it.
    pub fn load(path: &Path) -> Result<Self, FileError> {
        let load = || {
            let unreadable = |error| Problem::new(0, format!("cannot read the file: {error}"));
            let mut bytes = Vec::new();
            let file = File::open(path).map_err(unreadable)?;
            file.take((MAX_FILE_MIB << 20) + 1).read_to_end(&mut bytes).map_err(unreadable)?;
            let mut folder = std::path::absolute(path).map_err(unreadable)?;
            folder.pop();
            let (local_zone, now) = (TimeZone::system(), Timestamp::now());
            parse(&bytes, &Surroundings { folder, local_zone, now })
        };
        match load() {
            Ok(jobs) => Ok(Self { path: path.into(), jobs }),
            Err(problem) => Err(FileError { path: path.into(), problem }),
        }
    }

    /// The jobs, in the file's order.
    pub fn jobs(&self) -> &[FileJob] {
        &self.jobs
    }

    pub(crate) fn error(&self, line: u64, message: String) -> FileError {
        FileError { path: self.path.clone(), problem: Problem::new(line, message) }
    }
}

fn parse(bytes: &[u8], surroundings: &Surroundings) -> Result<Vec<FileJob>, Problem> {
    if bytes.len() as u64 > MAX_FILE_MIB << 20 {
        let message = format!("a job file may be at most {MAX_FILE_MIB} MiB; split this one");
        return Err(Problem::new(0, message));
    }
    let file = syntax::parse(bytes)?;
    job::check_defaults(&file)?;
    let mut lines_by_name = HashMap::new();
    let mut jobs = Vec::new();
    for entry in &file.jobs {
        let job = job::read(&entry.value, &file, surroundings)?;
        let (name, line) = (&job.definition.name, entry.referenced.line());
        if let Some(first) = lines_by_name.insert(name.clone(), line) {
            let message =
                format!("duplicate job name {name:?}: it is already used on line {first}");
            return Err(Problem::new(line, message));
        }
        jobs.push(job);
    }
    Ok(jobs)
}

impl Problem {
    fn new(line: u64, message: impl Into<String>) -> Self {
        Self { line, message: message.into() }
    }
}

impl fmt::Display for FileError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Problem { line, message } = &self.problem;
        match line {
            0 => write!(f, "{}: {message}", self.path.display()),
            _ => write!(f, "{}:{line}: {message}", self.path.display()),
        }
    }
}
