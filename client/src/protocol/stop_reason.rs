use std::fmt;

use crate::proto::{attempt_result::Outcome, stop_reason::Kind};

/// Why an attempt is to stop.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum StopReason {
    /// Someone cancelled the run.
    Cancelled,
    /// It ran past the job's timeout.
    Timeout,
    /// Its job was deleted.
    JobDeleted,
    /// A newer run of its job takes its place.
    Replaced,
    /// The lease has ended or an operator has released the attempt, and another worker may be
    /// running the run already. Stop at once.
    Lost,
    /// It is exclusive, and the lease is about to end without having been renewed.
    LeaseDeadline,
    /// The worker is shutting down, and its grace is over.
    Shutdown,
}

impl StopReason {
    /// What to report for an attempt that was stopped for this reason and did not succeed.
    pub fn outcome(self) -> Outcome {
        match self {
            Self::Cancelled | Self::JobDeleted | Self::Replaced | Self::Lost => Outcome::Cancelled,
            Self::Timeout => Outcome::TimedOut,
            Self::LeaseDeadline | Self::Shutdown => Outcome::Abandoned,
        }
    }
}

impl From<Kind> for StopReason {
    fn from(kind: Kind) -> Self {
        match kind {
            // A reason from a later release still means stop.
            Kind::Unspecified | Kind::Cancelled => Self::Cancelled,
            Kind::Timeout => Self::Timeout,
            Kind::JobDeleted => Self::JobDeleted,
            Kind::Replaced => Self::Replaced,
            Kind::Lost => Self::Lost,
        }
    }
}

impl fmt::Display for StopReason {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::Cancelled => "the run was cancelled",
            Self::Timeout => "the attempt timed out",
            Self::JobDeleted => "the job was deleted",
            Self::Replaced => "a newer run took its place",
            Self::Lost => "the worker lost its lease, or the attempt was released",
            Self::LeaseDeadline => "the worker could not renew its lease",
            Self::Shutdown => "the worker is shutting down",
        })
    }
}
