//! Tests handlers and schedules on the server's own engine, with no server and no sleeping.

mod clock;
mod history;

use std::{
    fmt,
    time::{Duration, SystemTime},
};

use belfry_engine::{
    CalendarDefinition, Definition, Engine, Ids, Invalid, JobRequest, Now, PauseRequest,
    QueueDefinition, Refusal, RunTarget, Settings, State, Submission, WorkerInput, parse_timestamp,
};
use jiff::tz::TimeZoneDatabase;

use self::history::History;
use crate::{Error, Job, RunJob, RunRef, Target, Worker, proto, worker::LocalWorker};

/// A scheduler in memory, on a clock that only [`advance`](Self::advance) moves.
///
/// Its calls are like those of a [`Client`](crate::Client). Handlers run only in `advance`, and
/// take no time on its clock: it waits for each to end.
pub struct Harness {
    engine: Engine,
    zones: TimeZoneDatabase,
    /// By session id.
    workers: Vec<LocalWorker>,
    history: History,
}

impl Harness {
    /// An empty scheduler whose clock shows `start`, such as `2030-01-07T09:00:00Z`.
    pub fn new(start: &str) -> Result<Self, Error> {
        let start = start.parse().map_err(|_| {
            Error::invalid("start", format!("expected an RFC 3339 time, got {start:?}"))
        })?;
        let wall = parse_timestamp("start", Some(start)).map_err(invalid)?.unwrap_or_default();
        let zones = TimeZoneDatabase::bundled();
        let settings = Settings { ids: Ids::new(0), memory_budget_bytes: u64::MAX };
        let engine = Engine::new(State::default(), settings, &zones, Now { wall, steady: 0 });
        let (workers, history) = Default::default();
        Ok(Self { engine, zones, workers, history })
    }

    /// What its clock shows. Give this to [`NewRun::at`](crate::NewRun::at), since `delay` goes by
    /// the real clock.
    pub fn now(&self) -> SystemTime {
        let wall = self.engine.now().wall;
        let (epoch, distance) =
            (SystemTime::UNIX_EPOCH, Duration::from_micros(wall.unsigned_abs()));
        if wall < 0 { epoch - distance } else { epoch + distance }
    }

    /// Connects a worker, with its handlers, middleware, slots, queues and labels. Its client is
    /// never used.
    pub fn add_worker(&mut self, worker: Worker) -> Result<(), Error> {
        let mut worker = LocalWorker::new(worker)?;
        let hello = WorkerInput::new(worker.poll_request().unwrap_or_default(), true);
        self.engine.worker_message(self.workers.len() as _, hello.map_err(invalid)?);
        self.workers.push(worker);
        self.exchange();
        Ok(())
    }

    /// Creates a job or replaces its definition.
    pub fn schedule(&mut self, job: impl Into<Job>) -> Result<(), Error> {
        let request = proto::ScheduleJobRequest::from(job.into());
        let job = request.job.unwrap_or_default();
        let job =
            Definition::new(job, &self.zones).map_err(|fault| invalid(fault.within("job")))?;
        self.call(|engine| engine.schedule_job(job, request.expected_revision, None))?;
        Ok(())
    }

    /// Creates or replaces a calendar.
    pub fn set_calendar(&mut self, calendar: impl Into<proto::Calendar>) -> Result<(), Error> {
        let calendar = CalendarDefinition::new(calendar.into(), &self.zones).map_err(invalid)?;
        self.call(|engine| engine.set_calendar(calendar, None)).map(drop)
    }

    /// Replaces a queue's limits.
    pub fn set_queue(&mut self, queue: impl Into<proto::Queue>) -> Result<(), Error> {
        let queue = QueueDefinition::new(queue.into()).map_err(invalid)?;
        self.call(|engine| engine.set_queue(queue, None)).map(drop)
    }

    /// Pauses a trigger, a job, a group, a queue or the namespace.
    pub fn pause(&mut self, target: Target) -> Result<(), Error> {
        let request = target.into_pause(String::new())?;
        self.call(|engine| engine.set_paused(PauseRequest::pause(request)?))
    }

    /// Undoes [`pause`](Self::pause).
    pub fn resume(&mut self, target: Target) -> Result<(), Error> {
        let request = target.into_resume(String::new())?;
        self.call(|engine| engine.set_paused(PauseRequest::resume(&request)?))
    }

    /// Makes a run of a job, and returns its id.
    pub fn run_job(&mut self, job: impl Into<RunJob>) -> Result<String, Error> {
        let request = JobRequest::new(job.into().into()).map_err(invalid)?;
        let id = self.call(|engine| engine.run_job(request, None))?;
        Ok(self.engine.ids().run(id))
    }

    /// Submits a run, and returns its id.
    pub fn enqueue(&mut self, run: impl Into<proto::NewRun>) -> Result<String, Error> {
        let run = run.into();
        let holder = self.find(RunRef::unique_key(&run.unique_key)).ok();
        let request = proto::EnqueueRequest { runs: vec![run], ..Default::default() };
        self.call(|engine| engine.enqueue(Submission::new(request, None)?))?;
        let id = holder.or(self.history.ids().last()).unwrap_or_default();
        Ok(self.engine.ids().run(id))
    }

    /// Cancels a run.
    pub fn cancel_run(&mut self, run: impl Into<RunRef>) -> Result<(), Error> {
        let run = RunTarget::Id(self.find(run.into())?);
        self.call(|engine| engine.cancel_run(&run, None)).map(drop)
    }

    /// Returns a job's definition and status, with its data.
    pub fn get_job(&self, name: &str) -> Result<proto::GetJobResponse, Error> {
        self.engine.get_job(name).map_err(refused)
    }

    fn call<T>(
        &mut self,
        call: impl FnOnce(&mut Engine) -> Result<T, Refusal>,
    ) -> Result<T, Error> {
        let answer = call(&mut self.engine).map_err(refused);
        self.exchange();
        answer
    }
}

impl fmt::Debug for Harness {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Harness").field("now", &self.now()).finish_non_exhaustive()
    }
}

fn invalid(fault: Invalid) -> Error {
    Error::invalid(&fault.field, fault.message)
}

fn refused(refusal: Refusal) -> Error {
    match refusal {
        Refusal::Invalid(fault) => invalid(fault),
        Refusal::NotFound(message) => Error::NotFound(message),
        Refusal::Full(message) => Error::Full(message),
        Refusal::WrongState(message) => Error::FailedPrecondition(message),
        Refusal::Conflict(message) => Error::Conflict(message),
    }
}
