//! The durable state, and how each event changes it.

mod snapshot;
mod table;

use std::collections::{BTreeMap, BTreeSet};

use belfry_proto::limits;
use prost::Message;
pub use snapshot::{Record, Snapshot};
pub(crate) use table::Table;

use crate::{
    Event, JobId, Name, RequestId, RunId, Shared, WorkerId,
    api::{self, run::State as RunState},
    event::{AttemptLost, AttemptStarted, Change, JobDeclared, RunFinished},
    record::{Counters, Input, Job, LastRun, Progress, Request, Run, Running, Trigger, Worker},
};

// What each record is reckoned to take in memory, with its indexes and before its own text.
const JOB_BYTES: usize = 500;
const TRIGGER_BYTES: usize = 250;
const RUN_BYTES: usize = 160;
const REQUEST_BYTES: usize = 100;

/// An event or a record that does not fit the state that it was given to.
#[derive(Debug, thiserror::Error)]
#[error("{0}")]
pub struct Inconsistent(pub(crate) &'static str);

/// All that must survive a restart. Timers, turns and ready queues are rebuilt from it.
#[derive(Debug, Default)]
pub struct State {
    pub(crate) counters: Counters,
    pub(crate) jobs: Table<Job>,
    pub(crate) runs: Table<Run>,
    pub(crate) workers: BTreeMap<WorkerId, Worker>,
    pub(crate) paused_groups: BTreeSet<Name>,
    /// In the order of their arrival.
    requests: Table<Request>,
    request_numbers: BTreeMap<RequestId, u64>,
    bytes: usize,
}

impl State {
    /// Makes the change that `event` records. It decides nothing, so a release with new rules
    /// still replays an old log to the same state.
    pub fn apply(&mut self, event: &Event) -> Result<(), Inconsistent> {
        match event.change.as_ref().ok_or(Inconsistent("an event is of no known kind"))? {
            Change::JobDeclared(declared) => self.declare_job(declared.clone()),
            Change::JobDeleted(job) => {
                let job = self.jobs.remove(job.id).ok_or(NO_JOB)?;
                self.bytes -= job_bytes(&job);
            }
            Change::JobPauseSet(set) => self.job_mut(set.job.id)?.paused = set.paused,
            Change::GroupPauseSet(set) => {
                if set.paused {
                    self.paused_groups.insert(set.group.clone());
                } else {
                    self.paused_groups.remove(&set.group);
                }
            }
            Change::TriggerMoved(moved) => {
                let trigger = self.trigger_mut(moved.job, moved.index)?;
                (trigger.last, trigger.next) = (moved.last, moved.next);
            }
            Change::TriggerChanged(changed) => {
                *self.trigger_mut(changed.job.id, changed.index)? = changed.trigger.clone();
            }
            Change::SlotsSkipped(_) => {}
            Change::RunCreated(created) => self.add_run(created.id, created.run.clone()),
            Change::AttemptStarted(started) => self.start_attempt(started.clone())?,
            Change::AttemptStopping(stopping) => {
                let running = self.progress_mut(stopping.of.run)?.running.as_mut();
                running.ok_or(NO_ATTEMPT)?.stop = Some(stopping.stop);
            }
            Change::AttemptLost(lost) => self.lose_attempt(lost)?,
            Change::RunFinished(finished) => self.finish_run(finished)?,
            Change::WorkerJoined(worker) => {
                self.counters.worker = worker.id;
                self.workers.insert(worker.id, worker.clone());
            }
            Change::WorkerLeft(left) => {
                self.workers.remove(&left.worker.id);
            }
            Change::RequestRemembered(request) => self.add_request(*request),
            Change::RequestsForgotten(count) => {
                (0..*count).for_each(|_| self.forget_oldest_request())
            }
        }
        Ok(())
    }

    /// The highest run id given out so far.
    pub fn last_run_id(&self) -> RunId {
        self.counters.run
    }

    /// An estimate of the memory that the state and its indexes take.
    pub(crate) fn bytes(&self) -> usize {
        self.bytes
    }

    pub(crate) fn request(&self, id: RequestId) -> Option<&Request> {
        self.requests.get(*self.request_numbers.get(&id)?)
    }

    /// The remembered requests, oldest first.
    pub(crate) fn requests(&self) -> impl Iterator<Item = &Request> {
        self.requests.iter().map(|(_, request)| request)
    }

    fn forget_oldest_request(&mut self) {
        let oldest = self.requests.iter().next().map(|(number, _)| number);
        if let Some(request) = oldest.and_then(|number| self.requests.remove(number)) {
            self.request_numbers.remove(&request.id);
            self.bytes -= REQUEST_BYTES;
        }
    }

    fn add_request(&mut self, request: Request) {
        let number = self.requests.iter().next_back().map_or(0, |(last, _)| last + 1);
        self.request_numbers.insert(request.id, number);
        self.requests.insert(number, request);
        self.bytes += REQUEST_BYTES;
    }

    fn add_job(&mut self, job: Job) {
        self.counters.job = self.counters.job.max(job.id);
        self.bytes += job_bytes(&job);
        self.jobs.insert(job.id, job);
    }

    fn declare_job(&mut self, declared: JobDeclared) {
        let JobDeclared { job: reference, definition, payload, triggers } = declared;
        let old = self.jobs.remove(reference.id);
        self.bytes -= old.as_ref().map_or(0, job_bytes);
        let old = old.unwrap_or_default();
        let input = input(payload, old.data().cloned());
        let (id, name, revision) = (reference.id, reference.name, old.revision + 1);
        self.add_job(Job { id, name, definition, revision, input, triggers, ..old });
    }

    fn add_run(&mut self, id: RunId, mut run: Run) {
        // Decoding gives each run a copy of the origin that its batch shared.
        if let Some(previous) = self.runs.get(id.wrapping_sub(1))
            && !previous.origin.is_same(&run.origin)
            && previous.origin == run.origin
        {
            run.origin = previous.origin.clone();
        }
        self.counters.run = self.counters.run.max(id);
        self.bytes += run_bytes(&run);
        self.runs.insert(id, run);
    }

    fn start_attempt(&mut self, started: AttemptStarted) -> Result<(), Inconsistent> {
        let AttemptStarted { of, terms } = started;
        let input = self.jobs.get(of.origin.job_id).and_then(|job| job.input.clone());
        let run = self.runs.get_mut(of.run).ok_or(NO_RUN)?;
        self.counters.fence = of.attempt.fence;
        run.origin = of.origin;
        run.progress.get_or_insert_default().running =
            Some(Running { attempt: of.attempt, terms, input, stop: None });
        Ok(())
    }

    fn lose_attempt(&mut self, lost: &AttemptLost) -> Result<(), Inconsistent> {
        let progress = self.progress_mut(lost.of.run)?;
        progress.running = None;
        progress.losses += u32::from(lost.counted);
        // One place stays free for the attempt that follows.
        if progress.past.len() + 1 >= limits::MAX_KEPT_ATTEMPTS {
            progress.past.remove(0);
        }
        progress.past.push(lost.of.attempt.clone());
        Ok(())
    }

    fn finish_run(&mut self, finished: &RunFinished) -> Result<(), Inconsistent> {
        let RunFinished { run, data } = finished;
        self.bytes -= run_bytes(&self.runs.remove(run.id).ok_or(NO_RUN)?);
        // A deleted job's id is never used again, so its results cannot touch its successor.
        let Some(job) = self.jobs.get_mut(run.origin.job_id) else { return Ok(()) };
        match run.state() {
            RunState::Skipped => return Ok(()),
            RunState::Succeeded => job.consecutive_failures = 0,
            RunState::Failed => {
                job.consecutive_failures = job.consecutive_failures.saturating_add(1);
            }
            _ => {}
        }
        job.last_run = Some(LastRun { id: run.id, state: run.state, ended: run.ended });
        if let Some(data) = data {
            self.bytes -= job_bytes(job);
            job.input = input(job.payload().cloned(), data.content.is_some().then(|| data.clone()));
            self.bytes += job_bytes(job);
        }
        Ok(())
    }

    fn job_mut(&mut self, id: JobId) -> Result<&mut Job, Inconsistent> {
        self.jobs.get_mut(id).ok_or(NO_JOB)
    }

    fn trigger_mut(&mut self, job: JobId, index: u32) -> Result<&mut Trigger, Inconsistent> {
        let trigger = self.job_mut(job)?.triggers.get_mut(index as usize);
        trigger.ok_or(Inconsistent("an event names a trigger that does not exist"))
    }

    fn progress_mut(&mut self, run: RunId) -> Result<&mut Progress, Inconsistent> {
        self.runs.get_mut(run).ok_or(NO_RUN)?.progress.as_deref_mut().ok_or(NO_ATTEMPT)
    }
}

const NO_JOB: Inconsistent = Inconsistent("an event names a job that does not exist");
const NO_RUN: Inconsistent = Inconsistent("an event names a run that does not exist");
const NO_ATTEMPT: Inconsistent = Inconsistent("an event names an attempt that is not running");

fn input(
    payload: Option<Shared<api::Payload>>,
    data: Option<Shared<api::Payload>>,
) -> Option<Shared<Input>> {
    (payload.is_some() || data.is_some()).then(|| Shared::new(Input { payload, data }))
}

fn job_bytes(job: &Job) -> usize {
    let input = job.input.as_ref().map_or(0, Message::encoded_len);
    JOB_BYTES + job.triggers.len() * TRIGGER_BYTES + job.definition.len() + input
}

fn run_bytes(run: &Run) -> usize {
    RUN_BYTES + run.payload.as_ref().map_or(0, Message::encoded_len)
}
