//! Records and events as the API shows them.

use prost::Message;

use crate::{
    Event, Ids, RunId,
    api::{self, event::Type, run::State, stop_reason::Kind as StopReason},
    definition::TriggerRule,
    event::{AttemptRef, Change},
    record::{Attempt, FinishedRun, Job, Origin, Route, Trigger, Worker},
    time::api_time,
};

pub(crate) fn definition(job: &Job) -> api::Job {
    let declared = api::Job::decode(&*job.definition).expect("it was read when it was loaded");
    api::Job { payload: job.payload().map(|payload| (**payload).clone()), ..declared }
}

pub(crate) fn trigger(trigger: &Trigger, rule: &TriggerRule) -> api::TriggerStatus {
    let paused = trigger.pause.is_paused();
    let (time_zone, dialect) = rule.reading();
    api::TriggerStatus {
        name: (&trigger.name).into(),
        paused,
        next_time: trigger.next.filter(|_| !paused).map(api_time),
        last_time: trigger.last.map(api_time),
        time_zone,
        dialect: dialect.into(),
        error: rule.schedule.as_ref().err().map(ToString::to_string).unwrap_or_default(),
    }
}

/// The fields that unfinished and finished runs fill in the same way.
pub(crate) fn run<'a>(
    ids: &Ids,
    id: RunId,
    origin: &Origin,
    route: &Route,
    attempts: impl Iterator<Item = &'a Attempt>,
) -> api::Run {
    let attempts = attempts.map(|attempt| api::Attempt {
        number: attempt.number,
        worker_id: ids.worker(attempt.worker),
        worker_name: (&attempt.worker_name).into(),
        fence: attempt.fence,
        start_time: Some(api_time(attempt.started)),
        end_time: attempt.ended.map(api_time),
        outcome: attempt.outcome,
    });
    api::Run {
        id: ids.run(id),
        job: (&origin.job).into(),
        trigger: (&origin.trigger).into(),
        handler: (&route.handler).into(),
        queue: (&route.queue).into(),
        attempts: attempts.collect(),
        ..api::Run::default()
    }
}

pub(crate) fn stop_cause(reason: StopReason) -> &'static str {
    match reason {
        StopReason::Timeout => "timed out",
        StopReason::JobDeleted => "its job was deleted",
        StopReason::Lost => "its worker was lost",
        StopReason::Cancelled | StopReason::Unspecified => "cancelled on request",
    }
}

impl FinishedRun {
    /// With its payload, unless that is stored.
    pub fn to_api(&self, ids: &Ids) -> api::Run {
        api::Run {
            state: self.state,
            scheduled_time: Some(api_time(self.scheduled)),
            create_time: Some(api_time(self.created)),
            end_time: Some(api_time(self.ended)),
            payload: self.payload.as_ref().and_then(|payload| payload.inline.clone()),
            output: self.output.clone(),
            error: self.error.clone(),
            ..run(ids, self.id, &self.origin, &self.origin.route, self.attempts.iter())
        }
    }
}

impl Event {
    /// The type that readers see, and the job concerned; nothing for the engine's own bookkeeping.
    pub fn subject(&self) -> Option<(Type, &str)> {
        let either = |paused, yes, no| if paused { yes } else { no };
        let (kind, job): (Type, &str) = match self.change.as_ref()? {
            Change::RunCreated(created) => (Type::RunCreated, &created.run.origin.job),
            Change::AttemptStarted(started) => (Type::RunStarted, &started.of.origin.job),
            Change::AttemptStopping(stopping) => (Type::AttemptStopping, &stopping.of.origin.job),
            Change::AttemptLost(lost) => (Type::AttemptLost, &lost.of.origin.job),
            Change::RunFinished(finished) => {
                let kind = match finished.run.state() {
                    State::Succeeded => Type::RunSucceeded,
                    State::Cancelled => Type::RunCancelled,
                    State::Skipped => Type::RunSkipped,
                    _ => Type::RunFailed,
                };
                (kind, &finished.run.origin.job)
            }
            Change::SlotsSkipped(skipped) => (Type::SlotsSkipped, &skipped.job),
            Change::JobDeclared(declared) => (Type::JobScheduled, &declared.job.name),
            Change::JobDeleted(job) => (Type::JobDeleted, &job.name),
            Change::JobPauseSet(set) => {
                (either(set.paused, Type::JobPaused, Type::JobResumed), &set.job.name)
            }
            Change::GroupPauseSet(set) => {
                (either(set.paused, Type::GroupPaused, Type::GroupResumed), "")
            }
            Change::TriggerChanged(changed) => (changed.shown_as(), &changed.job.name),
            Change::WorkerJoined(_) => (Type::WorkerJoined, ""),
            Change::WorkerLeft(_) => (Type::WorkerLeft, ""),
            Change::TriggerMoved(_)
            | Change::RequestRemembered(_)
            | Change::RequestsForgotten(_) => return None,
        };
        (kind != Type::Unspecified).then_some((kind, job))
    }

    /// The event as readers see it, if they do. `position` counts the events up to and with it.
    pub fn to_api(&self, ids: &Ids, position: u64) -> Option<api::Event> {
        let (kind, job) = self.subject()?;
        let mut shown = Shown { ids, event: api::Event::default() };
        match self.change.as_ref()? {
            Change::RunCreated(created) => {
                shown.run(created.id, &created.run.origin);
                shown.event.scheduled_time = Some(api_time(created.run.scheduled));
            }
            Change::AttemptStarted(started) => shown.attempt_of(&started.of),
            Change::AttemptStopping(stopping) => {
                shown.attempt_of(&stopping.of);
                shown.event.reason = stop_cause(stopping.stop.reason()).to_owned();
            }
            Change::AttemptLost(lost) => {
                shown.attempt_of(&lost.of);
                shown.event.reason.clone_from(&lost.reason);
            }
            Change::RunFinished(finished) => {
                let run = &finished.run;
                shown.run(run.id, &run.origin);
                run.attempts.last().inspect(|last| shown.attempt(last));
                shown.event.scheduled_time = Some(api_time(run.scheduled));
                shown.event.reason.clone_from(&run.error);
            }
            Change::SlotsSkipped(skipped) => {
                shown.event.trigger = (&skipped.trigger).into();
                shown.event.reason = skip_cause(skipped.slots.reason()).to_owned();
                shown.event.skipped = Some(skipped.slots);
            }
            Change::TriggerChanged(changed) => {
                shown.event.trigger = (&changed.trigger.name).into();
                let next = changed.trigger.next.filter(|_| kind != Type::TriggerPaused);
                shown.event.next_time = next.map(api_time);
            }
            Change::GroupPauseSet(set) => shown.event.group = (&set.group).into(),
            Change::WorkerJoined(worker) => shown.worker(worker),
            Change::WorkerLeft(left) => {
                shown.worker(&left.worker);
                shown.event.reason.clone_from(&left.reason);
            }
            Change::JobDeclared(_)
            | Change::JobDeleted(_)
            | Change::JobPauseSet(_)
            | Change::TriggerMoved(_)
            | Change::RequestRemembered(_)
            | Change::RequestsForgotten(_) => {}
        }
        Some(api::Event {
            cursor: ids.cursor(position),
            time: Some(api_time(self.time)),
            r#type: kind.into(),
            job: job.to_owned(),
            ..shown.event
        })
    }
}

fn skip_cause(reason: api::skipped_slots::Reason) -> &'static str {
    use api::skipped_slots::Reason;
    match reason {
        Reason::Overlap => "the trigger already had a run waiting",
        Reason::Misfire => "missed while the server was down or behind; a later slot runs instead",
        Reason::Paused => "the trigger was paused",
        Reason::MaxWaiting => "the job had as many runs waiting as max_waiting allows",
        Reason::Redeclared | Reason::Unspecified => "the trigger was changed or removed",
    }
}

/// An API event that is being filled in.
struct Shown<'a> {
    ids: &'a Ids,
    event: api::Event,
}

impl Shown<'_> {
    fn run(&mut self, id: RunId, origin: &Origin) {
        self.event.run = self.ids.run(id);
        self.event.trigger = (&origin.trigger).into();
        self.event.handler = (&origin.route.handler).into();
        self.event.queue = (&origin.route.queue).into();
    }

    fn attempt(&mut self, attempt: &Attempt) {
        self.event.attempt_number = attempt.number;
        self.event.fence = attempt.fence;
        self.event.worker_id = self.ids.worker(attempt.worker);
        self.event.worker_name = (&attempt.worker_name).into();
    }

    fn attempt_of(&mut self, of: &AttemptRef) {
        self.run(of.run, &of.origin);
        self.attempt(&of.attempt);
    }

    fn worker(&mut self, worker: &Worker) {
        self.event.worker_id = self.ids.worker(worker.id);
        self.event.worker_name = (&worker.name).into();
    }
}
