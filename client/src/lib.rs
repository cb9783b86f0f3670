//! Client and worker runtime for the Belfry job scheduler.
//!
//! A [`Client`] declares jobs, submits runs and follows events. A [`Worker`] runs them.
//!
//! ```no_run
//! use belfry_client::{Client, Context, Error, Job, Trigger, Worker};
//!
//! #[tokio::main]
//! async fn main() -> Result<(), Error> {
//!     let client = Client::from_env()?;
//!     let weekly = Trigger::cron("0 59 2 ? * FRI").time_zone("Asia/Shanghai");
//!     client.schedule(Job::new("report", "greet").json("world")?.trigger(weekly)).await?;
//!     Worker::new(client)
//!         .handle("greet", |_: Context, name: String| async move { println!("hello, {name}") })
//!         .run()
//!         .await
//! }
//! ```

mod builders;
mod calls;
mod client;
mod clock;
mod convert;
mod environment;
mod error;
mod events;
mod nodes;
pub mod protocol;
mod resume;
#[cfg(feature = "testing")]
pub mod testing;
mod token;
mod transport;
mod worker;

pub use belfry_proto::{Timestamp, limits, v1 as proto};
pub use futures_util::{StreamExt, TryStreamExt};
pub use proto::Payload;

pub use crate::{
    builders::{
        Calendar, CalendarIntervalTrigger, CronTrigger, DailyWindowTrigger, Dialect, Job, Misfire,
        NewRun, OnLost, Overlap, Queue, Retry, Routing, RunJob, RunRef, Target, Trigger, Unit,
        Weekday,
    },
    calls::{Enqueued, Listing},
    client::{Client, DEFAULT_SERVER},
    convert::{from_json, to_json},
    error::Error,
    events::Events,
    protocol::StopReason,
    transport::Tls,
    worker::{Context, IntoOutcome, Next, Outcome, Worker},
};

/// Compiles the manual's examples. The page is outside this folder, so no other build may need it.
#[cfg(doctest)]
#[doc = include_str!("../../docs/rust-client.md")]
struct Manual;
