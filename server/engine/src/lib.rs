//! Belfry's scheduling state machine. It does no I/O and reads no clock.
//!
//! [`Engine`] decides. Each decision is an [`Event`], and [`State::apply`] is the only way in
//! which the durable state changes, so replaying the events rebuilds it without deciding again.

mod definition;
mod dispatch;
mod engine;
pub mod event;
mod ids;
mod message;
mod output;
pub mod record;
mod refusal;
mod state;
mod submission;
mod time;
mod validate;
mod view;
mod worker_input;

use belfry_proto::v1 as api;

pub use definition::{Definition, preview};
pub use engine::{Engine, JobQuery, LiveRun, Page, RunQuery, Settings};
pub use event::Event;
pub use ids::{AttemptId, Ids, JobId, RunId, SessionId, WorkerId};
pub use message::{Name, Shared};
pub use output::{Closing, Firing, Outbound, Output, Unless};
pub use refusal::{Invalid, Refusal};
pub use state::{Inconsistent, Record, Snapshot, State};
pub use submission::{PauseTarget, RequestId, Submission, Trace};
pub use time::{Micros, Now, parse_timestamp};
pub use validate::page_size;
pub use worker_input::WorkerInput;
