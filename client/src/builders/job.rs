use std::time::Duration;

use crate::{OnLost, Overlap, convert, proto};

/// A job's definition, for [`Client::schedule`](crate::Client::schedule).
#[derive(Clone, Debug, PartialEq)]
#[must_use]
pub struct Job {
    definition: proto::Job,
    expected_revision: Option<u64>,
    request_id: String,
}

impl Job {
    /// A job that workers with `handler` run. `reports/daily` is in the group `reports`.
    pub fn new(name: impl Into<String>, handler: impl Into<String>) -> Self {
        proto::Job { name: name.into(), handler: handler.into(), ..Default::default() }.into()
    }

    /// Adds a trigger. If there are several, each needs a name.
    pub fn trigger(mut self, trigger: impl Into<proto::Trigger>) -> Self {
        self.definition.triggers.push(trigger.into());
        self
    }

    /// Describes the job to people.
    pub fn description(mut self, description: impl Into<String>) -> Self {
        self.definition.description = description.into();
        self
    }

    payload_setters!(definition);

    /// Puts its runs on this queue instead of `default`.
    pub fn queue(mut self, queue: impl Into<String>) -> Self {
        self.definition.queue = queue.into();
        self
    }

    /// Says whether runs may overlap. By default they never do.
    pub fn overlap(mut self, policy: Overlap) -> Self {
        self.definition.set_overlap(policy);
        self
    }

    /// Says what becomes of a run whose worker is lost. By default it runs again.
    pub fn on_lost(mut self, policy: OnLost) -> Self {
        self.definition.set_on_lost(policy);
        self
    }

    /// Stops and fails an attempt that runs for longer than this.
    pub fn timeout(mut self, timeout: Duration) -> Self {
        self.definition.timeout = Some(convert::duration(timeout));
        self
    }

    /// Lets this many runs wait at once, instead of 1,000.
    pub fn max_waiting(mut self, runs: u32) -> Self {
        self.definition.max_waiting = Some(runs);
        self
    }

    /// Fails the call with [`Error::Conflict`](crate::Error::Conflict) unless the job is at this
    /// revision. 0 means that it must not exist.
    pub fn expected_revision(mut self, revision: u64) -> Self {
        self.expected_revision = Some(revision);
        self
    }

    /// For 10 minutes, another call with this id, from any process, changes nothing.
    pub fn request_id(mut self, id: impl Into<String>) -> Self {
        self.request_id = id.into();
        self
    }
}

impl From<proto::Job> for Job {
    fn from(definition: proto::Job) -> Self {
        Self { definition, expected_revision: None, request_id: String::new() }
    }
}

impl From<Job> for proto::Job {
    fn from(job: Job) -> Self {
        job.definition
    }
}

impl From<Job> for proto::ScheduleJobRequest {
    fn from(Job { definition, expected_revision, request_id }: Job) -> Self {
        Self { job: Some(definition), expected_revision, request_id }
    }
}
