//! Copies of a journal that goes on being written.

use super::*;

const BRIEF: Retention = Retention { age: Duration::from_secs(10), ..KEEP_ALL };

/// A server with a checkpoint, a trimmed log, a kept failure, a later failure and a waiting run.
fn busy_server() -> (Server, [RunId; 2]) {
    let mut server = Server::new(BRIEF);
    server.declare("job");
    server.connect();
    let kept = server.run("job", Outcome::Failed, 300);
    server.running_for = Duration::from_secs(100);
    server.keep_house().unwrap();
    assert!(server.journal.start() > 0);
    let recent = server.run("job", Outcome::Failed, 300);
    server.enqueue(1, 300);
    server.churn(2500, 0);
    (server, [kept, recent])
}

/// Copies the journal, and calls `meanwhile` once the copy has begun.
fn copy(journal: &Journal, meanwhile: impl FnOnce()) -> Result<Server, JournalError> {
    let (store, mut batch) = (Arc::<MemoryStore>::default(), Batch::default());
    let mut meanwhile = Some(meanwhile);
    journal.copy(|key, value| {
        meanwhile.take().into_iter().for_each(|change| change());
        batch.put(key, value);
        Ok::<_, JournalError>(())
    })?;
    store.commit("test", store.acquire("test")?, batch)?;
    Server::load(store, BRIEF)
}

fn verify(server: &Server) -> Result<(), JournalError> {
    let (journal, state) = Journal::load(server.store.clone(), "test", BRIEF, 0)?;
    journal.verify(&state)
}

#[test]
fn a_copy_is_of_one_moment_whatever_is_appended_retried_checkpointed_or_trimmed() {
    let (mut server, failures) = busy_server();
    let (journal, state, start) = (server.journal.clone(), server.state(), server.journal.start());
    let events = server.events_from(start);
    let copied = copy(&journal, || {
        server.retry(failures[1]);
        server.churn(2500, 300);
        server.running_for *= 2;
        server.commit().unwrap();
        server.checkpoint().unwrap();
        server.keep_house().unwrap();
    });
    let copied = copied.unwrap();
    assert!(copied.state() == state && copied.events_from(start) == events);
    assert_eq!(copied.listed("job", Some(State::Failed)), failures);
    verify(&copied).unwrap();

    server.keep_house().unwrap();
    assert!(journal.start() > start, "trimming goes on afterwards");
}

#[test]
fn a_copy_that_loses_a_kept_run_to_a_retry_fails() {
    let (mut server, [kept, _]) = busy_server();
    let copied = copy(&server.journal.clone(), || {
        server.retry(kept);
        server.keep_house().unwrap();
    });
    assert!(matches!(copied, Err(JournalError::Overtaken)));
    verify(&copy(&server.journal, || ()).unwrap()).unwrap();
}

#[test]
fn verifying_misses_no_missing_payload_log_block_or_kept_run() {
    let (server, _) = busy_server();
    for key in (*b"ph").into_iter().flat_map(|kind| server.keys_of_kind(kind)) {
        let copied = copy(&server.journal, || ()).unwrap();
        copied.tamper(|batch| batch.delete(key.clone()));
        assert!(matches!(verify(&copied), Err(JournalError::Damaged(_))), "{key:?}");
    }
    let copied = copy(&server.journal, || ()).unwrap();
    copied.checkpoint().unwrap();
    copied.tamper(|batch| batch.delete(copied.keys_of_kind(b'l').remove(0)));
    assert!(matches!(verify(&copied), Err(JournalError::Damaged(_))));
}

#[test]
fn under_a_new_tag_old_runs_keep_their_ids_and_later_ids_and_cursors_mean_nothing() {
    let mut server = Server::new(KEEP_ALL);
    server.churn(2, 0);
    let old = server.journal.ids().clone();
    let (mut journal, state) = Journal::load(server.store.clone(), "test", KEEP_ALL, 0).unwrap();
    journal.retag(&state, 7).unwrap();
    let new = server.reload().journal.ids().clone();
    assert_eq!((new.run(2), new.parse_run(&old.run(2))), (old.run(2), Some(2)));
    assert_eq!((&*new.run(3), new.parse_run("00000007-3")), ("00000007-3", Some(3)));
    assert_eq!((new.parse_run(&old.run(3)), new.parse_run("00000007-2")), (None, None));
    assert_eq!(new.parse_cursor(&old.cursor(1)), None);
}
