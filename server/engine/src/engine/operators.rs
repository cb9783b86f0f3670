//! What an operator can do to runs: cancel, move, release and retry them.

use super::{
    Engine, MAX_PER_TICK, Page,
    endings::{Sequel, Verdict},
};
use crate::{
    Micros, OwnPayload, Refusal, RequestId, RunId, RunQuery, RunTarget, Shared,
    api::{self, attempt::Outcome, run::State, stop_reason::Kind as StopReason},
    event::{Change, RunMoved},
    record::{Answer, FinishedRun, Origin, Progress, Run},
};

impl Engine {
    /// The id that `target` stands for.
    pub fn find_run(&self, target: &RunTarget) -> Result<RunId, Refusal> {
        match target {
            RunTarget::Id(id) => Ok(*id),
            RunTarget::UniqueKey(key) => self.unique_keys.get(key).copied().ok_or_else(|| {
                Refusal::NotFound(format!("there is no unfinished run with the unique key {key:?}"))
            }),
        }
    }

    /// Acts on a run, once for each request id.
    fn act_on_run(
        &mut self,
        target: &RunTarget,
        request: Option<RequestId>,
        act: impl FnOnce(&mut Self, RunId) -> Result<(), Refusal>,
    ) -> Result<RunId, Refusal> {
        let answer = self.answer_once(request, |engine| {
            let id = engine.find_run(target)?;
            if !(1..=engine.state.counters.run).contains(&id) {
                return Err(Refusal::no_run(&engine.ids().run(id)));
            }
            act(engine, id).map(|()| Answer::of(id, 1))
        });
        Ok(answer?.first_run)
    }

    pub(super) fn wrong_state(&self, id: RunId, why: &str) -> Refusal {
        Refusal::WrongState(format!("run {} {why}", self.ids().run(id)))
    }

    /// Cancels a run, unless it has finished.
    pub fn cancel_run(
        &mut self,
        target: &RunTarget,
        request: Option<RequestId>,
    ) -> Result<RunId, Refusal> {
        // A call for a finished run may yet be refused, and must then leave no trace.
        let is_live = self.find_run(target).is_ok_and(|id| self.state.runs.get(id).is_some());
        let request = request.filter(|_| is_live || self.is_repeat(request));
        self.act_on_run(target, request, |engine, id| {
            if engine.state.runs.get(id).is_some() {
                engine.cancel(id, StopReason::Cancelled);
            }
            Ok(())
        })
    }

    /// Remembers a call that succeeded because the run had been cancelled before, so that a repeat
    /// of it cannot cancel a retry.
    pub fn remember_cancel(&mut self, run: RunId, request: RequestId) -> Result<RunId, Refusal> {
        self.act_on_run(&RunTarget::Id(run), Some(request), |_, _| Ok(()))
    }

    /// The id below which a call on many runs is to act: the next one, as of its first try.
    pub fn horizon(&mut self, request: Option<RequestId>) -> Result<RunId, Refusal> {
        Ok(self
            .answer_once(request, |engine| Ok(Answer::of(engine.state.counters.run + 1, 0)))?
            .first_run)
    }

    /// Cancels some of the matching runs with ids below `before`, highest first.
    pub fn cancel_runs(
        &mut self,
        query: &RunQuery,
        before: RunId,
        dry_run: bool,
    ) -> Page<RunId, RunId> {
        let page = self.select_runs(query, before, MAX_PER_TICK, |id, _| (id, 0));
        for &id in page.items.iter().filter(|_| !dry_run) {
            self.cancel(id, StopReason::Cancelled);
        }
        page
    }

    /// Gives an enqueued run that has not started a new time.
    pub fn move_run(
        &mut self,
        target: &RunTarget,
        scheduled: Micros,
        request: Option<RequestId>,
    ) -> Result<RunId, Refusal> {
        self.act_on_run(target, request, |engine, id| {
            let origin = match engine.state.runs.get(id) {
                Some(run) if !run.origin.job.is_empty() => {
                    return Err(engine.wrong_state(id, "belongs to a job, so it cannot be moved"));
                }
                Some(run) if !run.has_begun() => run.origin.clone(),
                _ => {
                    return Err(engine.wrong_state(
                        id,
                        "has already started or finished, so it cannot be moved",
                    ));
                }
            };
            engine.withdraw_run(id);
            engine.emit(Change::RunMoved(RunMoved { run: id, origin, scheduled }));
            engine.offer_run_by_id(id);
            Ok(())
        })
    }

    /// Ends a run's held and stopping attempts without word from their workers.
    pub fn release_run(
        &mut self,
        id: RunId,
        run_again: bool,
        request: Option<RequestId>,
    ) -> Result<RunId, Refusal> {
        self.act_on_run(&RunTarget::Id(id), request, |engine, id| {
            let run = engine.state.runs.get(id);
            if run.is_some_and(|run| run.running_count() > 0) && engine.is_suspect(id) {
                return engine.release_suspect(id, run_again);
            }
            let running = run.into_iter().flat_map(Run::running);
            let stuck = running.filter(|running| running.held || running.stop.is_some());
            let stuck: Vec<_> = stuck.map(|running| running.attempt.clone()).collect();
            if stuck.is_empty() {
                return Err(engine.wrong_state(
                    id,
                    "is neither held nor stopping, so there is nothing to release",
                ));
            }
            let sequel = if run_again {
                Sequel::Requeue { counted: false }
            } else {
                Sequel::End(State::Failed)
            };
            for attempt in stuck {
                engine.end_attempt(
                    attempt.part(id),
                    Verdict::new(Outcome::Released, sequel, "released by an operator".into()),
                );
                engine.disown(attempt.id(id));
            }
            Ok(())
        })
    }

    /// Starts a finished run again. The caller has read `run` and its stored payload from history,
    /// and lets no other retry come in between.
    pub fn retry_run(
        &mut self,
        run: FinishedRun,
        stored_payload: Option<api::Payload>,
        request: Option<RequestId>,
    ) -> Result<RunId, Refusal> {
        self.act_on_run(&RunTarget::Id(run.id), request, |engine, id| {
            if run.state() == State::Succeeded || engine.state.runs.get(id).is_some() {
                return Err(engine
                    .wrong_state(id, "has succeeded or is unfinished, so it cannot be retried"));
            }
            let origin = engine.origin_for_retry(id, &run.origin)?;
            engine.check_room()?;
            let inline = run.payload.as_ref().and_then(|payload| payload.inline.as_deref());
            let payload = engine.keep(stored_payload.as_ref().or(inline).map(OwnPayload::of));
            let progress = Progress {
                attempts: run.attempts.iter().map(|attempt| attempt.serial).max().unwrap_or(0),
                numbered_from: run.attempts.iter().map(|attempt| attempt.number).max().unwrap_or(0),
                past: run.attempts,
                ..Progress::default()
            };
            engine.set_aside.forget_run(id);
            // A delayed run that was cancelled keeps its time.
            let (scheduled, created) = (run.scheduled, run.created);
            engine.admit(
                id,
                Run { origin, scheduled, created, payload, progress: Some(Box::new(progress)) },
                Change::RunRetried,
            );
            Ok(())
        })
    }

    fn origin_for_retry(&self, id: RunId, old: &Shared<Origin>) -> Result<Shared<Origin>, Refusal> {
        if let Some(&other) = old.unique_key.as_ref().and_then(|key| self.unique_keys.get(key)) {
            return Err(self.wrong_state(
                id,
                &format!(
                    "cannot be retried while run {} has its unique key",
                    self.ids().run(other)
                ),
            ));
        }
        if old.job.is_empty() {
            return Ok(old.clone());
        }
        let &job_id = self
            .job_ids
            .get(&old.job)
            .ok_or_else(|| self.wrong_state(id, "cannot be retried: its job has been deleted"))?;
        self.check_room_for(job_id, 1)?;
        Ok(Shared::new(Origin {
            job_id,
            route: self.rules[job_id].route_for(&old.trigger, old.extra_labels.as_deref()),
            ..(**old).clone()
        }))
    }
}
