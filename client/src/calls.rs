//! The calls that a [`Client`] can make.

use std::time::SystemTime;

use futures_util::stream::BoxStream;

use crate::{Client, Error, Job, Target, proto, proto::workers_client::WorkersClient};

/// The items of a list, fetched a page at a time as they are read. It ends after an error.
pub type Listing<T> = BoxStream<'static, Result<T, Error>>;

/// Makes the `Scheduler` call `$method` under the retry policy.
macro_rules! call {
    ($client:expr, $method:ident, $message:expr) => {
        $client.call($message, |channel, request| async move {
            proto::scheduler_client::SchedulerClient::new(channel).$method(request).await
        })
    };
}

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

    /// Runs a job now, or as soon as its overlap policy allows.
    pub async fn run_job(&self, name: impl Into<String>) -> Result<proto::Run, Error> {
        self.run_job_with_id(new_id(), name).await
    }

    /// Like [`run_job`](Self::run_job). For 10 minutes, a call with the same `request_id`, from any
    /// process, gets the same run.
    pub async fn run_job_with_id(
        &self,
        request_id: impl Into<String>,
        name: impl Into<String>,
    ) -> Result<proto::Run, Error> {
        let request_id = or_new_id(request_id.into());
        let request = proto::RunJobRequest { name: name.into(), request_id };
        required(call!(self, run_job, request).await?.run)
    }

    /// Pauses a trigger, a job or a group.
    pub async fn pause(&self, target: Target) -> Result<(), Error> {
        let (job, trigger, group) = target.into_fields()?;
        let request = proto::PauseTriggerRequest { job, trigger, group, request_id: new_id() };
        call!(self, pause_trigger, request).await.map(drop)
    }

    /// Resumes a trigger, a job or a group from its next slot.
    pub async fn resume(&self, target: Target) -> Result<(), Error> {
        let (job, trigger, group) = target.into_fields()?;
        let request = proto::ResumeTriggerRequest { job, trigger, group, request_id: new_id() };
        call!(self, resume_trigger, request).await.map(drop)
    }

    /// Says when a trigger would next fire, `count` times, after `after` or else after now.
    pub async fn preview(
        &self,
        trigger: impl Into<proto::Trigger>,
        after: impl Into<Option<SystemTime>>,
        count: u32,
    ) -> Result<proto::PreviewTriggerResponse, Error> {
        let request = proto::PreviewTriggerRequest {
            trigger: Some(trigger.into()),
            after: after.into().map(Into::into),
            count: count.try_into().unwrap_or(i32::MAX),
        };
        call!(self, preview_trigger, request).await
    }

    /// Submits a run that belongs to no job, and returns its id once it is on disk.
    pub async fn enqueue(&self, run: impl Into<proto::NewRun>) -> Result<String, Error> {
        self.enqueue_with_id(new_id(), run).await
    }

    /// Like [`enqueue`](Self::enqueue). For 10 minutes, a call with the same `request_id`, from any
    /// process, gets the same run.
    pub async fn enqueue_with_id(
        &self,
        request_id: impl Into<String>,
        run: impl Into<proto::NewRun>,
    ) -> Result<String, Error> {
        required(self.enqueue_runs(request_id.into(), vec![run.into()]).await?.pop())
    }

    /// Submits up to 10,000 runs, all or none, and returns their ids in order.
    pub async fn enqueue_all(
        &self,
        runs: impl IntoIterator<Item: Into<proto::NewRun>>,
    ) -> Result<Vec<String>, Error> {
        self.enqueue_all_with_id(new_id(), runs).await
    }

    /// Like [`enqueue_all`](Self::enqueue_all). For 10 minutes, a call with the same `request_id`,
    /// from any process, gets the same runs.
    pub async fn enqueue_all_with_id(
        &self,
        request_id: impl Into<String>,
        runs: impl IntoIterator<Item: Into<proto::NewRun>>,
    ) -> Result<Vec<String>, Error> {
        let runs = runs.into_iter().map(Into::into).collect();
        self.enqueue_runs(request_id.into(), runs).await
    }

    async fn enqueue_runs(
        &self,
        request_id: String,
        runs: Vec<proto::NewRun>,
    ) -> Result<Vec<String>, Error> {
        if runs.is_empty() {
            return Ok(Vec::new());
        }
        let request = proto::EnqueueRequest { runs, request_id: or_new_id(request_id) };
        Ok(call!(self, enqueue, request).await?.ids)
    }

    /// Returns a run.
    pub async fn get_run(&self, id: impl Into<String>) -> Result<proto::Run, Error> {
        required(call!(self, get_run, proto::GetRunRequest { id: id.into() }).await?.run)
    }

    /// Cancels a run. A waiting run ends at once, and a running one when its worker has stopped it.
    pub async fn cancel_run(&self, id: impl Into<String>) -> Result<proto::Run, Error> {
        required(call!(self, cancel_run, proto::CancelRunRequest { id: id.into() }).await?.run)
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

    /// Lists the workers that hold a lease, in the order in which they joined.
    pub fn list_workers(&self) -> Listing<proto::Worker> {
        self.pages(String::new(), |client, page_token| async move {
            let request = proto::ListWorkersRequest { page_token, ..Default::default() };
            let send = |channel, request| async move {
                WorkersClient::new(channel).list_workers(request).await
            };
            let page = client.call(request, send).await?;
            Ok((page.workers, page.next_page_token))
        })
    }

    /// Strings together the pages that `fetch` returns, each with the token of the next.
    fn pages<T, F>(
        &self,
        mut token: String,
        fetch: impl Fn(Client, String) -> F + Send + 'static,
    ) -> Listing<T>
    where
        T: Send + 'static,
        F: Future<Output = Result<(Vec<T>, String), Error>> + Send,
    {
        let client = self.clone();
        Box::pin(async_stream::try_stream! {
            loop {
                let page = fetch(client.clone(), token);
                let (items, next_token) = page.await?;
                for item in items {
                    yield item;
                }
                if next_token.is_empty() {
                    break;
                }
                token = next_token;
            }
        })
    }
}

fn new_id() -> String {
    uuid::Uuid::new_v4().to_string()
}

/// A call with no request id could not safely be tried again.
fn or_new_id(request_id: String) -> String {
    if request_id.is_empty() { new_id() } else { request_id }
}

fn required<T>(run: Option<T>) -> Result<T, Error> {
    run.ok_or_else(|| tonic::Status::internal("the server's reply names no run").into())
}
