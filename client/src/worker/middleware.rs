//! Code that runs around every handler.

use std::{fmt, panic::AssertUnwindSafe, sync::Arc};

use futures_util::{FutureExt, future::BoxFuture};

use super::{
    Context, Outcome,
    handler::{Call, Handler, Handlers, not_started, panicked},
};

pub(super) type Middleware =
    Box<dyn Fn(Context, Next) -> BoxFuture<'static, Outcome> + Send + Sync>;

struct Chain {
    /// The outermost first.
    layers: Arc<[Middleware]>,
    handler: Box<Call>,
}

/// The rest of an attempt, as [middleware](crate::Worker::wrap) sees it: any later middleware, and
/// then the handler.
#[must_use = "the handler is not called unless this is run"]
pub struct Next {
    chain: Arc<Chain>,
    depth: usize,
    context: Context,
}

impl Next {
    /// Runs the rest. A panic in there comes back as a failure.
    pub async fn run(self) -> Outcome {
        let Self { chain, depth, context } = self;
        // Middleware may have waited until it was too late to start.
        if let Some(reason) = context.stop_reason() {
            return not_started(reason);
        }
        let rest = async {
            match chain.layers.get(depth) {
                Some(layer) => {
                    layer(context.clone(), Self { chain: chain.clone(), depth: depth + 1, context })
                }
                None => (chain.handler)(context),
            }
            .await
        };
        AssertUnwindSafe(rest).catch_unwind().await.unwrap_or_else(|panic| panicked(&*panic))
    }
}

impl fmt::Debug for Next {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Next").field("context", &self.context).finish_non_exhaustive()
    }
}

/// Puts `layers` around each handler. With none, the handlers are left as they are.
pub(super) fn apply(layers: Vec<Middleware>, handlers: Handlers) -> Handlers {
    if layers.is_empty() {
        return handlers;
    }
    let layers: Arc<[_]> = layers.into();
    let wrap = |Handler { call, stopping, .. }| {
        let chain = Arc::new(Chain { layers: layers.clone(), handler: call });
        Handler::new(stopping, move |context| {
            Next { chain: chain.clone(), depth: 0, context }.run()
        })
    };
    handlers.into_iter().map(|(name, handler)| (name, wrap(handler))).collect()
}
