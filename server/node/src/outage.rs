//! Waiting for a store that does not work, without flooding the log.

use std::{
    path::Path,
    time::{Duration, Instant},
};

use belfry_journal::JournalError;
use belfry_store::{
    SledStore, StoreError,
    postgres::{PostgresStore, PostgresUrl},
};
use parking_lot::Mutex;

use crate::Failure;

pub(crate) const RETRY_PAUSE: Duration = Duration::from_millis(500);
/// How long a start waits for a database that may itself be starting.
const DATABASE_WAIT: Duration = Duration::from_secs(10);
const REMINDER: Duration = Duration::from_secs(60);

/// The cause that was last logged, and when. All namespaces share one store, and so its outages.
static LOGGED: Mutex<Option<(String, Instant)>> = Mutex::new(None);

/// One user's part in an outage. Among them, they log each cause once, then a reminder now and
/// then, and its end.
#[derive(Default)]
pub(crate) struct Outage {
    has_begun: bool,
}

impl Outage {
    pub fn note(&mut self, error: &JournalError) {
        self.has_begun = true;
        // Whoever's write closed the store has the real cause, and to be deposed is no fault.
        if matches!(error, JournalError::Store(StoreError::Closed | StoreError::Deposed)) {
            return;
        }
        let (cause, mut logged) = (error.to_string(), LOGGED.lock());
        let is_known = |(known, at): &(String, Instant)| *known == cause && at.elapsed() < REMINDER;
        if !logged.as_ref().is_some_and(is_known) {
            tracing::error!("calls are refused and nothing fires for now: {cause}");
            *logged = Some((cause, Instant::now()));
        }
    }

    pub fn end(&mut self) {
        if std::mem::take(&mut self.has_begun) && LOGGED.lock().take().is_some() {
            tracing::warn!("the store works again");
        }
    }
}

/// Opens the data folder. If its disk is too full for that, it waits for room.
pub(crate) async fn open_store(folder: &Path) -> Result<SledStore, Failure> {
    tracing::info!(folder = %folder.display(), "opening the data folder");
    let mut outage = Outage::default();
    loop {
        let (folder, start) = (folder.to_owned(), Instant::now());
        let opened = tokio::task::spawn_blocking(move || SledStore::open(&folder)).await;
        match opened.map_err(|_| Failure::Internal)? {
            Ok(store) => {
                outage.end();
                return Ok(store);
            }
            Err(error @ StoreError::Full { .. }) => outage.note(&error.into()),
            Err(error) => return Err(JournalError::from(error).into()),
        }
        tokio::time::sleep(start.elapsed().max(RETRY_PAUSE)).await;
    }
}

/// Connects to the database, and gives one that cannot be reached a little time.
pub(crate) async fn open_database(url: &PostgresUrl) -> Result<PostgresStore, Failure> {
    tracing::info!(database = %url, "opening the database");
    let (began, mut outage) = (Instant::now(), Outage::default());
    loop {
        let url = url.clone();
        let opened = tokio::task::spawn_blocking(move || PostgresStore::open(&url)).await;
        match opened.map_err(|_| Failure::Internal)? {
            Ok(store) => {
                outage.end();
                return Ok(store);
            }
            Err(error @ StoreError::Database { is_mistake: false, .. })
                if began.elapsed() < DATABASE_WAIT =>
            {
                outage.note(&error.into());
            }
            Err(error) => return Err(JournalError::from(error).into()),
        }
        tokio::time::sleep(RETRY_PAUSE).await;
    }
}
