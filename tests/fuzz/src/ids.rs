//! Ids, cursors and page tokens: reading them, and what the engine and the journal make of them.

use std::sync::{LazyLock, Mutex};

use belfry_engine::{Ids, JobQuery, RunQuery, RunTarget};
use belfry_proto::v1 as api;

use crate::sample::{self, Sample};

/// Nothing that is done to it here changes what a later input meets.
static SAMPLE: LazyLock<Mutex<Sample>> = LazyLock::new(|| Mutex::new(Sample::new()));

pub fn seeds() -> Vec<Vec<u8>> {
    let ids = Ids::new(sample::STORE_TAG);
    let (attempt, worker) = (format!("{}.1.1", ids.run(1)), ids.run(1).replace('-', "-w"));
    [ids.run(2), ids.cursor(3), ids.log_cursor(1, 1), attempt, worker].map(Vec::from).into()
}

pub fn run(input: &[u8]) -> bool {
    let text = &*String::from_utf8_lossy(input);
    let Sample { engine, journal, .. } = &mut *SAMPLE.lock().unwrap();
    let ids = journal.ids();

    let run = ids.parse_run(text).inspect(|&run| {
        assert_eq!(ids.parse_run(&ids.run(run)), Some(run));
        engine.get_run(run);
        engine.list_runs(&RunQuery::default(), run, 10);
        journal.finished_run(run).unwrap();
        journal.finished_runs(&RunQuery::default(), run, 10).unwrap();
    });
    let position = ids.parse_cursor(text).inspect(|&position| {
        assert_eq!(ids.parse_cursor(&ids.cursor(position)), Some(position));
        if position <= journal.head() {
            journal.read(position).unwrap();
        }
    });
    assert!(Ids::is_cursor(text) || position.is_none());
    let place = ids.parse_log_cursor(text).inspect(|&(log, chunk)| {
        assert_eq!(ids.parse_log_cursor(&ids.log_cursor(log, chunk)), Some((log, chunk)));
        let logs = (1..10).filter_map(|run| engine.get_run(run)?.blobs.log);
        logs.for_each(|log| drop(journal.log_lines(log, chunk).unwrap()));
    });
    assert!(RunTarget::id(ids, text).is_err() || run.is_some());

    engine.list_jobs(&JobQuery::default(), text, 10);
    engine.list_queues(text, 10);
    engine.list_calendars(text, 10);
    let page = api::ListWorkersRequest { page_token: text.into(), page_size: 0 };
    let is_worker = engine.list_workers(&page).is_ok();

    let update = api::AttemptUpdate { attempt: text.into(), ..Default::default() };
    sample::tell(engine, api::WorkRequest { updates: vec![update], ..Default::default() });
    assert_eq!(engine.pending_events(), 0);
    let is_attempt = ids.parse_attempt(text).is_some();
    run.is_some() || position.is_some() || place.is_some() || is_worker || is_attempt
}
