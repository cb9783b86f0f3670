use crate::proto;

/// A run of a job outside its schedule, for [`Client::run_job`](crate::Client::run_job). A payload
/// takes the place of the job's.
#[derive(Clone, Debug, PartialEq)]
#[must_use]
pub struct RunJob {
    request: proto::RunJobRequest,
}

impl RunJob {
    /// A run of the job with this name.
    pub fn new(name: impl Into<String>) -> Self {
        Self { request: proto::RunJobRequest { name: name.into(), ..Default::default() } }
    }

    /// This run's worker must have this label too, as to pick one machine.
    pub fn worker_label(mut self, key: impl Into<String>, value: impl Into<String>) -> Self {
        self.request.worker_labels.insert(key.into(), value.into());
        self
    }

    payload_setters!(request);
}

impl<T: AsRef<str>> From<T> for RunJob {
    fn from(name: T) -> Self {
        Self::new(name.as_ref())
    }
}

impl From<RunJob> for proto::RunJobRequest {
    fn from(builder: RunJob) -> Self {
        builder.request
    }
}
