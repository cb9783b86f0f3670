//! Job files: YAML that declares jobs and holds their commands.

mod calendar;
pub(crate) mod children;
mod job;
mod policy;
mod queue;
mod syntax;
#[cfg(test)]
mod tests;
mod trigger;
mod value;
mod zone;

use std::{
    collections::{BTreeMap, HashMap, HashSet},
    fmt,
    fs::File,
    io::Read,
    path::{Path, PathBuf},
};

use belfry_client::{
    limits::{MAX_EXPANDED_JOB_FILE_BYTES, MAX_JOB_FILE_BYTES, MAX_JOB_FILE_VALUES},
    proto,
};
use belfry_engine::Invalid;
use jiff::{Timestamp, tz::TimeZone};
use serde_saphyr::Spanned;

use self::{children::Child, zone::Zone};
use crate::spelling;

/// A job file that has passed every check that needs no server.
#[derive(Debug)]
pub struct JobFile {
    path: PathBuf,
    contents: Contents,
}

#[derive(Debug, PartialEq)]
struct Contents {
    calendars: Vec<proto::Calendar>,
    queues: Vec<proto::Queue>,
    jobs: Vec<FileJob>,
    job_names: HashSet<String>,
}

/// One of a file's jobs.
#[derive(Debug, PartialEq)]
pub struct FileJob {
    /// What the server is told. Triggers that the file leaves unnamed have no name yet, and
    /// children that it does not have are named as they were typed.
    pub definition: proto::Job,
    /// What a command worker runs, unless the job names a handler. The server never sees it.
    pub(crate) command: Option<Command>,
    /// Those of `on_success`, and then those of `on_failure`.
    pub(crate) children: Vec<Child>,
    /// Each calendar that its triggers name, with the line.
    pub(crate) calendars: Vec<(String, u64)>,
    pub(crate) trigger_lines: Vec<TriggerLines>,
}

/// Where to say that a trigger has no slot ahead.
#[derive(Debug, PartialEq)]
pub(crate) struct TriggerLines {
    /// Of its cron, or else of its first key.
    pub schedule: u64,
    pub calendars: Option<u64>,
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
            file.take(MAX_JOB_FILE_BYTES as u64 + 1).read_to_end(&mut bytes).map_err(unreadable)?;
            let mut folder = std::path::absolute(path).map_err(unreadable)?;
            folder.pop();
            let (local_zone, now) = (TimeZone::system(), Timestamp::now());
            parse(&bytes, &Surroundings { folder, local_zone, now })
        };
        match load() {
            Ok(contents) => Ok(Self { path: path.into(), contents }),
            Err(problem) => Err(FileError { path: path.into(), problem }),
        }
    }

    /// The jobs, in the file's order.
    pub fn jobs(&self) -> &[FileJob] {
        &self.contents.jobs
    }

    /// The calendars, in the file's order.
    pub fn calendars(&self) -> &[proto::Calendar] {
        &self.contents.calendars
    }

    /// The queues, in the file's order.
    pub fn queues(&self) -> &[proto::Queue] {
        &self.contents.queues
    }

    /// Whether a job has this full name.
    pub fn has_job(&self, name: &str) -> bool {
        self.contents.job_names.contains(name)
    }

    /// The calendars that the file uses and does not have, each with the line of its first use.
    pub fn outside_calendars(&self) -> Vec<(&str, u64)> {
        let mut seen: HashSet<_> = self.calendars().iter().map(|own| own.name.as_str()).collect();
        let used = self.jobs().iter().flat_map(|job| &job.calendars);
        used.map(|(name, line)| (name.as_str(), *line)).filter(|used| seen.insert(used.0)).collect()
    }

    /// The children that the file names and does not have, each with its line.
    pub fn outside_children(&self) -> Vec<(&str, u64)> {
        let typed = self.outside().filter_map(|child| Some((child.candidates.last()?, child.line)));
        typed.map(|(name, line)| (name.as_str(), line)).collect()
    }

    pub(crate) fn outside(&self) -> impl Iterator<Item = &Child> {
        let children = self.jobs().iter().flat_map(|job| &job.children);
        children.filter(|child| child.resolve(|name| self.has_job(name)).is_none())
    }

    pub(crate) fn error(&self, line: u64, message: String) -> FileError {
        self.place(Problem::new(line, message))
    }

    pub(crate) fn place(&self, problem: Problem) -> FileError {
        FileError { path: self.path.clone(), problem }
    }
}

impl FileJob {
    /// Whether a command worker runs it.
    pub fn has_command(&self) -> bool {
        self.command.is_some()
    }
}

impl Command {
    /// About the memory that it takes. Each has its own copy of what the file sets for all.
    fn bytes(&self) -> usize {
        let variables = self.env.iter().flat_map(|(name, value)| [name, value]);
        let texts = self.argv.iter().chain(variables).chain(self.user.iter().map(|user| &user.0));
        let dir = self.dir.as_ref().map_or(0, |dir| dir.as_os_str().len());
        dir + texts.map(|text| size_of::<String>() + text.len()).sum::<usize>()
    }
}

/// Reads one trigger, written with a job file's keys. It is in `zone` unless it names its own.
pub fn read_trigger(keys: &str, zone: TimeZone) -> Result<proto::Trigger, String> {
    let mapping = if keys.starts_with('{') { keys.into() } else { format!("{{{keys}}}") };
    let read = || {
        let keys: syntax::Trigger = syntax::parse(mapping.as_bytes())?;
        let named = keys.time_zone.read("time_zone", spelling::zone)?.unwrap_or(zone);
        let (folder, local_zone, now) = (PathBuf::new(), named.clone(), Timestamp::now());
        trigger::read(
            &keys,
            1,
            &mut Zone::new(Some(named), &Surroundings { folder, local_zone, now }),
        )
    };
    read().map_err(|problem| problem.message)
}

fn parse(bytes: &[u8], surroundings: &Surroundings) -> Result<Contents, Problem> {
    if bytes.len() > MAX_JOB_FILE_BYTES {
        let mib = MAX_JOB_FILE_BYTES >> 20;
        let message = format!("a job file may be at most {mib} MiB; split this one");
        return Err(Problem::new(0, message));
    }
    let file: syntax::File = syntax::parse(bytes)?;
    if file.jobs.is_none() && file.calendars.is_empty() && file.queues.is_empty() {
        return Err(Problem::new(0, "the file declares nothing; expected a list under \"jobs:\""));
    }
    job::check_defaults(&file)?;

    let calendars = file.calendars.iter().map(|keys| calendar::read(keys, &file, surroundings));
    let calendars = calendars.collect::<Result<_, _>>()?;
    let placed = |name: &Spanned<String>| (name.value.clone(), name.referenced.line());
    unique("calendar", file.calendars.iter().map(|keys| placed(&keys.name)))?;
    let queues = file.queues.iter().map(queue::read).collect::<Result<_, _>>()?;
    unique("queue", file.queues.iter().map(|keys| placed(&keys.name)))?;

    let entries = file.jobs.as_deref().unwrap_or_default();
    let mut room = MAX_EXPANDED_JOB_FILE_BYTES;
    let jobs = entries.iter().map(|keys| {
        let job = job::read(keys, &file, surroundings)?;
        let bytes = job.command.as_ref().map_or(0, Command::bytes);
        room = room.checked_sub(bytes).ok_or_else(|| Problem::too_large(placed(&keys.name).1))?;
        Ok(job)
    });
    let mut jobs = jobs.collect::<Result<Vec<_>, Problem>>()?;
    let names = jobs.iter().map(|job| job.definition.name.clone());
    let job_names = unique("job", names.zip(entries.iter().map(|keys| placed(&keys.name).1)))?;
    children::link(&mut jobs, &job_names)?;
    jobs.iter().zip(entries).try_for_each(|(job, keys)| job::check(&job.definition, keys))?;
    Ok(Contents { calendars, queues, jobs, job_names })
}

fn unique(
    kind: &str,
    names: impl Iterator<Item = (String, u64)>,
) -> Result<HashSet<String>, Problem> {
    let mut lines = HashMap::new();
    for (name, line) in names {
        if let Some(first) = lines.insert(name.clone(), line) {
            let message =
                format!("duplicate {kind} name {name:?}: it is already used on line {first}");
            return Err(Problem::new(line, message));
        }
    }
    Ok(lines.into_keys().collect())
}

impl Problem {
    fn new(line: u64, message: impl Into<String>) -> Self {
        Self { line, message: message.into() }
    }

    fn too_large(line: u64) -> Self {
        let (values, mib) = (MAX_JOB_FILE_VALUES, MAX_EXPANDED_JOB_FILE_BYTES >> 20);
        let message = format!(
            "with its aliases and file-wide keys written out, a job file may have at most {values} \
             keys and values, and {mib} MiB; split this one"
        );
        Self::new(line, message)
    }

    fn invalid(line: u64, key: &str, invalid: &Invalid) -> Self {
        Self::new(line, format!("{key}: {}", invalid.message))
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
