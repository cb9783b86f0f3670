//! Concurrency keys: how many attempts have each, and calling back the runs that wait for one.

use std::collections::BTreeSet;

use foldhash::HashMap;

use super::Engine;
use crate::{
    Name,
    dispatch::{Class, Entry, Parking},
    record::Run,
};

#[derive(Debug, Default)]
pub(super) struct Keys {
    loads: HashMap<Name, u32>,
    parking: Parking,
    /// Keys that may have room for a waiter.
    to_call: BTreeSet<Name>,
    /// Keys whose called waiter looked sure to start. If others took its slot, the next is called.
    to_check: BTreeSet<Name>,
}

impl Keys {
    pub fn take(&mut self, key: Name) {
        *self.loads.entry(key).or_default() += 1;
    }

    pub fn release(&mut self, key: Name) {
        match self.loads.get_mut(&key) {
            Some(load @ 2..) => *load -= 1,
            _ => drop(self.loads.remove(&key)),
        }
        self.to_call.insert(key);
    }

    pub fn park(&mut self, class: Class, priority: i32, entry: Entry) {
        self.parking.park(class, priority, entry);
    }

    /// Says that a part no longer waits for its key, so that one behind it may.
    pub fn leave(&mut self, class: Class, priority: i32, entry: Entry) {
        self.to_call.insert(class.key().clone());
        self.parking.leave(class, priority, entry);
    }

    /// Once nothing more can start: whether there are keys to look at again.
    pub fn check_again(&mut self) -> bool {
        self.to_call.append(&mut self.to_check);
        self.has_work()
    }

    pub fn has_work(&self) -> bool {
        !(self.to_call.is_empty() && self.to_check.is_empty())
    }

    pub fn bytes(&self) -> usize {
        self.parking.bytes()
    }

    fn load(&self, key: &Name) -> u32 {
        self.loads.get(key).copied().unwrap_or(0)
    }
}

impl Engine {
    /// The run's concurrency key, and its limit.
    pub(super) fn key<'a>(&'a self, run: &'a Run) -> Option<(&'a Name, u32)> {
        let policy = self.policy(run)?;
        Some((policy.key.as_ref()?, policy.key_limit))
    }

    pub(super) fn key_class(&self, run: &Run) -> Option<Class> {
        self.key(run).map(|(key, limit)| Class::new(key, limit, &run.origin.route))
    }

    pub(super) fn is_key_full(&self, run: &Run) -> bool {
        self.key(run).is_some_and(|(key, limit)| self.keys.load(key) >= limit)
    }

    /// For each key with room, offers its waiters until one has a free worker and an open queue.
    pub(super) fn call_key_waiters(&mut self) {
        while let Some(key) = self.keys.to_call.pop_first() {
            let load = self.keys.load(&key);
            while let Some(part) = self.keys.parking.call(&key, load) {
                self.offer_part(part);
                let route = &self.state.runs[part.run].origin.route;
                let is_open = self.queue_obstacle(&route.queue).is_none();
                if is_open && self.dispatcher.has_free_worker(route) {
                    self.keys.to_check.insert(key);
                    break;
                }
            }
        }
    }
}
