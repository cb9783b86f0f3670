//! Setting aside a job or a run that the engine cannot handle, so that all else goes on.
//!
//! A panic leaves the engine half changed, so its driver drops it and loads another. The panic
//! carries a [`Suspect`], which the next engine leaves alone. None of this is stored: a new process
//! may be a release that has mended the fault, and otherwise finds the suspect again.

use std::{
    collections::{BTreeMap, BTreeSet},
    panic::{AssertUnwindSafe, catch_unwind, resume_unwind},
};

use bytes::Bytes;

use super::{
    Engine,
    endings::{Sequel, Verdict},
    runs::Ending,
    turns::count_running_run,
};
use crate::{
    AttemptId, JobId, Name, Refusal, RunId,
    api::{attempt::Outcome, event::Type, run::State},
    definition::Rules,
    record::{Job, Run},
};

/// After this many of their runs, the rest of a job's or a handler's are set aside unseen.
const STRIKES: u32 = 3;
pub(super) const AFTER_FAULT: &str =
    "it was set aside after an internal error; see the server's log";
const NO_PAYLOAD: &str = "its payload is missing from the store, or damaged";

/// What an engine was working on when it panicked. It is the panic's payload.
#[derive(Debug)]
pub struct Suspect {
    run: Option<RunId>,
    /// Ids are given out again if their commit is dropped, so they do not say enough.
    source: Option<Source>,
}

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
enum Source {
    /// With its definition, so that another gets a fresh start.
    Job(Name, Bytes),
    /// Of enqueued runs.
    Handler(Name),
}

impl Source {
    fn of(job: &Job) -> Self {
        Self::Job(job.name.clone(), job.definition.clone())
    }
}

/// The suspects so far.
#[derive(Clone, Debug, Default)]
pub struct SetAside {
    runs: BTreeMap<RunId, Option<Source>>,
    strikes: BTreeMap<Source, u32>,
    /// The runs that this engine has found to be among them.
    found: BTreeSet<RunId>,
}

impl SetAside {
    /// Says whether the next engine will leave alone any more than the last one did.
    pub fn add(&mut self, Suspect { run, source }: Suspect) -> bool {
        let is_new_run =
            run.is_some_and(|run| self.runs.insert(run, source.clone()) != Some(source.clone()));
        let Some(source) = source else { return is_new_run };
        let strikes = self.strikes.entry(source).or_default();
        let was_in = *strikes >= STRIKES;
        *strikes = if run.is_some() { *strikes + 1 } else { STRIKES };
        is_new_run || (!was_in && *strikes >= STRIKES)
    }

    pub(super) fn forget_run(&mut self, id: RunId) {
        self.runs.remove(&id);
        self.found.remove(&id);
    }

    pub(super) fn has_job(&self, job: &Job) -> bool {
        !self.strikes.is_empty() && self.has(&Source::of(job))
    }

    fn has(&self, source: &Source) -> bool {
        self.strikes.get(source).is_some_and(|&strikes| strikes >= STRIKES)
    }
}

impl std::fmt::Display for Suspect {
    fn fmt(&self, f: &mut std::fmt::Formatter) -> std::fmt::Result {
        if let Some(run) = self.run {
            write!(f, "run number {run}{}", if self.source.is_some() { " of " } else { "" })?;
        }
        match &self.source {
            Some(Source::Job(name, _)) => write!(f, "the job {name:?}"),
            Some(Source::Handler(name)) => write!(f, "the handler {name:?}"),
            None => Ok(()),
        }
    }
}

impl Engine {
    /// Does `work`, and blames a panic in it on the job.
    pub fn for_job<T>(&mut self, id: JobId, work: impl FnOnce(&mut Self) -> T) -> T {
        self.blaming(work, |engine| Suspect {
            run: None,
            source: engine.state.jobs.get(id).map(Source::of),
        })
    }

    /// Does `work`, and blames a panic in it on the run.
    pub fn for_run<T>(&mut self, id: RunId, work: impl FnOnce(&mut Self) -> T) -> T {
        self.blaming(work, |engine| Suspect {
            run: Some(id),
            source: engine.state.runs.get(id).map(|run| engine.source(run)),
        })
    }

    fn blaming<T>(
        &mut self,
        work: impl FnOnce(&mut Self) -> T,
        suspect: impl FnOnce(&Self) -> Suspect,
    ) -> T {
        match catch_unwind(AssertUnwindSafe(|| work(self))) {
            Ok(result) => result,
            Err(panic) if panic.is::<Suspect>() => resume_unwind(panic),
            Err(_) => resume_unwind(Box::new(suspect(self))),
        }
    }

    fn source(&self, run: &Run) -> Source {
        let job = self.state.jobs.get(run.origin.job_id);
        job.map_or_else(|| Source::Handler(run.origin.route.handler.clone()), Source::of)
    }

    /// For a run that has just been loaded or made.
    pub(super) fn note_if_suspect(&mut self, id: RunId, run: &Run) {
        let source = self.set_aside.runs.get(&id);
        let is_named =
            source.is_some_and(|of| of.as_ref().is_none_or(|of| *of == self.source(run)));
        // A worker may have left while an earlier process had the run set aside.
        if is_named || run.running().any(|held| !self.leases.contains_key(&held.attempt.worker)) {
            self.set_aside.found.insert(id);
            keys(run).for_each(|key| self.keys.take(key));
        }
    }

    /// Whether the run itself is a suspect. It then keeps its turn and its keys, but no worker's
    /// lease answers for its attempts.
    pub(super) fn is_suspect(&self, id: RunId) -> bool {
        self.set_aside.found.contains(&id)
    }

    /// Whether no attempt of the run is to start.
    pub(super) fn is_set_aside(&self, id: RunId, run: &Run) -> bool {
        self.rules.get(run.origin.job_id).and_then(Rules::fault).is_some()
            || self.is_suspect(id)
            || (!self.set_aside.strikes.is_empty() && self.set_aside.has(&self.source(run)))
    }

    /// A suspect's attempts may still be running, so it is held like a run whose worker is lost.
    pub(super) fn state_of(&self, id: RunId, run: &Run) -> State {
        match run.state() {
            State::Running if self.is_suspect(id) => State::Held,
            state => state,
        }
    }

    /// Ends a suspect that is held, on an operator's word that its attempts have stopped.
    pub(super) fn release_suspect(&mut self, id: RunId, run_again: bool) -> Result<(), Refusal> {
        if run_again {
            return Err(self.wrong_state(id, "is set aside; release it as failed, then retry it"));
        }
        let run = &self.state.runs[id];
        keys(run).for_each(|key| self.keys.release(key));
        count_running_run(&mut self.turns, &run.origin.job, -1);
        let state = if run.cancel().is_some() { State::Cancelled } else { State::Failed };
        self.finish_run(id, Ending::new(state, AFTER_FAULT));
        Ok(())
    }

    /// Takes back an attempt that could not be sent, since its stored payload cannot be read.
    pub fn payload_is_lost(&mut self, attempt: AttemptId) {
        let run = self.state.runs.get(attempt.run).filter(|_| !self.is_suspect(attempt.run));
        let found =
            run.and_then(|run| run.running().find(|of| of.attempt.id(attempt.run) == attempt));
        let Some(found) = found.map(|running| &running.attempt) else { return };
        let Some(link) = &self.leases[&attempt.worker].link else { return };
        let part = found.part(attempt.run);
        if found.fence > link.fence_at_hello {
            let verdict =
                Verdict::new(Outcome::Failed, Sequel::End(State::Failed), NO_PAYLOAD.into());
            self.for_run(part.run, |engine| engine.end_attempt(part, verdict));
            self.update_load(attempt.worker);
        } else {
            // It may have gone out on an earlier stream, while its payload could still be read.
            self.change_attempt(part, Type::AttemptHeld, |changed| {
                (changed.held, changed.of.attempt.error) = (true, Some(NO_PAYLOAD.into()));
            });
        }
    }
}

fn keys(run: &Run) -> impl Iterator<Item = Name> {
    run.running().filter_map(|running| running.terms.key.clone())
}
