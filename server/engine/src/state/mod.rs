//! The durable state, and how each event changes it.

mod jobs;
pub(crate) mod memory;
mod runs;
mod snapshot;
mod table;

use std::collections::{BTreeMap, VecDeque};

pub use snapshot::{Record, Snapshot};
pub(crate) use table::Table;

use crate::{
    BlobId, Event, JobId, Micros, Name, RequestId, RunId, Shared, WorkerId, api,
    event::Change,
    record::{Blobs, Counters, Input, Job, Log, Queue, Request, Run, Worker},
};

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
    /// With their notes. The empty name is the whole namespace.
    pub(crate) paused_groups: BTreeMap<Name, Name>,
    pub(crate) calendars: BTreeMap<Name, Shared<api::Calendar>>,
    pub(crate) queues: BTreeMap<Name, LimitedQueue>,
    /// In the order of their arrival.
    requests: Table<Request>,
    request_numbers: BTreeMap<RequestId, u64>,
    /// The inputs that a checkpoint's attempts have brought so far, while it is being read.
    pub(crate) earlier_inputs: Vec<Shared<Input>>,
    bytes: usize,
    /// The payloads of unfinished runs that are on disk only.
    pub(crate) stored_payload_bytes: u64,
}

#[derive(Clone, Debug, Default)]
pub(crate) struct LimitedQueue {
    pub queue: Queue,
    /// Under a rate limit, the latest starts, as many as it allows; oldest first.
    pub starts: VecDeque<Micros>,
}

impl State {
    /// Makes the change that `event` records. It decides nothing, so a release with new rules
    /// still replays an old log to the same state.
    pub fn apply(&mut self, event: &Event) -> Result<(), Inconsistent> {
        match event.change.as_ref().ok_or(Inconsistent("an event is of no known kind"))? {
            Change::JobDeclared(declared) => self.declare_job(declared.clone()),
            Change::JobDeleted(job) => self.delete_job(job.id)?,
            Change::JobPauseSet(set) => self.job_mut(set.job.id)?.pause.clone_from(&set.pause),
            Change::GroupPauseSet(set) => self.set_group_pause(&set.group, set.pause.clone()),
            Change::TriggerMoved(moved) => {
                let trigger = self.trigger_mut(moved.job, moved.index)?;
                (trigger.last, trigger.next) = (moved.last, moved.next);
                (trigger.slots_left, trigger.is_delayed) = (moved.slots_left, false);
            }
            Change::TriggerChanged(changed) => {
                *self.trigger_mut(changed.job.id, changed.index)? = changed.trigger.clone();
            }
            Change::SlotsSkipped(skipped) => self.note_skip(skipped)?,
            Change::RunCreated(new) | Change::RunRetried(new) => {
                self.add_run(new.id, new.run.clone())
            }
            Change::RunSplit(split) => self.split_run(split)?,
            Change::RunMoved(moved) => self.move_run(moved)?,
            Change::RunCancelling(cancelling) => {
                self.progress_mut(cancelling.run)?.cancel = cancelling.reason
            }
            Change::LogGrew(grew) => {
                self.counters.blob = self.counters.blob.max(grew.log.blob);
                self.progress_mut(grew.run)?.log = Some(grew.log);
            }
            Change::AttemptStarted(started) => self.start_attempt(started)?,
            Change::AttemptChanged(changed) => self.change_attempt(changed)?,
            Change::AttemptEnded(ended) => self.end_attempt(ended)?,
            Change::RunFinished(finished) => self.finish_run(finished)?,
            Change::WorkerJoined(worker) | Change::WorkerDrainSet(worker) => {
                self.counters.worker = self.counters.worker.max(worker.id);
                self.counters.longest_lease = self.counters.longest_lease.max(worker.lease);
                self.workers.insert(worker.id, worker.clone());
            }
            Change::WorkerLeft(left) => {
                self.workers.remove(&left.worker.id);
            }
            Change::QueueChanged(changed) => self.change_queue(&changed.queue),
            Change::CalendarSet(calendar) => self.set_calendar(calendar.clone()),
            Change::CalendarDeleted(name) => self.delete_calendar(name),
            Change::RequestRemembered(request) => self.add_request(request.clone()),
            Change::RequestsForgotten(count) => {
                (0..*count).try_for_each(|_| self.forget_oldest_request())?
            }
            Change::ClockStepped(step @ ..0) => self.shift_delays(*step)?,
            Change::Restored(restored) => {
                (self.counters.fence, self.counters.restore_wait) = (restored.fence, restored.wait)
            }
            Change::RestoreWaitEnded(()) => self.counters.restore_wait = 0,
            Change::ChildSkipped(_) | Change::ClockStepped(_) => {}
        }
        Ok(())
    }

    /// The highest blob id given out so far.
    pub fn last_blob_id(&self) -> BlobId {
        self.counters.blob
    }

    /// How many jobs there are, and how many unfinished runs.
    pub fn counts(&self) -> (u64, u64) {
        (self.jobs.iter().count() as u64, self.runs.iter().count() as u64)
    }

    /// The highest run id given out so far.
    pub fn last_run_id(&self) -> RunId {
        self.counters.run
    }

    /// The highest fence given out so far.
    pub fn last_fence(&self) -> u64 {
        self.counters.fence
    }

    /// What is stored for each unfinished run outside the event log.
    pub fn blobs(&self) -> impl Iterator<Item = Blobs> {
        self.runs.iter().map(|(_, run)| run.blobs())
    }

    /// The logs of unfinished runs.
    pub fn open_logs(&self) -> impl Iterator<Item = Log> {
        self.runs.iter().filter_map(|(_, run)| run.progress.as_ref()?.log)
    }

    /// How many runs each job has finished, in the order of the jobs' ids.
    pub fn finished_counts(&self) -> Vec<(JobId, u64)> {
        jobs::finished_counts(&self.jobs)
    }

    /// An estimate of the memory that the state and its indexes take.
    pub fn bytes(&self) -> usize {
        self.bytes
    }

    pub(crate) fn request(&self, id: RequestId) -> Option<&Request> {
        self.requests.get(*self.request_numbers.get(&id)?)
    }

    /// The remembered requests, oldest first.
    pub(crate) fn requests(&self) -> impl Iterator<Item = &Request> {
        self.requests.iter().map(|(_, request)| request)
    }

    fn forget_oldest_request(&mut self) -> Result<(), Inconsistent> {
        let oldest = self.requests.iter().next().map(|(number, _)| number);
        let request = oldest.and_then(|number| self.requests.remove(number));
        let request =
            request.ok_or(Inconsistent("an event forgets a request that is not there"))?;
        self.request_numbers.remove(&request.id);
        self.bytes -= memory::request(&request);
        Ok(())
    }

    fn add_request(&mut self, request: Request) {
        let number = self.requests.iter().next_back().map_or(0, |(last, _)| last + 1);
        self.bytes += memory::request(&request);
        self.request_numbers.insert(request.id, number);
        self.requests.insert(number, request);
    }

    fn set_group_pause(&mut self, group: &Name, pause: Option<Name>) {
        self.bytes += pause.as_ref().map_or(0, |note| memory::pause(group, note));
        let old = match pause {
            Some(note) => self.paused_groups.insert(group.clone(), note),
            None => self.paused_groups.remove(group),
        };
        self.bytes -= old.map_or(0, |note| memory::pause(group, &note));
    }

    fn change_queue(&mut self, queue: &Queue) {
        let old = self.queues.remove(&queue.name);
        self.bytes -= old.as_ref().map_or(0, memory::queue);
        if !queue.is_plain() {
            self.add_queue(LimitedQueue { queue: queue.clone(), ..old.unwrap_or_default() });
        }
    }

    fn add_queue(&mut self, mut limited: LimitedQueue) {
        limited.forget_old_starts();
        limited.starts.shrink_to_fit();
        self.bytes += memory::queue(&limited);
        self.queues.insert(limited.queue.name.clone(), limited);
    }

    fn set_calendar(&mut self, calendar: Shared<api::Calendar>) {
        let name = Name::from(calendar.name.as_str());
        self.delete_calendar(&name);
        self.bytes += memory::calendar(&calendar);
        self.calendars.insert(name, calendar);
    }

    fn delete_calendar(&mut self, name: &Name) {
        self.bytes -= self.calendars.remove(name).as_ref().map_or(0, memory::calendar);
    }
}

impl LimitedQueue {
    fn forget_old_starts(&mut self) {
        let allowed = self.queue.rate.map_or(0, |rate| rate.starts as usize);
        self.starts.drain(..self.starts.len().saturating_sub(allowed));
    }
}
