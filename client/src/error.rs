//! What can go wrong.

use std::error::Error as _;

use belfry_proto::OVERLOADED_REASON;
use tonic::{Code, Status};
use tonic_types::StatusExt;

/// Why a call or a worker failed. After any error but [`Unavailable`](Self::Unavailable), the call
/// has changed nothing, unless it works in batches and says otherwise.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    /// Bad input.
    #[error("{field}{}{message}", if field.is_empty() { "" } else { ": " })]
    InvalidArgument {
        /// A path such as `job.triggers[0].cron.expression`; empty if the server named none.
        field: String,
        /// What is wrong with it.
        message: String,
    },
    /// There is no such job, trigger, group, run, calendar, namespace or token.
    #[error("{0}")]
    NotFound(String),
    /// A namespace or a token already has the name.
    #[error("{0}")]
    AlreadyExists(String),
    /// There is no token, or it is unknown or revoked.
    #[error("{0}")]
    Unauthenticated(String),
    /// The token's role or namespaces do not allow the call.
    #[error("{0}")]
    PermissionDenied(String),
    /// [`Client::connected`](crate::Client::connected) found TLS to be set up wrongly. To a call,
    /// the server is then [`Unavailable`](Self::Unavailable), for the same cause.
    #[error("{0}")]
    Tls(String),
    /// A queue or the server is full.
    #[error("{0}")]
    Full(String),
    /// The server shed the call, each time that it was tried.
    #[error("{0}")]
    Overloaded(String),
    /// The job is not at the expected revision.
    #[error("{0}")]
    Conflict(String),
    /// The state of things rules the call out, as when cancelling a run that has succeeded.
    #[error("{0}")]
    FailedPrecondition(String),
    /// Retention has removed events that follow the cursor.
    #[error("{0}")]
    OutOfRange(String),
    /// The server could not be reached in time. The call may or may not have taken effect.
    #[error("{0}")]
    Unavailable(String),
    /// A value could not be written as JSON, or a payload is not the JSON that was expected.
    #[error(transparent)]
    Json(#[from] serde_json::Error),
    /// The system refused the worker a thread or a signal handler.
    #[error(transparent)]
    Io(#[from] std::io::Error),
    /// Any other gRPC status.
    #[error("{code:?}: {message}")]
    Other {
        /// The status's code.
        code: Code,
        /// The status's message.
        message: String,
    },
}

impl Error {
    pub(crate) fn invalid(field: &str, message: impl Into<String>) -> Self {
        Self::InvalidArgument { field: field.into(), message: message.into() }
    }

    /// For the end of a stream that had been accepted. If its secret was revoked the client may have
    /// a newer one, which only another try can tell.
    pub(crate) fn in_stream(status: Status) -> Self {
        match status.into() {
            Self::Unauthenticated(message) => Self::Unavailable(message),
            error => error,
        }
    }

    /// For each of those who shared a call. A call never fails with the two kinds that cannot be cloned.
    pub(crate) fn copy(&self) -> Self {
        let message = self.to_string();
        match self {
            Self::InvalidArgument { field, message } => Self::invalid(field, message),
            Self::NotFound(_) => Self::NotFound(message),
            Self::AlreadyExists(_) => Self::AlreadyExists(message),
            Self::Unauthenticated(_) => Self::Unauthenticated(message),
            Self::PermissionDenied(_) => Self::PermissionDenied(message),
            Self::Tls(_) => Self::Tls(message),
            Self::Full(_) => Self::Full(message),
            Self::Overloaded(_) => Self::Overloaded(message),
            Self::Conflict(_) => Self::Conflict(message),
            Self::FailedPrecondition(_) => Self::FailedPrecondition(message),
            Self::OutOfRange(_) => Self::OutOfRange(message),
            Self::Unavailable(_) => Self::Unavailable(message),
            Self::Json(_) | Self::Io(_) => Self::Io(std::io::Error::other(message)),
            Self::Other { code, message } => Self::Other { code: *code, message: message.clone() },
        }
    }

    /// Whether the server could not be reached, so that the call may or may not have taken effect.
    pub fn is_unavailable(&self) -> bool {
        matches!(self, Self::Unavailable(_))
    }

    /// Whether trying the same thing again may help.
    pub fn is_transient(&self) -> bool {
        matches!(self, Self::Unavailable(_) | Self::Overloaded(_))
    }
}

impl From<Status> for Error {
    fn from(status: Status) -> Self {
        // Only a status made on this side has a source, and tonic gives those all sorts of codes.
        if let Some(source) = status.source() {
            return Self::Unavailable(root_cause(source));
        }
        let message = status.message().to_owned();
        match status.code() {
            Code::InvalidArgument => {
                let detail = status.get_details_bad_request();
                let violation = detail.and_then(|bad| bad.field_violations.into_iter().next());
                let field = violation.map(|violation| violation.field).unwrap_or_default();
                let problem = message.strip_prefix(&format!("{field}: ")).unwrap_or(&message);
                Self::invalid(&field, problem)
            }
            Code::NotFound => Self::NotFound(message),
            Code::AlreadyExists => Self::AlreadyExists(message),
            Code::Unauthenticated => Self::Unauthenticated(message),
            Code::PermissionDenied => Self::PermissionDenied(message),
            Code::ResourceExhausted => match status.get_details_error_info() {
                Some(info) if info.reason == OVERLOADED_REASON => Self::Overloaded(message),
                _ => Self::Full(message),
            },
            Code::Aborted => Self::Conflict(message),
            Code::FailedPrecondition => Self::FailedPrecondition(message),
            Code::OutOfRange => Self::OutOfRange(message),
            // The last three are how proxies and cut streams show.
            Code::Unavailable | Code::Cancelled | Code::DeadlineExceeded | Code::Unknown => {
                Self::Unavailable(message)
            }
            code => Self::Other { code, message },
        }
    }
}

/// The innermost error's text: the outer ones say no more than "transport error".
pub(crate) fn root_cause(mut error: &dyn std::error::Error) -> String {
    while let Some(source) = error.source() {
        error = source;
    }
    error.to_string()
}
