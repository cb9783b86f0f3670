//! Noticing that the database holds less than it had acknowledged.
//!
//! Each owner of a namespace records how many events it found. Each former owner compares that with
//! how many it had left.

use std::sync::Arc;

use belfry_engine::State;
use belfry_journal::{Journal, JournalError, Position};
use belfry_store::{Epoch, postgres::PostgresStore};
use parking_lot::Mutex;

use crate::catalog::{Catalog, NamespaceId};

/// This node's tenures that have ended, until the next of each has begun.
pub(crate) struct Tenures {
    store: Arc<PostgresStore>,
    ended: Mutex<Vec<Term>>,
}

/// How far a tenure has got.
#[derive(Clone, PartialEq)]
pub(crate) struct Term {
    name: String,
    id: NamespaceId,
    epoch: Epoch,
    events: Position,
    /// It has given no fence this high.
    pub next_fence: u64,
}

impl Tenures {
    pub(super) fn new(store: Arc<PostgresStore>) -> Self {
        Self { store, ended: Mutex::default() }
    }

    /// How many events this node had stored for a namespace that no other has loaded since.
    pub fn events_left(&self, id: NamespaceId) -> Position {
        self.highest(id, |term| term.events)
    }

    fn highest(&self, id: NamespaceId, of: impl Fn(&Term) -> u64) -> u64 {
        self.ended.lock().iter().filter(|term| term.id == id).map(of).max().unwrap_or(0)
    }

    pub fn begin(
        &self,
        (name, id): (&str, NamespaceId),
        journal: &Journal,
        state: &State,
    ) -> Result<Term, JournalError> {
        let (epoch, events) = (journal.epoch(), journal.head());
        let last_fence = state.last_fence().max(self.highest(id, |term| term.next_fence));
        let next_fence = self.store.begin_tenure(name, epoch, events, last_fence)?;
        Ok(Term { name: name.into(), id, epoch, events, next_fence })
    }

    pub fn end(&self, term: Term, events: Position) {
        // Each fence takes an event.
        let next_fence = term.next_fence + (events - term.events);
        self.ended.lock().push(Term { events, next_fence, ..term });
    }

    pub(super) fn report_losses(&self, node: &str, catalog: &Catalog) -> Result<(), JournalError> {
        let report = |what: String| {
            tracing::error!(
                "the database has lost what it had acknowledged: {what}. Runs may be missing or \
                 repeated. Was a replica promoted that was not synchronous?"
            );
            self.store.note_loss(node, &what)
        };
        if catalog.take_loss() {
            report("changes to namespaces or tokens".into())?;
        }
        let view = catalog.view();
        let mut ended = self.ended.lock();
        ended.retain(|tenure| view.contents.namespace_id(&tenure.name) == Some(tenure.id));
        let tenures = ended.clone();
        drop(ended);
        if tenures.is_empty() {
            return Ok(());
        }
        let asked: Vec<_> = tenures.iter().map(|it| (it.name.clone(), it.epoch)).collect();
        for (tenure, found) in tenures.iter().zip(self.store.found_after(&asked)?) {
            let Some(found) = found else { continue };
            if let Some(missing @ 1..) = tenure.events.checked_sub(found) {
                report(format!("the last {missing} events of the namespace {:?}", tenure.name))?;
            }
            self.ended.lock().retain(|other| other != tenure);
        }
        Ok(())
    }
}
