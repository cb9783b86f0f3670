//! The jobs that are failing or have a pause, so that a list of them need not look at the rest.

use std::collections::BTreeSet;

use super::Engine;
use crate::{JobId, Name};

#[derive(Debug, Default)]
pub(super) struct Flags {
    pub failing: BTreeSet<Name>,
    pub paused: BTreeSet<Name>,
}

impl Flags {
    pub fn forget(&mut self, job: &Name) {
        self.failing.remove(job);
        self.paused.remove(job);
    }

    pub fn len(&self) -> usize {
        self.failing.len() + self.paused.len()
    }
}

impl Engine {
    /// For after any change to a job's pauses, its failures or its rules.
    pub(super) fn update_flags(&mut self, id: JobId) {
        let job = &self.state.jobs[id];
        let is_failing = job.consecutive_failures > 0 || self.rules[id].fault().is_some();
        let has_pause =
            job.pause.is_some() || job.triggers.iter().any(|trigger| trigger.pause.is_paused());
        let Flags { failing, paused } = &mut self.flags;
        for (jobs, belongs) in [(failing, is_failing), (paused, has_pause)] {
            if belongs {
                jobs.insert(job.name.clone());
            } else {
                jobs.remove(&job.name);
            }
        }
    }
}
