//! The calls that a [`Client`] can make.

use futures_util::stream::BoxStream;

pub use self::enqueue::Enqueued;
pub(crate) use self::merge::Merger;
use crate::{Client, Error};

/// The items of a list, fetched a page at a time as they are read. It ends after an error.
pub type Listing<T> = BoxStream<'static, Result<T, Error>>;

/// Makes the call `$method`, of `Scheduler` unless another stub is named, under the retry policy.
macro_rules! call {
    ($client:expr, $method:ident, $message:expr) => {
        call!($client, crate::proto::scheduler_client::SchedulerClient<_>, $method, $message)
    };
    ($client:expr, $stub:ty, $method:ident, $message:expr) => {
        $client.call($message, |channel, request| async move {
            <$stub>::new(channel).$method(request).await
        })
    };
}

mod admin;
mod backup;
mod calendars;
mod enqueue;
mod jobs;
mod merge;
mod queues;
mod runs;
mod workers;

impl Client {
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

fn required<T>(part: Option<T>) -> Result<T, Error> {
    part.ok_or_else(|| tonic::Status::internal("the server's reply is incomplete").into())
}
