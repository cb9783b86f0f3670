//! The end of a run makes each of its children once, or says why not.

use std::collections::BTreeMap;

use crate::{
    History,
    api::event::Type,
    ledger::Ledger,
    verdict::{Verdict, require},
};

pub(super) fn check(history: &History, ledger: &Ledger, verdict: &mut Verdict) {
    let mut owed: BTreeMap<(&str, &str), i64> = BTreeMap::new();
    let (mut deleted, mut admitted) = (BTreeMap::new(), BTreeMap::new());
    for (index, event) in history.log() {
        let (job, run, kind) = (&*event.job, &*event.run, event.r#type());
        match kind {
            Type::JobDeleted => drop(deleted.insert(job, index)),
            Type::RunCreated | Type::RunRetried => drop(admitted.insert(run, index)),
            _ => {}
        }
        if matches!(kind, Type::RunCreated | Type::ChildSkipped) && !event.parent_run.is_empty() {
            *owed.entry((&event.parent_run, job)).or_default() -= 1;
        }
        // A run of a deleted job has nothing to do with a new job under the same name.
        let definition = ledger.declared[index].job;
        let children = match definition.filter(|_| deleted.get(job) < admitted.get(run)) {
            Some(job) if kind == Type::RunSucceeded => &job.on_success,
            Some(job) if kind == Type::RunFailed => &job.on_failure,
            _ => continue,
        };
        children.iter().for_each(|child| *owed.entry((run, child)).or_default() += 1);
    }
    for ((parent, child), owed) in owed {
        require!(verdict, NothingLost, owed <= 0, "run {parent} made no child in job {child}");
        require!(verdict, RequestsActOnce, owed >= 0, "run {parent} made too many of job {child}");
    }
}
