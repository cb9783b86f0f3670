//! Retrying runs, which takes history as well as the engine, and acting on many at once.

use belfry_engine::{Invalid, Refusal, RequestId, RunId, RunQuery, record::FinishedRun};
use belfry_journal::{Journal, JournalError};
use belfry_proto::{
    limits,
    v1::{self as api, run::State},
};
use tonic::Status;

use super::{invalid, refused, runs, unless_unreadable};
use crate::driver::Tenure;

/// A batch of retries takes no more runs once it has this much payload.
const BATCH_PAYLOAD_BYTES: usize = 8 * limits::MAX_PAYLOAD_BYTES;

pub(super) async fn retry_run(
    tenure: &Tenure,
    id: RunId,
    request: Option<RequestId>,
) -> Result<api::Run, Status> {
    let _only_retry = tenure.lock_retries().await?;
    let found = tenure.read_unconfirmed(move |journal| {
        journal.finished_run(id)?.map(|run| with_payload(journal, run)).transpose()
    });
    let found = found.await?;
    let retry = runs::look_once(tenure, move |engine| match found {
        Some((run, payload)) => engine.retry_run(run, payload, request),
        None if engine.is_repeat(request) => Ok(id),
        None if engine.get_run(id).is_none() => Err(Refusal::no_run(&engine.ids().run(id))),
        None => Err(Refusal::WrongState(format!(
            "run {} is unfinished, so it cannot be retried",
            engine.ids().run(id)
        ))),
    });
    Ok(api::Run { payload: None, ..runs::found(tenure, retry.await?)?.run })
}

fn with_payload(
    journal: &Journal,
    run: FinishedRun,
) -> Result<(FinishedRun, Option<api::Payload>), JournalError> {
    let payload = run.blobs().payload.map(|blob| journal.payload(blob)).transpose()?;
    Ok((run, payload))
}

pub(super) async fn retry_runs(
    tenure: &Tenure,
    request: api::RetryRunsRequest,
) -> Result<api::RetryRunsResponse, Status> {
    let mut query = query(request.filter.as_ref())?;
    if !matches!(
        query.state.get_or_insert(State::Failed),
        State::Failed | State::Cancelled | State::Skipped
    ) {
        return Err(invalid(Invalid::new("filter.state", "must be FAILED, CANCELLED or SKIPPED")));
    }
    let request_id = RequestId::new(&["RetryRuns"], &request.request_id).map_err(invalid)?;
    let (mut response, mut before) = (api::RetryRunsResponse::default(), RunId::MAX);
    while before > 1 {
        let _only_retry = tenure.lock_retries().await?;
        let query = query.clone();
        let (batch, unreadable);
        (batch, unreadable, before) = tenure
            .read(move |journal| next_batch(journal, &query, before, request.dry_run))
            .await?;
        response.left += unreadable;
        if request.dry_run {
            response.count += batch.len() as u64;
            continue;
        }
        let retried = tenure.call(move |engine| {
            let retry = |(run, payload): (FinishedRun, _)| {
                let request = request_id.map(|request| request.for_run(run.id));
                engine.retry_run(run, payload, request)
            };
            batch.into_iter().rev().map(retry).collect::<Vec<_>>()
        });
        for outcome in retried.await? {
            match outcome {
                Ok(_) => response.count += 1,
                Err(Refusal::Full(why)) => {
                    return Err(Status::resource_exhausted(format!(
                        "{why}; some runs have been retried, and the rest have not"
                    )));
                }
                Err(_) => response.left += 1,
            }
        }
    }
    Ok(response)
}

type Batch = Vec<(FinishedRun, Option<api::Payload>)>;

/// Some matching runs, highest first; how many more have payloads that cannot be read; and the id
/// below which there may be more.
fn next_batch(
    journal: &Journal,
    query: &RunQuery,
    before: RunId,
    dry_run: bool,
) -> Result<(Batch, u64, RunId), JournalError> {
    let page = journal.finished_runs(query, before, limits::MAX_PAGE_SIZE)?;
    let (mut batch, mut unreadable, mut bytes) = (Vec::new(), 0, 0);
    for (id, run) in page.runs.into_iter().rev() {
        if bytes >= BATCH_PAYLOAD_BYTES {
            return Ok((batch, unreadable, id + 1));
        }
        bytes += run.blobs().bytes as usize;
        let whole = if dry_run { Ok((run, None)) } else { with_payload(journal, run) };
        match unless_unreadable(whole)? {
            Some(whole) => batch.push(whole),
            None => unreadable += 1,
        }
    }
    Ok((batch, unreadable, page.left_out + 1))
}

pub(super) async fn cancel_runs(
    tenure: &Tenure,
    request: api::CancelRunsRequest,
) -> Result<api::CancelRunsResponse, Status> {
    let query = query(request.filter.as_ref())?;
    if !query.wants_live() {
        return Err(invalid(Invalid::new("filter.state", "must be WAITING, RUNNING or HELD")));
    }
    let request_id = RequestId::new(&["CancelRuns"], &request.request_id).map_err(invalid)?;
    let horizon =
        tenure.call(move |engine| engine.horizon(request_id.filter(|_| !request.dry_run)));
    let (mut count, mut resume) = (0, Some(horizon.await?.map_err(refused)?));
    while let Some(before) = resume {
        let query = query.clone();
        let page =
            tenure.call(move |engine| engine.cancel_runs(&query, before, request.dry_run)).await?;
        (count, resume) = (count + page.items.len() as u64, page.resume);
    }
    Ok(api::CancelRunsResponse { count })
}

/// An empty filter is more likely a mistake than a wish to act on everything.
fn query(filter: Option<&api::RunFilter>) -> Result<RunQuery, Status> {
    let query =
        filter.map(RunQuery::new).transpose().map_err(|fault| invalid(fault.within("filter")))?;
    let query = query.filter(|query| *query != RunQuery::default());
    query.ok_or_else(|| {
        invalid(Invalid::new("filter", "needs at least one test, such as a job or a state"))
    })
}
