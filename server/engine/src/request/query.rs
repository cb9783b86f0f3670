//! The filters of lists.

use crate::{
    Invalid, Micros, Name,
    api::{self, run::State},
    record::Route,
    time, validate,
};

/// Which jobs to list.
#[derive(Clone, Debug, Default)]
pub struct JobQuery {
    pub(crate) group: Name,
    pub(crate) failing: bool,
    pub(crate) paused: bool,
    pub(crate) late: bool,
}

impl JobQuery {
    /// Checks a request's filters.
    pub fn new(request: &api::ListJobsRequest) -> Result<Self, Invalid> {
        let api::ListJobsRequest { ref group, failing, paused, late, .. } = *request;
        let group =
            if group.is_empty() { Name::default() } else { validate::path("group", group)? };
        Ok(Self { group, failing, paused, late })
    }
}

/// Which runs to list.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct RunQuery {
    /// Only this job's.
    pub job: Option<Name>,
    /// Only those in this state.
    pub state: Option<State>,
    /// Only those on this queue.
    pub queue: Option<Name>,
    /// Only those for this handler.
    pub handler: Option<Name>,
    /// Only those scheduled at or after this.
    pub since: Option<Micros>,
    /// Only those scheduled before this.
    pub until: Option<Micros>,
}

impl RunQuery {
    /// Checks a filter.
    pub fn new(filter: &api::RunFilter) -> Result<Self, Invalid> {
        let name = |field, value: &str| {
            (!value.is_empty()).then(|| validate::name(field, value)).transpose()
        };
        let state = validate::known("state", filter.state)?;
        let since = time::parse_timestamp("since", filter.since)?;
        let until = time::parse_timestamp("until", filter.until)?;
        if since.zip(until).is_some_and(|(since, until)| until < since) {
            return Err(Invalid::new("until", "must not be before since"));
        }
        Ok(Self {
            job: name("job", &filter.job)?,
            state: Some(state).filter(|&state| state != State::Unspecified),
            queue: name("queue", &filter.queue)?,
            handler: name("handler", &filter.handler)?,
            since,
            until,
        })
    }

    /// Whether an unfinished run can match.
    pub fn wants_live(&self) -> bool {
        matches!(self.state, None | Some(State::Waiting | State::Running | State::Held))
    }

    /// Whether a finished run can match.
    pub fn wants_finished(&self) -> bool {
        self.state.is_none() || !self.wants_live()
    }

    /// Whether a run that is scheduled from `earliest` to `latest` can match.
    pub fn overlaps(&self, earliest: Micros, latest: Micros) -> bool {
        self.since.is_none_or(|since| latest >= since)
            && self.until.is_none_or(|until| earliest < until)
    }

    /// Whether such a run matches.
    pub fn matches(&self, job: &Name, route: &Route, scheduled: Micros, state: State) -> bool {
        self.state.is_none_or(|wanted| wanted == state)
            && self.overlaps(scheduled, scheduled)
            && self.suits(job, route)
    }

    /// Whether a run of this job and route can match.
    pub(crate) fn suits(&self, job: &Name, route: &Route) -> bool {
        self.suits_names([job, &route.queue, &route.handler].map(|name| name.as_bytes()))
    }

    /// `names` are a run's job, queue and handler.
    pub(crate) fn matches_names(&self, names: [&[u8]; 3], scheduled: Micros) -> bool {
        self.overlaps(scheduled, scheduled) && self.suits_names(names)
    }

    fn suits_names(&self, names: [&[u8]; 3]) -> bool {
        let mut wanted = [&self.job, &self.queue, &self.handler].into_iter().zip(names);
        wanted.all(|(wanted, name)| wanted.as_ref().is_none_or(|wanted| wanted.as_bytes() == name))
    }
}
