//! A job's definition, checked and turned into the rules that the engine follows.

mod trigger;

use std::time::Duration;

use belfry_proto::limits;
use bytes::Bytes;
use jiff::tz::TimeZoneDatabase;
use prost::Message;
pub(crate) use trigger::TriggerRule;
pub use trigger::preview;

use crate::{
    Inconsistent, Invalid, Name, Shared,
    api::{self, on_lost, overlap},
    record::{self, Route, Terms},
    time, validate,
};

const MIN_TIMEOUT: Duration = Duration::from_millis(1);

/// A valid job definition.
#[derive(Clone, Debug)]
pub struct Definition {
    pub(crate) name: Name,
    /// The job as declared, less its payload.
    pub(crate) encoded: Bytes,
    pub(crate) payload: Option<Shared<api::Payload>>,
    pub(crate) rules: Rules,
}

impl Definition {
    /// Checks `job`. The field in an error is relative to the job.
    pub fn new(mut job: api::Job, zones: &TimeZoneDatabase) -> Result<Self, Invalid> {
        let name = validate::path("name", &job.name)?;
        validate::size("description", job.description.len(), limits::MAX_DESCRIPTION_BYTES)?;
        let payload = validate::payload("payload", job.payload.take())?.map(Shared::new);
        validate::count("triggers", job.triggers.len(), 0, limits::MAX_TRIGGERS)?;
        let rules = Rules::new(&job, zones)?;
        for (index, rule) in rules.triggers.iter().enumerate() {
            let earlier = &rules.triggers[..index];
            check_trigger(&job.triggers[index], rule, earlier, job.triggers.len())
                .map_err(|fault| in_trigger(index, fault))?;
        }
        Ok(Self { name, encoded: job.encode_to_vec().into(), payload, rules })
    }
}

fn check_trigger(
    declared: &api::Trigger,
    rule: &TriggerRule,
    earlier: &[TriggerRule],
    total: usize,
) -> Result<(), Invalid> {
    if declared.name.is_empty() && total > 1 {
        return Err(Invalid::new("name", "is required when a job has more than one trigger"));
    }
    if earlier.iter().any(|other| other.name == rule.name) {
        return Err(Invalid::new("name", format!("{:?} is used by another trigger", rule.name)));
    }
    rule.check_can_fire(None)
}

pub(crate) fn in_trigger(index: usize, fault: Invalid) -> Invalid {
    fault.within(format_args!("triggers[{index}]"))
}

/// A definition with its defaults filled in and its schedules parsed.
#[derive(Clone, Debug)]
pub(crate) struct Rules {
    pub route: Route,
    pub terms: Terms,
    pub max_waiting: usize,
    pub triggers: Box<[TriggerRule]>,
}

impl Rules {
    fn new(job: &api::Job, zones: &TimeZoneDatabase) -> Result<Self, Invalid> {
        let handler = validate::name("handler", &job.handler)?;
        let route = Route { handler, queue: validate::queue(&job.queue)? };
        let terms = Terms {
            exclusive: validate::known::<overlap::Policy>("overlap", job.overlap)?
                != overlap::Policy::Allow,
            on_lost: validate::known::<on_lost::Policy>("on_lost", job.on_lost)?.into(),
            timeout: time::parse_duration("timeout", job.timeout, MIN_TIMEOUT)?,
        };
        let max_waiting = job.max_waiting.unwrap_or(limits::DEFAULT_MAX_WAITING) as usize;
        validate::count("max_waiting", max_waiting, 1, limits::MAX_MAX_WAITING as usize)?;
        let triggers = job.triggers.iter().enumerate().map(|(index, trigger)| {
            TriggerRule::new(trigger, zones).map_err(|fault| in_trigger(index, fault))
        });
        Ok(Self { route, terms, max_waiting, triggers: triggers.collect::<Result<_, _>>()? })
    }

    /// The rules of a job that was valid when it was stored.
    pub fn of_stored(job: &record::Job, zones: &TimeZoneDatabase) -> Result<Self, Inconsistent> {
        let declared = api::Job::decode(&*job.definition).ok();
        let rules = declared.and_then(|declared| Self::new(&declared, zones).ok());
        rules
            .filter(|rules| rules.triggers.len() == job.triggers.len())
            .ok_or(Inconsistent("a stored job definition cannot be read"))
    }
}
