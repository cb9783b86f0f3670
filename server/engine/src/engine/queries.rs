//! Reading the live state.

use std::{collections::BTreeSet, ops::RangeBounds};

use belfry_proto::limits;
use prost::Message;

use super::{
    Engine,
    isolation::AFTER_FAULT,
    offers::waiting_shards,
    pauses::{past, prefix_of},
};
use crate::{
    Invalid, JobQuery, Micros, Name, Refusal, RunId, RunQuery, WorkerId,
    api::{self, run::State, wait_reason::Kind as WaitReason},
    ids::Part,
    record::{Blobs, Job, Run},
    time::{api_duration, api_time, micros},
    validate, view,
};

/// The most records that one query looks at, so that a rare filter cannot hold up firing.
const MAX_SCANNED: usize = 10_000;
/// This many runs that are passed over at a glance count as one of those.
const PASSED_PER_SCANNED: usize = 16;

/// Some of the answer to a query. It may be short, or empty, and still have more after it.
#[derive(Debug)]
pub struct Page<Item, Key> {
    /// What matched.
    pub items: Vec<Item>,
    /// The last key looked at, unless there is nothing after it.
    pub resume: Option<Key>,
}

impl<Item, Key> Page<Item, Key> {
    /// Takes what `select` makes of the records, each with its size, until the page is full.
    pub(super) fn fill<Record>(
        records: impl Iterator<Item = (Key, Record)>,
        limit: usize,
        select: impl Fn(&Key, Record) -> Option<(Item, usize)>,
    ) -> Self {
        let (mut items, mut bytes, mut last) = (Vec::new(), 0, None);
        for (scanned, (key, record)) in records.enumerate() {
            if items.len() >= limit
                || bytes >= limits::RESPONSE_FULL_BYTES
                || scanned >= MAX_SCANNED
            {
                return Self { items, resume: last };
            }
            if let Some((item, size)) = select(&key, record) {
                items.push(item);
                bytes += size;
            }
            last = Some(key);
        }
        Self { items, resume: None }
    }
}

/// A run as the API shows it.
#[derive(Debug)]
pub struct ShownRun {
    /// With its payload, unless that is stored.
    pub run: api::Run,
    /// What is stored for it, for the caller to read.
    pub blobs: Blobs,
}

impl Engine {
    /// A job's definition and status.
    pub fn get_job(&self, name: &str) -> Result<api::GetJobResponse, Refusal> {
        let job = &self.state.jobs[self.find_job("name", name)?.id];
        let status =
            api::JobStatus { data: job.data().map(|data| (**data).clone()), ..self.status(job) };
        Ok(api::GetJobResponse { job: Some(view::definition(job)), status: Some(status) })
    }

    /// The matching jobs whose names come after `after`.
    pub fn list_jobs(
        &self,
        query: &JobQuery,
        after: &str,
        limit: usize,
    ) -> Page<api::ListedJob, Name> {
        let prefix = prefix_of(&query.group);
        let range = past(&prefix, after);
        let with_runs: BTreeSet<&Name>;
        let names: Box<dyn Iterator<Item = &Name>> = if query.failing {
            Box::new(self.flags.failing.range::<str, _>(range))
        } else if query.paused {
            Box::new(self.flags.paused.range::<str, _>(range))
        } else if query.late && self.turns.len() <= MAX_SCANNED {
            let is_in_range = |name: &&Name| RangeBounds::<str>::contains(&range, &***name);
            with_runs = self.turns.keys().filter(is_in_range).collect();
            Box::new(with_runs.into_iter())
        } else {
            Box::new(self.job_ids.range::<str, _>(range).map(|(name, _)| name))
        };
        let names = names.take_while(|name| name.starts_with(&prefix));
        let Page { items, resume } = Page::fill(names.map(|name| (name, ())), limit, |name, ()| {
            let name = Some(*name).filter(|name| self.job_matches(name, query))?;
            let job = &self.state.jobs[*self.job_ids.get(name)?];
            let listed =
                api::ListedJob { job: Some(view::definition(job)), status: Some(self.status(job)) };
            let size = listed.encoded_len();
            Some((listed, size))
        });
        Page { items, resume: resume.cloned() }
    }

    fn job_matches(&self, job: &Name, query: &JobQuery) -> bool {
        let late_before = self.now.wall - micros(limits::MISFIRE_THRESHOLD);
        let is_late = |run: &Run| !run.has_begun() && run.scheduled < late_before;
        let has_late_run = || {
            let mut runs = self.turns.get(job).into_iter().flat_map(|turn| &turn.runs);
            runs.any(|&id| is_late(&self.state.runs[id]))
        };
        (!query.failing || self.flags.failing.contains(job))
            && (!query.paused || self.flags.paused.contains(job))
            && (!query.late || has_late_run())
    }

    fn status(&self, job: &Job) -> api::JobStatus {
        let triggers = job.triggers.iter().zip(&self.rules[job.id].triggers);
        let triggers = triggers.map(|(trigger, rule)| {
            view::trigger(trigger, rule, self.is_parked(job, rule, trigger))
        });
        let error = self.rules[job.id].fault().unwrap_or_default().to_owned();
        let mut triggers: Vec<_> = triggers.collect();
        for trigger in triggers.iter_mut().filter(|_| !error.is_empty()) {
            (trigger.next_time, trigger.error) = (None, "its job is set aside".into());
        }
        api::JobStatus {
            error,
            data: None,
            revision: job.revision,
            paused: match triggers.as_slice() {
                [] => job.pause.is_some() || self.group_pause(&job.name).is_some(),
                triggers => triggers.iter().all(|trigger| trigger.paused),
            },
            triggers,
            running: self.turns.get(&job.name).map_or(0, |turn| turn.running) as u32,
            waiting: self.waiting_runs(&job.name) as u32,
            last_run: job.last_run.map(|last| api::LastRun {
                id: self.ids().run(last.id),
                state: last.state,
                end_time: Some(api_time(last.ended)),
            }),
            consecutive_failures: job.consecutive_failures,
            pause_note: job.pause.as_ref().map(String::from).unwrap_or_default(),
        }
    }

    /// Answers `ExplainJob`, less what [`explain_runs`](crate::explain_runs) adds.
    pub fn explain_job(&self, name: &str) -> Result<api::ExplainJobResponse, Refusal> {
        let job = &self.state.jobs[self.find_job("name", name)?.id];
        Ok(view::explain_job(job, &self.rules[job.id], self.status(job)))
    }

    /// A run, unless it has finished.
    pub fn get_run(&self, id: RunId) -> Option<ShownRun> {
        let run = self.state.runs.get(id)?;
        let payload = run.payload.as_ref().and_then(|own| own.inline.as_deref().cloned());
        Some(ShownRun { run: api::Run { payload, ..self.live_run(id, run) }, blobs: run.blobs() })
    }

    /// The matching unfinished runs with ids below `before`, highest first.
    pub fn list_runs(
        &self,
        query: &RunQuery,
        before: RunId,
        limit: usize,
    ) -> Page<(RunId, api::Run), RunId> {
        self.select_runs(query, before, limit, |id, run| {
            let run = self.live_run(id, run);
            let size = run.encoded_len();
            ((id, run), size)
        })
    }

    pub(super) fn select_runs<Item>(
        &self,
        query: &RunQuery,
        before: RunId,
        limit: usize,
        item: impl Fn(RunId, &Run) -> (Item, usize),
    ) -> Page<Item, RunId> {
        let select = |&id: &RunId, run: &Run| {
            query
                .matches(&run.origin.job, &run.origin.route, run.scheduled, self.state_of(id, run))
                .then(|| item(id, run))
        };
        let is_idle = |queue| self.queue_loads.of(queue).unfinished == 0;
        match &query.job {
            _ if query.queue.as_ref().is_some_and(is_idle) => {
                Page { items: Vec::new(), resume: None }
            }
            // Workers hold all of these, so the runs that wait need not be looked through.
            None if query.state == Some(State::Running) => {
                let held = self.leases.values().flat_map(|lease| lease.held.keys());
                let ids: BTreeSet<RunId> =
                    held.map(|part| part.run).filter(|&id| id < before).collect();
                Page::fill(
                    ids.into_iter().rev().map(|id| (id, &self.state.runs[id])),
                    limit,
                    select,
                )
            }
            None => {
                // Most of a long line is passed over here, far more quickly than `fill` could.
                let (mut passed, mut known) = (0, None::<(usize, bool)>);
                let runs = self.state.runs.before(before).rev().filter(|(_, run)| {
                    let (origin, address) = (&run.origin, run.origin.address());
                    let suits = known.filter(|(of, _)| *of == address).map(|(_, suits)| suits);
                    let suits = suits.unwrap_or_else(|| query.suits(&origin.job, &origin.route));
                    known = Some((address, suits));
                    passed += 1;
                    let may_be_held = query.state != Some(State::Held) || run.progress.is_some();
                    passed % PASSED_PER_SCANNED == 0
                        || (suits && may_be_held && query.overlaps(run.scheduled, run.scheduled))
                });
                Page::fill(runs, limit, select)
            }
            Some(job) => {
                let ids =
                    self.turns.get(job).into_iter().flat_map(|turn| turn.runs.range(..before));
                Page::fill(ids.rev().map(|&id| (id, &self.state.runs[id])), limit, select)
            }
        }
    }

    fn live_run(&self, id: RunId, run: &Run) -> api::Run {
        let attempts =
            run.past_attempts().iter().chain(run.running().map(|running| &running.attempt));
        let mut shown = view::run(self.ids(), id, &run.origin, attempts);
        shown.set_state(self.state_of(id, run));
        if self.is_set_aside(id, run) {
            let of_job = self.rules.get(run.origin.job_id).and_then(|job| job.fault());
            shown.error = of_job.map_or(AFTER_FAULT.into(), |why| format!("its job: {why}"));
        }
        (shown.scheduled_time, shown.create_time) =
            (Some(api_time(run.scheduled)), Some(api_time(run.created)));
        shown.shards = run.split_into().unwrap_or(0);
        shown.shards_ended = run.progress.as_ref().map_or(0, |progress| progress.ended);
        shown.stopping = run.running().find_map(|running| {
            let (stop, lease) =
                (running.stop?, self.state.workers.get(&running.attempt.worker)?.lease);
            let overdue = self.now.wall - stop.requested > lease;
            Some(api::Stopping {
                reason: stop.reason,
                request_time: Some(api_time(stop.requested)),
                overdue,
            })
        });
        let soonest =
            waiting_shards(run).map(|shard| self.entry(Part { run: id, shard }, run)).min();
        if let Some((due, part)) = soonest.filter(|_| run.state() == State::Waiting) {
            shown.set_wait_reason(self.wait_reason(run, part, due));
            let is_delayed =
                matches!(shown.wait_reason(), WaitReason::Backoff | WaitReason::Snoozed);
            shown.next_attempt_time = is_delayed.then(|| api_time(due));
        }
        shown
    }

    fn wait_reason(&self, run: &Run, part: Part, due: Micros) -> WaitReason {
        let (route, now) = (&run.origin.route, self.now.wall);
        let of_queue = self.queue_obstacle(&route.queue);
        match run.shards().get(part.shard as usize).map(|shard| shard.standing) {
            _ if self.is_set_aside(part.run, run) => WaitReason::SetAside,
            Some(standing) if due > now && standing.snoozed => WaitReason::Snoozed,
            Some(standing) if due > now && standing.not_before.is_some() => WaitReason::Backoff,
            _ if due > now => WaitReason::NotDue,
            _ if self.is_blocked(part.run, run) => WaitReason::Overlap,
            _ if self.namespace_pause().is_some() => WaitReason::NamespacePaused,
            _ if self.waits_after_restore(run) => WaitReason::Restored,
            _ if let Some(reason) = of_queue => reason,
            _ if self.is_key_full(run) => WaitReason::ConcurrencyKey,
            _ if self.dispatcher.has_worker(route) => WaitReason::NoFreeSlot,
            _ => WaitReason::NoWorker,
        }
    }

    /// Answers `ListWorkers`.
    pub fn list_workers(
        &self,
        request: &api::ListWorkersRequest,
    ) -> Result<api::ListWorkersResponse, Invalid> {
        let after = match request.page_token.as_str() {
            "" => 0,
            token => self.ids().parse_worker(token).ok_or_else(Invalid::page_token)?,
        };
        let workers = self.leases.range(after.saturating_add(1)..).map(|(id, _)| (*id, ()));
        let page = Page::fill(workers, validate::page_size(request.page_size)?, |&id, ()| {
            let worker = self.worker(id);
            let size = worker.encoded_len();
            Some((worker, size))
        });
        let next_page_token = page.resume.map(|id| self.ids().worker(id)).unwrap_or_default();
        Ok(api::ListWorkersResponse { workers: page.items, next_page_token })
    }

    pub(super) fn worker(&self, id: WorkerId) -> api::Worker {
        let (record, lease) = (&self.state.workers[&id], &self.leases[&id]);
        let link = lease.link.as_ref();
        let names = |names: Option<&BTreeSet<Name>>| {
            names.into_iter().flatten().take(limits::MAX_SHOWN_NAMES).map(String::from).collect()
        };
        api::Worker {
            id: self.ids().worker(id),
            name: (&record.name).into(),
            token: record.token.as_ref().map(String::from).unwrap_or_default(),
            connected: link.is_some(),
            draining: record.drained || link.is_some_and(|link| link.draining),
            handlers: names(link.map(|link| &link.skills.handlers)),
            queues: names(link.map(|link| &link.skills.queues)),
            slots: link.map_or(0, |link| link.slots),
            running: lease.held.len() as u32,
            lease: Some(api_duration(record.lease)),
            last_contact_time: lease.last_contact.map(api_time),
            labels: link.map(|link| link.skills.labels.pairs.clone()).unwrap_or_default(),
        }
    }
}
