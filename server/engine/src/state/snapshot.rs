//! The state as a list of records, for checkpoints.

use prost::{Message, Oneof};

use super::{Inconsistent, State, Table};
use crate::{
    Name, RunId,
    record::{Counters, Job, Request, Run, Worker},
};

/// The state at one moment. Taking it is cheap, and the engine may go on while it is read.
pub struct Snapshot {
    counters: Counters,
    jobs: Table<Job>,
    runs: Table<Run>,
    requests: Table<Request>,
    workers: Vec<Worker>,
    paused_groups: Vec<Name>,
}

/// One entry of a checkpoint. This is the stored format.
#[derive(Clone, PartialEq, Message)]
pub struct Record {
    #[prost(oneof = "Kind", tags = "1, 2, 3, 4, 5, 6")]
    kind: Option<Kind>,
}

#[derive(Clone, PartialEq, Oneof)]
enum Kind {
    #[prost(message, tag = 1)]
    Counters(Counters),
    #[prost(message, tag = 2)]
    Job(Job),
    #[prost(message, tag = 3)]
    Run(SavedRun),
    #[prost(message, tag = 4)]
    Request(Request),
    #[prost(message, tag = 5)]
    Worker(Worker),
    #[prost(message, tag = 6)]
    PausedGroup(Name),
}

#[derive(Clone, PartialEq, Message)]
struct SavedRun {
    #[prost(uint64, tag = 1)]
    id: RunId,
    #[prost(message, required, tag = 2)]
    run: Run,
    /// The running attempt's input is still its job's, and is not stored a second time.
    #[prost(bool, tag = 3)]
    has_job_input: bool,
}

impl Snapshot {
    /// The records from which [`State::restore`] rebuilds the state, in that order.
    pub fn records(&self) -> impl Iterator<Item = Record> {
        std::iter::once(Kind::Counters(self.counters))
            .chain(self.paused_groups.iter().cloned().map(Kind::PausedGroup))
            .chain(self.workers.iter().cloned().map(Kind::Worker))
            .chain(self.jobs.iter().map(|(_, job)| Kind::Job(job.clone())))
            .chain(self.runs.iter().map(|(id, run)| Kind::Run(self.save_run(id, run.clone()))))
            .chain(self.requests.iter().map(|(_, request)| Kind::Request(*request)))
            .map(|kind| Record { kind: Some(kind) })
    }

    fn save_run(&self, id: RunId, mut run: Run) -> SavedRun {
        let job_input = self.jobs.get(run.origin.job_id).and_then(|job| job.input.as_ref());
        let running = run.progress.as_mut().and_then(|progress| progress.running.as_mut());
        let shared = running.and_then(|running| {
            running.input.take_if(|input| job_input.is_some_and(|job| job.is_same(input)))
        });
        SavedRun { id, run, has_job_input: shared.is_some() }
    }
}

impl State {
    /// The state as it is now.
    pub fn snapshot(&self) -> Snapshot {
        Snapshot {
            counters: self.counters,
            jobs: self.jobs.clone(),
            runs: self.runs.clone(),
            requests: self.requests.clone(),
            workers: self.workers.values().cloned().collect(),
            paused_groups: self.paused_groups.iter().cloned().collect(),
        }
    }

    /// Adds the next record of a checkpoint.
    pub fn restore(&mut self, record: Record) -> Result<(), Inconsistent> {
        match record.kind.ok_or(Inconsistent("a record is of no known kind"))? {
            Kind::Counters(counters) => self.counters = counters,
            Kind::Job(job) => self.add_job(job),
            Kind::Run(SavedRun { id, mut run, has_job_input }) => {
                let running = run.progress.as_mut().and_then(|progress| progress.running.as_mut());
                if let Some(running) = running.filter(|_| has_job_input) {
                    running.input = self.job_mut(run.origin.job_id)?.input.clone();
                }
                self.add_run(id, run);
            }
            Kind::Request(request) => self.add_request(request),
            Kind::Worker(worker) => {
                self.workers.insert(worker.id, worker);
            }
            Kind::PausedGroup(group) => {
                self.paused_groups.insert(group);
            }
        }
        Ok(())
    }
}
