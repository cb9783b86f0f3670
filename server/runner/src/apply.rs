//! Declares a file's jobs to a server.

use belfry_client::{Client, Error, proto};
use futures_util::{StreamExt, TryStreamExt, stream};

use crate::{FileError, FileJob, JobFile, trigger_names};

/// Calls in flight at once, so that a large file shares the server's commits.
const CONCURRENCY: usize = 64;

/// Why a file was not applied.
#[derive(Debug, thiserror::Error)]
pub enum ApplyError {
    /// The file does not fit what the server has. Nothing has changed.
    #[error("nothing was declared")]
    File(#[from] FileError),
    /// A call failed.
    #[error("cannot declare {job:?} (other jobs may have been, and applying again is safe)")]
    Call {
        /// The job's name.
        job: String,
        /// What went wrong.
        source: Error,
    },
}

/// Declares the file's jobs, and returns the server's answers in the file's order.
pub async fn apply(
    file: &JobFile,
    client: &Client,
) -> Result<Vec<proto::ScheduleJobResponse>, ApplyError> {
    let plans = stream::iter(file.jobs()).map(|job| plan(job, file, client));
    let definitions: Vec<_> = plans.buffered(CONCURRENCY).try_collect().await?;
    let declarations = stream::iter(definitions).map(|definition| async move {
        let job = definition.name.clone();
        client.schedule(definition).await.map_err(|source| ApplyError::Call { job, source })
    });
    declarations.buffered(CONCURRENCY).try_collect().await
}

/// Settles what depends on the stored job, so that a refusal comes before any change.
async fn plan(job: &FileJob, file: &JobFile, client: &Client) -> Result<proto::Job, ApplyError> {
    let mut definition = job.definition.clone();
    let stored = match client.get_job(&definition.name).await {
        Ok(stored) => stored.job.unwrap_or_default().triggers,
        Err(Error::NotFound(_)) => Vec::new(),
        Err(source) => return Err(ApplyError::Call { job: definition.name, source }),
    };
    trigger_names::assign(&mut definition.triggers, &stored);

    // The server lets a stored cron run out, but refuses a new one that has.
    for &(index, line) in &job.spent_crons {
        let new = &definition.triggers[index];
        let name = trigger_names::effective;
        if !stored.iter().any(|old| name(old) == name(new) && old.schedule == new.schedule) {
            return Err(file
                .error(line, "cron: can never fire: its times have passed".into())
                .into());
        }
    }
    Ok(definition)
}
