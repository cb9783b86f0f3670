//! What can go wrong with a journal.

use belfry_engine::Inconsistent;
use belfry_store::StoreError;

/// Why the journal could not be loaded, read or written.
#[derive(Debug, thiserror::Error)]
pub enum JournalError {
    /// The store failed.
    #[error(transparent)]
    Store(#[from] StoreError),

    /// The store does not hold what was written to it.
    #[error(
        "the stored log is damaged: {0}. Going on could lose runs or repeat them. Move the \
         data aside, then start empty or restore a backup with `belfry restore FILE`; \
         `belfry verify` checks a backup first"
    )]
    Damaged(String),

    /// A later release wrote it. It has been left as it was.
    #[error(
        "the stored log has format {found}, but this Belfry reads only format {supported}; run \
         the newer Belfry that wrote it"
    )]
    NewerFormat {
        /// The log's format.
        found: u32,
        /// The latest that this program reads.
        supported: u32,
    },

    /// Retention has removed what was asked for.
    #[error("that is older than the retained history")]
    Trimmed,

    /// A change has removed something that a copy needed.
    #[error("a run from before the retained log was retried during the copy; try again")]
    Overtaken,
}

impl JournalError {
    pub(crate) fn damaged(cause: impl ToString) -> Self {
        Self::Damaged(cause.to_string())
    }

    /// Whether trying again could help.
    pub fn is_transient(&self) -> bool {
        use StoreError::{Closed, Database, Deposed, Full, Io};
        matches!(
            self,
            Self::Store(Io { .. } | Database { .. } | Full { .. } | Closed | Deposed)
                | Self::Overtaken
        )
    }

    /// Whether the namespace has been acquired again.
    pub fn is_deposed(&self) -> bool {
        matches!(self, Self::Store(StoreError::Deposed))
    }

    /// Whether the store had no room for a write.
    pub fn is_full(&self) -> bool {
        matches!(self, Self::Store(StoreError::Full { .. }))
    }
}

impl From<prost::DecodeError> for JournalError {
    fn from(error: prost::DecodeError) -> Self {
        Self::damaged(error)
    }
}

impl From<Inconsistent> for JournalError {
    fn from(error: Inconsistent) -> Self {
        Self::damaged(error)
    }
}
