//! The worker's side of the protocol, as a state machine with no I/O and no clock.
//!
//! [`Worker`](crate::Worker) drives it for real. Use it directly only to simulate a worker, or to
//! run one on another transport. Every `now` is the time since one fixed moment, on a monotonic
//! clock.

mod attempts;
mod backlog;
mod lease;
mod link;
mod session;
mod stop_reason;
#[cfg(test)]
mod tests;
mod updates;
mod window;

pub use session::{Action, Session};
pub use stop_reason::StopReason;
pub use updates::Updates;
