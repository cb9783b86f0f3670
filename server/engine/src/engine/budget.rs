//! The memory budget, and what is turned away past it.

use belfry_proto::limits::DISK_PER_MEMORY;

use super::Engine;
use crate::{Refusal, WorkerId, request::Hello};

/// A job's entry among the turns, while it has runs.
const TURN_BYTES: usize = 300;
const FLAG_BYTES: usize = 40;
/// However small the budget, workers may take this much.
const LEAST_WORKER_BYTES: u64 = 16 * 1024 * 1024;

impl Engine {
    /// An estimate of the memory that the live state and its indexes take.
    pub fn bytes(&self) -> u64 {
        let of_jobs = self.turns.len() * TURN_BYTES + self.flags.len() * FLAG_BYTES;
        let indexes = self.dispatcher.bytes() + self.keys.bytes() + of_jobs;
        (self.state.bytes() + self.list_bytes + self.hellos.bytes() + indexes) as u64
    }

    /// Says how much of the budget the server's other namespaces leave to this one.
    pub fn set_budget_share(&mut self, bytes: u64) {
        self.budget_share = bytes;
    }

    pub(super) fn check_budget(&self) -> Result<(), Refusal> {
        let budget = self.settings.memory_budget_bytes;
        let used_up = if self.bytes() > self.budget_share {
            let by = if self.bytes() > budget { "" } else { " by this and other namespaces" };
            format!("the server's memory budget of {budget} bytes is used up{by}")
        } else if self.payload_load() > budget {
            format!(
                "unfinished runs' payloads take over {DISK_PER_MEMORY} times the memory budget on disk"
            )
        } else {
            return Ok(());
        };
        let remedy = if self.state.request_bytes() as u64 > self.bytes() / 2 {
            "most of it holds recent request ids, so put more runs in each call, wait,"
        } else {
            "let runs finish, cancel some,"
        };
        Err(Refusal::Full(format!("{used_up}; {remedy} or raise --memory-budget")))
    }

    /// Submits stop at the budget, so it takes the jobs' own backlogs to get this far.
    pub(super) fn is_far_past_budget(&self) -> bool {
        self.bytes().max(self.payload_load()) / 5 > self.settings.memory_budget_bytes / 4
    }

    fn payload_load(&self) -> u64 {
        self.state.stored_payload_bytes / DISK_PER_MEMORY
    }

    /// Workers empty a full budget, so they are judged only by what other workers take.
    pub(super) fn has_room_for_hello(&self, hello: &Hello, known: Option<WorkerId>) -> bool {
        let link = known.and_then(|worker| self.leases[&worker].link.as_ref());
        let most = (self.settings.memory_budget_bytes / 4).max(LEAST_WORKER_BYTES);
        let is_back = link.is_some_and(|link| link.skills == hello.skills);
        is_back || (self.hellos.bytes() as u64) < most
    }
}
