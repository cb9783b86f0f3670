//! Calls about jobs and their triggers.

use std::time::SystemTime;

use super::{Listing, new_id, or_new_id, required};
use crate::{Client, Error, Job, RunJob, Target, proto};

impl Client {
    /// Creates a job or replaces its whole definition. Declaring the same job again changes
    /// nothing. Takes a [`Job`] or a [`proto::Job`].
    pub async fn schedule(&self, job: impl Into<Job>) -> Result<proto::ScheduleJobResponse, Error> {
        let mut request = proto::ScheduleJobRequest::from(job.into());
        request.request_id = or_new_id(request.request_id);
        call!(self, schedule_job, request).await
    }

    /// Returns a job's definition and status, with its data.
    pub async fn get_job(&self, name: impl Into<String>) -> Result<proto::GetJobResponse, Error> {
        call!(self, get_job, proto::GetJobRequest { name: name.into() }).await
    }

    /// Deletes a job and cancels its runs.
    pub async fn delete_job(&self, name: impl Into<String>) -> Result<(), Error> {
        let request = proto::DeleteJobRequest { name: name.into(), request_id: new_id() };
        call!(self, delete_job, request).await.map(drop)
    }

    /// Runs a job now, or as soon as its overlap policy allows. Takes its name, or a [`RunJob`]
    /// with a payload.
    pub async fn run_job(&self, job: impl Into<RunJob>) -> Result<proto::Run, Error> {
        self.run_job_with_id(new_id(), job).await
    }

    /// Like [`run_job`](Self::run_job). For 10 minutes, a call with the same `request_id`, from any
    /// process, gets the same run.
    pub async fn run_job_with_id(
        &self,
        request_id: impl Into<String>,
        job: impl Into<RunJob>,
    ) -> Result<proto::Run, Error> {
        let request_id = or_new_id(request_id.into());
        let request = proto::RunJobRequest { request_id, ..job.into().into() };
        required(call!(self, run_job, request).await?.run)
    }

    /// Pauses a trigger, a job, a group, a queue or the namespace.
    pub async fn pause(&self, target: Target) -> Result<(), Error> {
        call!(self, pause_trigger, target.into_pause(new_id())?).await.map(drop)
    }

    /// Undoes [`pause`](Self::pause). A trigger goes on from its next slot.
    pub async fn resume(&self, target: Target) -> Result<(), Error> {
        call!(self, resume_trigger, target.into_resume(new_id())?).await.map(drop)
    }

    /// Says when a trigger would next fire, `count` times, after `after` or else after now.
    pub async fn preview(
        &self,
        trigger: impl Into<proto::Trigger>,
        after: impl Into<Option<SystemTime>>,
        count: u32,
    ) -> Result<proto::PreviewTriggerResponse, Error> {
        self.preview_for("", trigger, after, count).await
    }

    /// Like [`preview`](Self::preview), with the jitter that the trigger would have in `job`.
    pub async fn preview_for(
        &self,
        job: impl Into<String>,
        trigger: impl Into<proto::Trigger>,
        after: impl Into<Option<SystemTime>>,
        count: u32,
    ) -> Result<proto::PreviewTriggerResponse, Error> {
        let request = proto::PreviewTriggerRequest {
            job: job.into(),
            trigger: Some(trigger.into()),
            after: after.into().map(Into::into),
            count: count.try_into().unwrap_or(i32::MAX),
        };
        call!(self, preview_trigger, request).await
    }

    /// Lists the jobs that pass the request's filters, in the order of their names.
    pub fn list_jobs(&self, request: proto::ListJobsRequest) -> Listing<proto::ListedJob> {
        self.pages(request.page_token.clone(), move |client, page_token| {
            let request = proto::ListJobsRequest { page_token, ..request.clone() };
            async move {
                let page = call!(client, list_jobs, request).await?;
                Ok((page.jobs, page.next_page_token))
            }
        })
    }

    /// Makes a run for each of a job's slots in a past range of time: all of them, or none.
    pub async fn backfill(
        &self,
        request: impl Into<proto::BackfillRequest>,
    ) -> Result<proto::BackfillResponse, Error> {
        let mut request = request.into();
        request.request_id = or_new_id(request.request_id);
        call!(self.patient(), backfill, request).await
    }

    /// Says what became of a job's last slots and why, and what comes next.
    pub async fn explain_job(
        &self,
        name: impl Into<String>,
    ) -> Result<proto::ExplainJobResponse, Error> {
        call!(self, explain_job, proto::ExplainJobRequest { name: name.into() }).await
    }

    /// Brings back the triggers that a wrong clock left in the future, and says how many there
    /// were. Slots after the present that have already run will run again.
    pub async fn replan_triggers(&self, dry_run: bool) -> Result<u64, Error> {
        let request = proto::ReplanTriggersRequest { dry_run };
        Ok(call!(self.patient(), replan_triggers, request).await?.count)
    }
}
