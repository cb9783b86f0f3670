//! Definitions, checked and turned into the rules that the engine follows.

pub(crate) mod calendar;
pub(crate) mod policy;
mod schedule;
mod survey;
mod trigger;

use std::panic::{AssertUnwindSafe, catch_unwind};

use belfry_proto::limits;
use bytes::Bytes;
pub use calendar::{CalendarDefinition, Calendars};
use jiff::tz::TimeZoneDatabase;
pub use policy::QueueDefinition;
use prost::Message;
pub use survey::Affected;
pub(crate) use survey::Gap;
pub(crate) use trigger::TriggerRule;
pub use trigger::preview;

use crate::{
    Invalid, Micros, Name, Shared,
    api::{self, overlap},
    record::{self, Labels, Policy, Route},
    state::memory::{self, PART_BYTES},
    validate,
};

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
        let rules = Rules::new(&job, zones)?;
        let payloads = job.triggers.iter().filter_map(|trigger| trigger.payload.as_ref());
        let bytes: usize = payloads.map(|payload| payload.as_bytes().len()).sum();
        if bytes > limits::MAX_PAYLOAD_BYTES {
            let max = limits::MAX_PAYLOAD_BYTES;
            return Err(Invalid::new(
                "triggers",
                format!("may have {max} bytes of payload in all, got {bytes}"),
            ));
        }
        for (index, rule) in rules.triggers.iter().enumerate() {
            let earlier = &rules.triggers[..index];
            check_trigger(&job.triggers[index], rule, earlier, job.triggers.len())
                .map_err(|fault| in_trigger(index, fault))?;
        }
        Ok(Self { name, encoded: job.encode_to_vec().into(), payload, rules })
    }

    /// The triggers that the server would refuse as new ones at `now`, because they have no slot
    /// ahead under these calendars. The field in each fault is relative to its trigger.
    pub fn spent_triggers(&self, calendars: &Calendars, now: Micros) -> Vec<(usize, Invalid)> {
        let fault = |(index, rule): (usize, &TriggerRule)| {
            let mut rule = rule.clone();
            rule.attach(calendars);
            Some((index, rule.check_can_fire(Some(now)).err()?))
        };
        self.rules.triggers.iter().enumerate().filter_map(fault).collect()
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
    trigger::check_counts(earlier.iter().chain([rule]))?;
    rule.check_can_fire(None)
}

pub(crate) fn in_trigger(index: usize, fault: Invalid) -> Invalid {
    fault.within(format_args!("triggers[{index}]"))
}

/// A definition with its defaults filled in and its schedules parsed.
#[derive(Clone, Debug)]
pub(crate) struct Rules {
    pub route: Route,
    pub overlap: overlap::Policy,
    pub max_waiting: usize,
    pub triggers: Box<[TriggerRule]>,
    /// What few jobs use, kept apart so that the others stay small.
    pub rare: Option<Box<RareRules>>,
}

#[derive(Clone, Debug, Default, PartialEq)]
pub(crate) struct RareRules {
    pub policy: Policy,
    pub split: Option<Split>,
    pub on_success: Vec<Name>,
    pub on_failure: Vec<Name>,
    pub pause_after_failures: Option<u32>,
    /// Why the job is set aside, if it is.
    pub fault: Option<String>,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Split {
    Into(u32),
    ByWorker,
}

impl RareRules {
    fn new(job: &api::Job) -> Result<Self, Invalid> {
        let split = match (job.shards, job.broadcast) {
            (None, false) => None,
            (None, true) => Some(Split::ByWorker),
            (Some(count), false) => {
                validate::count("shards", count as usize, 1, limits::MAX_SHARDS as usize)?;
                Some(Split::Into(count))
            }
            (Some(_), true) => {
                return Err(Invalid::new("broadcast", "cannot be given with shards"));
            }
        };
        let children = |field, names: &[String]| {
            validate::each(field, names, limits::MAX_CHILDREN, |name| {
                match names.iter().filter(|other| *other == name).count() {
                    1 => validate::path("", name),
                    _ => Err(Invalid::new("", format!("{name:.255?} is in the list twice"))),
                }
            })
        };
        Ok(Self {
            policy: policy::policy(job.retry, job.timeout, job.on_lost, job.concurrency.as_ref())?,
            split,
            on_success: children("on_success", &job.on_success)?,
            on_failure: children("on_failure", &job.on_failure)?,
            pause_after_failures: policy::at_least_one(
                "pause_after_failures",
                job.pause_after_failures,
            )?,
            fault: None,
        })
    }
}

impl Rules {
    fn new(job: &api::Job, zones: &TimeZoneDatabase) -> Result<Self, Invalid> {
        let route =
            policy::route(&job.handler, &job.queue, job.priority, &job.worker_labels, job.routing)?;
        let overlap = match validate::known("overlap", job.overlap)? {
            overlap::Policy::Unspecified => overlap::Policy::QueueOne,
            other => other,
        };
        let max_waiting = job.max_waiting.unwrap_or(limits::DEFAULT_MAX_WAITING) as usize;
        validate::count("max_waiting", max_waiting, 1, limits::MAX_MAX_WAITING as usize)?;
        let triggers = validate::each("triggers", &job.triggers, limits::MAX_TRIGGERS, |trigger| {
            TriggerRule::new(&job.name, trigger, zones)
        });
        let rare = Some(RareRules::new(job)?).filter(|rare| *rare != RareRules::default());
        Ok(Self {
            route,
            overlap,
            max_waiting,
            triggers: triggers?.into(),
            rare: rare.map(Box::new),
        })
    }

    /// Whether only one of its runs may run at a time.
    pub fn is_exclusive(&self) -> bool {
        self.overlap != overlap::Policy::Allow
    }

    /// Where one of its runs goes.
    pub fn route_for(&self, trigger: &Name, extra_labels: Option<&Labels>) -> Route {
        let mut route = self.route.clone();
        let own_priority =
            self.triggers.iter().find(|rule| rule.priority.is_some() && rule.name == *trigger);
        route.priority = own_priority.and_then(|rule| rule.priority).unwrap_or(route.priority);
        if let Some(extra) = extra_labels {
            // The job's come last, so that they hold if it is later given the same key.
            let pairs = extra.pairs.iter().chain(route.labels.iter().flat_map(|own| &own.pairs));
            let pairs = pairs.map(|(key, value)| (key.clone(), value.clone())).collect();
            route.labels = Some(Shared::new(Labels { pairs }));
        }
        route
    }

    /// Refuses labels that no worker could have along with the job's.
    pub fn check_extra_labels(&self, extra: &Labels) -> Result<(), Invalid> {
        let mut own = self.route.labels.iter().flat_map(|labels| &labels.pairs);
        match own.find(|(key, value)| extra.pairs.get(*key).is_some_and(|other| other != *value)) {
            Some((key, value)) => Err(Invalid::new(
                "worker_labels",
                format!("the job needs {key}={value}, and a run can only add labels"),
            )),
            None => Ok(()),
        }
    }

    pub fn policy(&self) -> Option<&Policy> {
        self.rare.as_ref().map(|rare| &rare.policy)
    }

    pub fn split(&self) -> Option<Split> {
        self.rare.as_ref()?.split
    }

    /// The jobs that it may lead to, each with the field that names it.
    pub fn children(&self) -> impl Iterator<Item = (&'static str, &Name)> {
        self.rare.iter().flat_map(|rare| {
            let on_success = rare.on_success.iter().map(|child| ("on_success", child));
            on_success.chain(rare.on_failure.iter().map(|child| ("on_failure", child)))
        })
    }

    pub fn calendar_names(&self) -> impl Iterator<Item = &Name> {
        self.triggers.iter().flat_map(|trigger| &trigger.calendar_names)
    }

    /// About the memory that its lists take, which their encoded size does not show.
    pub fn list_bytes(&self) -> usize {
        let names = self.children().count() + self.calendar_names().count();
        let labels = self.route.labels.as_deref().map_or(0, memory::labels);
        (names + 2 * usize::from(self.rare.is_some())) * PART_BYTES + labels
    }

    /// Why the job's triggers do not fire and its runs do not start.
    pub fn fault(&self) -> Option<&str> {
        self.rare.as_ref()?.fault.as_deref()
    }

    pub fn set_aside(&mut self, why: String) {
        self.rare.get_or_insert_default().fault = Some(why);
    }

    /// The rules of a job that was valid when it was stored. If it no longer is, it is set aside.
    pub fn of_stored(job: &record::Job, zones: &TimeZoneDatabase) -> Self {
        let read = || {
            let declared = api::Job::decode(&*job.definition).map_err(|error| error.to_string())?;
            let rules = Self::new(&declared, zones).map_err(|fault| fault.to_string())?;
            let is_whole = rules.triggers.len() == job.triggers.len();
            is_whole.then_some(rules).ok_or_else(|| "its triggers do not match it".to_owned())
        };
        let read = catch_unwind(AssertUnwindSafe(read));
        let read = read.unwrap_or_else(|_| Err("an internal error; see the server's log".into()));
        read.unwrap_or_else(|cause| Self::unreadable(job, &cause))
    }

    /// Exclusive, since the job may have been.
    fn unreadable(job: &record::Job, cause: &str) -> Self {
        let why = format!("its stored definition cannot be read ({cause}); declare it again");
        let fault = Invalid::new("job", why.clone());
        let triggers = job.triggers.iter().map(|stored| TriggerRule::unreadable(stored, &fault));
        let mut rules = Self {
            route: Route::default(),
            overlap: overlap::Policy::QueueOne,
            max_waiting: 0,
            triggers: triggers.collect(),
            rare: None,
        };
        rules.set_aside(why);
        rules
    }
}
