//! The calls of the `Workers` service.

use std::sync::Arc;

use belfry_engine::SessionId;
use belfry_proto::{
    limits,
    v1::{self as api, workers_server::Workers},
};
use tokio::sync::Semaphore;
use tonic::{Request, Response, Status, Streaming};

use super::{ResponseStream, Service, decide, invalid, worker_inbound, worker_outbound};
use crate::driver::Tenure;

/// A worker that sends results and does not read their acks is not read either, past this many.
const MAX_UNSENT_ACKS: usize = 4 * limits::MAX_BATCH_ITEMS;

/// What the two directions of one `Work` stream share.
pub(super) struct Session {
    pub id: SessionId,
    pub tenure: Arc<Tenure>,
    /// A permit for each further result that may be read.
    pub room_for_acks: Semaphore,
}

#[tonic::async_trait]
impl Workers for Service {
    type WorkStream = ResponseStream<api::WorkResponse>;

    async fn work(
        &self,
        request: Request<Streaming<api::WorkRequest>>,
    ) -> Result<Response<Self::WorkStream>, Status> {
        let (tenure, messages) = self.open_to_wait(request)?;
        let (id, mailbox) = tenure.sessions().open();
        let session =
            Arc::new(Session { id, tenure, room_for_acks: Semaphore::new(MAX_UNSENT_ACKS) });
        let reading = worker_inbound::spawn(session.clone(), messages);
        Ok(Response::new(worker_outbound::stream(session, mailbox, reading)))
    }

    async fn drain_worker(
        &self,
        request: Request<api::DrainWorkerRequest>,
    ) -> Result<Response<api::DrainWorkerResponse>, Status> {
        let (tenure, request) = self.open(request)?;
        let worker = decide(&tenure, move |engine| engine.drain_worker(&request)).await?;
        Ok(Response::new(api::DrainWorkerResponse { worker: Some(worker) }))
    }

    async fn list_workers(
        &self,
        request: Request<api::ListWorkersRequest>,
    ) -> Result<Response<api::ListWorkersResponse>, Status> {
        let (tenure, request) = self.open(request)?;
        tenure
            .look(move |engine| engine.list_workers(&request))
            .await?
            .map(Response::new)
            .map_err(invalid)
    }
}
