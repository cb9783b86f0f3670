//! A result counts if and only if its worker still held the attempt.

use std::collections::{BTreeMap, BTreeSet};

use super::reads::shown_runs;
use crate::{
    Ack, History,
    api::{attempt, attempt_result::Outcome, event::Type, run::State},
    ledger::Ledger,
    verdict::{Verdict, require},
};

pub(super) fn check(history: &History, ledger: &Ledger, verdict: &mut Verdict) {
    let succeeded = history.executions.iter().filter(|execution| execution.succeeded);
    let succeeded: BTreeSet<u64> = succeeded.map(|execution| execution.fence).collect();
    for (fence, attempt) in &ledger.attempts {
        require!(
            verdict,
            StaleResultsRefused,
            attempt.ending() != Some(Type::RunSucceeded) || succeeded.contains(fence),
            "run {} succeeded with fence {fence}, and no handler did",
            attempt.start.run
        );
    }

    let reports: BTreeMap<_, _> =
        history.reports.iter().map(|report| (report.fence, &report.result)).collect();
    let mut taken_away = BTreeSet::new();
    for run in history.exchanges().flat_map(shown_runs) {
        let lost = run.attempts.iter().filter(|attempt| {
            matches!(attempt.outcome(), attempt::Outcome::Lost | attempt::Outcome::Released)
        });
        taken_away.extend(lost.map(|attempt| attempt.fence));
        let last = run.attempts.last().filter(|_| run.state() == State::Succeeded);
        let report = last.filter(|_| run.shards == 0).and_then(|last| reports.get(&last.fence));
        require!(
            verdict,
            NothingLost,
            report.is_none_or(|report| report.output == run.output),
            "run {} has another output than its worker reported",
            run.id
        );
    }

    for &Ack { fence, accepted } in &history.acks {
        let Some(attempt) = ledger.attempts.get(&fence) else { continue };
        let (ending, reported) = (attempt.ending(), reports.get(&fence).map(|it| it.outcome()));
        let is_loss = matches!(ending, Some(Type::AttemptLost | Type::AttemptReleased));
        if !accepted {
            // Once a run has left the history, the server cannot know a resent result again.
            require!(
                verdict,
                NothingLost,
                is_loss || (history.is_trimmed && ending.is_some()),
                "the result for fence {fence} was refused, and the attempt ended as {ending:?}"
            );
            continue;
        }
        let was_given_up = ending == Some(Type::AttemptLost)
            && reported.is_none_or(|reported| reported == Outcome::Abandoned);
        require!(
            verdict,
            StaleResultsRefused,
            (!is_loss || was_given_up) && !taken_away.contains(&fence),
            "the result for fence {fence} was accepted, though the attempt had been lost"
        );
        let is_success = matches!(ending, Some(Type::RunSucceeded | Type::ShardEnded));
        // An attempt that was told to stop may have timed out, whatever it reported.
        let must_succeed = reported == Some(Outcome::Succeeded) && !attempt.was_told_to_stop;
        require!(
            verdict,
            NothingLost,
            ending.is_some() && (is_success || is_loss || !must_succeed),
            "{reported:?} was accepted for fence {fence}, and the attempt ended as {ending:?}"
        );
    }
}
