//! Finding one run, whether it is live or has finished, and following it.

use std::{sync::Arc, time::Duration};

use belfry_engine::{
    Engine, Invalid, Refusal, RunId, RunTarget, ShownRun, parse_duration, record::Blobs,
};
use belfry_proto::v1 as api;
use tokio::time::{Instant, timeout_at};
use tonic::Status;

use super::{ResponseStream, invalid, refused, unless_unreadable};
use crate::driver::Tenure;

/// The run that `act` names, as it is afterwards. Nothing if it has left the history.
pub(super) async fn after(
    tenure: &Tenure,
    act: impl FnOnce(&mut Engine) -> Result<RunId, Refusal> + Send + 'static,
) -> Result<(RunId, Option<ShownRun>), Status> {
    let retries = tenure.journal().retries();
    match look_once(tenure, act).await? {
        (id, None) if tenure.journal().retries() != retries => {
            let _no_retries = tenure.lock_retries().await?;
            look_once(tenure, move |_| Ok(id)).await
        }
        looked => Ok(looked),
    }
}

/// Asks the engine and then the journal, so it misses a run that is retried in between.
pub(super) async fn look_once(
    tenure: &Tenure,
    act: impl FnOnce(&mut Engine) -> Result<RunId, Refusal> + Send + 'static,
) -> Result<(RunId, Option<ShownRun>), Status> {
    let acted = tenure.call(|engine| act(engine).map(|id| (id, engine.get_run(id))));
    let (id, live) = acted.await?.map_err(refused)?;
    if live.is_some() {
        return Ok((id, live));
    }
    // The engine's answer waited for its commit, so a run that it no longer had is in the journal.
    let finished = tenure.read(move |journal| journal.finished_run(id)).await?;
    Ok((id, finished.map(|run| ShownRun { run: run.to_api(tenure.ids()), blobs: run.blobs() })))
}

async fn find(
    tenure: &Tenure,
    act: impl FnOnce(&mut Engine) -> Result<RunId, Refusal> + Send + 'static,
) -> Result<ShownRun, Status> {
    found(tenure, after(tenure, act).await?)
}

pub(super) fn found(
    tenure: &Tenure,
    (id, run): (RunId, Option<ShownRun>),
) -> Result<ShownRun, Status> {
    run.ok_or_else(|| refused(Refusal::no_run(&tenure.ids().run(id))))
}

/// The run that `act` names, without its payload.
pub(super) async fn act(
    tenure: &Tenure,
    act: impl FnOnce(&mut Engine) -> Result<RunId, Refusal> + Send + 'static,
) -> Result<api::Run, Status> {
    Ok(api::Run { payload: None, ..find(tenure, act).await?.run })
}

pub(super) async fn get(tenure: &Tenure, target: RunTarget) -> Result<api::Run, Status> {
    with_payload(tenure, find(tenure, move |engine| engine.find_run(&target)).await?).await
}

async fn with_payload(tenure: &Tenure, found: ShownRun) -> Result<api::Run, Status> {
    let ShownRun { run, blobs: Blobs { payload: Some(blob), .. } } = found else {
        return Ok(found.run);
    };
    // If the want of its payload is what it failed on, the run must still be able to say so.
    let payload = match run.state() {
        api::run::State::Failed => {
            tenure.read(move |from| unless_unreadable(from.payload(blob))).await?
        }
        _ => Some(tenure.read(move |journal| journal.payload(blob)).await?),
    };
    Ok(api::Run { payload, ..run })
}

pub(super) async fn wait(
    tenure: &Tenure,
    request: api::WaitRunRequest,
) -> Result<api::Run, Status> {
    let id = RunTarget::id(tenure.ids(), &request.id).map_err(refused)?;
    let timeout = parse_duration("timeout", request.timeout, Duration::ZERO).map_err(invalid)?;
    let deadline =
        timeout.map(|timeout| Instant::now() + Duration::from_micros(timeout.unsigned_abs()));
    let mut watch = tenure.watchers().watch(id);
    loop {
        let found = find(tenure, move |_| Ok(id)).await?;
        if found.run.end_time.is_some()
            || deadline.is_some_and(|deadline| Instant::now() >= deadline)
        {
            return with_payload(tenure, found).await;
        }
        match deadline {
            Some(deadline) => timeout_at(deadline, watch.news()).await.unwrap_or_default(),
            None => watch.news().await,
        }
    }
}

pub(super) async fn log(
    tenure: Arc<Tenure>,
    request: api::StreamRunLogRequest,
) -> Result<ResponseStream<api::StreamRunLogResponse>, Status> {
    let id = RunTarget::id(tenure.ids(), &request.id).map_err(refused)?;
    let mut sent = match request.cursor.as_str() {
        "" => (0, 0),
        cursor => tenure.ids().parse_log_cursor(cursor).ok_or_else(|| {
            invalid(Invalid::new("cursor", "expected a cursor from an earlier stream of this log"))
        })?,
    };
    find(&tenure, move |_| Ok(id)).await?;

    Ok(Box::pin(async_stream::try_stream! {
        let mut watch = tenure.watchers().watch(id);
        loop {
            let found = find(&tenure, move |_| Ok(id)).await?;
            if let Some(log) = found.blobs.log.filter(|log| (log.blob, log.chunks) != sent) {
                // A run that has been retried has a new log.
                let from = if log.blob == sent.0 { sent.1 } else { 0 };
                let lines = tenure.read(move |journal| journal.log_lines(log, from)).await?;
                sent = (log.blob, log.chunks);
                yield api::StreamRunLogResponse { lines, cursor: tenure.ids().log_cursor(sent.0, sent.1) };
            }
            if !request.follow || found.run.end_time.is_some() {
                break;
            }
            watch.news().await;
        }
    }))
}
