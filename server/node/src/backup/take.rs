//! Streams a backup from a running server.

use std::{
    io::{self, BufWriter, Write},
    sync::Arc,
};

use belfry_journal::{BackupItem, BackupWriter, JournalError};
use belfry_proto::{limits, v1 as api};
use belfry_store::postgres::PostgresStore;
use futures_util::Stream;
use tokio::{
    runtime::Handle,
    sync::{OwnedSemaphorePermit, mpsc, watch},
};
use tonic::Status;

use crate::{
    catalog::{self, Contents, View},
    driver::{unavailable, wall_time},
    namespaces::Running,
};

const PIECE_BYTES: usize = 256 * 1024;
const PAGE_BYTES: usize = 4 * PIECE_BYTES;

/// Where a backup is read from.
pub(crate) enum Source {
    Journals(Arc<View>, watch::Receiver<Running>),
    /// It can show all namespaces at one moment, whoever owns them.
    Database(Arc<PostgresStore>),
}

/// The backup file, in pieces. It is read from the store only as fast as it is taken.
pub(crate) fn stream(
    source: Source,
    turn: OwnedSemaphorePermit,
) -> impl Stream<Item = Result<api::BackupResponse, Status>> {
    let (sender, mut pieces) = mpsc::channel(4);
    let writing = tokio::task::spawn_blocking(move || {
        let _turn = turn;
        let output = BufWriter::with_capacity(PIECE_BYTES, Pieces(sender));
        let mut backup = BackupWriter::new(output, wall_time())?;
        match source {
            Source::Journals(view, running) => copy_journals(&view, &running, &mut backup)?,
            Source::Database(store) => copy_database(&store, &mut backup)?,
        }
        Ok(backup.finish()?)
    });
    async_stream::try_stream! {
        while let Some(data) = pieces.recv().await {
            yield api::BackupResponse { data };
        }
        writing.await.map_err(|_| unavailable())?.map_err(|Cut(status)| status)?;
    }
}

fn copy_catalog(contents: &Contents, backup: &mut BackupWriter<impl Write>) -> io::Result<()> {
    backup.write(BackupItem::Space(catalog::SPACE.into()))?;
    contents
        .entries()
        .into_iter()
        .try_for_each(|(key, value)| backup.write(BackupItem::Entry(key, value)))
}

fn copy_journals(
    view: &View,
    running: &watch::Receiver<Running>,
    backup: &mut BackupWriter<impl Write>,
) -> Result<(), Cut> {
    copy_catalog(&view.contents, backup)?;
    for (name, id) in view.contents.live_namespaces() {
        let namespace = running.borrow().get(id).ok_or_else(|| Cut(unavailable()))?;
        let tenure = namespace.tenure().map_err(Cut)?;
        backup.write(BackupItem::Space(name.into()))?;
        let add = |key, value| backup.write(BackupItem::Entry(key, value)).map_err(Cut::from);
        tenure.journal().copy(add)?;
        // After its tenure, nothing kept the next load or an erasure from deleting.
        tenure.head().has_changed().map_err(|_| Cut(unavailable()))?;
    }
    Ok(())
}

fn copy_database(store: &PostgresStore, backup: &mut BackupWriter<impl Write>) -> Result<(), Cut> {
    let mut snapshot = store.snapshot().map_err(JournalError::from)?;
    let mut scan = |name: &str, from: &[u8], bytes| {
        snapshot.scan(name, from..catalog::all_keys().end, bytes).map_err(JournalError::from)
    };
    let contents =
        Contents::from_entries(&scan(catalog::SPACE, &[], usize::MAX)?.into_iter().collect())?;
    copy_catalog(&contents, backup)?;
    for (name, _) in contents.live_namespaces() {
        backup.write(BackupItem::Space(name.into()))?;
        let mut from = Vec::new();
        while let page = scan(name, &from, PAGE_BYTES)?
            && let Some((last, _)) = page.last()
        {
            from = [&last[..], &[0]].concat();
            page.into_iter()
                .try_for_each(|(key, value)| backup.write(BackupItem::Entry(key, value)))?;
        }
    }
    Ok(())
}

/// Why the stream ends short of the backup's end.
struct Cut(Status);

impl From<JournalError> for Cut {
    fn from(error: JournalError) -> Self {
        let status = if error.is_transient() { Status::unavailable } else { Status::data_loss };
        Self(status(error.to_string()))
    }
}

impl From<io::Error> for Cut {
    fn from(_: io::Error) -> Self {
        let most = limits::MAX_BACKUP_STALL;
        Self(Status::deadline_exceeded(format!("none of the backup was read for {most:?}")))
    }
}

struct Pieces(mpsc::Sender<Vec<u8>>);

impl Write for Pieces {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        let length = bytes.len().min(PIECE_BYTES);
        // Trimming waits for a backup, so a backup must not wait for ever.
        let sending = self.0.send_timeout(bytes[..length].to_vec(), limits::MAX_BACKUP_STALL);
        Handle::current().block_on(sending).map_err(|_| io::ErrorKind::TimedOut)?;
        Ok(length)
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}
