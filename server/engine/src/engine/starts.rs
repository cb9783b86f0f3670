//! Giving runs to workers.

use super::{Engine, MAX_PER_TICK, queues, turns::count_running_run};
use crate::{
    WorkerId,
    api::on_lost,
    definition::Rules,
    dispatch::{Access, Entry},
    event::{AttemptRef, AttemptStarted, Change},
    ids::Part,
    record::{Attempt, Run, Terms},
};

impl Engine {
    /// Starts attempts until the runs or the free workers run out.
    pub(super) fn dispatch(&mut self) {
        if self.namespace_pause().is_some() {
            return;
        }
        self.reopen_queues_due_by(self.now.wall);
        self.offer_early_broadcasts();
        for _ in 0..MAX_PER_TICK {
            self.call_key_waiters();
            let now = self.now.wall;
            let next = self.dispatcher.next(now, |queue| {
                let Some(limited) = self.state.queues.get(queue) else { return Access::Open };
                let obstacle = queues::obstacle(limited, self.queue_loads.of(queue), now);
                let Some((_, until)) = obstacle else { return Access::Limited };
                self.queue_timers.extend(until.map(|until| (until, queue.clone())));
                Access::Closed
            });
            match next {
                Some((flow, entry)) => {
                    self.for_run(entry.1.run, |engine| engine.place(flow, entry))
                }
                None if self.keys.check_again() => {}
                None => break,
            }
        }
    }

    /// Starts a part that has come up, or sets it aside.
    fn place(&mut self, flow: u64, entry @ (_, part): Entry) {
        let run = &self.state.runs[part.run];
        let route = &run.origin.route;
        match self.key_class(run) {
            Some(class) if self.is_key_full(run) => {
                return self.keys.park(class, route.priority, entry);
            }
            Some(class) => self.keys.leave(class, route.priority, entry),
            None => {}
        }
        if self.waits_after_restore(run) {
            return self.restore_wait.iter_mut().for_each(|wait| wait.runs.extend([part.run]));
        }
        if let Some(split) =
            self.rules.get(run.origin.job_id).and_then(Rules::split).filter(|_| !run.has_begun())
        {
            return self.split(part.run, split);
        }
        match self.meant_for(run, part) {
            Some((worker, false)) => {
                self.lease(worker).kept_shards.insert(part);
            }
            Some((worker, true)) => self.start_attempt(part, worker),
            None => self.start_attempt(
                part,
                self.dispatcher.choose(route, flow).expect("a part comes up for a free worker"),
            ),
        }
    }

    fn start_attempt(&mut self, part: Part, worker: WorkerId) {
        let run = &self.state.runs[part.run];
        let (serial, numbered_from) =
            run.progress.as_ref().map_or((0, 0), |so_far| (so_far.attempts, so_far.numbered_from));
        let attempts =
            run.shards().get(part.shard as usize).map_or(0, |shard| shard.standing.attempts);
        let attempt = Attempt {
            serial: serial + 1,
            number: numbered_from + attempts + 1,
            shard: part.shard,
            worker,
            worker_name: self.state.workers[&worker].name.clone(),
            fence: (self.state.counters.fence + 1).max(self.fence_floor),
            started: self.now.wall,
            ..Attempt::default()
        };
        let mut terms = self.policy(run).map_or_else(Terms::default, |policy| Terms {
            exclusive: false,
            on_lost: policy.on_lost,
            timeout: policy.timeout,
            key: policy.key.clone(),
        });
        terms.exclusive = self.needs_exclusion(run) && terms.on_lost() != on_lost::Policy::Hold;

        let (origin, was_idle) = (run.origin.clone(), run.running_count() == 0);
        if was_idle {
            count_running_run(&mut self.turns, &origin.job, 1);
        }
        self.resume_postponed(origin.job_id, origin.job_id);
        self.emit(Change::AttemptStarted(AttemptStarted {
            of: AttemptRef { run: part.run, origin, attempt },
            terms,
        }));
        self.dispatcher.take_slot(worker);
        self.track_attempt(part);
        self.send_firing(part);
    }

    /// Whether something else may be waiting for this run to have really stopped.
    pub(super) fn needs_exclusion(&self, run: &Run) -> bool {
        let job = self
            .rules
            .get(run.origin.job_id)
            .or_else(|| Some(&self.rules[*self.job_ids.get(&run.origin.job)?]));
        job.is_some_and(Rules::is_exclusive) || self.key(run).is_some()
    }
}
