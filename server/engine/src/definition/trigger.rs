//! One trigger's definition, and the slots that follow from it.

use belfry_proto::{DEFAULT_NAME, limits};
use belfry_schedule::{Cron, CronError, Dialect, Schedule, Timing};
use jiff::tz::{TimeZone, TimeZoneDatabase};

use crate::{
    Invalid, Micros, Name,
    api::{
        self, cron::Dialect as ApiDialect, skipped_slots::Reason, trigger::Schedule as Declared,
    },
    time::{self, api_time, micros, to_duration, to_jiff},
    validate,
};

/// Counting a cron's slots means visiting each, which a long outage would make slow.
const MAX_COUNTED_SLOTS: u64 = 100;

#[derive(Clone, Debug)]
pub(crate) struct TriggerRule {
    pub name: Name,
    /// A cron that cannot be read is an error here rather than in [`TriggerRule::new`], so that a
    /// zone that has gone missing stops one stored trigger and not the whole server.
    pub schedule: Result<Schedule, Box<Invalid>>,
    pub start: Option<Micros>,
    pub end: Option<Micros>,
    pub start_paused: bool,
}

impl TriggerRule {
    pub fn new(trigger: &api::Trigger, zones: &TimeZoneDatabase) -> Result<Self, Invalid> {
        let name = validate::name_or("name", &trigger.name, DEFAULT_NAME)?;
        validate::known::<api::trigger::Misfire>("misfire", trigger.misfire)?;
        let start = time::parse_timestamp("start_time", trigger.start_time)?;
        let end = time::parse_timestamp("end_time", trigger.end_time)?;
        if start.zip(end).is_some_and(|(start, end)| end <= start) {
            return Err(Invalid::new("end_time", "must be after start_time"));
        }
        let period = |field, duration| {
            let period = time::parse_duration(field, duration, limits::MIN_PERIOD)?;
            period.map(to_duration).ok_or_else(|| Invalid::new(field, "is required"))
        };
        let schedule = match &trigger.schedule {
            Some(Declared::Cron(cron)) => parse_cron(cron, zones).map_err(Box::new),
            Some(Declared::Interval(interval)) => {
                Ok(Schedule::Interval(period("interval.every", interval.every)?))
            }
            Some(Declared::FixedDelay(fixed)) => {
                Ok(Schedule::FixedDelay(period("fixed_delay.delay", fixed.delay)?))
            }
            Some(Declared::Once(once)) => match time::parse_timestamp("once.time", once.time)? {
                Some(time) => Ok(Schedule::Once(to_jiff(time))),
                None => return Err(Invalid::new("once.time", "is required")),
            },
            None => {
                return Err(Invalid::new("", "needs one of cron, interval, fixed_delay and once"));
            }
        };
        Ok(Self { name, schedule, start, end, start_paused: trigger.start_paused })
    }

    /// Refuses a cron with no slot from `earliest` on, and a `once` outside its start and end.
    pub fn check_can_fire(&self, earliest: Option<Micros>) -> Result<(), Invalid> {
        let (field, start, message) = match self.valid_schedule()? {
            Schedule::Cron(_) => {
                ("cron.expression", self.start.max(earliest).unwrap_or(0), "can never fire")
            }
            Schedule::Once(_) => (
                "once.time",
                self.start.unwrap_or(Micros::MIN),
                "is outside start_time and end_time",
            ),
            Schedule::Interval(_) | Schedule::FixedDelay(_) => return Ok(()),
        };
        match self.slots(start).and_then(|slots| slots.first_from(start)) {
            Some(_) => Ok(()),
            None => Err(Invalid::new(field, message)),
        }
    }

    fn valid_schedule(&self) -> Result<&Schedule, Invalid> {
        self.schedule.as_ref().map_err(|fault| (**fault).clone())
    }

    /// The slots of this trigger when it starts at `start`.
    pub fn slots(&self, start: Micros) -> Option<Slots<'_>> {
        let schedule = self.schedule.as_ref().ok()?;
        Some(Slots(Timing { schedule, start: to_jiff(start), end: self.end.map(to_jiff) }))
    }

    /// The slots of a cron or an interval: those that come by the clock alone.
    pub fn periodic_slots(&self, start: Micros) -> Option<Slots<'_>> {
        let periodic = matches!(self.schedule, Ok(Schedule::Cron(_) | Schedule::Interval(_)));
        self.slots(start).filter(|_| periodic)
    }

    pub fn fixed_delay(&self) -> Option<Micros> {
        match self.schedule {
            Ok(Schedule::FixedDelay(delay)) => Some(micros(delay)),
            _ => None,
        }
    }

    pub fn once(&self) -> Option<Micros> {
        match self.schedule {
            Ok(Schedule::Once(time)) => Some(time.as_microsecond()),
            _ => None,
        }
    }

    /// `time`, unless the trigger has ended by then.
    pub fn before_end(&self, time: Micros) -> Option<Micros> {
        self.end.is_none_or(|end| time < end).then_some(time)
    }

    /// For a cron, the zone and the dialect in effect.
    pub fn reading(&self) -> (String, ApiDialect) {
        let Ok(Schedule::Cron(cron)) = &self.schedule else { return Default::default() };
        let dialect = match cron.dialect() {
            Dialect::Quartz => ApiDialect::Quartz,
            Dialect::Spring => ApiDialect::Spring,
            Dialect::Unix => ApiDialect::Unix,
        };
        (cron.zone().iana_name().unwrap_or("UTC").to_owned(), dialect)
    }

    /// The range from the slot `first` up to the last slot at or before `until`, and that slot.
    /// `first` need not be on the schedule, since a result's `next_delay` may have set it.
    pub fn range(
        &self,
        start: Micros,
        first: Micros,
        until: Micros,
        reason: Reason,
    ) -> (api::SkippedSlots, Micros) {
        let mut range = api::SkippedSlots { reason: reason.into(), count: 1, ..Default::default() };
        let mut last = first;
        if let Some(slots) = self.periodic_slots(start).filter(|_| first < until) {
            last = slots.last_between(first + 1, until).unwrap_or(first);
            let later = slots.0.count(to_jiff(first + 1), to_jiff(until), MAX_COUNTED_SLOTS - 1);
            (range.count, range.count_is_capped) = (later.slots + 1, later.capped);
        }
        (range.first_time, range.last_time) = (Some(api_time(first)), Some(api_time(last)));
        (range, last)
    }
}

/// A schedule between its start and its end, in the engine's unit of time.
#[derive(Clone, Copy)]
pub(crate) struct Slots<'a>(Timing<'a>);

impl Slots<'_> {
    pub fn next_after(self, after: Micros) -> Option<Micros> {
        self.0.next_after(to_jiff(after)).map(|slot| slot.as_microsecond())
    }

    pub fn first_from(self, earliest: Micros) -> Option<Micros> {
        self.next_after(earliest.saturating_sub(1))
    }

    /// The latest slot in `from..=until`.
    pub fn last_between(self, from: Micros, until: Micros) -> Option<Micros> {
        self.0.last_until(to_jiff(from), to_jiff(until)).map(|slot| slot.as_microsecond())
    }
}

fn parse_cron(cron: &api::Cron, zones: &TimeZoneDatabase) -> Result<Schedule, Invalid> {
    let dialect = match validate::known("cron.dialect", cron.dialect)? {
        ApiDialect::Unspecified => None,
        ApiDialect::Quartz => Some(Dialect::Quartz),
        ApiDialect::Spring => Some(Dialect::Spring),
        ApiDialect::Unix => Some(Dialect::Unix),
    };
    validate::size("cron.time_zone", cron.time_zone.len(), limits::MAX_NAME_BYTES)?;
    let zone = match cron.time_zone.as_str() {
        "" => TimeZone::UTC,
        name => {
            zones.get(name).ok().filter(|zone| zone.iana_name().is_some()).ok_or_else(|| {
                let message = format!(
                    "{name:?} is not a known zone; expected an IANA name such as \"Europe/Paris\""
                );
                Invalid::new("cron.time_zone", message)
            })?
        }
    };
    Cron::parse(&cron.expression, dialect, zone).map(Schedule::Cron).map_err(|error| match error {
        CronError::AmbiguousDialect { .. } => Invalid::new("cron.dialect", error.to_string()),
        _ => Invalid::new("cron.expression", error.to_string()),
    })
}

/// Answers `PreviewTrigger`.
pub fn preview(
    request: &api::PreviewTriggerRequest,
    zones: &TimeZoneDatabase,
    now: Micros,
) -> Result<api::PreviewTriggerResponse, Invalid> {
    let trigger = request.trigger.as_ref().ok_or_else(|| Invalid::new("trigger", "is required"))?;
    let in_trigger = |fault: Invalid| fault.within("trigger");
    let rule = TriggerRule::new(trigger, zones).map_err(in_trigger)?;
    let after = time::parse_timestamp("after", request.after)?.unwrap_or(now);
    let count = match usize::try_from(request.count) {
        Ok(0) => limits::DEFAULT_PREVIEW_COUNT,
        Ok(count) if count <= limits::MAX_PAGE_SIZE => count,
        _ => {
            let (max, count) = (limits::MAX_PAGE_SIZE, request.count);
            return Err(Invalid::new("count", format!("expected from 1 to {max}, got {count}")));
        }
    };
    rule.valid_schedule().map_err(in_trigger)?;

    let slots = rule.slots(rule.start.unwrap_or(after));
    let next = |time: &Micros| slots?.next_after(*time);
    let times = std::iter::successors(next(&after), next).take(count).map(api_time).collect();
    let (time_zone, dialect) = rule.reading();
    Ok(api::PreviewTriggerResponse { times, time_zone, dialect: dialect.into() })
}
