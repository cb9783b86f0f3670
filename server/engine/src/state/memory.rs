//! What the state's records are reckoned to take in memory, with their share of the indexes.
//!
//! The sum depends only on the state, and not on how it was reached. A soak among the black-box
//! tests compares it with what a server really takes.

use prost::Message;

use super::{LimitedQueue, State};
use crate::{
    Name, RunId, Shared, api,
    record::{Attempt, Job, Labels, Origin, Progress, Request, Run, Shard},
};

const JOB_BYTES: usize = 600;
const TRIGGER_BYTES: usize = 300;
const RUN_BYTES: usize = 100;
const ORIGIN_BYTES: usize = 200;
const REQUEST_BYTES: usize = 100;
const QUEUE_BYTES: usize = 300;
/// A small message or text in an allocation of its own.
pub(crate) const PART_BYTES: usize = 100;
/// The first node of a tree of labels.
const LABELS_BYTES: usize = 700;
/// A calendar is held as it was declared and as it is used.
const CALENDAR_BYTES_PER_BYTE: usize = 8;

impl State {
    /// The least that the remembered request ids take.
    pub(crate) fn request_bytes(&self) -> usize {
        self.request_numbers.len() * REQUEST_BYTES
    }

    /// What the run `id`, which is not among the runs at this moment, adds for its origin. Equal
    /// neighbours share one, so a run between two saves one.
    pub(super) fn origin_bytes(&self, id: RunId, origin: &Shared<Origin>) -> isize {
        let neighbours = [id.wrapping_sub(1), id.wrapping_add(1)].map(|id| self.runs.get(id));
        match neighbours.iter().flatten().filter(|run| run.origin == *origin).count() {
            0 => whole_origin(origin) as isize,
            1 => 0,
            _ => -(whole_origin(origin) as isize),
        }
    }
}

fn whole_origin(origin: &Shared<Origin>) -> usize {
    let Origin { route, trace, parent, policy, unique_key, extra_labels, .. } = &**origin;
    let parts = [trace.is_some(), parent.is_some(), policy.is_some(), unique_key.is_some()];
    let labels = [&route.labels, extra_labels].into_iter().flatten().map(|own| labels(own));
    let parts = parts.into_iter().filter(|&has| has).count();
    ORIGIN_BYTES + origin.encoded_len() + parts * PART_BYTES + labels.sum::<usize>()
}

/// Apart from their texts.
pub(crate) fn labels(labels: &Labels) -> usize {
    LABELS_BYTES + labels.pairs.len() * PART_BYTES
}

/// Apart from its origin.
pub(super) fn run(run: &Run) -> usize {
    let payload = run.payload.as_ref().map_or(0, |payload| PART_BYTES + payload.encoded_len());
    RUN_BYTES + payload + run.progress.as_deref().map_or(0, progress)
}

pub(super) fn progress(progress: &Progress) -> usize {
    let attempt = |attempt: &Attempt| {
        let error = attempt.error.as_ref().map_or(0, |error| error.len());
        let progress = attempt.progress.as_ref().map_or(0, |last| PART_BYTES + last.message.len());
        // Their list may have room for as many again.
        2 * size_of::<Attempt>() + error + progress
    };
    shards(progress.shards.len())
        + progress.past.iter().map(attempt).sum::<usize>()
        + progress.error.len()
        + progress.output.as_ref().map_or(0, |output| output.as_bytes().len())
}

/// For a run that has begun.
pub(super) fn shards(count: usize) -> usize {
    count.min(1) * (size_of::<Progress>() + 2 * PART_BYTES) + count * (size_of::<Shard>() + 50)
}

pub(super) fn job(job: &Job) -> usize {
    let input = job.input.as_ref().map_or(0, Message::encoded_len);
    // The definition is held as it was declared and as rules.
    JOB_BYTES + job.triggers.len() * TRIGGER_BYTES + 2 * job.definition.len() + input
}

pub(super) fn request(request: &Request) -> usize {
    let details = request.answer.details.as_ref();
    let bytes = details.map(|all| 2 * PART_BYTES + all.duplicates.len() * 24 + all.slots.len() * 8);
    REQUEST_BYTES + bytes.unwrap_or(0)
}

pub(super) fn queue(limited: &LimitedQueue) -> usize {
    QUEUE_BYTES + limited.queue.encoded_len() + starts(limited)
}

pub(super) fn starts(limited: &LimitedQueue) -> usize {
    // Their list may have room for as many again.
    limited.starts.len() * 2 * size_of::<u64>()
}

pub(super) fn calendar(calendar: &Shared<api::Calendar>) -> usize {
    JOB_BYTES + calendar.encoded_len() * CALENDAR_BYTES_PER_BYTE
}

pub(super) fn pause(group: &Name, note: &Name) -> usize {
    PART_BYTES + group.len() + note.len()
}
