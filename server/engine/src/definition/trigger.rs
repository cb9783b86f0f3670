//! One trigger's definition, and the slots that follow from it.

use std::{num::NonZeroU32, time::Duration};

use belfry_proto::{DEFAULT_NAME, limits};
use belfry_schedule::{Calendar, Schedule, Timing};
use jiff::tz::TimeZoneDatabase;

use super::{Calendars, Gap, policy::at_least_one, schedule};
use crate::{
    Invalid, Micros, Name, OwnPayload,
    api::{self, skipped_slots::Reason, trigger::Misfire},
    record::Trigger,
    time::{self, api_time, micros, to_duration, to_jiff},
    validate,
};

/// Counting uneven slots means visiting each, which a long outage would make slow.
const MAX_COUNTED_SLOTS: u64 = 100;
const MICROS_PER_MILLI: u64 = 1000;

#[derive(Clone, Debug)]
pub(crate) struct TriggerRule {
    pub name: Name,
    /// A schedule that cannot be read is an error here rather than in [`TriggerRule::new`], so that
    /// a zone that has gone missing stops one stored trigger and not the whole server.
    pub schedule: Result<Schedule, Box<Invalid>>,
    pub start: Option<Micros>,
    pub end: Option<Micros>,
    pub start_delay: Micros,
    pub start_paused: bool,
    pub priority: Option<i32>,
    pub count: Option<NonZeroU32>,
    /// How much later jitter makes each slot.
    pub offset: Micros,
    pub misfire: Misfire,
    pub misfire_threshold: Micros,
    pub payload: Option<OwnPayload>,
    pub calendar_names: Box<[Name]>,
    /// Empty until [`TriggerRule::attach`].
    calendars: Result<Box<[Calendar]>, Box<Invalid>>,
    /// Spares a long search from being done again, until the calendars change.
    pub gap: Option<Box<Gap>>,
}

impl TriggerRule {
    pub fn new(
        job: &str,
        trigger: &api::Trigger,
        zones: &TimeZoneDatabase,
    ) -> Result<Self, Invalid> {
        let name = validate::name_or("name", &trigger.name, DEFAULT_NAME)?;
        let start = time::parse_timestamp("start_time", trigger.start_time)?;
        let end = time::parse_timestamp("end_time", trigger.end_time)?;
        if start.zip(end).is_some_and(|(start, end)| end <= start) {
            return Err(Invalid::new("end_time", "must be after start_time"));
        }
        let schedule = schedule::parse(trigger.schedule.as_ref(), zones).map_err(Box::new);
        let start_delay = time::parse_duration("start_delay", trigger.start_delay, Duration::ZERO)?;
        if start_delay.is_some() && (start.is_some() || matches!(schedule, Ok(Schedule::Once(_)))) {
            return Err(Invalid::new("start_delay", "cannot be given with start_time or once"));
        }
        let count = at_least_one("count", trigger.count)?;
        let jitter = time::parse_duration("jitter", trigger.jitter, Duration::ZERO)?.unwrap_or(0);
        let offset = xxhash_rust::xxh3::xxh3_64([job, &name].join("\0").as_bytes())
            % jitter.max(1).unsigned_abs();
        let threshold = time::parse_duration(
            "misfire_threshold",
            trigger.misfire_threshold,
            limits::MIN_MISFIRE_THRESHOLD,
        )?;
        let calendars = validate::each(
            "calendars",
            &trigger.calendars,
            limits::MAX_TRIGGER_CALENDARS,
            |name| validate::name("", name),
        );
        Ok(Self {
            name,
            schedule,
            start,
            end,
            start_delay: start_delay.unwrap_or(0),
            start_paused: trigger.start_paused,
            priority: trigger.priority,
            count: count.and_then(NonZeroU32::new),
            offset: (offset - offset % MICROS_PER_MILLI) as Micros,
            misfire: validate::known("misfire", trigger.misfire)?,
            misfire_threshold: threshold.unwrap_or(micros(limits::MISFIRE_THRESHOLD)),
            payload: OwnPayload::new(trigger.payload.clone())?,
            calendar_names: calendars?.into(),
            calendars: Ok(Box::default()),
            gap: None,
        })
    }

    /// Stands for a trigger whose job's definition cannot be read.
    pub fn unreadable(stored: &Trigger, fault: &Invalid) -> Self {
        let rule = Self::new("", &api::Trigger::default(), &TimeZoneDatabase::none());
        let rule = rule.expect("an empty trigger lacks only a schedule");
        Self { name: stored.name.clone(), schedule: Err(Box::new(fault.clone())), ..rule }
    }

    /// Looks up the trigger's calendars, as they now are.
    pub fn attach(&mut self, calendars: &Calendars) {
        let look_up = |(index, name): (usize, &Name)| {
            let message = match calendars.0.get(name) {
                Some(Ok(calendar)) => return Ok(calendar.clone()),
                Some(Err(fault)) => format!("the calendar {name:?} cannot be read: {fault}"),
                None => format!("there is no calendar {name:?}"),
            };
            Err(Box::new(Invalid::new(format!("calendars[{index}]"), message)))
        };
        self.calendars = self.calendar_names.iter().enumerate().map(look_up).collect();
        self.gap = None;
    }

    /// Why the trigger cannot be followed.
    pub fn fault(&self) -> Option<&Invalid> {
        self.schedule.as_ref().err().or(self.calendars.as_ref().err()).map(|fault| &**fault)
    }

    pub fn check(&self) -> Result<(), Invalid> {
        self.fault().cloned().map_or(Ok(()), Err)
    }

    /// Refuses a cron with no slot from `earliest` on, a `once` outside its start and end, and
    /// calendars that leave no slot.
    pub fn check_can_fire(&self, earliest: Option<Micros>) -> Result<(), Invalid> {
        self.check()?;
        let from = self.start.max(earliest).unwrap_or(0);
        let fires = |slots: Option<Slots>| slots.and_then(|slots| slots.first_from(from)).is_some();
        let slots = self.periodic_slots(&Trigger::starting_at(self.start.unwrap_or(from)));
        let without_calendars =
            || fires(slots.map(|slots| Slots(Timing { calendars: &[], ..slots.0 })));
        let (field, message) = match self.once() {
            Some(time)
                if self.start.is_some_and(|start| time < start)
                    || self.end.is_some_and(|end| time >= end) =>
            {
                ("once.time", "is outside start_time and end_time")
            }
            _ if slots.is_none() || fires(slots) => return Ok(()),
            _ if without_calendars() => ("calendars", "exclude every slot"),
            _ if matches!(self.schedule, Ok(Schedule::Cron(_))) => {
                ("cron.expression", "can never fire")
            }
            _ => return Ok(()),
        };
        Err(Invalid::new(field, message))
    }

    /// The slots of this trigger, given its start and where its count ends. A fixed delay's are as
    /// if its runs took no time.
    pub fn slots(&self, trigger: &Trigger) -> Option<Slots<'_>> {
        let end = [self.end, trigger.count_end].into_iter().flatten().min();
        Some(Slots(Timing {
            schedule: self.schedule.as_ref().ok()?,
            start: to_jiff(trigger.start),
            end: end.map(to_jiff),
            offset: to_duration(self.offset),
            calendars: self.calendars.as_ref().ok()?,
        }))
    }

    /// The slots, if they come by the clock alone and there can be many.
    pub fn periodic_slots(&self, trigger: &Trigger) -> Option<Slots<'_>> {
        self.slots(trigger).filter(|_| self.is_periodic())
    }

    pub fn is_periodic(&self) -> bool {
        !matches!(self.schedule, Ok(Schedule::FixedDelay(_) | Schedule::Once(_)))
    }

    /// How many slots must be visited to find where its count runs out.
    pub fn slots_to_walk(&self) -> u64 {
        let is_even = matches!(self.schedule, Ok(Schedule::Interval(_) | Schedule::FixedDelay(_)));
        self.count.filter(|_| !is_even).map_or(0, |count| count.get().into())
    }

    pub fn fixed_delay(&self) -> Option<Micros> {
        match self.schedule {
            Ok(Schedule::FixedDelay(delay)) => Some(micros(delay)),
            _ => None,
        }
    }

    /// How much later than its schedule says each slot is. A fixed delay's jitter moves only its first.
    pub fn slot_offset(&self) -> Micros {
        if self.fixed_delay().is_some() { 0 } else { self.offset }
    }

    pub fn once(&self) -> Option<Micros> {
        match self.schedule {
            Ok(Schedule::Once(time)) => Some(time.as_microsecond() + self.offset),
            _ => None,
        }
    }

    /// When the trigger is next to fire. A fixed delay meets its calendars only here, so that it
    /// comes back if they change.
    pub fn next(&self, trigger: &Trigger) -> Option<Micros> {
        let next = trigger.next?;
        if self.waits_for_calendars() { self.search(trigger, next) } else { Some(next) }
    }

    pub fn waits_for_calendars(&self) -> bool {
        self.fixed_delay().is_some() && !self.calendar_names.is_empty()
    }

    /// Where to look for its next time once its calendars have changed. A missed slot that they
    /// still allow is kept, and nothing in the past becomes a slot.
    pub fn search_start(&self, trigger: &Trigger, now: Micros) -> Option<Micros> {
        match self.is_periodic() && !trigger.is_delayed {
            true => Some(trigger.after_last(trigger.next.map_or(now, |next| next.min(now)))),
            false => trigger.next,
        }
    }

    /// The first time from `from` on at which it may fire.
    pub fn search(&self, trigger: &Trigger, from: Micros) -> Option<Micros> {
        match self.gap.as_deref() {
            Some(gap) if gap.contains(from) => gap.next,
            _ if self.is_periodic() && !trigger.is_delayed => self.slots(trigger)?.first_from(from),
            _ => self.first_allowed(trigger, from),
        }
    }

    /// The first moment from `time` on at which the trigger may fire, by its calendars, end and count.
    pub fn first_allowed(&self, trigger: &Trigger, time: Micros) -> Option<Micros> {
        let allowed = self.slots(trigger)?.0.first_allowed(to_jiff(time))?;
        (trigger.slots_left != Some(0)).then_some(allowed.as_microsecond())
    }

    /// `time`, unless the trigger has ended by then.
    pub fn before_end(&self, trigger: &Trigger, time: Micros) -> Option<Micros> {
        (self.end.is_none_or(|end| time < end) && trigger.slots_left != Some(0)).then_some(time)
    }

    pub fn excludes(&self, time: Micros) -> bool {
        self.calendars.iter().flatten().any(|calendar| calendar.excludes(to_jiff(time)))
    }

    /// Where `count` slots from `from` on run out, whatever the trigger's end.
    pub fn count_end(&self, start: Micros, from: Micros, count: NonZeroU32) -> Option<Micros> {
        let timing = Timing { end: None, ..self.slots(&Trigger::starting_at(start))?.0 };
        timing.end_of_count(to_jiff(from), count).map(|end| end.as_microsecond())
    }

    /// How many of a counted trigger's slots are left.
    pub fn slots_left(&self, trigger: &Trigger) -> Option<u32> {
        let Some(count_end) = trigger.count_end else { return trigger.slots_left };
        let timing = Timing { end: None, calendars: &[], ..self.slots(trigger)?.0 };
        let left = |next| {
            timing
                .count(to_jiff(next), to_jiff(count_end - 1), limits::MAX_UNEVEN_COUNT.into())
                .slots
        };
        Some(trigger.next.map_or(0, left) as u32)
    }

    /// A periodic trigger that is back on its schedule from `from` on, with what is left of its count.
    pub fn counting_on_from(&self, trigger: Trigger, from: Micros) -> Trigger {
        let count_end = match trigger.slots_left.map(NonZeroU32::new) {
            None => trigger.count_end,
            Some(None) => Some(from),
            Some(Some(left)) => self.count_end(trigger.start, from, left),
        };
        Trigger { count_end, slots_left: None, is_delayed: false, ..trigger }
    }

    /// The zone and the dialect in effect, where the schedule has them.
    pub fn reading(&self) -> (String, api::cron::Dialect) {
        self.schedule.as_ref().map(schedule::reading).unwrap_or_default()
    }

    /// In plain English.
    pub fn describe(&self) -> String {
        let mut parts = vec![self.schedule.as_ref().map(Schedule::describe).unwrap_or_default()];
        if self.offset > 0 {
            parts.push(format!("{:?} later for jitter", to_duration(self.offset)));
        }
        parts.extend(self.start.map(|start| format!("from {}", to_jiff(start))));
        parts.extend(self.end.map(|end| format!("until {}", to_jiff(end))));
        parts.extend(
            self.count
                .map(|count| format!("{count} time{}", if count.get() == 1 { "" } else { "s" })),
        );
        if !self.calendar_names.is_empty() {
            parts.push(format!("except as excluded by {}", self.calendar_names.join(" or ")));
        }
        parts.join(", ")
    }

    /// The range from the slot `first` up to the last slot at or before `until`, and that slot.
    /// `first` need not be on the schedule, since a result's `next_delay` may have set it.
    pub fn range(
        &self,
        trigger: &Trigger,
        first: Micros,
        until: Micros,
        reason: Reason,
    ) -> (api::SkippedSlots, Micros) {
        let mut range = api::SkippedSlots { reason: reason.into(), count: 1, ..Default::default() };
        let mut last = first;
        if let Some(slots) = self.periodic_slots(trigger).filter(|_| first < until) {
            last = slots.last_between(first + 1, until).unwrap_or(first);
            let later = slots.0.count(to_jiff(first + 1), to_jiff(until), MAX_COUNTED_SLOTS - 1);
            (range.count, range.count_is_capped) = (later.slots + 1, later.capped);
        }
        (range.first_time, range.last_time) = (Some(api_time(first)), Some(api_time(last)));
        (range, last)
    }
}

/// Keeps the walk that finds where counts run out short, since it holds up the engine.
pub(super) fn check_counts<'a>(
    rules: impl IntoIterator<Item = &'a TriggerRule>,
) -> Result<(), Invalid> {
    let (total, most) =
        (rules.into_iter().map(TriggerRule::slots_to_walk).sum::<u64>(), limits::MAX_UNEVEN_COUNT);
    if total > most.into() {
        let message = format!(
            "may be at most {most} over all of a job's triggers, apart from intervals and fixed delays; got {total}"
        );
        return Err(Invalid::new("count", message));
    }
    Ok(())
}

/// A schedule between its start and its end, in the engine's unit of time.
#[derive(Clone, Copy, PartialEq)]
pub(crate) struct Slots<'a>(Timing<'a>);

impl Slots<'_> {
    pub fn next_after(self, after: Micros) -> Option<Micros> {
        self.0.next_after(to_jiff(after)).map(|slot| slot.as_microsecond())
    }

    pub fn first_from(self, earliest: Micros) -> Option<Micros> {
        self.next_after(earliest.saturating_sub(1))
    }

    pub fn from(self, earliest: Micros) -> impl Iterator<Item = Micros> {
        std::iter::successors(self.first_from(earliest), move |&slot| self.next_after(slot))
    }

    /// The latest slot in `from..=until`.
    pub fn last_between(self, from: Micros, until: Micros) -> Option<Micros> {
        self.0.last_until(to_jiff(from), to_jiff(until)).map(|slot| slot.as_microsecond())
    }

    /// The same slots, and those that there would have been since `earliest`.
    pub fn reaching_back_to(self, earliest: Micros) -> Self {
        Self(Timing { start: self.0.before_start(to_jiff(earliest)), ..self.0 })
    }
}

/// Answers `PreviewTrigger`. `calendars` has those that the trigger names.
pub fn preview(
    request: &api::PreviewTriggerRequest,
    zones: &TimeZoneDatabase,
    now: Micros,
    calendars: &Calendars,
) -> Result<api::PreviewTriggerResponse, Invalid> {
    let trigger = request.trigger.as_ref().ok_or_else(|| Invalid::new("trigger", "is required"))?;
    let in_trigger = |fault: Invalid| fault.within("trigger");
    let mut rule = TriggerRule::new(&request.job, trigger, zones).map_err(in_trigger)?;
    rule.attach(calendars);
    check_counts([&rule]).map_err(in_trigger)?;
    rule.check().map_err(in_trigger)?;
    let after = time::parse_timestamp("after", request.after)?.unwrap_or(now);
    let count = match usize::try_from(request.count) {
        Ok(0) => limits::DEFAULT_PREVIEW_COUNT,
        Ok(count) if count <= limits::MAX_PAGE_SIZE => count,
        _ => {
            let (max, count) = (limits::MAX_PAGE_SIZE, request.count);
            return Err(Invalid::new("count", format!("expected from 1 to {max}, got {count}")));
        }
    };

    let start = rule.start.unwrap_or(
        rule.once().map_or(after + rule.start_delay, |time| after.min(time - rule.offset)),
    );
    let bounds = Trigger {
        count_end: rule.count.and_then(|count| rule.count_end(start, start, count)),
        ..Trigger::starting_at(start)
    };
    let times = rule.slots(&bounds).into_iter().flat_map(|slots| slots.from(after + 1));
    let (time_zone, dialect) = rule.reading();
    Ok(api::PreviewTriggerResponse {
        times: times.take(count).map(api_time).collect(),
        time_zone,
        dialect: dialect.into(),
        description: rule.describe(),
    })
}
