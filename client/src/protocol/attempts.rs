//! The attempts that a worker holds, from the firing to the ack.

use std::{
    collections::{HashMap, VecDeque, hash_map::Entry},
    mem,
};

use foldhash::fast::FixedState;
use prost::Message;

use super::{Action, StopReason};
use crate::{
    limits,
    proto::{AttemptResult, Firing},
};

/// A message takes no more results once it is this large, so that a pong never queues behind much.
const FULL_BYTES: usize = 1 << 20;

#[derive(Debug)]
enum Held {
    Waiting,
    Running { slot: usize },
    Ended(Box<AttemptResult>),
}

#[derive(Debug)]
struct Running {
    exclusive: bool,
    /// The latest reason that it was given to stop.
    stopping: Option<StopReason>,
}

#[derive(Debug, Default)]
pub(super) struct Attempts {
    /// The hasher is fixed so that a simulation repeats exactly.
    held: HashMap<String, Held, FixedState>,
    slots: Vec<Option<Running>>,
    free_slots: Vec<usize>,
    /// Firings that wait for a slot. Here and in `parked`, one that was stopped stays until reached.
    waiting: VecDeque<Box<Firing>>,
    /// Exclusive firings that wait for the lease to be proven. Abandoning them instead would
    /// bring them straight back, and use up their retries in moments.
    parked: VecDeque<Box<Firing>>,
    unfinished: usize,
    /// Results that are still to be sent on the current stream.
    unsent: VecDeque<AttemptResult>,
}

impl Attempts {
    /// How many are waiting or running.
    pub fn unfinished(&self) -> usize {
        self.unfinished
    }

    /// How many are waiting, running or not yet acknowledged.
    pub fn held(&self) -> usize {
        self.held.len()
    }

    pub fn ids(&self) -> Vec<String> {
        self.held.keys().cloned().collect()
    }

    /// Takes a firing, unless it is already held.
    pub fn receive(&mut self, firing: Firing) {
        if let Entry::Vacant(entry) = self.held.entry(firing.attempt.clone()) {
            entry.insert(Held::Waiting);
            self.unfinished += 1;
            self.waiting.push_back(Box::new(firing));
        }
    }

    /// Starts as many waiting attempts as `slots` and the lease allow.
    pub fn start(&mut self, slots: usize, lease_is_sound: bool, actions: &mut VecDeque<Action>) {
        if lease_is_sound && !self.parked.is_empty() {
            self.waiting.append(&mut self.parked);
        }
        while self.slots.len() - self.free_slots.len() < slots
            && let Some(firing) = self.waiting.pop_front()
        {
            let Some(held @ Held::Waiting) = self.held.get_mut(&firing.attempt) else { continue };
            if firing.exclusive && !lease_is_sound {
                self.parked.push_back(firing);
                continue;
            }
            let slot = self.free_slots.pop().unwrap_or_else(|| {
                self.slots.push(None);
                self.slots.len() - 1
            });
            self.slots[slot] = Some(Running { exclusive: firing.exclusive, stopping: None });
            *held = Held::Running { slot };
            actions.push_back(Action::Start { slot, firing });
        }
    }

    /// Stops one attempt. If it has not started, it ends here and now.
    pub fn stop(&mut self, id: &str, reason: StopReason, actions: &mut VecDeque<Action>) {
        match self.held.get(id) {
            Some(&Held::Running { slot }) => self.stop_slot(slot, reason, actions),
            Some(Held::Waiting) => self.end(Box::new(AttemptResult {
                attempt: id.to_owned(),
                outcome: reason.outcome().into(),
                error: format!("not started: {reason}"),
                ..Default::default()
            })),
            Some(Held::Ended(_)) | None => {}
        }
    }

    pub fn stop_waiting(&mut self, reason: StopReason, actions: &mut VecDeque<Action>) {
        for firing in mem::take(&mut self.parked).into_iter().chain(mem::take(&mut self.waiting)) {
            self.stop(&firing.attempt, reason, actions);
        }
    }

    pub fn stop_running(&mut self, reason: StopReason, actions: &mut VecDeque<Action>) {
        for slot in 0..self.slots.len() {
            self.stop_slot(slot, reason, actions);
        }
    }

    /// Stops the running attempts that may not outlive the lease.
    pub fn stop_exclusive(&mut self, actions: &mut VecDeque<Action>) {
        for slot in 0..self.slots.len() {
            if self.slots[slot].as_ref().is_some_and(|running| running.exclusive) {
                self.stop_slot(slot, StopReason::LeaseDeadline, actions);
            }
        }
    }

    fn stop_slot(&mut self, slot: usize, reason: StopReason, actions: &mut VecDeque<Action>) {
        if let Some(running) = &mut self.slots[slot]
            && running.stopping.is_none_or(|told| told != reason && reason == StopReason::Lost)
        {
            running.stopping = Some(reason);
            actions.push_back(Action::Stop { slot, reason });
        }
    }

    /// Frees the attempt's slot, and keeps its result until the ack.
    pub fn end(&mut self, result: Box<AttemptResult>) {
        let Some(held) = self.held.get_mut(&result.attempt) else { return };
        match *held {
            Held::Ended(_) => return,
            Held::Waiting => {}
            Held::Running { slot } => {
                self.slots[slot] = None;
                self.free_slots.push(slot);
            }
        }
        self.unfinished -= 1;
        self.unsent.push_back((*result).clone());
        *held = Held::Ended(result);
    }

    pub fn acknowledge(&mut self, id: String) {
        if let Entry::Occupied(entry) = self.held.entry(id)
            && matches!(entry.get(), Held::Ended(_))
        {
            entry.remove();
        }
    }

    /// Queues every unacknowledged result, for a new stream.
    pub fn resend_all(&mut self) {
        self.unsent.clear();
        self.unsent.extend(self.held.values().filter_map(|held| match held {
            Held::Ended(result) => Some((**result).clone()),
            Held::Waiting | Held::Running { .. } => None,
        }));
    }

    /// Puts a result that was held back first in line.
    pub fn send_next(&mut self, result: AttemptResult) {
        self.unsent.push_front(result);
    }

    pub fn has_unsent(&self) -> bool {
        !self.unsent.is_empty()
    }

    /// Takes as many unsent results as belong in one message.
    pub fn take_unsent(&mut self) -> Vec<AttemptResult> {
        let mut bytes = 0;
        let fitting = self.unsent.iter().take(limits::MAX_BATCH_ITEMS).take_while(|result| {
            let has_room = bytes < FULL_BYTES;
            bytes += result.encoded_len();
            has_room
        });
        let count = fitting.count();
        self.unsent.drain(..count).collect()
    }
}
