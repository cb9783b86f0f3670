//! Reading the live state.

use belfry_proto::limits;
use prost::Message;

use super::Engine;
use crate::{
    Invalid, JobId, Name, Refusal, RunId,
    api::{self, run::State, wait_reason::Kind as WaitReason},
    record::{Job, Run},
    time::{api_duration, api_time, micros},
    validate, view,
};

/// The most records that one query looks at, so that a rare filter cannot hold up firing.
const MAX_SCANNED: usize = 10_000;
/// The most handlers or queues that are shown for a worker.
const MAX_SHOWN_NAMES: usize = 1_000;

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
    fn fill<Record>(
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

/// Which jobs to list.
#[derive(Clone, Debug, Default)]
pub struct JobQuery {
    group: Name,
    failing: bool,
    paused: bool,
    late: bool,
}

impl JobQuery {
    /// Checks a request's filters.
    pub fn new(request: &api::ListJobsRequest) -> Result<Self, Invalid> {
        let api::ListJobsRequest { ref group, failing, paused, late, .. } = *request;
        let group =
            if group.is_empty() { Name::default() } else { validate::path("group", group)? };
        Ok(Self { group, failing, paused, late })
    }
}

/// Which runs to list.
#[derive(Clone, Debug, Default)]
pub struct RunQuery {
    /// Only this job's.
    pub job: Option<Name>,
    /// Only those in this state.
    pub state: Option<State>,
}

impl RunQuery {
    /// Checks a request's filters.
    pub fn new(request: &api::ListRunsRequest) -> Result<Self, Invalid> {
        let job = validate::name_or("job", &request.job, "")?;
        let state = validate::known("state", request.state)?;
        Ok(Self {
            job: Some(job).filter(|job| !job.is_empty()),
            state: Some(state).filter(|&state| state != State::Unspecified),
        })
    }

    /// Whether an unfinished run can match.
    pub fn wants_live(&self) -> bool {
        matches!(self.state, None | Some(State::Waiting | State::Running))
    }

    /// Whether a finished run can match.
    pub fn wants_finished(&self) -> bool {
        self.state.is_none() || !self.wants_live()
    }
}

/// An unfinished run.
#[derive(Debug)]
pub struct LiveRun {
    /// With its payload, unless that is stored.
    pub run: api::Run,
    /// Whether the payload is stored under the run's id, for the caller to fill in.
    pub has_stored_payload: bool,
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
        let jobs = self.jobs_in_group(&query.group, after).map(|(name, id)| (name.clone(), id));
        Page::fill(jobs, limit, |_, id: JobId| {
            let job = Some(&self.state.jobs[id]).filter(|job| self.job_matches(job, query))?;
            let listed =
                api::ListedJob { job: Some(view::definition(job)), status: Some(self.status(job)) };
            let size = listed.encoded_len();
            Some((listed, size))
        })
    }

    fn job_matches(&self, job: &Job, query: &JobQuery) -> bool {
        let has_pause =
            || job.paused || job.triggers.iter().any(|trigger| trigger.pause.is_paused());
        let late_before = self.now.wall - micros(limits::MISFIRE_THRESHOLD);
        let is_late = |run: &Run| run.running().is_none() && run.scheduled < late_before;
        let mut runs = self.turns.get(&job.name).into_iter().flat_map(|turn| &turn.runs);
        (!query.failing || job.consecutive_failures > 0)
            && (!query.paused || has_pause())
            && (!query.late || runs.any(|&id| is_late(&self.state.runs[id])))
    }

    fn status(&self, job: &Job) -> api::JobStatus {
        let triggers = job.triggers.iter().zip(&self.rules[job.id].triggers);
        let triggers: Vec<_> =
            triggers.map(|(trigger, rule)| view::trigger(trigger, rule)).collect();
        api::JobStatus {
            data: None,
            revision: job.revision,
            paused: match triggers.as_slice() {
                [] => job.paused,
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
        }
    }

    /// A run, unless it has finished.
    pub fn get_run(&self, id: RunId) -> Option<LiveRun> {
        let run = self.state.runs.get(id)?;
        let payload = run.payload.as_deref();
        Some(LiveRun {
            run: api::Run {
                payload: payload.and_then(|own| own.inline.clone()),
                ..self.live_run(id, run)
            },
            has_stored_payload: payload.is_some_and(|own| own.stored_bytes > 0),
        })
    }

    /// The matching unfinished runs with ids below `before`, highest first.
    pub fn list_runs(
        &self,
        query: &RunQuery,
        before: RunId,
        limit: usize,
    ) -> Page<(RunId, api::Run), RunId> {
        let select = |&id: &RunId, run: &Run| {
            let state = if run.running().is_some() { State::Running } else { State::Waiting };
            query.state.is_none_or(|wanted| wanted == state).then(|| {
                let run = self.live_run(id, run);
                let size = run.encoded_len();
                ((id, run), size)
            })
        };
        match &query.job {
            None => Page::fill(self.state.runs.before(before).rev(), limit, select),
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
        let mut shown = view::run(self.ids(), id, &run.origin, self.route(run), attempts);
        shown.scheduled_time = Some(api_time(run.scheduled));
        shown.create_time = Some(api_time(run.created));
        let Some(running) = run.running() else {
            shown.set_state(State::Waiting);
            shown.set_wait_reason(self.wait_reason(id, run));
            return shown;
        };
        shown.set_state(State::Running);
        shown.stopping = running.stop.map(|stop| api::Stopping {
            reason: stop.reason,
            request_time: Some(api_time(stop.requested)),
            overdue: self.now.wall - stop.requested
                > self.state.workers[&running.attempt.worker].lease,
        });
        shown
    }

    fn wait_reason(&self, id: RunId, run: &Run) -> WaitReason {
        if run.scheduled > self.now.wall {
            WaitReason::NotDue
        } else if self.is_blocked(id, run) {
            WaitReason::Overlap
        } else if self.dispatcher.has_worker(self.route(run)) {
            WaitReason::NoFreeSlot
        } else {
            WaitReason::NoWorker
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
        let workers = self.leases.range(after.saturating_add(1)..).map(|(id, lease)| (*id, lease));
        let page = Page::fill(workers, validate::page_size(request.page_size)?, |id, lease| {
            let (record, link) = (&self.state.workers[id], lease.link.as_ref());
            let names = |names: Option<&std::collections::BTreeSet<Name>>| {
                names.into_iter().flatten().take(MAX_SHOWN_NAMES).map(String::from).collect()
            };
            let worker = api::Worker {
                id: self.ids().worker(*id),
                name: (&record.name).into(),
                connected: link.is_some(),
                draining: link.is_some_and(|link| link.draining),
                handlers: names(link.map(|link| &link.skills.handlers)),
                queues: names(link.map(|link| &link.skills.queues)),
                slots: link.map_or(0, |link| link.slots),
                running: lease.held.len() as u32,
                lease: Some(api_duration(record.lease)),
                last_contact_time: lease.last_contact.map(api_time),
            };
            let size = worker.encoded_len();
            Some((worker, size))
        });
        let next_page_token = page.resume.map(|id| self.ids().worker(id)).unwrap_or_default();
        Ok(api::ListWorkersResponse { workers: page.items, next_page_token })
    }
}
