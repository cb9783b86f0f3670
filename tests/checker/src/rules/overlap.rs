//! In true time, an attempt has really stopped before one that had to wait for it starts.

use super::admission::check_turn_and_key;
use crate::{
    Execution, History, Time,
    api::event::Type,
    ledger::{Attempt, Ledger, is_exclusive},
    verdict::Verdict,
};

pub(super) fn check(history: &History, ledger: &Ledger, verdict: &mut Verdict) {
    let known = history.executions.iter();
    let known = known.filter_map(|it| Some((it, ledger.attempts.get(&it.fence)?)));
    let mut executions: Vec<_> = known.collect();
    executions.sort_by_key(|(execution, _)| execution.fence);

    // Handlers need not start in the order of their fences.
    let mut earliest_from = vec![Time::MAX; executions.len() + 1];
    for (place, (execution, _)) in executions.iter().enumerate().rev() {
        earliest_from[place] = earliest_from[place + 1].min(execution.started);
    }
    let mut earlier: Vec<(Time, &Attempt)> = Vec::new();
    for (place, &(execution, attempt)) in executions.iter().enumerate() {
        earlier.retain(|&(stopped, _)| stopped > earliest_from[place]);
        let running = earlier.iter().filter(|(stopped, _)| *stopped > execution.started);
        check_turn_and_key(attempt, running.map(|&(_, other)| other), "in true time", verdict);
        if must_have_stopped(history, ledger, execution, attempt) {
            earlier.push((execution.stopped, attempt));
        }
    }
}

/// Whether the promise covers this attempt. Where it does not, fences still order the attempts.
fn must_have_stopped(
    history: &History,
    ledger: &Ledger,
    execution: &Execution,
    attempt: &Attempt,
) -> bool {
    if attempt.ending() == Some(Type::AttemptReleased) {
        // The server takes the operator's word.
        return false;
    }
    if attempt.stops_itself() {
        let worker = &attempt.start.worker_name;
        let mut freezes = history.freezes.iter().filter(|freeze| freeze.worker == *worker);
        return !freezes.any(|freeze| (freeze.from..=freeze.until).contains(&execution.stopped));
    }
    let job_at_end = attempt.ended.and_then(|(index, _)| ledger.declared[index].job);
    attempt.holds_when_lost || job_at_end.is_some_and(is_exclusive)
}
