//! What the end of a job's run leads to: its children, and pausing a job that keeps failing.

use std::collections::BTreeMap;

use super::Engine;
use crate::{
    Invalid, Name, OwnPayload, Shared,
    api::{cause, run::State},
    definition::Rules,
    event::{Change, ChildSkipped},
    record::{FinishedRun, Origin, Parent},
};

/// How much of a cycle an error spells out.
const MAX_SHOWN_STEPS: usize = 10;

impl Engine {
    pub(super) fn follow_up(&mut self, run: &FinishedRun) {
        let job = run.origin.job_id;
        let Some(rare) = &self.rules[job].rare else { return };
        let (children, failures) = match run.state() {
            State::Succeeded => (rare.on_success.clone(), 0),
            State::Failed => (rare.on_failure.clone(), self.state.jobs[job].consecutive_failures),
            _ => return,
        };
        if failures > 0 && rare.pause_after_failures.is_some_and(|limit| failures % limit == 0) {
            let note = format!("{failures} runs in a row failed");
            let by_operator = self.state.jobs[job].pause.clone();
            self.set_job_pause(job, by_operator.or(Some(note.as_str().into())), false);
        }
        for child in children {
            if let Err(reason) = self.start_child(&child, run) {
                self.emit(Change::ChildSkipped(ChildSkipped { child, parent: run.id, reason }));
            }
        }
    }

    fn start_child(&mut self, child: &Name, parent: &FinishedRun) -> Result<(), String> {
        let job = self.find_job("", child).map_err(|refusal| refusal.to_string())?.id;
        let origin = Origin {
            trace: parent.origin.trace.clone(),
            parent: Some(Shared::new(Parent {
                run: parent.id,
                job: parent.origin.job.clone(),
                error: parent.error.clone(),
            })),
            ..self.origin_of(job, cause::Kind::Parent, &Name::default())
        };
        let run =
            (Shared::new(origin), self.now.wall, parent.output.as_deref().map(OwnPayload::of));
        self.request_runs(job, vec![run]).map(drop).map_err(|refusal| refusal.to_string())
    }

    /// Refuses rules whose children lead back to `job`.
    pub(super) fn check_for_cycle(&self, job: &Name, rules: &Rules) -> Result<(), Invalid> {
        // Each job reached, with the one that it was reached from.
        let mut reached: BTreeMap<&Name, &Name> = BTreeMap::new();
        for (field, child) in rules.children() {
            let mut to_visit = vec![(child, job)];
            while let Some((name, from)) = to_visit.pop() {
                if name == job {
                    let back = std::iter::successors(Some(from), |step| reached.get(step).copied());
                    let mut steps: Vec<&str> =
                        back.take(MAX_SHOWN_STEPS).map(|step| &**step).collect();
                    steps.reverse();
                    return Err(Invalid::new(
                        field,
                        format!("makes a cycle: {} → {}", steps.join(" → "), &**job),
                    ));
                }
                if !reached.contains_key(name) {
                    reached.insert(name, from);
                    let children = self
                        .job_ids
                        .get(name)
                        .into_iter()
                        .flat_map(|&id| self.rules[id].children());
                    to_visit.extend(children.map(|(_, child)| (child, name)));
                }
            }
        }
        Ok(())
    }
}
