use crate::{Overlap, proto};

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
    policy_setters!(definition);

    /// Says whether runs may overlap. By default they never do.
    pub fn overlap(mut self, policy: Overlap) -> Self {
        self.definition.set_overlap(policy);
        self
    }

    /// Splits each run into this many shards, which may run at once.
    pub fn shards(mut self, count: u32) -> Self {
        self.definition.shards = Some(count);
        self
    }

    /// Gives each run one shard for each worker that is connected when it starts.
    pub fn broadcast(mut self) -> Self {
        self.definition.broadcast = true;
        self
    }

    /// Adds a job to run when a run of this one succeeds. It gets the output.
    pub fn on_success(mut self, job: impl Into<String>) -> Self {
        self.definition.on_success.push(job.into());
        self
    }

    /// Adds a job to run when a run of this one has failed for good.
    pub fn on_failure(mut self, job: impl Into<String>) -> Self {
        self.definition.on_failure.push(job.into());
        self
    }

    /// Pauses the job each time that this many runs in a row have failed.
    pub fn pause_after_failures(mut self, runs: u32) -> Self {
        self.definition.pause_after_failures = Some(runs);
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
