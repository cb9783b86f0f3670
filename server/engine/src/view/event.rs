//! Events as readers see them.

use super::{skip_cause, stop_cause};
use crate::{
    Event, Ids, Name, RunId,
    api::{self, attempt::Outcome, event::Type, run::State},
    event::{AttemptRef, Change},
    record::{Attempt, Origin, Worker},
    time::{api_duration, api_time, to_jiff},
};

impl Event {
    /// The type that readers see, and the job concerned; nothing for the engine's own bookkeeping.
    pub fn subject(&self) -> Option<(Type, &str)> {
        let either = |is_so: bool, yes, no| if is_so { yes } else { no };
        let (kind, job): (Type, &str) = match self.change.as_ref()? {
            Change::RunCreated(new) => (Type::RunCreated, &new.run.origin.job),
            Change::RunRetried(new) => (Type::RunRetried, &new.run.origin.job),
            Change::RunMoved(moved) => (Type::RunMoved, &moved.origin.job),
            Change::AttemptStarted(started) => (Type::RunStarted, &started.of.origin.job),
            Change::AttemptChanged(changed) => (changed.shown_as(), &changed.of.origin.job),
            Change::AttemptEnded(ended) => {
                let kind = match ended.of.attempt.outcome() {
                    Outcome::Lost | Outcome::Abandoned => Type::AttemptLost,
                    Outcome::Released => Type::AttemptReleased,
                    Outcome::Snoozed => Type::AttemptSnoozed,
                    Outcome::Failed | Outcome::TimedOut | Outcome::Unspecified => {
                        Type::AttemptFailed
                    }
                    Outcome::Succeeded | Outcome::Cancelled | Outcome::Skipped => Type::ShardEnded,
                };
                (kind, &ended.of.origin.job)
            }
            Change::RunFinished(finished) => {
                let kind = match finished.run.state() {
                    State::Succeeded => Type::RunSucceeded,
                    State::Cancelled => Type::RunCancelled,
                    State::Skipped => Type::RunSkipped,
                    _ => Type::RunFailed,
                };
                (kind, &finished.run.origin.job)
            }
            Change::ChildSkipped(skipped) => (Type::ChildSkipped, &skipped.child),
            Change::SlotsSkipped(skipped) => (Type::SlotsSkipped, &skipped.job.name),
            Change::JobDeclared(declared) => (Type::JobScheduled, &declared.job.name),
            Change::JobDeleted(job) => (Type::JobDeleted, &job.name),
            Change::JobPauseSet(set) => {
                (either(set.pause.is_some(), Type::JobPaused, Type::JobResumed), &set.job.name)
            }
            Change::GroupPauseSet(set) if set.group.is_empty() => {
                (either(set.pause.is_some(), Type::NamespacePaused, Type::NamespaceResumed), "")
            }
            Change::GroupPauseSet(set) => {
                (either(set.pause.is_some(), Type::GroupPaused, Type::GroupResumed), "")
            }
            Change::TriggerChanged(changed) => (changed.shown_as(), &changed.job.name),
            Change::QueueChanged(changed) => (changed.shown_as(), ""),
            Change::CalendarSet(_) => (Type::CalendarSet, ""),
            Change::CalendarDeleted(_) => (Type::CalendarDeleted, ""),
            Change::WorkerJoined(_) => (Type::WorkerJoined, ""),
            Change::WorkerLeft(_) => (Type::WorkerLeft, ""),
            Change::WorkerDrainSet(worker) => {
                (either(worker.drained, Type::WorkerDrained, Type::WorkerRestored), "")
            }
            Change::ClockStepped(_) => (Type::ClockStepped, ""),
            Change::Restored(_) => (Type::Restored, ""),
            Change::TriggerMoved(_)
            | Change::RestoreWaitEnded(())
            | Change::RequestRemembered(_)
            | Change::RequestsForgotten(_)
            | Change::RunSplit(_)
            | Change::RunCancelling(_)
            | Change::LogGrew(_) => return None,
        };
        (kind != Type::Unspecified).then_some((kind, job))
    }

    /// The event as readers see it, if they do. `position` counts the events up to and with it.
    pub fn to_api(&self, ids: &Ids, position: u64) -> Option<api::Event> {
        let (kind, job) = self.subject()?;
        let event = api::Event {
            cursor: ids.cursor(position),
            time: Some(api_time(self.time)),
            r#type: kind.into(),
            job: job.to_owned(),
            caller: self.caller.as_ref().map(String::from).unwrap_or_default(),
            ..api::Event::default()
        };
        let mut shown = Shown { ids, event };
        shown.details(self.change.as_ref()?);
        Some(shown.event)
    }
}

/// An API event that is being filled in.
struct Shown<'a> {
    ids: &'a Ids,
    event: api::Event,
}

impl Shown<'_> {
    fn details(&mut self, change: &Change) {
        match change {
            Change::RunCreated(new) | Change::RunRetried(new) => {
                self.run(new.id, &new.run.origin);
                self.event.scheduled_time = Some(api_time(new.run.scheduled));
                self.event.parent_run = new
                    .run
                    .origin
                    .parent
                    .as_ref()
                    .map(|parent| self.ids.run(parent.run))
                    .unwrap_or_default();
            }
            Change::RunMoved(moved) => {
                self.run(moved.run, &moved.origin);
                self.event.scheduled_time = Some(api_time(moved.scheduled));
            }
            Change::AttemptStarted(started) => self.attempt_of(&started.of),
            Change::AttemptChanged(changed) => {
                self.attempt_of(&changed.of);
                match (changed.shown_as(), changed.stop) {
                    (Type::AttemptStopping, Some(stop)) => {
                        self.event.reason = stop_cause(stop.reason()).to_owned()
                    }
                    (Type::AttemptProgressed, _) => {
                        self.event.progress = changed.of.attempt.progress.as_deref().cloned()
                    }
                    _ => {}
                }
            }
            Change::AttemptEnded(ended) => {
                self.attempt_of(&ended.of);
                self.reason(ended.of.attempt.error.as_ref());
                self.event.next_time = ended.standing.not_before.map(api_time);
            }
            Change::RunFinished(finished) => {
                let run = &finished.run;
                self.run(run.id, &run.origin);
                run.attempts.last().inspect(|last| self.attempt(last));
                self.event.scheduled_time = Some(api_time(run.scheduled));
                self.event.reason.clone_from(&run.error);
            }
            Change::ChildSkipped(skipped) => {
                self.event.parent_run = self.ids.run(skipped.parent);
                self.event.reason.clone_from(&skipped.reason);
            }
            Change::SlotsSkipped(skipped) => {
                self.event.trigger = (&skipped.trigger).into();
                self.event.reason = skip_cause(skipped.slots.reason()).to_owned();
                self.event.skipped = Some(skipped.slots);
            }
            Change::TriggerChanged(changed) => {
                self.event.trigger = (&changed.trigger.name).into();
                match changed.shown_as() {
                    Type::TriggerPaused => self.reason(changed.trigger.pause.note()),
                    _ => self.event.next_time = changed.trigger.next.map(api_time),
                }
            }
            Change::JobPauseSet(set) => self.reason(set.pause.as_ref()),
            Change::GroupPauseSet(set) => {
                self.event.group = (&set.group).into();
                self.reason(set.pause.as_ref());
            }
            Change::QueueChanged(changed) => {
                self.event.queue = (&changed.queue.name).into();
                self.reason(
                    changed
                        .queue
                        .pause
                        .as_ref()
                        .filter(|_| changed.shown_as() == Type::QueuePaused),
                );
            }
            Change::CalendarSet(calendar) => self.event.calendar.clone_from(&calendar.name),
            Change::CalendarDeleted(name) => self.event.calendar = name.into(),
            Change::WorkerJoined(worker) | Change::WorkerDrainSet(worker) => self.worker(worker),
            Change::WorkerLeft(left) => {
                self.worker(&left.worker);
                self.event.reason.clone_from(&left.reason);
            }
            Change::Restored(restored) if restored.is_loss => {
                self.event.reason = "the database lost the events that had followed".into()
            }
            Change::Restored(restored) => {
                self.event.reason = format!("from a backup of {}", to_jiff(restored.backup_time))
            }
            Change::ClockStepped(step) => self.event.clock_step = Some(api_duration(*step)),
            _ => {}
        }
    }

    fn reason(&mut self, reason: Option<&Name>) {
        self.event.reason = reason.map(String::from).unwrap_or_default();
    }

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
        self.event.shard = of.attempt.shard;
    }

    fn worker(&mut self, worker: &Worker) {
        self.event.worker_id = self.ids.worker(worker.id);
        self.event.worker_name = (&worker.name).into();
    }
}
