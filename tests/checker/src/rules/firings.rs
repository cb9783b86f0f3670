//! What workers were sent and what they ran is in the log, with the right input.

use std::collections::{BTreeMap, BTreeSet};

use crate::{
    History,
    api::{self, event::Type},
    ledger::Ledger,
    verdict::{Verdict, require},
};

pub(super) fn check(history: &History, ledger: &Ledger, verdict: &mut Verdict) {
    let fired = history.firings.iter().map(|firing| (&firing.run, firing.fence));
    let executed = history.executions.iter().map(|execution| (&execution.run, execution.fence));
    for (run, fence) in fired.chain(executed).collect::<BTreeSet<_>>() {
        require!(
            verdict,
            NothingLost,
            ledger.attempts.get(&fence).is_some_and(|attempt| attempt.start.run == *run),
            "a worker got run {run} with fence {fence}, and the log has no such attempt"
        );
    }

    let mut executed = BTreeSet::new();
    for fence in history.executions.iter().map(|execution| execution.fence) {
        require!(
            verdict,
            FencesRise,
            executed.insert(fence),
            "two handlers ran with fence {fence}"
        );
    }

    let data = data_at_starts(history, ledger);
    for api::Firing { run, fence, payload, data: sent, exclusive, .. } in &history.firings {
        let Some(attempt) = ledger.attempts.get(fence) else { continue };
        let enqueued = ledger.enqueued.get(&**run);
        require!(
            verdict,
            NothingLost,
            enqueued.is_none_or(|enqueued| enqueued.payload == *payload),
            "run {run} was fired with another payload than it was enqueued with"
        );
        require!(
            verdict,
            NothingLost,
            data.get(fence).is_none_or(|&stored| stored == sent.as_ref()),
            "the firing with fence {fence} lacks the data that its job last stored"
        );
        require!(
            verdict,
            Exclusion,
            *exclusive || !attempt.stops_itself(),
            "the firing with fence {fence} does not say that it is exclusive"
        );
    }
}

/// For each attempt of a job, the data that the job had, as far as the reports tell.
fn data_at_starts<'a>(
    history: &'a History,
    ledger: &Ledger,
) -> BTreeMap<u64, Option<&'a api::Payload>> {
    let reports: BTreeMap<_, _> =
        history.reports.iter().map(|report| (report.fence, &report.result)).collect();
    // A job is missing from `data` while its data is not known.
    let (mut data, mut created, mut at_starts) =
        (BTreeMap::new(), BTreeMap::new(), BTreeMap::new());
    for (index, event) in history.log() {
        let (job, kind) = (&*event.job, event.r#type());
        match kind {
            Type::JobScheduled if !created.contains_key(job) => {
                created.insert(job, index);
                data.insert(job, None);
            }
            Type::JobDeleted => drop(created.remove(job)),
            Type::RunStarted => at_starts.extend(data.get(job).map(|&data| (event.fence, data))),
            _ => {}
        }
        let ends_here = ledger.attempts.get(&event.fence).is_some_and(|attempt| {
            attempt.ended == Some((index, kind))
                && created.get(job).is_some_and(|&created| created < attempt.started)
        });
        match reports.get(&event.fence) {
            _ if !ends_here => {}
            Some(result) if result.data.is_none() => {}
            Some(result) if kind == Type::RunSucceeded => {
                data.insert(job, result.data.as_ref().filter(|data| data.content.is_some()));
            }
            Some(result) if !result.keep_data => {}
            _ => drop(data.remove(job)),
        }
    }
    at_starts
}
