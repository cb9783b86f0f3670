//! Calls that submit runs.

use super::{new_id, or_new_id, required};
use crate::{Client, Error, proto};

/// What became of a submitted run.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Enqueued {
    /// The new run's id or, for a duplicate, that of the run which has its unique key.
    pub id: String,
    /// No run was made, because an unfinished one has the same unique key.
    pub duplicate: bool,
}

impl Enqueued {
    fn all(response: proto::EnqueueResponse) -> Vec<Self> {
        let mut all: Vec<_> =
            response.ids.into_iter().map(|id| Self { id, duplicate: false }).collect();
        for place in response.duplicates {
            if let Some(run) = all.get_mut(place as usize) {
                run.duplicate = true;
            }
        }
        all
    }
}

impl Client {
    /// Submits a run that belongs to no job, and returns its id once it is on disk.
    ///
    /// Runs that several tasks submit at the same moment share a call. A run that is invalid fails alone.
    /// Dropping the future does not withdraw the run, which may be stored for as long as the call is
    /// retried. To try again after a timeout of your own, use [`enqueue_with_id`](Self::enqueue_with_id).
    pub async fn enqueue(&self, run: impl Into<proto::NewRun>) -> Result<String, Error> {
        self.enqueue_merged(run.into()).await
    }

    /// Like [`enqueue`](Self::enqueue). For 10 minutes, a call with the same `request_id`, from any
    /// process, gets the same run.
    pub async fn enqueue_with_id(
        &self,
        request_id: impl Into<String>,
        run: impl Into<proto::NewRun>,
    ) -> Result<String, Error> {
        required(self.enqueue_runs(request_id.into(), vec![run.into()]).await?.ids.pop())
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
        Ok(self.enqueue_runs(request_id.into(), runs).await?.ids)
    }

    /// Like [`enqueue_all`](Self::enqueue_all), and also says which runs were duplicates.
    pub async fn enqueue_unique(
        &self,
        runs: impl IntoIterator<Item: Into<proto::NewRun>>,
    ) -> Result<Vec<Enqueued>, Error> {
        self.enqueue_unique_with_id(new_id(), runs).await
    }

    /// Like [`enqueue_unique`](Self::enqueue_unique). For 10 minutes, a call with the same
    /// `request_id`, from any process, gets the same runs.
    pub async fn enqueue_unique_with_id(
        &self,
        request_id: impl Into<String>,
        runs: impl IntoIterator<Item: Into<proto::NewRun>>,
    ) -> Result<Vec<Enqueued>, Error> {
        let runs = runs.into_iter().map(Into::into).collect();
        Ok(Enqueued::all(self.enqueue_runs(request_id.into(), runs).await?))
    }

    async fn enqueue_runs(
        &self,
        request_id: String,
        runs: Vec<proto::NewRun>,
    ) -> Result<proto::EnqueueResponse, Error> {
        if runs.is_empty() {
            return Ok(proto::EnqueueResponse::default());
        }
        let request = proto::EnqueueRequest { runs, request_id: or_new_id(request_id) };
        call!(self, enqueue, request).await
    }
}
