//! Belfry's scheduling state machine. It does no I/O and reads no clock.
//!
//! [`Engine`] decides. Each decision is an [`Event`], and [`State::apply`] is the only way in
//! which the durable state changes, so replaying the events rebuilds it without deciding again.

mod definition;
mod dispatch;
mod engine;
mod event;
mod glance;
mod ids;
mod name;
mod output;
pub mod record;
mod refusal;
mod request;
mod shared;
mod state;
mod time;
mod validate;
mod view;

use belfry_proto::v1 as api;
pub use definition::{
    Affected, CalendarDefinition, Calendars, Definition, QueueDefinition, preview,
};
pub use engine::{Engine, Page, SetAside, Settings, ShownRun, Suspect};
pub use event::Event;
pub use glance::Glance;
pub use ids::{AttemptId, BlobId, Ids, JobId, RunId, SessionId, WorkerId};
pub use name::Name;
pub use output::{Chunk, Closing, Firing, Outbound, Output, Unless};
pub use refusal::{Invalid, Refusal};
use request::OwnPayload;
pub use request::{
    JobQuery, JobRequest, PauseRequest, RequestId, RunQuery, RunTarget, Submission, Trace,
    WorkerInput,
};
pub use shared::Shared;
pub use state::{Inconsistent, Record, Snapshot, State};
pub use time::{Micros, Now, api_time, parse_duration, parse_timestamp};
pub use validate::page_size;
pub use view::explain_runs;
