//! Making, cancelling and finishing runs.

use std::collections::BTreeMap;

use super::Engine;
use crate::{
    Chunk, Invalid, JobId, JobRequest, Micros, Name, OwnPayload, Refusal, RunId, Shared,
    Submission, Trace,
    api::{self, cause, run::State, stop_reason::Kind as StopReason},
    event::{Change, RunCancelling, RunFinished, WholeRun},
    record::{Answer, Attempt, Details, FinishedRun, Origin, Run, RunPayload},
    request::Keeping,
    view,
};

/// How a run ends.
#[derive(Default)]
pub(super) struct Ending {
    pub state: State,
    pub error: String,
    /// The attempt that ends with it, if that has no event of its own.
    pub attempt: Option<Attempt>,
    pub output: Option<Shared<api::Payload>>,
    pub data: Option<Shared<api::Payload>>,
}

impl Ending {
    pub fn new(state: State, error: impl Into<String>) -> Self {
        Self { state, error: error.into(), ..Self::default() }
    }
}

impl Engine {
    /// Makes the runs of an `Enqueue`.
    pub fn enqueue(&mut self, submission: Submission) -> Result<Answer, Refusal> {
        let count = submission.runs.len();
        let answer = self.answer_once(submission.request, |engine| {
            engine.check_room()?;
            let (answer, mut duplicates) =
                (Answer::of(engine.state.counters.run + 1, count), BTreeMap::new());
            for (place, run) in (0..).zip(submission.runs) {
                match run.origin.unique_key.as_ref().and_then(|key| engine.unique_keys.get(key)) {
                    Some(&existing) => drop(duplicates.insert(place, existing)),
                    None => drop(engine.create_run(
                        run.origin,
                        run.scheduled.unwrap_or(engine.now.wall),
                        run.payload,
                    )),
                }
            }
            Ok(Answer {
                details: (!duplicates.is_empty())
                    .then(|| Box::new(Details { duplicates, slots: Vec::new() })),
                ..answer
            })
        })?;
        if answer.count as usize != count {
            let message = format!(
                "was already used for a call with {} runs, and this has {count}",
                answer.count
            );
            return Err(Invalid::new("request_id", message).into());
        }
        Ok(answer)
    }

    /// Makes a run of a job, outside its schedule.
    pub fn run_job(&mut self, request: JobRequest, trace: Option<Trace>) -> Result<RunId, Refusal> {
        let JobRequest { name, payload, labels, request } = request;
        let answer = self.answer_once(request, |engine| {
            let job = engine.find_job("name", &name)?.id;
            if let Some(labels) = &labels {
                engine.rules[job].check_extra_labels(labels)?;
            }
            engine.check_room()?;
            let origin = engine.origin_of(job, cause::Kind::Request, &Name::default());
            let route = engine.rules[job].route_for(&origin.trigger, labels.as_deref());
            let origin =
                Origin { route, trace: trace.map(Shared::new), extra_labels: labels, ..origin };
            engine.request_runs(job, vec![(Shared::new(origin), engine.now.wall, payload)])
        })?;
        // So that the answer does not show it waiting for a slot that is free.
        self.dispatch();
        Ok(answer.first_run)
    }

    pub(super) fn origin_of(&self, job: JobId, cause: cause::Kind, trigger: &Name) -> Origin {
        let (name, route) =
            (self.state.jobs[job].name.clone(), self.rules[job].route_for(trigger, None));
        Origin {
            job_id: job,
            job: name,
            trigger: trigger.clone(),
            route,
            cause: cause.into(),
            ..Origin::default()
        }
    }

    /// Makes runs that someone asked for. The overlap policy takes them as one.
    pub(super) fn request_runs(
        &mut self,
        job: JobId,
        runs: Vec<(Shared<Origin>, Micros, Option<OwnPayload>)>,
    ) -> Result<Answer, Refusal> {
        let are_skipped = self.skips_new_runs(job) && self.rules[job].fault().is_none();
        if !are_skipped {
            self.check_room_for(job, runs.len())?;
            self.make_way(job);
        }
        let answer = Answer::of(self.state.counters.run + 1, runs.len());
        for (origin, scheduled, payload) in runs {
            let id = self.create_run(origin, scheduled, payload);
            if are_skipped {
                self.finish_waiting_run(
                    id,
                    Ending::new(
                        State::Skipped,
                        "its job had an unfinished run, and overlap is SKIP",
                    ),
                );
            }
        }
        Ok(answer)
    }

    pub(super) fn check_room_for(&self, job: JobId, runs: usize) -> Result<(), Refusal> {
        let (name, most) = (&self.state.jobs[job].name, self.rules[job].max_waiting);
        if let Some(fault) = self.rules[job].fault() {
            return Err(Refusal::WrongState(format!("job {name:?} cannot run: {fault}")));
        }
        if self.is_far_past_budget() && self.waiting_runs(name) > 0 {
            self.check_room()?;
        }
        self.has_room_for(job, runs).then_some(()).ok_or_else(|| {
            let waiting = self.waiting_runs(name);
            Refusal::Full(format!("job {name:?} has {waiting} runs waiting, and {runs} more would pass its max_waiting of {most}"))
        })
    }

    pub(super) fn create_run(
        &mut self,
        origin: Shared<Origin>,
        scheduled: Micros,
        payload: Option<OwnPayload>,
    ) -> RunId {
        let id = self.state.counters.run + 1;
        let run = Run {
            origin,
            scheduled,
            created: self.now.wall,
            payload: self.keep(payload),
            progress: None,
        };
        self.admit(id, run, Change::RunCreated);
        id
    }

    pub(super) fn admit(&mut self, id: RunId, run: Run, change: fn(WholeRun) -> Change) {
        self.emit(change(WholeRun { id, run: run.clone() }));
        self.index_run(id, &run);
        self.offer_run(id, &run);
        self.pass_turn(&run.origin.job);
    }

    pub(super) fn index_run(&mut self, id: RunId, run: &Run) {
        let Origin { job, route, unique_key, .. } = &*run.origin;
        self.note_if_suspect(id, run);
        if !job.is_empty() {
            self.join_turn(id, &run.origin);
        }
        self.unique_keys.extend(unique_key.clone().map(|key| (key, id)));
        self.queue_loads.change(&route.queue, |load| load.unfinished += 1);
    }

    /// Stores a payload if it is large. The event that holds the result must come next.
    pub(super) fn keep(&mut self, payload: Option<OwnPayload>) -> Option<Shared<RunPayload>> {
        Some(match payload?.0 {
            Keeping::Inline(inline) => inline,
            Keeping::Stored(bytes) => {
                let (blob, stored_bytes) = (self.state.counters.blob + 1, bytes.len() as u32);
                self.output.chunks.push(Chunk { blob, number: 0, bytes });
                Shared::new(RunPayload { inline: None, blob: Some(blob), stored_bytes })
            }
        })
    }

    pub(super) fn cancel_all(&mut self, job: &Name, reason: StopReason) {
        // Newest first, so that the turn is not passed down the whole line.
        for run in self.unfinished_runs(job).into_iter().rev() {
            self.cancel(run, reason);
        }
    }

    pub(super) fn cancel(&mut self, id: RunId, reason: StopReason) {
        let run = &self.state.runs[id];
        let running: Vec<_> = run.running().map(|running| running.attempt.part(id)).collect();
        if running.is_empty() {
            self.finish_waiting_run(id, Ending::new(State::Cancelled, view::stop_cause(reason)));
        } else if run.cancel().is_none() {
            self.withdraw_run(id);
            self.emit(Change::RunCancelling(RunCancelling { run: id, reason: reason.into() }));
            if !self.is_suspect(id) {
                running.into_iter().for_each(|part| self.stop_attempt(part, reason));
            }
        }
    }

    pub(super) fn finish_waiting_run(&mut self, id: RunId, ending: Ending) {
        self.withdraw_run(id);
        self.finish_run(id, ending);
    }

    /// Ends a run that neither the dispatcher nor a worker has any longer.
    pub(super) fn finish_run(&mut self, id: RunId, ending: Ending) {
        let run = &self.state.runs[id];
        let (origin, job) = (&run.origin, self.state.jobs.get(run.origin.job_id));
        let finished = FinishedRun {
            id,
            origin: origin.clone(),
            state: ending.state.into(),
            scheduled: run.scheduled,
            created: run.created,
            ended: self.now.wall,
            payload: run.payload.clone(),
            output: ending.output,
            error: ending.error,
            attempts: run.past_attempts().iter().cloned().chain(ending.attempt).collect(),
            ordinal: job.map_or(0, |job| job.finished_runs + 1),
            log: run.blobs().log,
            shards: run.split_into().unwrap_or(0),
        };
        let has_consequences = self.rules.get(origin.job_id).is_some_and(|job| job.rare.is_some());
        let for_consequences = has_consequences.then(|| finished.clone());
        self.queue_loads.change(&origin.route.queue, |load| load.unfinished -= 1);
        if let Some(key) = &origin.unique_key {
            self.unique_keys.remove(key);
        }
        let may_change_flags = job
            .is_some_and(|job| (job.consecutive_failures > 0) != (ending.state == State::Failed));
        let of_job = (!origin.job.is_empty()).then(|| origin.clone());
        self.emit(Change::RunFinished(RunFinished { run: finished, data: ending.data }));

        let Some(origin) = of_job else { return };
        if may_change_flags {
            self.update_flags(origin.job_id);
        }
        self.leave_turn(id, &origin);
        if !self.postponed.is_empty()
            && let Some(&job) = self.job_ids.get(&origin.job)
        {
            self.resume_postponed(job, job);
        }
        if let Some((job, index)) = self.trigger_of(&origin) {
            self.restart_fixed_delay(job, index, origin.cause() == cause::Kind::Slot);
        }
        for_consequences.inspect(|finished| self.follow_up(finished));
    }

    /// The trigger that a run's result steers: its own, or else its job's only one.
    pub(super) fn trigger_of(&self, origin: &Origin) -> Option<(JobId, usize)> {
        let job = self.state.jobs.get(origin.job_id)?;
        let only = || (job.triggers.len() == 1).then_some(0);
        Some((job.id, job.trigger_index(&origin.trigger).or_else(only)?))
    }
}
