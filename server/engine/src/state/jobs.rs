//! How events change jobs.

use super::{Inconsistent, State, Table, memory};
use crate::{
    JobId, Shared,
    api::{self, run::State as RunState},
    event::{JobDeclared, SlotsSkipped},
    record::{FinishedRun, Input, Job, LastRun, Trigger},
    time::api_time,
};

/// How many ranges of skipped slots a job keeps, for `ExplainJob`.
const KEPT_SKIPS: usize = 5;
const NO_JOB: Inconsistent = Inconsistent("an event names a job that does not exist");

impl State {
    pub(super) fn add_job(&mut self, job: Job) {
        self.counters.job = self.counters.job.max(job.id);
        self.bytes += memory::job(&job);
        self.jobs.insert(job.id, job);
    }

    pub(super) fn declare_job(&mut self, declared: JobDeclared) {
        let JobDeclared { job: reference, definition, payload, triggers } = declared;
        let old = self.jobs.remove(reference.id);
        self.bytes -= old.as_ref().map_or(0, memory::job);
        let old = old.unwrap_or_default();
        let input = input(payload, old.data().cloned());
        let (id, name, revision) = (reference.id, reference.name, old.revision.saturating_add(1));
        self.add_job(Job { id, name, definition, revision, input, triggers, ..old });
    }

    pub(super) fn delete_job(&mut self, id: JobId) -> Result<(), Inconsistent> {
        self.bytes -= memory::job(&self.jobs.remove(id).ok_or(NO_JOB)?);
        Ok(())
    }

    pub(super) fn note_skip(&mut self, skipped: &SlotsSkipped) -> Result<(), Inconsistent> {
        let skips = &mut self.job_mut(skipped.job.id)?.skips;
        let mut slots = skipped.slots;
        let continues = |earlier: &api::TriggerSkips| {
            let earlier_slots = earlier.slots.unwrap_or_default();
            earlier.trigger == *skipped.trigger
                && earlier_slots.reason == slots.reason
                && earlier_slots.last_time == skipped.after.map(api_time)
        };
        if let Some(earlier) =
            skips.iter().rposition(continues).and_then(|at| skips.remove(at).slots)
        {
            slots.first_time = earlier.first_time;
            slots.count = slots.count.saturating_add(earlier.count);
            slots.count_is_capped |= earlier.count_is_capped;
        } else if skips.len() >= KEPT_SKIPS {
            skips.remove(0);
        }
        skips.push(api::TriggerSkips { trigger: (&skipped.trigger).into(), slots: Some(slots) });
        Ok(())
    }

    pub(super) fn note_finished_run(&mut self, run: &FinishedRun) {
        // A deleted job's id is never used again, so its results cannot touch its successor.
        let Some(job) = self.jobs.get_mut(run.origin.job_id) else { return };
        job.finished_runs = run.ordinal;
        match run.state() {
            RunState::Skipped => return,
            RunState::Succeeded => job.consecutive_failures = 0,
            RunState::Failed => {
                job.consecutive_failures = job.consecutive_failures.saturating_add(1)
            }
            _ => {}
        }
        job.last_run = Some(LastRun { id: run.id, state: run.state, ended: run.ended });
    }

    pub(super) fn set_data(&mut self, job: JobId, data: Option<&Shared<api::Payload>>) {
        if let Some(data) = data
            && let Some(job) = self.jobs.get_mut(job)
        {
            self.bytes -= memory::job(job);
            job.input = input(job.payload().cloned(), data.content.is_some().then(|| data.clone()));
            self.bytes += memory::job(job);
        }
    }

    pub(super) fn job_mut(&mut self, id: JobId) -> Result<&mut Job, Inconsistent> {
        self.jobs.get_mut(id).ok_or(NO_JOB)
    }

    pub(super) fn trigger_mut(
        &mut self,
        job: JobId,
        index: u32,
    ) -> Result<&mut Trigger, Inconsistent> {
        let trigger = self.job_mut(job)?.triggers.get_mut(index as usize);
        trigger.ok_or(Inconsistent("an event names a trigger that does not exist"))
    }
}

pub(super) fn finished_counts(jobs: &Table<Job>) -> Vec<(JobId, u64)> {
    jobs.iter().map(|(id, job)| (id, job.finished_runs)).collect()
}

fn input(
    payload: Option<Shared<api::Payload>>,
    data: Option<Shared<api::Payload>>,
) -> Option<Shared<Input>> {
    (payload.is_some() || data.is_some()).then(|| Shared::new(Input { payload, data }))
}
