//! By the server's own account, nothing starts that a turn, a key, a limit or a pause forbids.

use std::collections::{BTreeMap, BTreeSet, VecDeque};

use super::{Micros, instant, length};
use crate::{
    History,
    api::{self, event::Type},
    ledger::{Attempt, Ledger, final_state},
    verdict::{Verdict, require},
};

pub(super) fn check(history: &History, ledger: &Ledger, verdict: &mut Verdict) {
    let mut open: Vec<&Attempt> = Vec::new();
    // The namespace is the queue with no name.
    let mut paused = BTreeSet::new();
    let mut starts: BTreeMap<&str, VecDeque<Micros>> = BTreeMap::new();
    let mut clock = Micros::MIN;
    for (index, event) in history.log() {
        let (queue, time) = (&*event.queue, instant(event.time).unwrap_or(0));
        // A rate is measured on the wall clock, and from when it was set.
        if time < std::mem::replace(&mut clock, time) {
            starts.clear();
        }
        match event.r#type() {
            Type::QueuePaused | Type::NamespacePaused => drop(paused.insert(queue)),
            Type::QueueResumed | Type::NamespaceResumed => drop(paused.remove(queue)),
            Type::QueueSet => drop(starts.remove(queue)),
            Type::RunStarted => {
                let Some(attempt) = ledger.attempts.get(&event.fence) else { continue };
                let cursor = &event.cursor;
                let is_paused = paused.contains(queue) || paused.contains("");
                require!(verdict, Exclusion, !is_paused, "{cursor} starts a run during a pause");
                open.retain(|other| other.ended.is_none_or(|(ended, _)| ended > index));
                check_turn_and_key(attempt, open.iter().copied(), "by the log", verdict);
                if let Some(limits) = ledger.declared[index].queue {
                    let starts = starts.entry(queue).or_default();
                    check_queue(event, limits, &open, starts, verdict);
                }
                open.push(attempt);
            }
            _ => {}
        }
    }
    check_unique_keys(history, ledger, verdict);
}

/// Whether `attempt` may run beside the `others`, which were given out before it.
pub(super) fn check_turn_and_key<'a>(
    attempt: &Attempt,
    others: impl Iterator<Item = &'a Attempt<'a>>,
    how: &str,
    verdict: &mut Verdict,
) {
    let api::Event { job, run, shard, fence, .. } = attempt.start;
    let mut sharing_key = Vec::new();
    for other in others {
        let is_other_shard = other.start.run == *run && other.start.shard != *shard;
        require!(
            verdict,
            Exclusion,
            !attempt.has_turn || other.start.job != *job || is_other_shard,
            "exclusive job {job} had fences {} and {fence} running at once, {how}",
            other.start.fence
        );
        if attempt.key.zip(other.key).is_some_and(|(own, other)| own.key == other.key) {
            sharing_key.push(other.start.fence);
        }
    }
    if let Some(api::Concurrency { key, limit }) = attempt.key {
        require!(
            verdict,
            Exclusion,
            sharing_key.len() < limit.unwrap_or(1) as usize,
            "fence {fence} went past its limit on key {key}, beside {sharing_key:?}, {how}"
        );
    }
}

fn check_queue(
    start: &api::Event,
    limits: &api::Queue,
    open: &[&Attempt],
    starts: &mut VecDeque<Micros>,
    verdict: &mut Verdict,
) {
    let (cursor, queue) = (&start.cursor, &start.queue);
    let running = open.iter().filter(|other| other.start.queue == *queue).count();
    require!(
        verdict,
        Exclusion,
        limits.concurrency.is_none_or(|most| running < most as usize),
        "{cursor} goes past the concurrency of queue {queue}"
    );
    if let Some((rate, time)) = limits.rate.zip(instant(start.time)) {
        while starts.pop_front_if(|earlier| *earlier + length(rate.per) <= time).is_some() {}
        starts.push_back(time);
        let is_within = starts.len() <= rate.starts as usize;
        require!(verdict, Exclusion, is_within, "{cursor} goes past the rate of queue {queue}");
    }
}

fn check_unique_keys(history: &History, ledger: &Ledger, verdict: &mut Verdict) {
    let mut owners = BTreeMap::new();
    for (_, event) in history.log() {
        let (run, kind) = (&*event.run, event.r#type());
        let key = ledger.enqueued.get(run).map(|new| &*new.unique_key);
        let Some(key) = key.filter(|key| !key.is_empty()) else { continue };
        if matches!(kind, Type::RunCreated | Type::RunRetried) {
            let other = owners.insert(key, run);
            require!(
                verdict,
                Exclusion,
                other.is_none(),
                "runs {run} and {other:?} were both unfinished with the unique key {key}"
            );
        } else if final_state(kind).is_some() {
            owners.remove(key);
        }
    }
}
