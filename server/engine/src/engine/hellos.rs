//! The memory that connected workers take for what their hellos declared.

use std::{collections::BTreeMap, sync::Arc};

use crate::{
    dispatch::Skills,
    state::memory::{self, PART_BYTES},
};

/// A worker's record, its lease and its link.
const WORKER_BYTES: usize = 500;
/// Each attempt that a hello lists, in case the worker has lost it.
const HOLDING_BYTES: usize = 16;

#[derive(Debug, Default)]
pub(super) struct Hellos {
    /// Workers that declare the same share one copy. Each is here with how many do.
    skills: BTreeMap<Arc<Skills>, usize>,
    bytes: usize,
}

impl Hellos {
    pub fn bytes(&self) -> usize {
        self.bytes
    }

    /// What [`Hellos::add`] would add to the bytes.
    fn cost(&self, skills: &Arc<Skills>, holding: usize) -> usize {
        let names = skills.handlers.iter().chain(&skills.queues);
        let own = || {
            let labels = skills.labels.pairs.iter().map(|(key, value)| key.len() + value.len());
            let texts = names.map(|name| 3 * PART_BYTES / 2 + name.len()).chain(labels);
            memory::labels(&skills.labels) + texts.sum::<usize>()
        };
        let skills = if self.skills.contains_key(skills) { 0 } else { own() };
        WORKER_BYTES + holding * HOLDING_BYTES + skills
    }

    /// Returns the shared copy.
    pub fn add(&mut self, skills: Arc<Skills>, holding: usize) -> Arc<Skills> {
        self.bytes += self.cost(&skills, holding);
        let entry = self.skills.entry(skills);
        let shared = entry.key().clone();
        *entry.or_default() += 1;
        shared
    }

    pub fn remove(&mut self, skills: &Arc<Skills>, holding: usize) {
        match self.skills.get_mut(skills) {
            Some(count @ 2..) => *count -= 1,
            _ => drop(self.skills.remove(skills)),
        }
        self.bytes -= self.cost(skills, holding);
    }
}
