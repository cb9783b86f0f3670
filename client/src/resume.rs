//! Keeps a stream from the server going across broken connections and restarts.

use std::time::Duration;

use futures_util::Stream;
use tonic::Streaming;

use crate::Error;

/// Keeps a server that accepts a call and then drops it from being called in a tight loop.
pub(crate) const RESUME_DELAY: Duration = Duration::from_millis(50);

/// The batches of as many streams as it takes. `open` returns one, with any batch that it has
/// already read, and `follow_on` moves the request past a batch. A stream that ends in good order
/// is the last if it `may_end`.
pub(crate) fn batches<R, B, F>(
    mut request: R,
    may_end: bool,
    open: impl Fn(R) -> F,
    follow_on: impl Fn(&mut R, &B),
) -> impl Stream<Item = Result<B, Error>>
where
    R: Clone,
    F: Future<Output = Result<(Option<B>, Streaming<B>), Error>>,
{
    async_stream::stream! {
        loop {
            match open(request.clone()).await {
                Ok((first, mut rest)) => {
                    let mut next = if first.is_some() { Ok(first) } else { rest.message().await };
                    while let Ok(Some(batch)) = next {
                        follow_on(&mut request, &batch);
                        yield Ok(batch);
                        next = rest.message().await;
                    }
                    match next.map_err(Error::in_stream) {
                        Ok(_) if may_end => return,
                        Ok(_) | Err(Error::Unavailable(_)) => {}
                        Err(error) => {
                            yield Err(error);
                            return;
                        }
                    }
                }
                Err(error) => {
                    let is_final = !error.is_transient();
                    yield Err(error);
                    if is_final {
                        return;
                    }
                }
            }
            tokio::time::sleep(RESUME_DELAY).await;
        }
    }
}
