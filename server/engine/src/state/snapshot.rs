//! The state as a list of records, for checkpoints.

use std::collections::{BTreeMap, HashMap};

use prost::{Message, Oneof};

use super::{Inconsistent, LimitedQueue, State, Table, jobs};
use crate::{
    JobId, Micros, RunId, Shared, api,
    event::GroupPauseSet,
    record::{Counters, Job, Queue, Request, Run, Running, Worker},
};

const NO_INPUT: Inconsistent = Inconsistent("an attempt names an input that is not there");

/// The state at one moment. Taking it is cheap, and the engine may go on while it is read.
pub struct Snapshot {
    /// The kinds of which there are few.
    small: Vec<Kind>,
    jobs: Table<Job>,
    runs: Table<Run>,
    requests: Table<Request>,
}

/// One entry of a checkpoint. This is the stored format.
#[derive(Clone, PartialEq, Message)]
pub struct Record {
    #[prost(oneof = "Kind", tags = "1, 2, 3, 4, 5, 6, 7, 8")]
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
    PausedGroup(GroupPauseSet),
    #[prost(message, tag = 7)]
    Calendar(Shared<api::Calendar>),
    #[prost(message, tag = 8)]
    Queue(SavedQueue),
}

#[derive(Clone, PartialEq, Message)]
struct SavedRun {
    #[prost(uint64, tag = 1)]
    id: RunId,
    #[prost(message, required, tag = 2)]
    run: Run,
    /// The shards whose attempts still have their job's input, which is not stored a second time.
    #[prost(uint32, repeated, tag = 3)]
    with_job_input: Vec<u32>,
    /// Likewise, the shards that share the input of an earlier attempt in the checkpoint, each with
    /// the place of that among those that are stored with their attempts.
    #[prost(btree_map = "uint32, uint32", tag = 4)]
    with_earlier_input: BTreeMap<u32, u32>,
}

#[derive(Clone, PartialEq, Message)]
struct SavedQueue {
    #[prost(message, required, tag = 1)]
    queue: Queue,
    #[prost(sfixed64, repeated, tag = 2)]
    starts: Vec<Micros>,
}

impl Snapshot {
    /// The records from which [`State::restore`] rebuilds the state, in that order.
    pub fn records(&self) -> impl Iterator<Item = Record> {
        let mut inputs = HashMap::new();
        let save = move |(id, run): (RunId, &Run)| self.save_run(id, run.clone(), &mut inputs);
        (self.small.iter().cloned())
            .chain(self.jobs.iter().map(|(_, job)| Kind::Job(job.clone())))
            .chain(self.runs.iter().map(save).map(Kind::Run))
            .chain(self.requests.iter().map(|(_, request)| Kind::Request(request.clone())))
            .map(|kind| Record { kind: Some(kind) })
    }

    /// As [`State::finished_counts`].
    pub fn finished_counts(&self) -> Vec<(JobId, u64)> {
        jobs::finished_counts(&self.jobs)
    }

    /// `stored` has the address and the place of each input that has been stored with an attempt.
    fn save_run(&self, id: RunId, mut run: Run, stored: &mut HashMap<usize, u32>) -> SavedRun {
        let job_input = self.jobs.get(run.origin.job_id).and_then(|job| job.input.as_ref());
        let (mut with_job_input, mut with_earlier_input) = (Vec::new(), BTreeMap::new());
        for Running { attempt, input: own, .. } in running_mut(&mut run) {
            let Some(input) = own.take() else { continue };
            if job_input.is_some_and(|job| job.is_same(&input)) {
                with_job_input.push(attempt.shard);
            } else if let Some(&place) = stored.get(&input.address()) {
                with_earlier_input.insert(attempt.shard, place);
            } else {
                stored.insert(input.address(), stored.len() as u32);
                *own = Some(input);
            }
        }
        SavedRun { id, run, with_job_input, with_earlier_input }
    }
}

fn running_mut(run: &mut Run) -> impl Iterator<Item = &mut Running> {
    let shards = run.progress.iter_mut().flat_map(|progress| &mut progress.shards);
    shards.filter_map(|shard| shard.running.as_mut())
}

impl State {
    /// The state as it is now.
    pub fn snapshot(&self) -> Snapshot {
        let groups = self.paused_groups.iter().map(|(group, note)| {
            Kind::PausedGroup(GroupPauseSet { group: group.clone(), pause: Some(note.clone()) })
        });
        let queues = self.queues.values().cloned().map(|LimitedQueue { queue, starts }| {
            Kind::Queue(SavedQueue { queue, starts: starts.into() })
        });
        let small = std::iter::once(Kind::Counters(self.counters))
            .chain(groups)
            .chain(queues)
            .chain(self.calendars.values().cloned().map(Kind::Calendar))
            .chain(self.workers.values().cloned().map(Kind::Worker));
        let (jobs, runs, requests) = (self.jobs.clone(), self.runs.clone(), self.requests.clone());
        Snapshot { small: small.collect(), jobs, runs, requests }
    }

    /// Adds the next record of a checkpoint.
    pub fn restore(&mut self, record: Record) -> Result<(), Inconsistent> {
        match record.kind.ok_or(Inconsistent("a record is of no known kind"))? {
            Kind::Counters(counters) => self.counters = counters,
            Kind::Job(job) => self.add_job(job),
            Kind::Run(SavedRun { id, mut run, with_job_input, with_earlier_input }) => {
                let job = run.origin.job_id;
                for running in running_mut(&mut run) {
                    if with_job_input.binary_search(&running.attempt.shard).is_ok() {
                        running.input = self.job_mut(job)?.input.clone();
                    } else if let Some(&place) = with_earlier_input.get(&running.attempt.shard) {
                        let input = self.earlier_inputs.get(place as usize).ok_or(NO_INPUT)?;
                        running.input = Some(input.clone());
                    } else {
                        self.earlier_inputs.extend(running.input.clone());
                    }
                }
                self.add_run(id, run);
            }
            Kind::Request(request) => self.add_request(request),
            Kind::Worker(worker) => {
                self.workers.insert(worker.id, worker);
            }
            Kind::PausedGroup(set) => self.set_group_pause(&set.group, set.pause),
            Kind::Calendar(calendar) => self.set_calendar(calendar),
            Kind::Queue(SavedQueue { queue, starts }) => {
                self.add_queue(LimitedQueue { queue, starts: starts.into() });
            }
        }
        Ok(())
    }
}
