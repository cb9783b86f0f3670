//! Wakes the calls that wait on one run, when it finishes or its log grows.

use std::collections::HashMap;

use belfry_engine::{Event, RunId};
use parking_lot::Mutex;
use tokio::sync::watch;

#[derive(Default)]
pub(crate) struct Watchers(Mutex<HashMap<RunId, watch::Sender<()>>>);

/// Watches one run until it is dropped.
pub(crate) struct Watch<'a> {
    watchers: &'a Watchers,
    run: RunId,
    news: Option<watch::Receiver<()>>,
}

impl Watchers {
    /// Start watching before looking at the run, so that nothing falls between.
    pub fn watch(&self, run: RunId) -> Watch<'_> {
        Watch { watchers: self, run, news: Some(self.0.lock().entry(run).or_default().subscribe()) }
    }

    pub(super) fn notify(&self, events: &[Event]) {
        let watched = self.0.lock();
        if watched.is_empty() {
            return;
        }
        let runs = events
            .iter()
            .filter_map(|event| event.finished_run().map(|run| run.id).or(event.logged_run()));
        runs.filter_map(|run| watched.get(&run)).for_each(|watchers| watchers.send_replace(()));
    }

    /// Wakes them all, so that they find that the engine has gone.
    pub(super) fn wake_all(&self) {
        self.0.lock().values().for_each(|watchers| watchers.send_replace(()));
    }
}

impl Watch<'_> {
    pub async fn news(&mut self) {
        if let Some(news) = &mut self.news {
            news.changed().await.ok();
        }
    }
}

impl Drop for Watch<'_> {
    fn drop(&mut self) {
        let mut watched = self.watchers.0.lock();
        self.news = None;
        if watched.get(&self.run).is_some_and(watch::Sender::is_closed) {
            watched.remove(&self.run);
        }
    }
}
