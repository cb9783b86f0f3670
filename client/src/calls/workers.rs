//! Calls about workers.

use super::{Listing, new_id, required};
use crate::{Client, Error, proto, proto::workers_client::WorkersClient};

impl Client {
    /// Lists the workers that hold a lease, in the order in which they joined.
    pub fn list_workers(&self) -> Listing<proto::Worker> {
        self.pages(String::new(), |client, page_token| async move {
            let request = proto::ListWorkersRequest { page_token, ..Default::default() };
            let page = call!(client, WorkersClient<_>, list_workers, request).await?;
            Ok((page.workers, page.next_page_token))
        })
    }

    /// Gives a worker no more attempts or, with `undo`, lets it have them again.
    pub async fn drain_worker(
        &self,
        id: impl Into<String>,
        undo: bool,
    ) -> Result<proto::Worker, Error> {
        let request = proto::DrainWorkerRequest { id: id.into(), undo, request_id: new_id() };
        required(call!(self, WorkersClient<_>, drain_worker, request).await?.worker)
    }
}
