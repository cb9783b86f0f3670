//! How events change runs.

use belfry_proto::limits;

use super::{Inconsistent, State, memory};
use crate::{
    Micros, RunId,
    event::{
        AttemptChanged, AttemptEnded, AttemptRef, AttemptStarted, RunFinished, RunMoved, RunSplit,
    },
    ids::Part,
    record::{self, Progress, Run, Running, Shard},
};

const NO_RUN: Inconsistent = Inconsistent("an event names a run that does not exist");
const NO_SHARD: Inconsistent = Inconsistent("an event names a shard that does not exist");
const NO_ATTEMPT: Inconsistent = Inconsistent("an event names an attempt that is not running");

impl State {
    /// A run of which a worker holds a part, and that attempt.
    pub(crate) fn attempt(&self, part: Part) -> (&Run, &Running) {
        let run = &self.runs[part.run];
        let running = run.shards()[part.shard as usize].running.as_ref();
        (run, running.expect("a part that a worker holds is running"))
    }

    pub(super) fn add_run(&mut self, id: RunId, mut run: Run) {
        // Decoding gives each run a copy of the origin that its batch shared.
        if let Some(previous) = self.runs.get(id.wrapping_sub(1))
            && !previous.origin.is_same(&run.origin)
            && previous.origin == run.origin
        {
            run.origin = previous.origin.clone();
        }
        self.counters.run = self.counters.run.max(id);
        self.counters.blob = self.counters.blob.max(run.blobs().payload.unwrap_or(0));
        self.insert_run(id, run);
    }

    fn insert_run(&mut self, id: RunId, run: Run) {
        let origin = self.origin_bytes(id, &run.origin);
        self.bytes = (self.bytes + memory::run(&run)).saturating_add_signed(origin);
        self.stored_payload_bytes += stored_payload_bytes(&run);
        self.runs.insert(id, run);
    }

    fn remove_run(&mut self, id: RunId) -> Result<Run, Inconsistent> {
        let run = self.runs.remove(id).ok_or(NO_RUN)?;
        let origin = self.origin_bytes(id, &run.origin);
        self.bytes = (self.bytes - memory::run(&run)).saturating_sub_signed(origin);
        self.stored_payload_bytes -= stored_payload_bytes(&run);
        Ok(run)
    }

    pub(super) fn split_run(&mut self, split: &RunSplit) -> Result<(), Inconsistent> {
        let progress = self.progress_mut(split.run)?;
        let before = memory::shards(progress.shards.len());
        progress.is_split = true;
        progress.shards =
            split.shards.iter().map(|&standing| Shard { standing, running: None }).collect();
        self.bytes = self.bytes + memory::shards(split.shards.len()) - before;
        Ok(())
    }

    pub(super) fn move_run(&mut self, moved: &RunMoved) -> Result<(), Inconsistent> {
        let mut run = self.remove_run(moved.run)?;
        let shards = run.progress.iter_mut().flat_map(|progress| &mut progress.shards);
        for running in shards.filter_map(|shard| shard.running.as_mut()) {
            running.origin.get_or_insert_with(|| run.origin.clone());
        }
        (run.origin, run.scheduled) = (moved.origin.clone(), moved.scheduled);
        self.insert_run(moved.run, run);
        Ok(())
    }

    pub(super) fn shift_delays(&mut self, by: Micros) -> Result<(), Inconsistent> {
        let delayed: Vec<RunId> =
            self.runs.iter().filter(|(_, run)| run.is_delayed()).map(|(id, _)| id).collect();
        for id in delayed {
            let shards = self.progress_mut(id)?.shards.iter_mut();
            shards
                .filter_map(|shard| shard.standing.not_before.as_mut())
                .for_each(|time| *time = time.saturating_add(by));
        }
        Ok(())
    }

    pub(super) fn start_attempt(&mut self, started: &AttemptStarted) -> Result<(), Inconsistent> {
        let AttemptRef { run, origin, attempt } = &started.of;
        self.counters.fence = attempt.fence;
        if let Some(limited) = self.queues.get_mut(&origin.route.queue) {
            self.bytes -= memory::starts(limited);
            limited.starts.push_back(attempt.started);
            limited.forget_old_starts();
            self.bytes += memory::starts(limited);
        }
        let input = self.jobs.get(origin.job_id).and_then(|job| job.input.clone());
        let progress = self.progress_mut(*run)?;
        let is_first = progress.shards.is_empty();
        if is_first {
            progress.shards = vec![Shard::default()];
        }
        (progress.attempts, progress.running) =
            (attempt.serial, progress.running.saturating_add(1));
        let (attempt, terms) = (attempt.clone(), started.terms.clone());
        let shard = progress.shards.get_mut(attempt.shard as usize).ok_or(NO_SHARD)?;
        shard.running =
            Some(Running { attempt, terms, input, stop: None, held: false, origin: None });
        self.bytes += memory::shards(is_first.into());
        Ok(())
    }

    pub(super) fn change_attempt(&mut self, changed: &AttemptChanged) -> Result<(), Inconsistent> {
        let running = self.shard_mut(&changed.of)?.running.as_mut().ok_or(NO_ATTEMPT)?;
        (running.attempt, running.stop, running.held) =
            (changed.of.attempt.clone(), changed.stop, changed.held);
        Ok(())
    }

    pub(super) fn end_attempt(&mut self, ended: &AttemptEnded) -> Result<(), Inconsistent> {
        let AttemptEnded { of, standing, run_error, run_output, data } = ended;
        self.set_data(of.origin.job_id, data.as_ref());
        let shard = self.shard_mut(of)?;
        shard.running.take().ok_or(NO_ATTEMPT)?;
        shard.standing = *standing;

        let progress = self.progress_mut(of.run)?;
        let before = memory::progress(progress);
        progress.running = progress.running.checked_sub(1).ok_or(NO_ATTEMPT)?;
        progress.ended = progress.ended.saturating_add(standing.has_ended().into());
        if progress.error.is_empty() {
            progress.error.clone_from(run_error);
        }
        progress.output = progress.output.take().or_else(|| run_output.clone());
        let kept =
            (limits::MAX_KEPT_ATTEMPTS + progress.shards.len()).min(limits::MAX_SHARDS as usize);
        progress.past.drain(..(progress.past.len() + 2).saturating_sub(kept));
        progress.past.push(of.attempt.clone());
        self.bytes = memory::progress(progress) + self.bytes - before;

        let was_reported =
            record::was_reported(std::slice::from_ref(&of.attempt), of.attempt.id(of.run));
        if let Some(worker) = self.workers.get_mut(&of.attempt.worker) {
            worker.has_lost |= was_reported == Some(false);
        }
        Ok(())
    }

    pub(super) fn finish_run(&mut self, finished: &RunFinished) -> Result<(), Inconsistent> {
        self.remove_run(finished.run.id)?;
        self.note_finished_run(&finished.run);
        self.set_data(finished.run.origin.job_id, finished.data.as_ref());
        Ok(())
    }

    pub(super) fn progress_mut(&mut self, run: RunId) -> Result<&mut Progress, Inconsistent> {
        Ok(self.runs.get_mut(run).ok_or(NO_RUN)?.progress.get_or_insert_default())
    }

    fn shard_mut(&mut self, of: &AttemptRef) -> Result<&mut Shard, Inconsistent> {
        self.progress_mut(of.run)?.shards.get_mut(of.attempt.shard as usize).ok_or(NO_SHARD)
    }
}

fn stored_payload_bytes(run: &Run) -> u64 {
    run.payload.as_ref().map_or(0, |payload| payload.stored_bytes.into())
}
