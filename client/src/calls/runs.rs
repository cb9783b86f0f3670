//! Calls about runs that exist.

use std::time::{Duration, SystemTime};

use futures_util::{StreamExt, TryStreamExt, stream};
use tonic::Response;

use super::{Listing, new_id, required};
use crate::{
    Client, Error, RunRef, clock, convert,
    proto::{self, run::State, scheduler_client::SchedulerClient},
    resume::{self, RESUME_DELAY},
};

/// A long wait is made of short ones, which fit in a try and in a proxy's idle timeout.
const WAIT_SLICE: Duration = Duration::from_secs(10);
/// How often to look at a run instead, while the server takes no more waits.
const POLL_WHEN_SHED: Duration = Duration::from_secs(1);

impl Client {
    /// Returns a run. Takes its id, or [`RunRef::unique_key`].
    pub async fn get_run(&self, run: impl Into<RunRef>) -> Result<proto::Run, Error> {
        let RunRef { id, unique_key } = run.into();
        required(call!(self, get_run, proto::GetRunRequest { id, unique_key }).await?.run)
    }

    /// Lists the runs that pass the request's filters, the latest created first.
    pub fn list_runs(&self, request: proto::ListRunsRequest) -> Listing<proto::Run> {
        self.pages(request.page_token.clone(), move |client, page_token| {
            let request = proto::ListRunsRequest { page_token, ..request.clone() };
            async move {
                let page = call!(client, list_runs, request).await?;
                Ok((page.runs, page.next_page_token))
            }
        })
    }

    /// Returns a run once it has finished, or as it is when `timeout` passes. It waits through any
    /// outage that is shorter than the [time for retries](Self::with_retry_for).
    pub async fn wait_run(
        &self,
        id: impl Into<String>,
        timeout: Option<Duration>,
    ) -> Result<proto::Run, Error> {
        let id = id.into();
        let end = clock::now().saturating_add(timeout.unwrap_or(Duration::MAX));
        let one_try = self.clone().with_retry_for(Duration::ZERO);
        let mut outage_since = None;
        loop {
            let slice = end.saturating_sub(clock::now()).min(WAIT_SLICE);
            if slice.is_zero() {
                return self.get_run(&id).await;
            }
            let timeout = Some(convert::duration(slice));
            let request = proto::WaitRunRequest { id: id.clone(), timeout };
            let run = match call!(one_try, wait_run, request).await {
                // A call that answers at once gives each outage the whole time for retries. It also
                // has the token's latest secret, if the wait's was revoked.
                Err(Error::Unavailable(_) | Error::Unauthenticated(_)) => {
                    tokio::time::sleep(RESUME_DELAY).await;
                    let since = *outage_since.get_or_insert_with(clock::now);
                    let may_wait = || clock::now().saturating_sub(since) < self.retry_for();
                    match self.get_run(&id).await {
                        // To a wait, a full disk is an outage like any other.
                        Err(Error::Full(_) | Error::Unavailable(_)) if may_wait() => continue,
                        run => run?,
                    }
                }
                Err(Error::Overloaded(_)) => {
                    tokio::time::sleep(POLL_WHEN_SHED.min(slice)).await;
                    self.get_run(&id).await?
                }
                reply => required(reply?.run)?,
            };
            outage_since = None;
            let is_finished = !matches!(run.state(), State::Waiting | State::Running | State::Held);
            if is_finished || clock::now() >= end {
                return Ok(run);
            }
        }
    }

    /// Reads a run's log and, with `follow`, goes on until the run finishes. Each line comes once,
    /// across broken connections and restarts. Errors are as for [`Events`](crate::Events).
    pub fn run_log(&self, id: impl Into<String>, follow: bool) -> Listing<proto::LogLine> {
        let request = proto::StreamRunLogRequest { id: id.into(), follow, cursor: String::new() };
        let client = self.patient();
        let open = move |request| {
            let client = client.clone();
            let send = |channel, request| async move {
                let stream = SchedulerClient::new(channel).stream_run_log(request).await?;
                Ok(Response::new((None, stream.into_inner())))
            };
            async move { client.call(request, send).await }
        };
        let follow_on = |request: &mut proto::StreamRunLogRequest,
                         batch: &proto::StreamRunLogResponse| {
            request.cursor.clone_from(&batch.cursor);
        };
        let batches = resume::batches(request, true, open, follow_on);
        batches.map_ok(|batch| stream::iter(batch.lines).map(Ok)).try_flatten().boxed()
    }

    /// Cancels a run. A waiting run ends at once, and a running one when its worker has stopped it.
    /// Takes its id, or [`RunRef::unique_key`].
    pub async fn cancel_run(&self, run: impl Into<RunRef>) -> Result<proto::Run, Error> {
        let RunRef { id, unique_key } = run.into();
        let request = proto::CancelRunRequest { id, unique_key, request_id: new_id() };
        required(call!(self, cancel_run, request).await?.run)
    }

    /// Gives an enqueued run that has not started a new time. Takes its id, or
    /// [`RunRef::unique_key`].
    pub async fn move_run(
        &self,
        run: impl Into<RunRef>,
        time: SystemTime,
    ) -> Result<proto::Run, Error> {
        let RunRef { id, unique_key } = run.into();
        let scheduled_time = Some(time.into());
        let request =
            proto::MoveRunRequest { id, unique_key, scheduled_time, request_id: new_id() };
        required(call!(self, move_run, request).await?.run)
    }

    /// Starts a failed, cancelled or skipped run again, under the same id.
    pub async fn retry_run(&self, id: impl Into<String>) -> Result<proto::Run, Error> {
        let request = proto::RetryRunRequest { id: id.into(), request_id: new_id() };
        required(call!(self, retry_run, request).await?.run)
    }

    /// Ends a run's held or stopping attempts without word from their workers, so first make sure
    /// that the work has stopped. The run fails, unless it is to `run_again`.
    pub async fn release_run(
        &self,
        id: impl Into<String>,
        run_again: bool,
    ) -> Result<proto::Run, Error> {
        let request = proto::ReleaseRunRequest { id: id.into(), run_again, request_id: new_id() };
        required(call!(self, release_run, request).await?.run)
    }

    /// Cancels every unfinished run that `filter` picks, and says how many there were. After an
    /// error, some may have been cancelled.
    pub async fn cancel_runs(
        &self,
        filter: impl Into<proto::RunFilter>,
        dry_run: bool,
    ) -> Result<u64, Error> {
        let filter = Some(filter.into());
        let request = proto::CancelRunsRequest { filter, dry_run, request_id: new_id() };
        Ok(call!(self.patient(), cancel_runs, request).await?.count)
    }

    /// Does [`retry_run`](Self::retry_run) on every run that `filter` picks; by default, failed
    /// ones. After an error, some may have been retried.
    pub async fn retry_runs(
        &self,
        filter: impl Into<proto::RunFilter>,
        dry_run: bool,
    ) -> Result<proto::RetryRunsResponse, Error> {
        let filter = Some(filter.into());
        let request = proto::RetryRunsRequest { filter, dry_run, request_id: new_id() };
        call!(self.patient(), retry_runs, request).await
    }
}
