//! The calls of the `Scheduler` service.

use belfry_engine::{
    CalendarDefinition, Calendars, Definition, Engine, Invalid, JobQuery, JobRequest, PauseRequest,
    QueueDefinition, RunTarget, Submission, Trace, parse_timestamp,
};
use belfry_proto::{
    trace::TraceContext,
    v1::{self as api, run::State, scheduler_server::Scheduler},
};
use tonic::{Request, Response, Status};
use tracing::Span;

use super::{
    Reply, ResponseStream, Service, bulk, decide, events, invalid, look_up, pages, refused,
    request_id, runs,
};
use crate::driver::wall_time;

/// How many of a job's runs `ExplainJob` shows.
const EXPLAINED_RUNS: i32 = 10;

#[tonic::async_trait]
impl Scheduler for Service {
    async fn schedule_job(
        &self,
        request: Request<api::ScheduleJobRequest>,
    ) -> Reply<api::ScheduleJobResponse> {
        let (tenure, request) = self.open(request)?;
        let job = required("job", request.job)?;
        let id = request_id(&["ScheduleJob", &job.name], &request.request_id)?;
        let definition =
            Definition::new(job, jiff::tz::db()).map_err(|fault| invalid(fault.within("job")))?;
        decide(&tenure, move |engine| {
            engine.schedule_job(definition, request.expected_revision, id)
        })
        .await
        .map(Response::new)
    }

    async fn get_job(&self, request: Request<api::GetJobRequest>) -> Reply<api::GetJobResponse> {
        let (tenure, api::GetJobRequest { name }) = self.open(request)?;
        look_up(&tenure, move |engine| engine.get_job(&name)).await.map(Response::new)
    }

    async fn list_jobs(
        &self,
        request: Request<api::ListJobsRequest>,
    ) -> Reply<api::ListJobsResponse> {
        let (tenure, request) = self.open(request)?;
        let query = JobQuery::new(&request).map_err(invalid)?;
        let list =
            move |engine: &Engine, after: &str, limit| engine.list_jobs(&query, after, limit);
        let (jobs, next_page_token) =
            pages::by_name(&tenure, (request.page_size, &request.page_token), list).await?;
        Ok(Response::new(api::ListJobsResponse { jobs, next_page_token }))
    }

    async fn delete_job(
        &self,
        request: Request<api::DeleteJobRequest>,
    ) -> Reply<api::DeleteJobResponse> {
        let (tenure, request) = self.open(request)?;
        let id = request_id(&["DeleteJob", &request.name], &request.request_id)?;
        decide(&tenure, move |engine| engine.delete_job(&request.name, id)).await?;
        Ok(Response::new(api::DeleteJobResponse {}))
    }

    async fn explain_job(
        &self,
        request: Request<api::ExplainJobRequest>,
    ) -> Reply<api::ExplainJobResponse> {
        let (tenure, api::ExplainJobRequest { name }) = self.open(request)?;
        let latest = api::ListRunsRequest {
            job: name.clone(),
            page_size: EXPLAINED_RUNS,
            ..Default::default()
        };
        let mut explanation = look_up(&tenure, move |engine| engine.explain_job(&name)).await?;
        let runs = pages::runs_without_outputs(&tenure, latest).await?;
        belfry_engine::explain_runs(&mut explanation, runs);
        Ok(Response::new(explanation))
    }

    async fn pause_trigger(
        &self,
        request: Request<api::PauseTriggerRequest>,
    ) -> Reply<api::PauseTriggerResponse> {
        let (tenure, request) = self.open(request)?;
        let request = PauseRequest::pause(request).map_err(invalid)?;
        decide(&tenure, |engine| engine.set_paused(request)).await?;
        Ok(Response::new(api::PauseTriggerResponse {}))
    }

    async fn resume_trigger(
        &self,
        request: Request<api::ResumeTriggerRequest>,
    ) -> Reply<api::ResumeTriggerResponse> {
        let (tenure, request) = self.open(request)?;
        let request = PauseRequest::resume(&request).map_err(invalid)?;
        decide(&tenure, |engine| engine.set_paused(request)).await?;
        Ok(Response::new(api::ResumeTriggerResponse {}))
    }

    async fn preview_trigger(
        &self,
        request: Request<api::PreviewTriggerRequest>,
    ) -> Reply<api::PreviewTriggerResponse> {
        let (tenure, request) = self.open(request)?;
        let calendars = match request.trigger.as_ref().map(|trigger| trigger.calendars.clone()) {
            Some(names) if !names.is_empty() => {
                tenure.call(move |engine| engine.calendars_named(&names)).await?
            }
            _ => Calendars::default(),
        };
        // A long search under calendars must not hold up other calls.
        let preview = tenure.read(move |_| {
            Ok(belfry_engine::preview(&request, jiff::tz::db(), wall_time(), &calendars))
        });
        preview.await?.map(Response::new).map_err(invalid)
    }

    async fn replan_triggers(
        &self,
        request: Request<api::ReplanTriggersRequest>,
    ) -> Reply<api::ReplanTriggersResponse> {
        let (tenure, api::ReplanTriggersRequest { dry_run }) = self.open(request)?;
        let count = tenure.call(move |engine| engine.replan_triggers(dry_run)).await?;
        Ok(Response::new(api::ReplanTriggersResponse { count }))
    }

    async fn run_job(&self, request: Request<api::RunJobRequest>) -> Reply<api::RunJobResponse> {
        let trace = trace_of(&request);
        let (tenure, request) = self.open(request)?;
        let (job, request) = (request.name.clone(), JobRequest::new(request).map_err(invalid)?);
        let (id, found) =
            runs::after(&tenure, move |engine| engine.run_job(request, trace)).await?;
        // A repeat must still succeed if its run has finished and left the history since.
        let bare = || api::Run { id: tenure.ids().run(id), job, ..api::Run::default() };
        let run = found.map_or_else(bare, |found| api::Run { payload: None, ..found.run });
        Ok(Response::new(api::RunJobResponse { run: Some(run) }))
    }

    async fn backfill(
        &self,
        request: Request<api::BackfillRequest>,
    ) -> Reply<api::BackfillResponse> {
        let trace = trace_of(&request);
        let (tenure, request) = self.open(request)?;
        decide(&tenure, move |engine| engine.backfill(&request, trace)).await.map(Response::new)
    }

    async fn enqueue(&self, request: Request<api::EnqueueRequest>) -> Reply<api::EnqueueResponse> {
        let trace = trace_of(&request);
        let (tenure, request) = self.open(request)?;
        let submission = Submission::new(request, trace).map_err(invalid)?;
        let answer = decide(&tenure, |engine| engine.enqueue(submission)).await?;
        let ids = answer.runs().map(|id| tenure.ids().run(id)).collect();
        Ok(Response::new(api::EnqueueResponse { ids, duplicates: answer.duplicates().collect() }))
    }

    async fn get_run(&self, request: Request<api::GetRunRequest>) -> Reply<api::GetRunResponse> {
        let (tenure, request) = self.open(request)?;
        let target =
            RunTarget::new(tenure.ids(), &request.id, &request.unique_key).map_err(refused)?;
        Ok(Response::new(api::GetRunResponse { run: Some(runs::get(&tenure, target).await?) }))
    }

    async fn wait_run(&self, request: Request<api::WaitRunRequest>) -> Reply<api::WaitRunResponse> {
        let (tenure, request) = self.open_to_wait(request)?;
        Ok(Response::new(api::WaitRunResponse { run: Some(runs::wait(&tenure, request).await?) }))
    }

    async fn list_runs(
        &self,
        request: Request<api::ListRunsRequest>,
    ) -> Reply<api::ListRunsResponse> {
        let (tenure, request) = self.open(request)?;
        pages::runs(&tenure, request).await.map(Response::new)
    }

    async fn cancel_run(
        &self,
        request: Request<api::CancelRunRequest>,
    ) -> Reply<api::CancelRunResponse> {
        let (tenure, request) = self.open(request)?;
        let target =
            RunTarget::new(tenure.ids(), &request.id, &request.unique_key).map_err(refused)?;
        let id = request_id(&["CancelRun", &request.id, &request.unique_key], &request.request_id)?;
        let run = runs::act(&tenure, move |engine| engine.cancel_run(&target, id)).await?;
        if run.end_time.is_some() && run.state() != State::Cancelled {
            let (id, state) = (&run.id, run.state().as_str_name());
            return Err(Status::failed_precondition(format!(
                "run {id} cannot be cancelled: it has already ended as {state}"
            )));
        }
        if let Some((request, run)) = id.zip(tenure.ids().parse_run(&run.id)) {
            decide(&tenure, move |engine| engine.remember_cancel(run, request)).await?;
        }
        Ok(Response::new(api::CancelRunResponse { run: Some(run) }))
    }

    async fn retry_run(
        &self,
        request: Request<api::RetryRunRequest>,
    ) -> Reply<api::RetryRunResponse> {
        let (tenure, request) = self.open(request)?;
        let run = RunTarget::id(tenure.ids(), &request.id).map_err(refused)?;
        let id = request_id(&["RetryRun", &request.id], &request.request_id)?;
        Ok(Response::new(api::RetryRunResponse {
            run: Some(bulk::retry_run(&tenure, run, id).await?),
        }))
    }

    async fn release_run(
        &self,
        request: Request<api::ReleaseRunRequest>,
    ) -> Reply<api::ReleaseRunResponse> {
        let (tenure, request) = self.open(request)?;
        let run = RunTarget::id(tenure.ids(), &request.id).map_err(refused)?;
        let id = request_id(&["ReleaseRun", &request.id], &request.request_id)?;
        let run = runs::act(&tenure, move |engine| engine.release_run(run, request.run_again, id))
            .await?;
        Ok(Response::new(api::ReleaseRunResponse { run: Some(run) }))
    }

    async fn move_run(&self, request: Request<api::MoveRunRequest>) -> Reply<api::MoveRunResponse> {
        let (tenure, request) = self.open(request)?;
        let target =
            RunTarget::new(tenure.ids(), &request.id, &request.unique_key).map_err(refused)?;
        let time = required(
            "scheduled_time",
            parse_timestamp("scheduled_time", request.scheduled_time).map_err(invalid)?,
        )?;
        let id = request_id(&["MoveRun", &request.id, &request.unique_key], &request.request_id)?;
        let run = runs::act(&tenure, move |engine| engine.move_run(&target, time, id)).await?;
        Ok(Response::new(api::MoveRunResponse { run: Some(run) }))
    }

    async fn cancel_runs(
        &self,
        request: Request<api::CancelRunsRequest>,
    ) -> Reply<api::CancelRunsResponse> {
        let (tenure, request) = self.open(request)?;
        bulk::cancel_runs(&tenure, request).await.map(Response::new)
    }

    async fn retry_runs(
        &self,
        request: Request<api::RetryRunsRequest>,
    ) -> Reply<api::RetryRunsResponse> {
        let (tenure, request) = self.open(request)?;
        bulk::retry_runs(&tenure, request).await.map(Response::new)
    }

    async fn set_calendar(
        &self,
        request: Request<api::SetCalendarRequest>,
    ) -> Reply<api::SetCalendarResponse> {
        let (tenure, request) = self.open(request)?;
        let calendar = required("calendar", request.calendar)?;
        let id = request_id(&["SetCalendar", &calendar.name], &request.request_id)?;
        let mut definition = CalendarDefinition::new(calendar, jiff::tz::db())
            .map_err(|fault| invalid(fault.within("calendar")))?;
        let mut resume = Some(0);
        while let Some(after) = resume {
            let look = move |engine: &Engine| (engine.affected_by(&definition, after), definition);
            let (affected, mut so_far) = tenure.look(look).await?;
            resume = affected.resume;
            let survey = tenure.read(move |_| {
                so_far.survey(affected);
                Ok(so_far)
            });
            definition = survey.await?;
        }
        decide(&tenure, move |engine| engine.set_calendar(definition, id)).await.map(Response::new)
    }

    async fn get_calendar(
        &self,
        request: Request<api::GetCalendarRequest>,
    ) -> Reply<api::GetCalendarResponse> {
        let (tenure, api::GetCalendarRequest { name }) = self.open(request)?;
        look_up(&tenure, move |engine| engine.get_calendar(&name)).await.map(Response::new)
    }

    async fn list_calendars(
        &self,
        request: Request<api::ListCalendarsRequest>,
    ) -> Reply<api::ListCalendarsResponse> {
        let (tenure, request) = self.open(request)?;
        let page = pages::by_name(
            &tenure,
            (request.page_size, &request.page_token),
            Engine::list_calendars,
        );
        let (calendars, next_page_token) = page.await?;
        Ok(Response::new(api::ListCalendarsResponse { calendars, next_page_token }))
    }

    async fn delete_calendar(
        &self,
        request: Request<api::DeleteCalendarRequest>,
    ) -> Reply<api::DeleteCalendarResponse> {
        let (tenure, request) = self.open(request)?;
        let id = request_id(&["DeleteCalendar", &request.name], &request.request_id)?;
        decide(&tenure, move |engine| engine.delete_calendar(&request.name, id)).await?;
        Ok(Response::new(api::DeleteCalendarResponse {}))
    }

    async fn set_queue(
        &self,
        request: Request<api::SetQueueRequest>,
    ) -> Reply<api::SetQueueResponse> {
        let (tenure, request) = self.open(request)?;
        let queue = required("queue", request.queue)?;
        let id = request_id(&["SetQueue", &queue.name], &request.request_id)?;
        let definition =
            QueueDefinition::new(queue).map_err(|fault| invalid(fault.within("queue")))?;
        let changed = decide(&tenure, move |engine| engine.set_queue(definition, id)).await?;
        Ok(Response::new(api::SetQueueResponse { changed }))
    }

    async fn list_queues(
        &self,
        request: Request<api::ListQueuesRequest>,
    ) -> Reply<api::ListQueuesResponse> {
        let (tenure, request) = self.open(request)?;
        let page =
            pages::by_name(&tenure, (request.page_size, &request.page_token), Engine::list_queues);
        let (queues, next_page_token) = page.await?;
        let note = tenure.call(|engine| engine.namespace_pause_note()).await?;
        let (namespace_paused, namespace_pause_note) = (note.is_some(), note.unwrap_or_default());
        Ok(Response::new(api::ListQueuesResponse {
            queues,
            next_page_token,
            namespace_paused,
            namespace_pause_note,
        }))
    }

    type StreamEventsStream = ResponseStream<api::StreamEventsResponse>;

    async fn stream_events(
        &self,
        request: Request<api::StreamEventsRequest>,
    ) -> Reply<Self::StreamEventsStream> {
        let (tenure, request) = self.open_to_wait(request)?;
        events::stream(tenure, request).await.map(Response::new)
    }

    type StreamRunLogStream = ResponseStream<api::StreamRunLogResponse>;

    async fn stream_run_log(
        &self,
        request: Request<api::StreamRunLogRequest>,
    ) -> Reply<Self::StreamRunLogStream> {
        let (tenure, request) = self.open_to_wait(request)?;
        runs::log(tenure, request).await.map(Response::new)
    }
}

fn required<T>(field: &str, value: Option<T>) -> Result<T, Status> {
    value.ok_or_else(|| invalid(Invalid::new(field, "is required")))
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
