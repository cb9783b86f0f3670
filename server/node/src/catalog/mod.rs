//! The namespaces and tokens that the whole server shares, as plain entries in the store.
//!
//! A change takes the catalog's epoch, catches up with the store, and is one commit under that
//! epoch. So it is safe after a commit that was in doubt, and beside other writers.

mod contents;
#[cfg(test)]
mod tests;

use std::{
    ops::Range,
    sync::{
        Arc,
        atomic::{AtomicBool, Ordering},
    },
    thread,
    time::Duration,
};

use belfry_journal::JournalError;
use belfry_proto::{Secret, limits};
use belfry_store::{Batch, Entry, MAX_KEY_BYTES, Store, StoreError};
pub use contents::Contents;
pub(crate) use contents::{Change, HEAD, NamespaceId, NamespaceRecord, Scope, TokenRecord};
use tokio::sync::{Mutex, watch};

use crate::{Failure, access::Keyring};

/// The store's namespace that holds the catalog. No user's namespace can have this name.
pub const SPACE: &str = "_catalog";

const MAX_TRIES: u64 = 20;

/// The range of every key that a store can hold.
pub fn all_keys() -> Range<&'static [u8]> {
    &[][..]..&[u8::MAX; MAX_KEY_BYTES + 1][..]
}

/// Whether a namespace or a token may be called this. Such a name is safe in a header, a URL and
/// a shell, and is never one of the server's own.
pub(crate) fn is_name(text: &str) -> bool {
    let is_plain = |c: char| c.is_ascii_lowercase() || c.is_ascii_digit();
    text.len() <= limits::MAX_ACCESS_NAME_BYTES
        && text.starts_with(is_plain)
        && text.chars().all(|c| is_plain(c) || "-_.".contains(c))
}

/// The catalog as calls use it.
pub(crate) struct View {
    pub contents: Contents,
    pub keyring: Keyring,
}

pub(crate) struct Catalog {
    store: Arc<dyn Store>,
    view: watch::Sender<Arc<View>>,
    writer: Arc<Mutex<()>>,
    /// The last commit failed, so the view may be behind the store.
    in_doubt: AtomicBool,
    /// The store has been found without changes that it had acknowledged.
    has_lost: AtomicBool,
}

impl Catalog {
    /// Reads the catalog. `admin` is the server's own token, which is never stored.
    pub async fn open(store: Arc<dyn Store>, admin: Option<Secret>) -> Result<Arc<Self>, Failure> {
        blocking(move || {
            let contents = match Contents::read(&*store) {
                // A store that has failed a commit can be read only after this.
                Err(error) if error.is_transient() => {
                    store.acquire(SPACE)?;
                    Contents::read(&*store)?
                }
                read => read?,
            };
            let keyring = Keyring::new(admin.as_ref()).follow(&contents);
            let view = watch::Sender::new(Arc::new(View { contents, keyring }));
            let (writer, in_doubt, has_lost) = Default::default();
            Ok(Arc::new(Self { store, view, writer, in_doubt, has_lost }))
        })
        .await
    }

    pub fn view(&self) -> Arc<View> {
        self.view.borrow().clone()
    }

    /// Hears of each change, and of each failure to make one.
    pub fn watch(&self) -> watch::Receiver<Arc<View>> {
        self.view.subscribe()
    }

    /// Stores what `decide` makes of the latest contents, unless it refuses. The change is durable
    /// and in force on return; once begun, it goes on even if this future is dropped.
    pub async fn change<T: Send + 'static, Refusal: Send + 'static>(
        self: &Arc<Self>,
        decide: impl Fn(&mut Contents) -> Result<T, Refusal> + Send + 'static,
    ) -> Result<Result<T, Refusal>, Failure> {
        let (catalog, turn) = (self.clone(), self.writer.clone().lock_owned().await);
        blocking(move || {
            let _turn = turn;
            let outcome = catalog.write_in_turn(decide);
            let was_in_doubt = catalog.in_doubt.swap(outcome.is_err(), Ordering::SeqCst);
            if outcome.is_err() && !was_in_doubt {
                catalog.view.send_modify(|_| ());
            }
            outcome
        })
        .await
    }

    /// Like [`Catalog::change`], for the server's own changes, which nothing refuses.
    pub async fn update(
        self: &Arc<Self>,
        edit: impl Fn(&mut Contents) + Send + 'static,
    ) -> Result<(), Failure> {
        let decide = move |contents: &mut Contents| {
            edit(contents);
            Ok::<_, std::convert::Infallible>(())
        };
        self.change(decide).await.map(drop)
    }

    /// Finds out what became of a failed commit, if there was one. This also reopens the store.
    pub async fn recover(self: &Arc<Self>) -> Result<(), Failure> {
        if self.in_doubt.load(Ordering::SeqCst) { self.update(|_| ()).await } else { Ok(()) }
    }

    /// Whether the view is of the stored catalog that has this head.
    pub fn has_head(&self, head: Option<&[u8]>) -> Result<bool, JournalError> {
        self.view().contents.has_head(head)
    }

    /// Catches up with the store that `scan` reads. Unless that `is_another` than before, its
    /// revision is enough to tell whether there is anything to read.
    pub fn refresh(
        &self,
        scan: impl Fn(Range<&[u8]>) -> Result<Vec<Entry>, StoreError>,
        is_another: bool,
    ) -> Result<(), JournalError> {
        let known = &self.view().contents;
        let head = scan(HEAD..&[HEAD, &[0]].concat())?.pop().map(|(_, head)| head);
        if !is_another && known.has_head(head.as_deref())? {
            return Ok(());
        }
        let stored = Contents::from_entries(&scan(all_keys())?.into_iter().collect())?;
        let has_lost = stored.head.revision <= known.head.revision && stored != *known;
        self.has_lost.fetch_or(has_lost, Ordering::SeqCst);
        self.publish(stored, has_lost);
        Ok(())
    }

    /// True once for each time that the store has been found to have lost changes.
    pub fn take_loss(&self) -> bool {
        self.has_lost.swap(false, Ordering::SeqCst)
    }

    /// Writers on other nodes depose each other, which changes nothing, so they take turns by chance.
    fn write_in_turn<T, Refusal>(
        &self,
        decide: impl Fn(&mut Contents) -> Result<T, Refusal>,
    ) -> Result<Result<T, Refusal>, JournalError> {
        for tries in 1..MAX_TRIES {
            match self.write(&decide) {
                Err(error) if error.is_deposed() => {
                    thread::sleep(Duration::from_millis(fastrand::u64(..10 * tries)));
                }
                outcome => return outcome,
            }
        }
        self.write(decide)
    }

    fn write<T, Refusal>(
        &self,
        decide: impl FnOnce(&mut Contents) -> Result<T, Refusal>,
    ) -> Result<Result<T, Refusal>, JournalError> {
        let epoch = self.store.acquire(SPACE)?;
        self.refresh(|range| self.store.scan(SPACE, range, usize::MAX), false)?;
        let before = &self.view().contents;
        let mut after = before.clone();
        let outcome = decide(&mut after);
        if outcome.is_ok() && after != *before {
            after.head.revision += 1;
            self.store.commit(SPACE, epoch, difference(before, &after))?;
            self.publish(after, false);
        }
        Ok(outcome)
    }

    fn publish(&self, contents: Contents, may_go_back: bool) {
        self.view.send_if_modified(|view| {
            let is_news = may_go_back || contents.head.revision > view.contents.head.revision;
            if is_news {
                *view = Arc::new(View { keyring: view.keyring.follow(&contents), contents });
            }
            is_news
        });
    }
}

fn difference(before: &Contents, after: &Contents) -> Batch {
    let (mut before, mut batch) = (before.entries(), Batch::default());
    for (key, value) in after.entries() {
        if before.remove(&key).as_ref() != Some(&value) {
            batch.put(key, value);
        }
    }
    before.into_keys().for_each(|key| batch.delete(key));
    batch
}

/// Uses the store off the async threads.
pub(crate) async fn blocking<T: Send + 'static>(
    work: impl FnOnce() -> Result<T, JournalError> + Send + 'static,
) -> Result<T, Failure> {
    Ok(tokio::task::spawn_blocking(work).await.map_err(|_| Failure::Internal)??)
}
