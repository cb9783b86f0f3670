//! Declares a file's calendars, queues and jobs to a server.

use std::collections::{BTreeMap, BTreeSet, HashSet};

use belfry_client::{Client, Error, proto};
use belfry_engine::{CalendarDefinition, Calendars, Definition};
use futures_util::{StreamExt, TryStreamExt, stream};
use jiff::{Timestamp, tz};

use crate::{FileError, FileJob, JobFile, job_file::children, trigger_names};

/// Calls in flight at once, so that a large file shares the server's commits.
const CONCURRENCY: usize = 64;

/// Why a file was not applied.
#[derive(Debug, thiserror::Error)]
pub enum ApplyError {
    /// The file does not fit what the server has. Nothing has changed.
    #[error("nothing was declared")]
    File(#[from] FileError),
    /// A call failed.
    #[error("cannot declare {name:?} (part of the file may have been, and applying again is safe)")]
    Call {
        /// The job, calendar or queue.
        name: String,
        /// What went wrong.
        source: Error,
    },
}

/// The server's answers, in the file's order.
#[derive(Debug)]
pub struct Applied {
    /// For each calendar.
    pub calendars: Vec<proto::SetCalendarResponse>,
    /// For each queue, whether it changed.
    pub queues: Vec<bool>,
    /// For each job.
    pub jobs: Vec<proto::ScheduleJobResponse>,
}

/// Checks the file against what the server has, and then declares all of it.
pub async fn apply(file: &JobFile, client: &Client) -> Result<Applied, ApplyError> {
    let calendars = calendars_to_be(file, client).await?;
    let others = other_jobs(file, client).await?;
    let definitions = each(file.jobs(), |job| plan(job, file, &others, &calendars, client)).await?;
    let all: Vec<_> = definitions.iter().chain(others.values()).collect();
    let heights = children::heights(&all, file.jobs()).map_err(|problem| file.place(problem))?;

    let calendars = each(file.calendars(), |calendar| async {
        client.set_calendar(calendar.clone()).await.map_err(failed(&calendar.name))
    });
    let calendars = calendars.await?;
    let queues = each(file.queues(), |queue| async {
        client.set_queue(queue.clone()).await.map_err(failed(&queue.name))
    });
    let queues = queues.await?;
    Ok(Applied { calendars, queues, jobs: declare(definitions, heights, client).await? })
}

/// Children go first. All that a job leads to then has its new definition, so a link that the file
/// has reversed cannot make a cycle on the way.
async fn declare(
    definitions: Vec<proto::Job>,
    heights: Vec<usize>,
    client: &Client,
) -> Result<Vec<proto::ScheduleJobResponse>, ApplyError> {
    let mut levels = BTreeMap::<_, Vec<_>>::new();
    for (job, height) in definitions.into_iter().enumerate().zip(heights) {
        levels.entry(height).or_default().push(job);
    }
    let mut answers = BTreeMap::new();
    for level in levels.into_values() {
        let level = each(level, |(place, job)| async move {
            let failed = failed(&job.name);
            Ok((place, client.schedule(job).await.map_err(failed)?))
        });
        answers.extend(level.await?);
    }
    Ok(answers.into_values().collect())
}

/// The calendars that the file's triggers will have: its own, and the server's for the rest.
async fn calendars_to_be(file: &JobFile, client: &Client) -> Result<Calendars, ApplyError> {
    let outside = each(file.outside_calendars(), |(name, line)| async move {
        let unknown = format!("calendars: {name:?} is neither in this file nor on the server");
        let stored = found(name, client.get_calendar(name).await)?.and_then(|found| found.calendar);
        Ok((stored.ok_or_else(|| file.error(line, unknown))?, line))
    });
    let own = file.calendars().iter().map(|calendar| (calendar.clone(), 0));
    let read = |(calendar, line)| {
        let definition = CalendarDefinition::new(calendar, tz::db());
        Ok(definition.map_err(|fault| file.error(line, format!("calendars: {}", fault.message)))?)
    };
    own.chain(outside.await?).map(read).collect()
}

/// The server's jobs that the file does not have and may lead to, however indirectly.
async fn other_jobs(
    file: &JobFile,
    client: &Client,
) -> Result<BTreeMap<String, proto::Job>, ApplyError> {
    let mut seen: HashSet<_> = file.jobs().iter().map(|job| job.definition.name.clone()).collect();
    let outside = file.outside().flat_map(|child| &child.candidates);
    let mut wanted: BTreeSet<_> = outside.cloned().collect();
    let mut others = BTreeMap::new();
    while !wanted.is_empty() {
        seen.extend(wanted.iter().cloned());
        let jobs = each(&wanted, |name| stored(name, client)).await?;
        let next = jobs.iter().flatten().flat_map(children::of);
        wanted = next.filter(|name| !seen.contains(*name)).cloned().collect();
        others.extend(jobs.into_iter().flatten().map(|job| (job.name.clone(), job)));
    }
    Ok(others)
}

/// Settles what depends on the stored jobs, so that a refusal comes before any change.
async fn plan(
    job: &FileJob,
    file: &JobFile,
    others: &BTreeMap<String, proto::Job>,
    calendars: &Calendars,
    client: &Client,
) -> Result<proto::Job, ApplyError> {
    let mut definition = job.definition.clone();
    for (name, child) in children::of_mut(&mut definition).zip(&job.children) {
        if !file.has_job(name) {
            let unknown = format!("the job {name:?} is neither in this file nor on the server");
            let found = child.resolve(|name| others.contains_key(name));
            name.clone_from(found.ok_or_else(|| file.error(child.line, unknown))?);
        }
    }

    let stored = stored(&definition.name, client).await?.unwrap_or_default().triggers;
    trigger_names::assign(&mut definition.triggers, &stored);
    check_slots(job, &definition, &stored, calendars)
        .map_err(|(line, why)| file.error(line, why))?;
    Ok(definition)
}

/// The server lets a stored trigger run out of slots, but refuses a new one that has none.
fn check_slots(
    job: &FileJob,
    planned: &proto::Job,
    stored: &[proto::Trigger],
    calendars: &Calendars,
) -> Result<(), (u64, String)> {
    let definition = Definition::new(planned.clone(), tz::db());
    let definition =
        definition.map_err(|fault| (0, format!("{}: {}", planned.name, fault.message)))?;
    for (index, fault) in definition.spent_triggers(calendars, Timestamp::now().as_microsecond()) {
        let (new, lines) = (&planned.triggers[index], &job.trigger_lines[index]);
        let is_same = |old: &proto::Trigger| {
            trigger_names::effective(old) == trigger_names::effective(new)
                && (&old.schedule, &old.calendars) == (&new.schedule, &new.calendars)
        };
        if !stored.iter().any(is_same) {
            let key = fault.field.split('.').next().unwrap_or_default();
            let line = lines.calendars.filter(|_| key == "calendars").unwrap_or(lines.schedule);
            return Err((line, format!("{key}: {} from now on", fault.message)));
        }
    }
    Ok(())
}

async fn stored(name: &str, client: &Client) -> Result<Option<proto::Job>, ApplyError> {
    Ok(found(name, client.get_job(name).await)?.and_then(|stored| stored.job))
}

fn found<T>(name: &str, answer: Result<T, Error>) -> Result<Option<T>, ApplyError> {
    match answer {
        Err(Error::NotFound(_)) => Ok(None),
        other => other.map(Some).map_err(failed(name)),
    }
}

fn failed(name: &str) -> impl FnOnce(Error) -> ApplyError + use<> {
    let name = name.into();
    |source| ApplyError::Call { name, source }
}

async fn each<I: IntoIterator, T, F: Future<Output = Result<T, ApplyError>>>(
    items: I,
    call: impl FnMut(I::Item) -> F,
) -> Result<Vec<T>, ApplyError> {
    stream::iter(items).map(call).buffered(CONCURRENCY).try_collect().await
}
