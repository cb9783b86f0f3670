use crate::{Error, proto};

/// What to [pause](crate::Client::pause) or [resume](crate::Client::resume).
#[derive(Clone, Debug, PartialEq)]
#[must_use]
pub struct Target {
    request: proto::PauseTriggerRequest,
    is_trigger: bool,
    catch_up: bool,
}

impl Target {
    /// A job, with all the triggers that it has or later gets.
    pub fn job(name: impl Into<String>) -> Self {
        Self::with(|request| request.job = name.into())
    }

    /// One of a job's triggers.
    pub fn trigger(job: impl Into<String>, trigger: impl Into<String>) -> Self {
        let mut target = Self { is_trigger: true, ..Self::job(job) };
        target.request.trigger = trigger.into();
        target
    }

    /// Every job in a group, or in one below it.
    pub fn group(name: impl Into<String>) -> Self {
        Self::with(|request| request.group = name.into())
    }

    /// A queue. While it is paused nothing on it starts, and runs gather.
    pub fn queue(name: impl Into<String>) -> Self {
        Self::with(|request| request.queue = name.into())
    }

    /// Every trigger and every queue.
    pub fn namespace() -> Self {
        Self::with(|request| request.namespace = true)
    }

    /// Says why, for whoever finds it paused. Resuming removes the note.
    pub fn note(mut self, note: impl Into<String>) -> Self {
        self.request.note = note.into();
        self
    }

    /// On resuming, treats the pause as an outage: its slots follow their misfire policy.
    pub fn catch_up(mut self) -> Self {
        self.catch_up = true;
        self
    }

    fn with(set: impl FnOnce(&mut proto::PauseTriggerRequest)) -> Self {
        let mut request = proto::PauseTriggerRequest::default();
        set(&mut request);
        Self { request, is_trigger: false, catch_up: false }
    }

    pub(crate) fn into_pause(
        self,
        request_id: String,
    ) -> Result<proto::PauseTriggerRequest, Error> {
        // The server would take an empty name to mean the whole job.
        if self.is_trigger && self.request.trigger.is_empty() {
            return Err(Error::invalid("trigger", "expected a name, got an empty string"));
        }
        Ok(proto::PauseTriggerRequest { request_id, ..self.request })
    }

    pub(crate) fn into_resume(self, id: String) -> Result<proto::ResumeTriggerRequest, Error> {
        let catch_up = self.catch_up;
        let proto::PauseTriggerRequest {
            job, trigger, group, request_id, queue, namespace, ..
        } = self.into_pause(id)?;
        Ok(proto::ResumeTriggerRequest {
            job,
            trigger,
            group,
            request_id,
            queue,
            namespace,
            catch_up,
        })
    }
}
