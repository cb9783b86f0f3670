//! Which definition each event of the log came under, worked out from the calls.

use std::collections::{BTreeMap, BTreeSet, VecDeque};

use crate::{
    Answer, Exchange, History,
    api::{self, event::Type, schedule_job_response::Change},
    verdict::{Verdict, broken, require},
};

/// The definitions of an event's job and queue, just after the event.
#[derive(Clone, Copy)]
pub(crate) struct Declared<'a> {
    pub job: Option<&'a api::Job>,
    pub queue: Option<&'a api::Queue>,
}

/// The changes that the answered calls must have made, by name and in order. `None` is a delete.
#[derive(Default)]
struct Changes<'a> {
    jobs: BTreeMap<&'a str, VecDeque<Option<&'a api::Job>>>,
    queues: BTreeMap<&'a str, VecDeque<&'a api::Queue>>,
}

/// One entry for each event. The log must show exactly the changes that the calls made.
pub(crate) fn by_event<'a>(history: &'a History, verdict: &mut Verdict) -> Vec<Declared<'a>> {
    let mut changes = Changes::of(history, verdict);
    let (mut jobs, mut queues) = (BTreeMap::new(), BTreeMap::new());
    let mut declared = Vec::with_capacity(history.events.len());
    for (_, event) in history.log() {
        let (job, queue, cursor) = (&*event.job, &*event.queue, &event.cursor);
        match event.r#type() {
            kind @ (Type::JobScheduled | Type::JobDeleted) => {
                let fits = |next: &mut Option<_>| next.is_some() == (kind == Type::JobScheduled);
                match changes.jobs.get_mut(job).and_then(|left| left.pop_front_if(fits)) {
                    Some(definition) => drop(jobs.insert(job, definition)),
                    None => broken!(
                        verdict,
                        RedeclaringIsHarmless,
                        "{cursor} changes job {job}, and no call asked for that change"
                    ),
                }
            }
            Type::QueueSet => match changes.queues.get_mut(queue).and_then(VecDeque::pop_front) {
                Some(definition) => drop(queues.insert(queue, definition)),
                None => broken!(
                    verdict,
                    RequestsActOnce,
                    "{cursor} changes queue {queue}, and no call asked for that change"
                ),
            },
            _ => {}
        }
        let job = jobs.get(job).copied().flatten();
        declared.push(Declared { job, queue: queues.get(queue).copied() });
    }
    let jobs = changes.jobs.iter().map(|(name, left)| (name, left.len()));
    for (name, left) in jobs.chain(changes.queues.iter().map(|(name, left)| (name, left.len()))) {
        require!(verdict, NothingLost, left == 0, "the log lacks {left} change(s) to {name}");
    }
    declared
}

impl<'a> Changes<'a> {
    fn of(history: &'a History, verdict: &mut Verdict) -> Self {
        let mut calls: Vec<_> = history.calls.iter().collect();
        calls.sort_by_key(|call| call.sent);
        let (mut changes, mut answered) = (Self::default(), BTreeSet::new());
        let mut is_new = |id: &'a str| id.is_empty() || answered.insert(id);
        for call in calls {
            match &call.exchange {
                Exchange::ScheduleJob(request, Answer::Ok(response)) => {
                    if let Some(job) = request.job.as_ref().filter(|_| is_new(&request.request_id))
                    {
                        changes.declare(job, response, verdict);
                    }
                }
                Exchange::DeleteJob(request, answer @ (Answer::Ok(_) | Answer::NotFound))
                    if is_new(&request.request_id) =>
                {
                    changes.delete(&request.name, answer.ok().is_some(), verdict);
                }
                Exchange::SetQueue(request, Answer::Ok(_)) => {
                    if let Some(queue) =
                        request.queue.as_ref().filter(|_| is_new(&request.request_id))
                    {
                        changes.set_queue(queue);
                    }
                }
                _ => {}
            }
        }
        changes
    }

    fn declare(
        &mut self,
        job: &'a api::Job,
        response: &api::ScheduleJobResponse,
        verdict: &mut Verdict,
    ) {
        let (name, changes) = (&job.name, self.jobs.entry(&job.name).or_default());
        if changes.back() == Some(&Some(job)) {
            let change = response.change();
            require!(
                verdict,
                RedeclaringIsHarmless,
                change == Change::Unchanged,
                "job {name} was declared as it already was, and the answer was {change:?}"
            );
        } else {
            changes.push_back(Some(job));
        }
        let revision = changes.iter().rev().take_while(|change| change.is_some()).count() as u64;
        let answered = response.status.as_ref().map_or(0, |status| status.revision);
        require!(
            verdict,
            NothingLost,
            answered == revision && response.job.as_ref() == Some(job),
            "job {name} should be as declared at revision {revision}, and the answer had {answered}"
        );
    }

    fn delete(&mut self, name: &'a str, was_found: bool, verdict: &mut Verdict) {
        let changes = self.jobs.entry(name).or_default();
        let exists = changes.back().is_some_and(Option::is_some);
        require!(
            verdict,
            NothingLost,
            exists == was_found,
            "a delete of job {name} contradicts the calls before it: it was found is {was_found}"
        );
        changes.extend(exists.then_some(None));
    }

    fn set_queue(&mut self, queue: &'a api::Queue) {
        let changes = self.queues.entry(&queue.name).or_default();
        let limits = |queue: &api::Queue| (queue.concurrency, queue.rate);
        if changes.back().map_or((None, None), |old| limits(old)) != limits(queue) {
            changes.push_back(queue);
        }
    }
}
