//! The ways in which a request is turned down. A refusal changes nothing.

/// A field with a bad value.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("{field}: {message}")]
pub struct Invalid {
    /// The field's path, such as `triggers[0].cron.expression`.
    pub field: String,
    /// What is wrong with it.
    pub message: String,
}

impl Invalid {
    /// A fault in `field`.
    pub fn new(field: impl Into<String>, message: impl Into<String>) -> Self {
        Self { field: field.into(), message: message.into() }
    }

    /// A page token that no call to this server returned.
    pub fn page_token() -> Self {
        Self::new("page_token", "expected the next_page_token of an earlier call")
    }

    /// The same fault, as seen from the message that holds this one in its field `parent`.
    #[must_use]
    pub fn within(mut self, parent: impl std::fmt::Display) -> Self {
        self.field = match self.field.as_str() {
            "" => parent.to_string(),
            field => format!("{parent}.{field}"),
        };
        self
    }
}

/// Why a request was not carried out.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum Refusal {
    /// The request is malformed.
    #[error(transparent)]
    Invalid(#[from] Invalid),
    /// It names something that does not exist.
    #[error("{0}")]
    NotFound(String),
    /// There is no room for it.
    #[error("{0}")]
    Full(String),
    /// What it names is in the wrong state for it.
    #[error("{0}")]
    WrongState(String),
    /// The job is not at the expected revision.
    #[error("{0}")]
    Conflict(String),
}

impl Refusal {
    /// For the id of a run that is neither live nor in history.
    pub fn no_run(id: &str) -> Self {
        Self::NotFound(format!("there is no run {id:?}, or it is older than the retained history"))
    }
}
