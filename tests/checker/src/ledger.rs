//! The server's own account of every run and attempt, read from its events.

use std::collections::{BTreeMap, BTreeSet};

use crate::{
    Answer, Exchange, History,
    api::{self, event::Type, on_lost, overlap, run::State},
    declarations::{self, Declared},
    verdict::{Verdict, broken, require},
};

/// Places in the log are indexes into the history's events.
pub(crate) struct Ledger<'a> {
    /// For each event.
    pub declared: Vec<Declared<'a>>,
    pub runs: BTreeMap<&'a str, Run<'a>>,
    /// By fence.
    pub attempts: BTreeMap<u64, Attempt<'a>>,
    /// What was asked for, for the runs that an answered `Enqueue` made.
    pub enqueued: BTreeMap<&'a str, &'a api::NewRun>,
}

pub(crate) struct Run<'a> {
    pub job: &'a str,
    /// One for each of its events, so never empty.
    pub stages: Vec<Stage>,
    pub retries: usize,
    open: BTreeSet<u64>,
}

/// How a run stood after one of its events.
#[derive(Clone, Copy)]
pub(crate) struct Stage {
    pub from: usize,
    pub state: State,
    /// Of its latest attempt, or 0.
    pub fence: u64,
    pub is_stopping: bool,
}

pub(crate) struct Attempt<'a> {
    /// Its `RUN_STARTED`.
    pub start: &'a api::Event,
    pub started: usize,
    pub ended: Option<(usize, Type)>,
    pub was_told_to_stop: bool,
    is_held: bool,
    /// The terms on which it started.
    pub has_turn: bool,
    pub key: Option<&'a api::Concurrency>,
    pub holds_when_lost: bool,
}

impl Run<'_> {
    pub fn latest(&self) -> Stage {
        self.stages[self.stages.len() - 1]
    }
}

impl Attempt<'_> {
    /// Whether its worker must stop it before the lease ends.
    pub fn stops_itself(&self) -> bool {
        (self.has_turn || self.key.is_some()) && !self.holds_when_lost
    }

    pub fn ending(&self) -> Option<Type> {
        self.ended.map(|(_, kind)| kind)
    }
}

pub(crate) fn is_exclusive(job: &api::Job) -> bool {
    job.overlap() != overlap::Policy::Allow
}

pub(crate) fn is_final(state: State) -> bool {
    !matches!(state, State::Waiting | State::Running | State::Held)
}

/// The state in which an event of this type leaves its run, if it finishes it.
pub(crate) fn final_state(kind: Type) -> Option<State> {
    match kind {
        Type::RunSucceeded => Some(State::Succeeded),
        Type::RunFailed => Some(State::Failed),
        Type::RunCancelled => Some(State::Cancelled),
        Type::RunSkipped => Some(State::Skipped),
        _ => None,
    }
}

impl<'a> Ledger<'a> {
    /// Reads the log, which must not contradict itself.
    pub fn new(history: &'a History, verdict: &mut Verdict) -> Self {
        let mut ledger = Self {
            declared: declarations::by_event(history, verdict),
            runs: BTreeMap::new(),
            attempts: BTreeMap::new(),
            enqueued: enqueued(history),
        };
        for (index, event) in history.log().filter(|(_, event)| !event.run.is_empty()) {
            if let Err(fault) = ledger.apply(index, event, verdict) {
                let (cursor, kind, run) = (&event.cursor, event.r#type(), &event.run);
                broken!(verdict, NothingLost, "{cursor} is {kind:?} of run {run}, {fault}");
            }
        }
        ledger
    }

    fn apply(
        &mut self,
        index: usize,
        event: &'a api::Event,
        verdict: &mut Verdict,
    ) -> Result<(), &'static str> {
        let (kind, fence) = (event.r#type(), event.fence);
        if kind == Type::RunCreated {
            let stage = Stage { from: index, state: State::Waiting, fence: 0, is_stopping: false };
            let run = Run { job: &event.job, stages: vec![stage], retries: 0, open: [].into() };
            return self.runs.insert(&event.run, run).map_or(Ok(()), |_| Err("which existed"));
        }
        let run = self.runs.get_mut(&*event.run).ok_or("which was never created")?;
        let mut stage = run.latest();
        match (kind, is_final(stage.state)) {
            (Type::RunRetried, true) if stage.state != State::Succeeded => run.retries += 1,
            (Type::RunRetried, _) => return Err("which had succeeded or was unfinished"),
            (_, true) => return Err("which had finished"),
            (Type::RunStarted, _) => {
                let highest = self.attempts.last_key_value().map_or(0, |(fence, _)| *fence);
                let cursor = &event.cursor;
                require!(
                    verdict,
                    FencesRise,
                    fence > highest,
                    "{cursor} gives out fence {fence} after {highest}"
                );
                let enqueued = self.enqueued.get(&*event.run).copied();
                self.attempts.insert(fence, start(index, event, self.declared[index], enqueued));
                run.open.insert(fence);
                stage.fence = fence;
            }
            // The end of a run names its last attempt, which may have ended already.
            _ if !run.open.contains(&fence) && (fence == 0 || final_state(kind).is_some()) => {}
            _ => {
                let attempt = self.attempts.get_mut(&fence).filter(|_| run.open.contains(&fence));
                let attempt = attempt.ok_or("for an attempt that was not running")?;
                match kind {
                    Type::AttemptStopping => attempt.was_told_to_stop = true,
                    Type::AttemptHeld => attempt.is_held = true,
                    Type::AttemptResumed => attempt.is_held = false,
                    Type::AttemptProgressed => {}
                    _ => {
                        attempt.ended = Some((index, kind));
                        run.open.remove(&fence);
                    }
                }
            }
        }

        let open = || run.open.iter().map(|fence| &self.attempts[fence]);
        let state = match final_state(kind) {
            Some(_) if !run.open.is_empty() => return Err("which still had an attempt running"),
            Some(state) => state,
            None if open().any(|attempt| attempt.is_held) => State::Held,
            None if run.open.is_empty() => State::Waiting,
            None => State::Running,
        };
        let is_stopping = open().any(|attempt| attempt.was_told_to_stop);
        run.stages.push(Stage { from: index, state, is_stopping, ..stage });
        Ok(())
    }
}

fn start<'a>(
    index: usize,
    event: &'a api::Event,
    Declared { job, .. }: Declared<'a>,
    enqueued: Option<&'a api::NewRun>,
) -> Attempt<'a> {
    let of_job = job.map(|job| (job.concurrency.as_ref(), job.on_lost()));
    let own = enqueued.map(|run| (run.concurrency.as_ref(), run.on_lost()));
    let (key, on_lost) = of_job.or(own).unwrap_or_default();
    Attempt {
        start: event,
        started: index,
        ended: None,
        was_told_to_stop: false,
        is_held: false,
        has_turn: job.is_some_and(is_exclusive),
        key,
        holds_when_lost: on_lost == on_lost::Policy::Hold,
    }
}

fn enqueued(history: &History) -> BTreeMap<&str, &api::NewRun> {
    let mut runs = BTreeMap::new();
    for exchange in history.exchanges() {
        if let Exchange::Enqueue(request, Answer::Ok(response)) = exchange {
            let made = (0..).zip(response.ids.iter().zip(&request.runs));
            let made = made.filter(|(place, _)| !response.duplicates.contains(place));
            runs.extend(made.map(|(_, (id, run))| (&**id, run)));
        }
    }
    runs
}
