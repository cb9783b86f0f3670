//! Queues' limits and pauses.

use std::{
    collections::{BTreeMap, BTreeSet},
    ops::Bound,
};

use belfry_proto::limits;
use prost::Message;

use super::{Engine, Page, pauses::keep_note};
use crate::{
    Micros, Name, QueueDefinition, Refusal, RequestId,
    api::{self, event::Type, wait_reason::Kind as WaitReason},
    event::{Change, QueueChanged},
    record::Queue,
    state::LimitedQueue,
    time::api_duration,
};

#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub(super) struct QueueLoad {
    /// Runs.
    pub unfinished: u64,
    /// Attempts.
    pub running: u64,
}

/// The queues that have runs.
#[derive(Debug, Default)]
pub(super) struct QueueLoads(BTreeMap<Name, QueueLoad>);

impl QueueLoads {
    pub fn of(&self, queue: &Name) -> QueueLoad {
        self.0.get(queue).copied().unwrap_or_default()
    }

    pub fn change(&mut self, queue: &Name, change: impl FnOnce(&mut QueueLoad)) {
        let load = match self.0.get_mut(queue) {
            Some(load) => load,
            None => self.0.entry(queue.clone()).or_default(),
        };
        change(load);
        if *load == QueueLoad::default() {
            self.0.remove(queue);
        }
    }
}

/// Why nothing may start on a queue, and when that will pass by itself, if it will.
pub(super) fn obstacle(
    limited: &LimitedQueue,
    load: QueueLoad,
    now: Micros,
) -> Option<(WaitReason, Option<Micros>)> {
    let LimitedQueue { queue, starts } = limited;
    if queue.pause.is_some() {
        return Some((WaitReason::QueuePaused, None));
    }
    if queue.concurrency.is_some_and(|most| load.running >= most.into()) {
        return Some((WaitReason::QueueConcurrency, None));
    }
    let rate = queue.rate.filter(|rate| starts.len() >= rate.starts as usize)?;
    // A start that seems to be in the future was made before the clock was set back.
    let oldest = *starts.front().filter(|&&oldest| oldest <= now)?;
    (oldest + rate.per > now).then_some((WaitReason::QueueRate, Some(oldest + rate.per)))
}

impl Engine {
    /// Replaces a queue's limits, and says whether that changed them.
    pub fn set_queue(
        &mut self,
        definition: QueueDefinition,
        request: Option<RequestId>,
    ) -> Result<bool, Refusal> {
        let queue = Queue { pause: self.queue(&definition.0.name).pause, ..definition.0 };
        Ok(self
            .once(request, |engine| engine.change_queue(queue, Type::QueueSet))?
            .unwrap_or(false))
    }

    pub(super) fn set_queue_pause(
        &mut self,
        name: &Name,
        pause: Option<Name>,
    ) -> Result<(), Refusal> {
        let (old, shown) = (
            self.queue(name),
            if pause.is_some() { Type::QueuePaused } else { Type::QueueResumed },
        );
        self.change_queue(Queue { pause: keep_note(old.pause.as_ref(), pause), ..old }, shown)
            .map(drop)
    }

    fn queue(&self, name: &Name) -> Queue {
        let plain = || Queue { name: name.clone(), ..Queue::default() };
        self.state.queues.get(name).map_or_else(plain, |limited| limited.queue.clone())
    }

    fn change_queue(&mut self, queue: Queue, shown: Type) -> Result<bool, Refusal> {
        let (name, old) = (queue.name.clone(), self.queue(&queue.name));
        if queue == old {
            return Ok(false);
        }
        if old.is_plain() && self.state.queues.len() >= limits::MAX_CONFIGURED_QUEUES {
            let most = limits::MAX_CONFIGURED_QUEUES;
            return Err(Refusal::Full(format!("at most {most} queues may have limits or a pause")));
        }
        self.emit(Change::QueueChanged(QueueChanged { queue, shown_as: shown.into() }));
        self.dispatcher.reopen(&name);
        Ok(true)
    }

    /// Why nothing may start on a queue just now.
    pub(super) fn queue_obstacle(&self, queue: &Name) -> Option<WaitReason> {
        let limited = self.state.queues.get(queue)?;
        obstacle(limited, self.queue_loads.of(queue), self.now.wall).map(|(reason, _)| reason)
    }

    pub(super) fn reopen_queues_due_by(&mut self, time: Micros) {
        while let Some((_, queue)) = self.queue_timers.first().filter(|(due, _)| *due <= time) {
            self.dispatcher.reopen(queue);
            self.queue_timers.pop_first();
        }
    }

    /// The queues that have limits, a pause or runs, and whose names come after `after`.
    pub fn list_queues(&self, after: &str, limit: usize) -> Page<api::ListedQueue, Name> {
        let range = (Bound::Excluded(after), Bound::Unbounded);
        let limited =
            self.state.queues.range::<str, _>(range).map(|(name, _)| name).take(limit + 1);
        let loaded =
            self.queue_loads.0.range::<str, _>(range).map(|(name, _)| name).take(limit + 1);
        let names: BTreeSet<&Name> = limited.chain(loaded).collect();
        Page::fill(
            names.into_iter().map(|name| (name.clone(), self.queue(name))),
            limit,
            |name, queue| {
                let load = self.queue_loads.of(name);
                let rate = queue.rate.map(|rate| api::RateLimit {
                    starts: rate.starts,
                    per: Some(api_duration(rate.per)),
                });
                let status = api::QueueStatus {
                    paused: queue.pause.is_some(),
                    pause_note: (&queue.pause.unwrap_or_default()).into(),
                    unfinished: load.unfinished,
                    running: load.running,
                };
                let queue = api::Queue { name: name.into(), concurrency: queue.concurrency, rate };
                let listed = api::ListedQueue { queue: Some(queue), status: Some(status) };
                let size = listed.encoded_len();
                Some((listed, size))
            },
        )
    }

    /// The note, if the whole namespace is paused.
    pub fn namespace_pause_note(&self) -> Option<String> {
        self.namespace_pause().map(String::from)
    }
}
