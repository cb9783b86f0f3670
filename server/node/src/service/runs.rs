//! Finding one run, whether it is live or has finished.

use belfry_engine::{Engine, Invalid, LiveRun, RunId};
use belfry_proto::{limits, v1 as api};
use tonic::Status;

use super::invalid;
use crate::driver::Tenure;

/// The run that `text` names, as it is after `act`.
pub(super) async fn find(
    tenure: &Tenure,
    text: &str,
    act: impl FnOnce(&mut Engine, RunId) + Send + 'static,
) -> Result<api::Run, Status> {
    if text.is_empty() || text.len() > limits::MAX_NAME_BYTES {
        return Err(invalid(Invalid::new("id", "expected the id of a run")));
    }
    let not_found = || {
        Status::not_found(format!(
            "there is no run {text:?}, or it is older than the retained history"
        ))
    };
    let id = tenure.ids().parse_run(text).ok_or_else(not_found)?;
    let live = tenure.call(move |engine| {
        act(engine, id);
        engine.get_run(id)
    });
    complete(tenure, id, live.await?).await?.ok_or_else(not_found)
}

/// Adds what only the journal has to the engine's answer. That answer waited for its commit, so a
/// run that the engine no longer had is in the journal by now.
pub(super) async fn complete(
    tenure: &Tenure,
    id: RunId,
    live: Option<LiveRun>,
) -> Result<Option<api::Run>, Status> {
    if let Some(LiveRun { run, has_stored_payload: false }) = live {
        return Ok(Some(run));
    }
    let read = tenure.read(move |journal| {
        let (mut run, has_stored_payload) = match live {
            Some(live) => (live.run, true),
            None => match journal.finished_run(id)? {
                Some(run) => (run.to_api(journal.ids()), run.stored_payload_bytes() > 0),
                None => return Ok(None),
            },
        };
        if has_stored_payload {
            run.payload = journal.payload(id)?;
        }
        Ok(Some(run))
    });
    read.await
}
