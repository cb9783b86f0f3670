//! Failures inside the embedded store, before the folder's name is put to them.

use std::io;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::path::Path;

use crate::StoreError;

#[derive(Debug, thiserror::Error)]
pub(super) enum Fault {
    #[error("{0}")]
    Damaged(String),
    #[error(transparent)]
    Io(#[from] io::Error),
    #[error(transparent)]
    Store(#[from] StoreError),
}

impl Fault {
    pub(super) fn damaged(detail: impl Into<String>) -> Fault {
        Fault::Damaged(detail.into())
    }

    pub(super) fn in_folder(self, folder: &Path) -> StoreError {
        match self {
            Fault::Damaged(detail) => StoreError::Damaged { folder: folder.to_owned(), detail },
            Fault::Io(cause) => {
                StoreError::Io { place: format!("the data folder {}", folder.display()), cause }
            }
            Fault::Store(error) => error,
        }
    }
}

impl From<sled::Error> for Fault {
    fn from(error: sled::Error) -> Fault {
        match error {
            sled::Error::Io(cause) if cause.kind() == io::ErrorKind::UnexpectedEof => {
                Fault::damaged("`sled/db` has been cut short")
            }
            sled::Error::Io(cause) => Fault::Io(cause),
            other => Fault::damaged(format!("sled cannot read its files ({other})")),
        }
    }
}

/// Runs `action`, and reports a panic as damage, which is how sled meets some damaged files (guard 5).
pub(super) fn contain<T>(action: impl FnOnce() -> Result<T, Fault>) -> Result<T, Fault> {
    catch_unwind(AssertUnwindSafe(action))
        .unwrap_or_else(|_| Err(Fault::damaged("sled found its files to contradict each other")))
}
