//! Failures inside the embedded store, before the folder's name is put to them.

use std::cell::Cell;
use std::io;
use std::io::ErrorKind::{FileTooLarge, QuotaExceeded, StorageFull};
use std::panic::{self, AssertUnwindSafe};
use std::path::Path;
use std::sync::Once;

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
            Fault::Io(cause)
                if matches!(cause.kind(), StorageFull | QuotaExceeded | FileTooLarge) =>
            {
                StoreError::Full { folder: folder.to_owned(), cause: cause.kind() }
            }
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
            sled::Error::Corruption { .. } => Fault::damaged("a file in `sled` fails its checksum"),
            sled::Error::Unsupported(_) => Fault::damaged("`sled/conf` has been changed"),
            other => Fault::damaged(format!("sled cannot read its files ({other})")),
        }
    }
}

thread_local! {
    static CONTAINING: Cell<bool> = const { Cell::new(false) };
}

/// Runs `action`, and reports a panic as damage, which is how sled meets some damaged files (guard 5).
pub(super) fn contain<T>(action: impl FnOnce() -> Result<T, Fault>) -> Result<T, Fault> {
    static QUIETEN: Once = Once::new();
    QUIETEN.call_once(|| {
        // The user should read the refusal, not a backtrace. Other panics go to the hook that was there.
        let outer_hook = panic::take_hook();
        panic::set_hook(Box::new(move |panic| {
            if CONTAINING.get() {
                // Not its message, in which sled may quote values.
                tracing::debug!(at = panic.location().map(display), "caught a panic in the store");
            } else {
                outer_hook(panic);
            }
        }));
    });

    let was_containing = CONTAINING.replace(true);
    let result = panic::catch_unwind(AssertUnwindSafe(action));
    CONTAINING.set(was_containing);
    result.unwrap_or_else(|_| Err(Fault::damaged("sled found its files to contradict each other")))
}
