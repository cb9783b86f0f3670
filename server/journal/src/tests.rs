//! The journal under a real engine, on a store whose commits can be made to fail.

use std::{collections::BTreeMap, sync::Arc, time::Duration};

use belfry_engine::{
    AttemptId, Definition, Engine, Event, JobRequest, Now, Record, RunId, RunQuery, RunTarget,
    Settings, Submission, WorkerInput, record::Blobs,
};
use belfry_proto::v1::{self as api, attempt_result::Outcome, run::State};
use belfry_store::{Batch, Failure, MemoryStore, Store};
use prost::Message;

use crate::{Journal, JournalError, Retention, keys, load};

const KEEP_ALL: Retention = Retention { age: Duration::from_secs(3600), bytes: u64::MAX };
const NOW: Now = Now { wall: 1_800_000_000_000_000, steady: 0 };

struct Server {
    store: Arc<MemoryStore>,
    journal: Arc<Journal>,
    engine: Engine,
    running_for: Duration,
}

impl Server {
    fn new(retention: Retention) -> Self {
        Self::load(Arc::default(), retention).unwrap()
    }

    fn load(store: Arc<MemoryStore>, retention: Retention) -> Result<Self, JournalError> {
        let (journal, state) = Journal::load(store.clone(), "test", retention, fastrand::u32(..))?;
        let settings = Settings { ids: journal.ids().clone(), memory_budget_bytes: u64::MAX };
        let engine = Engine::new(state, settings, jiff::tz::db(), NOW);
        Ok(Self { store, journal: Arc::new(journal), engine, running_for: Duration::ZERO })
    }

    fn reload(&self) -> Self {
        Self::load(self.store.clone(), self.journal.retention).unwrap()
    }

    fn enqueue(&mut self, count: usize, payload_bytes: usize) -> Vec<RunId> {
        let mut random = fastrand::Rng::with_seed(7);
        let mut run = || {
            let bytes: Vec<u8> = (0..payload_bytes).map(|_| random.u8(..)).collect();
            let payload = Some(api::Payload::binary(bytes));
            api::NewRun { handler: "work".into(), payload, ..Default::default() }
        };
        let request =
            api::EnqueueRequest { runs: (0..count).map(|_| run()).collect(), ..Default::default() };
        self.engine.enqueue(Submission::new(request, None).unwrap()).unwrap().runs().collect()
    }

    fn cancel(&mut self, id: RunId) {
        self.engine.cancel_run(&RunTarget::Id(id), None).unwrap();
    }

    fn declare(&mut self, name: &str) {
        let mut job = api::Job { name: name.into(), handler: "job".into(), ..Default::default() };
        job.set_overlap(api::overlap::Policy::Allow);
        self.engine
            .schedule_job(Definition::new(job, jiff::tz::db()).unwrap(), None, None)
            .unwrap();
    }

    /// Connects a worker for the jobs' handler.
    fn connect(&mut self) {
        let hello = api::Hello { handlers: vec!["job".into()], slots: 1000, ..Default::default() };
        let pong = Some(api::Pong { id: "1".into() });
        let first = api::WorkRequest { hello: Some(hello), pong, ..Default::default() };
        self.engine.worker_message(1, WorkerInput::new(first, true).unwrap());
    }

    /// Ends a running run's attempt, with a line in its log if there is one.
    fn report(&mut self, run: RunId, outcome: Outcome, line: Option<&str>) {
        let serial = self.engine.get_run(run).unwrap().run.attempts.len() as u32;
        let attempt = self.journal.ids().attempt(AttemptId { run, serial, worker: 1 });
        let lines =
            line.into_iter().map(|text| api::NewLogLine { text: text.into(), source: 0 }).collect();
        let updates = vec![api::AttemptUpdate { attempt: attempt.clone(), lines, progress: None }];
        let results =
            vec![api::AttemptResult { attempt, outcome: outcome.into(), ..Default::default() }];
        let message = api::WorkRequest { updates, results, ..Default::default() };
        self.engine.worker_message(1, WorkerInput::new(message, false).unwrap());
    }

    fn request(&mut self, job: &str, payload: Option<api::Payload>) -> RunId {
        let request = api::RunJobRequest { name: job.into(), payload, ..Default::default() };
        self.engine.run_job(JobRequest::new(request).unwrap(), None).unwrap()
    }

    /// Runs a job with a stored payload and a log, and commits.
    fn run(&mut self, job: &str, outcome: Outcome, payload_bytes: usize) -> RunId {
        let id = self.request(job, Some(api::Payload::text("p".repeat(payload_bytes))));
        self.report(id, outcome, Some(job));
        self.commit().unwrap();
        id
    }

    fn retry(&mut self, id: RunId) {
        let run = self.journal.finished_run(id).unwrap().unwrap();
        let payload = run.blobs().payload.map(|blob| self.journal.payload(blob).unwrap());
        self.engine.retry_run(run, payload, None).unwrap();
        self.engine.tick();
    }

    fn listed(&self, job: &str, state: Option<State>) -> Vec<RunId> {
        let query = RunQuery { job: Some(job.into()), state, ..Default::default() };
        self.journal.finished_runs(&query, RunId::MAX, 1000).unwrap().runs.into_keys().collect()
    }

    fn payload_bytes(&self, blobs: Blobs) -> usize {
        self.journal.payload(blobs.payload.unwrap()).unwrap().as_bytes().len()
    }

    /// Makes and finishes runs, and commits.
    fn churn(&mut self, count: usize, payload_bytes: usize) -> Vec<RunId> {
        let ids = self.enqueue(count, payload_bytes);
        ids.iter().for_each(|&id| self.cancel(id));
        self.commit().unwrap();
        ids
    }

    fn commit(&mut self) -> Result<Vec<Event>, JournalError> {
        let output = self.engine.take_output();
        self.journal.append(&output.events, output.chunks, self.running_for)?;
        Ok(output.events)
    }

    fn checkpoint(&self) -> Result<(), JournalError> {
        self.journal.write_checkpoint(self.journal.head(), &self.engine.snapshot())
    }

    /// Does what the driver's threads would, until nothing is left to do.
    fn keep_house(&mut self) -> Result<(), JournalError> {
        self.commit()?;
        self.commit()?;
        loop {
            while self.journal.trim(self.running_for)? {}
            if !self.journal.wants_checkpoint(self.running_for) {
                return Ok(());
            }
            self.checkpoint()?;
        }
    }

    fn state(&self) -> Vec<Record> {
        self.engine.snapshot().records().collect()
    }

    fn events_from(&self, mut position: u64) -> Vec<Event> {
        let mut events = Vec::new();
        while position < self.journal.head() {
            let more = self.journal.read(position).unwrap();
            position += more.len() as u64;
            events.extend(more);
        }
        events
    }

    fn stored(&self) -> Vec<(Vec<u8>, Vec<u8>)> {
        self.store.scan("test", &[][..]..&[255][..], usize::MAX).unwrap()
    }

    fn keys_of_kind(&self, kind: u8) -> Vec<Vec<u8>> {
        self.stored().into_iter().map(|(key, _)| key).filter(|key| key[0] == kind).collect()
    }

    fn tamper(&self, change: impl FnOnce(&mut Batch)) {
        let mut batch = Batch::default();
        change(&mut batch);
        self.journal.space.commit(batch).unwrap();
    }
}

#[test]
fn a_reload_has_the_same_state_events_and_ids_with_or_without_a_checkpoint() {
    let mut server = Server::new(KEEP_ALL);
    let mut written = Vec::new();
    for round in 0..6 {
        let ids = server.enqueue(1500, round * 100);
        ids.iter().step_by(2).for_each(|&id| server.cancel(id));
        written.extend(server.commit().unwrap());
        if round % 3 == 1 {
            server.checkpoint().unwrap();
        }
        let reloaded = server.reload();
        assert!(reloaded.state() == server.state());
        assert_eq!(reloaded.journal.ids().run(1), server.journal.ids().run(1));
        server = reloaded;
    }
    for position in [0, 1, 4095, 4096, written.len() - 1, written.len()] {
        assert!(server.events_from(position as u64) == written[position..]);
    }
}

#[test]
fn a_checkpoint_in_the_middle_of_a_commit_replays_only_what_follows_it() {
    let mut server = Server::new(KEEP_ALL);
    let ids = server.enqueue(3, 0);
    server.cancel(ids[0]);
    let (position, snapshot) = (server.engine.pending_events() as u64, server.engine.snapshot());
    server.cancel(ids[1]);
    server.commit().unwrap();
    server.journal.write_checkpoint(position, &snapshot).unwrap();
    assert!(server.reload().state() == server.state());
}

#[test]
fn a_checkpoint_that_is_stopped_counts_for_nothing_and_can_be_discarded() {
    let mut server = Server::new(KEEP_ALL);
    server.churn(1, 0);
    server.checkpoint().unwrap();
    server.enqueue(1500, 200);
    server.commit().unwrap();
    let (before, journal) = (server.stored(), &server.journal);
    let snapshot = server.engine.snapshot();
    assert!(
        !journal.write_checkpoint_while(journal.head(), &snapshot, |bytes| bytes == 0).unwrap()
    );
    assert_eq!(server.stored().len(), before.len() + 1);
    journal.discard_other_checkpoints().unwrap();
    assert!(server.stored() == before);
    assert!(server.reload().state() == server.state());
}

#[test]
fn a_commit_of_many_batches_lands_whole_or_leaves_nothing() {
    let mut outcomes = Vec::new();
    for nth in 1.. {
        for failure in [Failure::BeforeLanding, Failure::AfterLanding] {
            let mut server = Server::new(KEEP_ALL);
            server.churn(1, 0);
            let (before, keys_before) = (server.state(), server.stored().len());
            server.enqueue(1500, 300);
            server.enqueue(5000, 250);
            server.store.fail_commit(nth, failure);
            if server.commit().is_ok() {
                assert!(
                    outcomes.len() >= 6 && outcomes.contains(&true) && outcomes.contains(&false)
                );
                return;
            }
            let reloaded = server.reload();
            let has_landed = reloaded.state() != before;
            if has_landed {
                assert!(reloaded.state() == server.state());
                assert_eq!(reloaded.keys_of_kind(b'p').len(), 1500);
            } else {
                assert_eq!(reloaded.stored().len(), keys_before);
            }
            outcomes.push(has_landed);
        }
    }
}

#[test]
fn a_crash_at_any_step_of_housekeeping_loses_nothing_and_leaves_no_rubbish() {
    let retention = Retention { age: Duration::from_secs(10), ..KEEP_ALL };
    for nth in 1.. {
        let mut server = Server::new(retention);
        server.enqueue(1000, 100);
        server.churn(20, 300);
        server.declare("kept");
        server.connect();
        let kept = server.run("kept", Outcome::Succeeded, 300);
        server.checkpoint().unwrap();
        for _ in 0..3 {
            server.running_for += Duration::from_secs(2);
            server.churn(20, 300);
        }
        server.running_for = Duration::from_secs(100);
        server.store.fail_commit(
            nth,
            if nth % 2 == 0 { Failure::AfterLanding } else { Failure::BeforeLanding },
        );
        if server.keep_house().is_ok() {
            assert!(nth > 8, "housekeeping took only {nth} commits");
            return;
        }

        let mut reloaded = server.reload();
        assert!(reloaded.state() == server.state());
        reloaded.events_from(reloaded.journal.start());
        reloaded.running_for = Duration::from_secs(100);
        reloaded.keep_house().unwrap();
        let keys = b"lsphi".map(|kind| reloaded.keys_of_kind(kind).len());
        assert_eq!(keys, [0, 0, 2, 1, 1], "after commit {nth} failed");
        assert_eq!(
            reloaded.payload_bytes(reloaded.journal.finished_run(kept).unwrap().unwrap().blobs()),
            300
        );
    }
}

#[test]
fn the_store_levels_off_at_its_budget_and_keeps_what_is_live() {
    const BUDGET: u64 = 200_000;
    let mut server = Server::new(Retention { bytes: BUDGET, ..KEEP_ALL });
    let waiting = server.enqueue(1, 5000)[0];
    let first = server.churn(1, 5000)[0];
    let mut last = first;
    for _ in 0..60 {
        last = *server.churn(50, 400).last().unwrap();
        server.keep_house().unwrap();
        let bytes: usize = server.stored().iter().map(|(key, value)| key.len() + value.len()).sum();
        assert!((bytes as u64) < BUDGET + BUDGET / 4, "{bytes} bytes are stored");
    }

    let server = server.reload();
    assert!(matches!(server.journal.read(0), Err(JournalError::Trimmed)));
    assert!(server.journal.finished_run(first).unwrap().is_none());
    assert_eq!(
        server.payload_bytes(server.journal.finished_run(last).unwrap().unwrap().blobs()),
        400
    );
    assert_eq!(server.payload_bytes(server.engine.get_run(waiting).unwrap().blobs), 5000);
}

#[test]
fn neither_a_busy_job_nor_a_flood_of_failures_pushes_out_a_quiet_jobs_last_runs() {
    let mut server = Server::new(Retention { bytes: 100_000, ..KEEP_ALL });
    for name in ["quiet", "busy", "deleted"] {
        server.declare(name);
    }
    server.connect();
    let quiet: Vec<_> = (0..25).map(|_| server.run("quiet", Outcome::Succeeded, 300)).collect();
    server.run("deleted", Outcome::Succeeded, 300);
    server.engine.delete_job("deleted", None).unwrap();
    let mut failed = Vec::new();
    for _ in 0..150 {
        failed.push(server.run("busy", Outcome::Failed, 100_000));
        server.run("busy", Outcome::Succeeded, 300);
        server.keep_house().unwrap();
    }

    let server = server.reload();
    assert_eq!(server.listed("quiet", None), quiet[5..]);
    assert_eq!(server.listed("deleted", None), [0; 0]);
    let oldest = server.journal.finished_run(quiet[5]).unwrap().unwrap().blobs();
    assert_eq!(server.payload_bytes(oldest), 300);
    assert_eq!(server.journal.log_lines(oldest.log.unwrap(), 0).unwrap()[0].text, "quiet");

    // About 40 fit under the cap on failures, beside the 10 that are among the job's last 20.
    let kept_failures = server.listed("busy", Some(State::Failed));
    assert!(
        (45..56).contains(&kept_failures.len()) && failed.ends_with(&kept_failures),
        "{kept_failures:?}"
    );
    let runs = server.listed("quiet", None).len() + server.listed("busy", None).len();
    assert_eq!(server.keys_of_kind(b'p').len(), 2 * runs);
}

#[test]
fn a_retried_run_leaves_its_old_record_wherever_that_was() {
    for runs_between in [0, 30, 400] {
        let mut server = Server::new(Retention { bytes: 100_000, ..KEEP_ALL });
        server.declare("job");
        server.connect();
        let id = server.run("job", Outcome::Failed, 300);
        (0..runs_between).for_each(|_| drop(server.churn(1, 400)));
        server.keep_house().unwrap();
        assert_eq!(server.keys_of_kind(b'i').len(), usize::from(runs_between == 400));

        server.retry(id);
        server.commit().unwrap();
        // A resent result may still be waiting to be judged by it.
        assert_eq!(server.journal.last_finish(id).unwrap().is_some(), runs_between < 400);
        server = server.reload();
        assert_eq!(server.listed("job", None), [0; 0]);
        assert!(server.journal.finished_run(id).unwrap().is_none());

        let hello = api::Hello {
            handlers: vec!["job".into()],
            slots: 1,
            worker_id: server.engine.get_run(id).unwrap().run.attempts[1].worker_id.clone(),
            ..Default::default()
        };
        server.engine.worker_message(
            1,
            WorkerInput::new(api::WorkRequest { hello: Some(hello), ..Default::default() }, true)
                .unwrap(),
        );
        server.report(id, Outcome::Succeeded, None);
        for _ in 0..3 {
            server.commit().unwrap();
            server = server.reload();
            assert_eq!(server.listed("job", Some(State::Failed)), [0; 0]);
            assert_eq!(server.listed("job", None), [id]);
            let run = server.journal.finished_run(id).unwrap().unwrap();
            assert_eq!((run.state(), server.payload_bytes(run.blobs())), (State::Succeeded, 300));
            (0..10).for_each(|_| drop(server.churn(20, 400)));
            server.keep_house().unwrap();
        }
    }
}

#[test]
fn history_ages_while_a_server_runs_however_quiet_it_is_and_across_restarts() {
    let mut server = Server::new(Retention { age: Duration::from_secs(80), ..KEEP_ALL });
    let old = server.churn(1, 0)[0];
    server.running_for = Duration::from_secs(50);
    server.keep_house().unwrap();
    let recent = server.churn(1, 0)[0];

    let mut server = server.reload();
    server.running_for = Duration::from_secs(29);
    server.keep_house().unwrap();
    assert!(server.journal.finished_run(old).unwrap().is_some());
    server.running_for = Duration::from_secs(30);
    server.keep_house().unwrap();
    assert!(server.journal.finished_run(old).unwrap().is_none());
    assert!(server.journal.finished_run(recent).unwrap().is_some());
}

#[test]
fn pages_of_history_agree_with_a_plain_list_whatever_the_order_of_finishing() {
    let mut random = fastrand::Rng::with_seed(3);
    // A small budget makes many segments. Nothing is trimmed, since nobody asks for that.
    let mut server = Server::new(Retention { bytes: 16_000, ..KEEP_ALL });
    let jobs = ["busy", "busy", "busy", "busy", "other"];
    for name in ["busy", "other", "rare"] {
        server.declare(name);
    }
    server.connect();

    let mut runs: Vec<_> = (0..900)
        .map(|index| if index % 400 == 1 { "rare" } else { jobs[random.usize(..jobs.len())] })
        .map(|job| (server.request(job, None), job))
        .collect();
    random.shuffle(&mut runs);
    let mut expected = BTreeMap::new();
    for (id, job) in runs {
        let (state, outcome) = match random.u8(..10) {
            0 => (State::Failed, Outcome::Failed),
            _ => (State::Succeeded, Outcome::Succeeded),
        };
        server.report(id, outcome, None);
        expected.insert(id, (job, state));
        if random.u8(..8) == 0 {
            server.commit().unwrap();
        }
    }
    server.commit().unwrap();

    let server = server.reload();
    assert!(server.keys_of_kind(b's').len() > 10);
    for job in [None, Some("other"), Some("rare"), Some("unknown")] {
        for state in [None, Some(State::Failed), Some(State::Cancelled)] {
            let query = RunQuery { job: job.map(Into::into), state, ..Default::default() };
            let (mut found, mut before) = (Vec::<RunId>::new(), RunId::MAX);
            loop {
                let page = server.journal.finished_runs(&query, before, 70).unwrap();
                found.extend(page.runs.keys().rev());
                match page.runs.first_key_value() {
                    Some((&lowest, _)) if page.left_out > 0 => before = lowest,
                    _ => break,
                }
            }
            let matching = expected.iter().rev().filter(|(_, (its_job, its_state))| {
                job.is_none_or(|job| job == *its_job)
                    && state.is_none_or(|state| state == *its_state)
            });
            assert_eq!(found, matching.map(|(id, _)| *id).collect::<Vec<RunId>>(), "{query:?}");
        }
    }
    for (id, (_, state)) in expected.iter().step_by(17) {
        assert_eq!(server.journal.finished_run(*id).unwrap().unwrap().state(), *state);
    }
}

#[test]
fn a_missing_block_or_slice_is_refused_rather_than_passed_over() {
    for kind in *b"lk" {
        let mut server = Server::new(KEEP_ALL);
        server.enqueue(5, 0);
        server.commit().unwrap();
        server.checkpoint().unwrap();
        server.churn(1, 0);
        server.churn(1, 0);
        let keys = server.keys_of_kind(kind);
        server.tamper(|batch| batch.delete(keys[keys.len() / 2].clone()));
        let error = Server::load(server.store, KEEP_ALL).err().unwrap();
        assert!(matches!(error, JournalError::Damaged(_)), "{error}");
    }
}

#[test]
fn a_newer_format_is_refused_and_its_owner_is_not_disturbed() {
    let mut server = Server::new(KEEP_ALL);
    let newer = load::Meta { format: load::FORMAT + 1, store_tag: 1, restores: Vec::new() };
    server.tamper(|batch| batch.put(keys::META.to_vec(), newer.encode_to_vec()));
    let error = Server::load(server.store.clone(), KEEP_ALL).err().unwrap();
    assert!(matches!(error, JournalError::NewerFormat { .. }), "{error}");
    server.churn(1, 0);
}

#[test]
fn a_journal_that_has_been_loaded_again_can_no_longer_write() {
    let mut server = Server::new(KEEP_ALL);
    let _successor = server.reload();
    server.enqueue(1, 0);
    assert!(server.commit().is_err());
}

mod copies;
mod searches;
