//! Streams that follow the server's events while a workload runs.

use belfry_client::{Client, Error, StreamExt, proto::StreamEventsRequest};
use tokio::task::JoinSet;

/// They read until the set is dropped. Each has a connection of its own, from `connect`.
pub async fn start(
    count: u32,
    connect: impl Fn() -> Result<Client, Error>,
) -> anyhow::Result<JoinSet<()>> {
    let mut readers = JoinSet::new();
    for number in 0..count {
        let mut events = connect()?.events(StreamEventsRequest::default());
        events.ready().await?;
        readers.spawn(async move {
            if number == 1 {
                std::future::pending::<()>().await;
            }
            while events.next().await.is_some() {}
        });
    }
    Ok(readers)
}
