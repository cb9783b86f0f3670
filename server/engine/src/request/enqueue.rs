//! An `Enqueue` request.

use belfry_proto::limits;

use super::{OwnPayload, RequestId, Trace};
use crate::{
    Invalid, Micros, Shared,
    api::{self, cause},
    definition::policy,
    record::{Origin, Policy},
    time, validate,
};

/// A valid `Enqueue` request.
#[derive(Debug)]
pub struct Submission {
    pub(crate) request: Option<RequestId>,
    pub(crate) runs: Vec<SubmittedRun>,
}

#[derive(Debug)]
pub(crate) struct SubmittedRun {
    pub origin: Shared<Origin>,
    pub scheduled: Option<Micros>,
    pub payload: Option<OwnPayload>,
}

impl Submission {
    /// Checks `request`.
    pub fn new(request: api::EnqueueRequest, trace: Option<Trace>) -> Result<Self, Invalid> {
        validate::count("runs", request.runs.len(), 1, limits::MAX_BATCH_ITEMS)?;
        let trace = trace.map(Shared::new);
        let mut runs = Vec::with_capacity(request.runs.len());
        let mut previous: Option<(api::NewRun, Shared<Origin>)> = None;
        for (index, mut run) in request.runs.into_iter().enumerate() {
            let in_run = |fault: Invalid| fault.within(format_args!("runs[{index}]"));
            let scheduled = time::parse_timestamp("scheduled_time", run.scheduled_time.take());
            let payload = OwnPayload::new(run.payload.take());
            let origin = match &previous {
                Some((like, origin)) if *like == run => origin.clone(),
                _ => {
                    let origin = Shared::new(origin(&run, trace.clone()).map_err(in_run)?);
                    previous.insert((run, origin)).1.clone()
                }
            };
            runs.push(SubmittedRun {
                origin,
                scheduled: scheduled.map_err(in_run)?,
                payload: payload.map_err(in_run)?,
            });
        }
        Ok(Self { request: RequestId::new(&["Enqueue"], &request.request_id)?, runs })
    }
}

fn origin(run: &api::NewRun, trace: Option<Shared<Trace>>) -> Result<Origin, Invalid> {
    let route =
        policy::route(&run.handler, &run.queue, run.priority, &run.worker_labels, run.routing)?;
    let policy = policy::policy(run.retry, run.timeout, run.on_lost, run.concurrency.as_ref())?;
    let unique_key = validate::name_or("unique_key", &run.unique_key, "")?;
    Ok(Origin {
        route,
        trace,
        cause: cause::Kind::Enqueue.into(),
        policy: (policy != Policy::default()).then(|| Shared::new(policy)),
        unique_key: Some(unique_key).filter(|key| !key.is_empty()),
        ..Origin::default()
    })
}
