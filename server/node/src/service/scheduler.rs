//! The calls of the `Scheduler` service.

use belfry_engine::{Definition, Invalid, PauseTarget, RequestId, Submission, Trace};
use belfry_proto::{
    trace::TraceContext,
    v1::{self as api, run::State, scheduler_server::Scheduler},
};
use tonic::{Request, Response, Status};
use tracing::Span;

use super::{ResponseStream, Service, events, invalid, pages, refused, runs};
use crate::driver::{Tenure, wall_time};

type Reply<T> = Result<Response<T>, Status>;

#[tonic::async_trait]
impl Scheduler for Service {
    async fn schedule_job(
        &self,
        request: Request<api::ScheduleJobRequest>,
    ) -> Reply<api::ScheduleJobResponse> {
        let (tenure, request) = self.open(request)?;
        let api::ScheduleJobRequest { job, expected_revision, request_id } = request;
        let job = job.ok_or_else(|| invalid(Invalid::new("job", "is required")))?;
        let id = RequestId::new(&["ScheduleJob", &job.name], &request_id).map_err(invalid)?;
        let definition = Definition::new(job, jiff::tz::db());
        let definition = definition.map_err(|fault| invalid(fault.within("job")))?;
        let scheduled =
            tenure.call(move |engine| engine.schedule_job(definition, expected_revision, id));
        scheduled.await?.map(Response::new).map_err(refused)
    }

    async fn get_job(&self, request: Request<api::GetJobRequest>) -> Reply<api::GetJobResponse> {
        let (tenure, api::GetJobRequest { name }) = self.open(request)?;
        tenure.call(move |engine| engine.get_job(&name)).await?.map(Response::new).map_err(refused)
    }

    async fn list_jobs(
        &self,
        request: Request<api::ListJobsRequest>,
    ) -> Reply<api::ListJobsResponse> {
        let (tenure, request) = self.open(request)?;
        pages::jobs(&tenure, &request).await.map(Response::new)
    }

    async fn delete_job(
        &self,
        request: Request<api::DeleteJobRequest>,
    ) -> Reply<api::DeleteJobResponse> {
        let (tenure, api::DeleteJobRequest { name, request_id }) = self.open(request)?;
        let id = RequestId::new(&["DeleteJob", &name], &request_id).map_err(invalid)?;
        tenure.call(move |engine| engine.delete_job(&name, id)).await?.map_err(refused)?;
        Ok(Response::new(api::DeleteJobResponse {}))
    }

    async fn pause_trigger(
        &self,
        request: Request<api::PauseTriggerRequest>,
    ) -> Reply<api::PauseTriggerResponse> {
        let (tenure, request) = self.open(request)?;
        let scope = ["PauseTrigger", &request.job, &request.trigger, &request.group];
        set_paused(&tenure, scope, &request.request_id, true).await?;
        Ok(Response::new(api::PauseTriggerResponse {}))
    }

    async fn resume_trigger(
        &self,
        request: Request<api::ResumeTriggerRequest>,
    ) -> Reply<api::ResumeTriggerResponse> {
        let (tenure, request) = self.open(request)?;
        let scope = ["ResumeTrigger", &request.job, &request.trigger, &request.group];
        set_paused(&tenure, scope, &request.request_id, false).await?;
        Ok(Response::new(api::ResumeTriggerResponse {}))
    }

    async fn preview_trigger(
        &self,
        request: Request<api::PreviewTriggerRequest>,
    ) -> Reply<api::PreviewTriggerResponse> {
        let (_, request) = self.open(request)?;
        belfry_engine::preview(&request, jiff::tz::db(), wall_time())
            .map(Response::new)
            .map_err(invalid)
    }

    async fn run_job(&self, request: Request<api::RunJobRequest>) -> Reply<api::RunJobResponse> {
        let trace = trace_of(&request);
        let (tenure, api::RunJobRequest { name, request_id }) = self.open(request)?;
        let request_id = RequestId::new(&["RunJob", &name], &request_id).map_err(invalid)?;
        let job = name.clone();
        let made = tenure.call(move |engine| {
            engine.run_job(&name, trace, request_id).map(|id| (id, engine.get_run(id)))
        });
        let (id, live) = made.await?.map_err(refused)?;
        // A repeat must still succeed if its run has finished and left the history since.
        let bare = || api::Run { id: tenure.ids().run(id), job, ..api::Run::default() };
        let run = runs::complete(&tenure, id, live).await?.unwrap_or_else(bare);
        Ok(Response::new(api::RunJobResponse { run: Some(run) }))
    }

    async fn enqueue(&self, request: Request<api::EnqueueRequest>) -> Reply<api::EnqueueResponse> {
        let trace = trace_of(&request);
        let (tenure, request) = self.open(request)?;
        let submission = Submission::new(request, trace).map_err(invalid)?;
        let runs = tenure.call(move |engine| engine.enqueue(submission)).await?.map_err(refused)?;
        Ok(Response::new(api::EnqueueResponse {
            ids: runs.map(|id| tenure.ids().run(id)).collect(),
        }))
    }

    async fn get_run(&self, request: Request<api::GetRunRequest>) -> Reply<api::GetRunResponse> {
        let (tenure, api::GetRunRequest { id }) = self.open(request)?;
        let run = runs::find(&tenure, &id, |_, _| ()).await?;
        Ok(Response::new(api::GetRunResponse { run: Some(run) }))
    }

    async fn list_runs(
        &self,
        request: Request<api::ListRunsRequest>,
    ) -> Reply<api::ListRunsResponse> {
        let (tenure, request) = self.open(request)?;
        pages::runs(&tenure, &request).await.map(Response::new)
    }

    async fn cancel_run(
        &self,
        request: Request<api::CancelRunRequest>,
    ) -> Reply<api::CancelRunResponse> {
        let (tenure, api::CancelRunRequest { id }) = self.open(request)?;
        let run = runs::find(&tenure, &id, |engine, id| engine.cancel_run(id)).await?;
        match run.state() {
            State::Running | State::Cancelled => Ok(Response::new(api::CancelRunResponse {
                run: Some(api::Run { payload: None, ..run }),
            })),
            state => Err(Status::failed_precondition(format!(
                "run {id} cannot be cancelled: it has already ended as {}",
                state.as_str_name()
            ))),
        }
    }

    type StreamEventsStream = ResponseStream<api::StreamEventsResponse>;

    async fn stream_events(
        &self,
        request: Request<api::StreamEventsRequest>,
    ) -> Reply<Self::StreamEventsStream> {
        let (tenure, request) = self.open(request)?;
        events::stream(tenure, request).map(Response::new)
    }
}

async fn set_paused(
    tenure: &Tenure,
    scope @ [_, job, trigger, group]: [&str; 4],
    request_id: &str,
    paused: bool,
) -> Result<(), Status> {
    let target = PauseTarget::new(job, trigger, group).map_err(invalid)?;
    let id = RequestId::new(&scope, request_id).map_err(invalid)?;
    tenure.call(move |engine| engine.set_paused(&target, paused, id)).await?.map_err(refused)
}

/// The call's own span or, if this server records none, its caller's.
fn trace_of<T>(request: &Request<T>) -> Option<Trace> {
    let span = Span::current();
    let own = Some(span).filter(|span| !span.is_disabled()).map(|span| TraceContext::of(&span));
    let own = own.filter(|own| !own.is_empty());
    let context = own.unwrap_or_else(|| TraceContext::from_headers(request.metadata()));
    (!context.is_empty())
        .then_some(Trace { parent: context.traceparent, state: context.tracestate })
}
