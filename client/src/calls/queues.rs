//! Calls about queues.

use super::{Listing, new_id};
use crate::{Client, Error, proto};

impl Client {
    /// Replaces a queue's limits, and says whether that changed them. It keeps its pause.
    pub async fn set_queue(&self, queue: impl Into<proto::Queue>) -> Result<bool, Error> {
        let request = proto::SetQueueRequest { queue: Some(queue.into()), request_id: new_id() };
        Ok(call!(self, set_queue, request).await?.changed)
    }

    /// Lists the queues that have limits, a pause or unfinished runs, in the order of their names.
    pub fn list_queues(&self) -> Listing<proto::ListedQueue> {
        self.pages(String::new(), |client, page_token| async move {
            let request = proto::ListQueuesRequest { page_token, ..Default::default() };
            let page = call!(client, list_queues, request).await?;
            Ok((page.queues, page.next_page_token))
        })
    }

    /// If the whole namespace is paused, the note that it was paused with, which may be empty.
    pub async fn namespace_pause(&self) -> Result<Option<String>, Error> {
        let request = proto::ListQueuesRequest { page_size: 1, ..Default::default() };
        let page = call!(self, list_queues, request).await?;
        Ok(page.namespace_paused.then_some(page.namespace_pause_note))
    }
}
