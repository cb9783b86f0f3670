//! Picks many runs, to list, retry or cancel them.

use belfry_client::{
    Client, Error, Timestamp,
    proto::{ListRunsRequest, RunFilter, run::State},
};
use belfry_runner::spelling;
use futures_util::TryStreamExt;

use crate::{confirm::Consent, text, values};

#[derive(clap::Args)]
pub struct Filter {
    /// Only this job's runs
    #[arg(long, value_parser = values::name)]
    job: Option<String>,
    /// Only runs that are waiting, running, held, succeeded, failed, cancelled or skipped
    #[arg(long, value_parser = |text: &str| spelling::choice(text, State::as_str_name))]
    state: Option<State>,
    /// Only runs on this queue
    #[arg(long, value_parser = values::name)]
    queue: Option<String>,
    /// Only runs for this handler
    #[arg(long, value_parser = values::name)]
    handler: Option<String>,
    /// Only runs scheduled at or after this: a time, or a duration ago
    #[arg(long, value_name = "TIME", value_parser = values::past)]
    since: Option<Timestamp>,
    /// Only runs scheduled before this
    #[arg(long, value_name = "TIME", value_parser = values::past)]
    until: Option<Timestamp>,
}

impl Filter {
    pub async fn check_job(&self, client: &Client) -> Result<(), Error> {
        match &self.job {
            Some(job) => check_job(job, client).await,
            None => Ok(()),
        }
    }

    pub fn listing(self, page_size: u32) -> ListRunsRequest {
        let RunFilter { job, state, queue, since, until, handler } = self.into();
        let (page_size, page_token) = (page_size as i32, String::new());
        ListRunsRequest { job, state, queue, since, until, handler, page_size, page_token }
    }

    pub async fn cancel(self, consent: &Consent, client: &Client) -> anyhow::Result<()> {
        self.check_job(client).await?;
        let filter = RunFilter::from(self);
        let picked = client.cancel_runs(filter.clone(), true).await?;
        if picked == 0 {
            text::print("No unfinished run fits the filter")?;
        } else if consent.allows(&format!("cancel {}", text::count(picked, "run")))? {
            let cancelled = client.cancel_runs(filter, false).await?;
            text::print(&format!("Cancelled {}", text::count(cancelled, "run")))?;
        }
        Ok(())
    }

    pub async fn retry(self, consent: &Consent, client: &Client) -> anyhow::Result<()> {
        self.check_job(client).await?;
        let noun = format!("{} run", text::word(self.state.unwrap_or(State::Failed).as_str_name()));
        let filter = RunFilter::from(self);
        let picked = client.retry_runs(filter.clone(), true).await?;
        let mut left = picked.left;
        if picked.count + left == 0 {
            text::print(&format!("No {noun} fits the filter"))?;
        } else if consent.allows(&format!("retry {}", text::count(picked.count, &noun)))? {
            let retried = client.retry_runs(filter, false).await?;
            text::print(&format!("Retried {}", text::count(retried.count, &noun)))?;
            left = retried.left;
        }
        if left > 0 {
            let why = "whose job is gone or whose unique key is in use";
            text::print(&format!("Left out {}, {why}", text::count(left, "run")))?;
        }
        Ok(())
    }
}

/// Fails for a job that does not exist, unless it was deleted and its runs are still kept.
pub async fn check_job(job: &str, client: &Client) -> Result<(), Error> {
    let history = ListRunsRequest { job: job.into(), page_size: 1, ..Default::default() };
    match client.get_job(job).await {
        Err(Error::NotFound(_)) if client.list_runs(history).try_next().await?.is_some() => Ok(()),
        answer => answer.map(drop),
    }
}

impl From<Filter> for RunFilter {
    fn from(filter: Filter) -> Self {
        Self {
            job: filter.job.unwrap_or_default(),
            state: filter.state.unwrap_or_default().into(),
            queue: filter.queue.unwrap_or_default(),
            since: filter.since,
            until: filter.until,
            handler: filter.handler.unwrap_or_default(),
        }
    }
}
