use crate::Error;

/// What to [pause](crate::Client::pause) or [resume](crate::Client::resume).
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Target {
    job: String,
    trigger: Option<String>,
    group: String,
}

impl Target {
    /// A job, with all the triggers that it has or later gets.
    pub fn job(name: impl Into<String>) -> Self {
        Self { job: name.into(), trigger: None, group: String::new() }
    }

    /// One of a job's triggers.
    pub fn trigger(job: impl Into<String>, trigger: impl Into<String>) -> Self {
        Self { trigger: Some(trigger.into()), ..Self::job(job) }
    }

    /// Every job in a group, or in one below it.
    pub fn group(name: impl Into<String>) -> Self {
        Self { job: String::new(), trigger: None, group: name.into() }
    }

    /// The request's job, trigger and group.
    pub(crate) fn into_fields(self) -> Result<(String, String, String), Error> {
        // The server would take an empty name to mean the whole job.
        if self.trigger.as_deref() == Some("") {
            return Err(Error::invalid("trigger", "expected a name, got an empty string"));
        }
        Ok((self.job, self.trigger.unwrap_or_default(), self.group))
    }
}
