//! Each request's call of the real services, and its place in the history if it has one.

use std::fmt::Debug;

use belfry_checker::{Answer, Exchange};
use belfry_node::stepped::Process;
use tonic::Status;

use crate::api;

pub trait Rpc: Clone + Debug + 'static {
    type Response: Clone + Debug;

    async fn send(self, server: &Process) -> Result<Self::Response, Status>;

    fn exchange(self, _answer: Answer<Self::Response>) -> Option<Exchange> {
        None
    }
}

macro_rules! calls {
    ($($service:ident.$method:ident: $request:ident -> $response:ident $(as $exchange:ident)?;)+) => {$(
        impl Rpc for api::$request {
            type Response = api::$response;

            async fn send(self, server: &Process) -> Result<Self::Response, Status> {
                Ok(server.$service().$method(server.request(self)).await?.into_inner())
            }

            $(fn exchange(self, answer: Answer<Self::Response>) -> Option<Exchange> {
                Some(Exchange::$exchange(self, answer))
            })?
        }
    )+};
}

calls! {
    scheduler.backfill: BackfillRequest -> BackfillResponse as Backfill;
    scheduler.cancel_run: CancelRunRequest -> CancelRunResponse as CancelRun;
    scheduler.cancel_runs: CancelRunsRequest -> CancelRunsResponse;
    scheduler.delete_calendar: DeleteCalendarRequest -> DeleteCalendarResponse;
    scheduler.delete_job: DeleteJobRequest -> DeleteJobResponse as DeleteJob;
    scheduler.enqueue: EnqueueRequest -> EnqueueResponse as Enqueue;
    scheduler.explain_job: ExplainJobRequest -> ExplainJobResponse;
    scheduler.get_run: GetRunRequest -> GetRunResponse as GetRun;
    scheduler.list_jobs: ListJobsRequest -> ListJobsResponse;
    scheduler.list_queues: ListQueuesRequest -> ListQueuesResponse;
    scheduler.list_runs: ListRunsRequest -> ListRunsResponse as ListRuns;
    scheduler.move_run: MoveRunRequest -> MoveRunResponse;
    scheduler.pause_trigger: PauseTriggerRequest -> PauseTriggerResponse;
    scheduler.release_run: ReleaseRunRequest -> ReleaseRunResponse;
    scheduler.replan_triggers: ReplanTriggersRequest -> ReplanTriggersResponse as ReplanTriggers;
    scheduler.resume_trigger: ResumeTriggerRequest -> ResumeTriggerResponse;
    scheduler.retry_run: RetryRunRequest -> RetryRunResponse as RetryRun;
    scheduler.retry_runs: RetryRunsRequest -> RetryRunsResponse as RetryRuns;
    scheduler.run_job: RunJobRequest -> RunJobResponse as RunJob;
    scheduler.schedule_job: ScheduleJobRequest -> ScheduleJobResponse as ScheduleJob;
    scheduler.set_calendar: SetCalendarRequest -> SetCalendarResponse as SetCalendar;
    scheduler.set_queue: SetQueueRequest -> SetQueueResponse as SetQueue;
    workers.drain_worker: DrainWorkerRequest -> DrainWorkerResponse;
    workers.list_workers: ListWorkersRequest -> ListWorkersResponse;
}

/// Reads a run's log to its end.
impl Rpc for api::StreamRunLogRequest {
    type Response = Vec<api::StreamRunLogResponse>;

    async fn send(self, server: &Process) -> Result<Self::Response, Status> {
        let stream = server.scheduler().stream_run_log(server.request(self)).await?.into_inner();
        futures_util::TryStreamExt::try_collect(stream).await
    }
}
