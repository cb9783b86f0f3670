//! Setting and deleting calendars.

use std::ops::Bound;

use belfry_proto::limits;
use prost::Message;

use super::{Engine, Page};
use crate::{
    Affected, CalendarDefinition, Calendars, JobId, Micros, Name, Refusal, RequestId,
    api::{self, event::Type},
    definition::{Gap, TriggerRule},
    event::Change,
    record::Trigger,
    validate,
};

/// How many triggers are handed over at once to be surveyed.
const SURVEY_TRIGGERS: usize = 256;

impl Engine {
    /// The next of the triggers that setting this calendar would plan again, for
    /// [`CalendarDefinition::survey`]. Without a survey it comes to the same, but may take long.
    pub fn affected_by(&self, definition: &CalendarDefinition, after: JobId) -> Affected {
        let CalendarDefinition { name, declared, calendar, .. } = definition;
        let mut affected = Affected { triggers: Vec::new(), now: self.now.wall, resume: None };
        if self.state.calendars.get(name) == Some(declared) {
            return affected;
        }
        let mut calendars = Calendars([(name.clone(), Ok(calendar.clone()))].into());
        let users =
            self.calendar_users.range((name.clone(), after + 1)..=(name.clone(), JobId::MAX));
        for &(_, job) in users {
            for index in self.triggers_using(job, name) {
                let (rule, trigger) = self.trigger(job, index);
                for (other, found) in rule
                    .calendar_names
                    .iter()
                    .filter_map(|name| self.calendars.0.get_key_value(name))
                {
                    calendars.0.entry(other.clone()).or_insert_with(|| found.clone());
                }
                let mut rule = rule.clone();
                rule.payload = None;
                rule.attach(&calendars);
                affected.triggers.push(((job, index), rule, trigger.clone()));
            }
            if affected.triggers.len() >= SURVEY_TRIGGERS {
                affected.resume = Some(job);
                break;
            }
        }
        affected
    }

    fn triggers_using(&self, job: JobId, calendar: &Name) -> Vec<usize> {
        let rules = self.rules[job].triggers.iter().enumerate();
        rules.filter(|(_, rule)| rule.calendar_names.contains(calendar)).map(|(at, _)| at).collect()
    }

    /// Creates or replaces a calendar, and plans the triggers that use it again.
    pub fn set_calendar(
        &mut self,
        definition: CalendarDefinition,
        request: Option<RequestId>,
    ) -> Result<api::SetCalendarResponse, Refusal> {
        let name = definition.name.clone();
        let changed =
            self.once(request, |engine| engine.store_calendar(definition))?.unwrap_or(false);
        let triggers = self
            .calendar_users(&name)
            .flat_map(|job| self.rules[job].triggers.iter().zip(&self.state.jobs[job].triggers));
        let stranded = triggers.filter(|(rule, trigger)| {
            let is_waiting_for_its_run = !rule.is_periodic() && trigger.next.is_none();
            rule.calendar_names.contains(&name)
                && !is_waiting_for_its_run
                && rule.next(trigger).is_none()
        });
        Ok(api::SetCalendarResponse { changed, triggers_without_slots: stranded.count() as u64 })
    }

    fn store_calendar(&mut self, definition: CalendarDefinition) -> Result<bool, Refusal> {
        let CalendarDefinition { name, declared, calendar, surveyed } = definition;
        match self.state.calendars.get(&name) {
            Some(old) if *old == declared => return Ok(false),
            None if self.state.calendars.len() >= limits::MAX_CALENDARS => {
                return Err(Refusal::Full(format!(
                    "there may be at most {} calendars",
                    limits::MAX_CALENDARS
                )));
            }
            _ => self.check_room()?,
        }
        self.emit(Change::CalendarSet(declared));
        self.calendars.0.insert(name.clone(), Ok(calendar));
        for job in self.calendar_users(&name).collect::<Vec<_>>() {
            self.for_job(job, |engine| {
                for index in engine.triggers_using(job, &name) {
                    let known = surveyed.get(&(job, index));
                    engine.follow_calendars(job, index, |rule, trigger| {
                        known?.gap_for(rule, trigger)
                    });
                }
            });
        }
        Ok(true)
    }

    fn follow_calendars(
        &mut self,
        job: JobId,
        index: usize,
        known_gap: impl FnOnce(&TriggerRule, &Trigger) -> Option<Gap>,
    ) {
        self.disarm(job, index);
        let rule = &mut self.rules.get_mut(job).expect("a calendar's user exists").triggers[index];
        let trigger = &self.state.jobs[job].triggers[index];
        rule.attach(&self.calendars);
        rule.gap = known_gap(rule, trigger).map(Box::new);
        self.arm(job, index);

        let (rule, trigger) = self.trigger(job, index);
        let next = self.next_by_calendars(rule, trigger);
        if next != trigger.next {
            let trigger = Trigger { next, ..trigger.clone() };
            self.change_trigger(job, index, trigger, Type::TriggerRescheduled);
        }
    }

    /// A trigger's next slot now that its calendars have changed.
    pub(super) fn next_by_calendars(
        &self,
        rule: &TriggerRule,
        trigger: &Trigger,
    ) -> Option<Micros> {
        match rule.periodic_slots(trigger) {
            Some(_) => rule.search(trigger, rule.search_start(trigger, self.now.wall)?),
            None => trigger.next,
        }
    }

    /// Deletes a calendar that no trigger uses.
    pub fn delete_calendar(
        &mut self,
        name: &str,
        request: Option<RequestId>,
    ) -> Result<(), Refusal> {
        let delete = |engine: &mut Self| {
            let (name, _) = engine.find_calendar(name)?;
            if let Some(job) = engine.calendar_users(&name).next() {
                let job = &engine.state.jobs[job].name;
                return Err(Refusal::WrongState(format!(
                    "the calendar {name:?} is in use, by the job {job:?} for one"
                )));
            }
            engine.calendars.0.remove(&name);
            engine.emit(Change::CalendarDeleted(name));
            Ok(())
        };
        self.once(request, delete).map(drop)
    }

    /// Answers `GetCalendar`.
    pub fn get_calendar(&self, name: &str) -> Result<api::GetCalendarResponse, Refusal> {
        let (name, calendar) = self.find_calendar(name)?;
        Ok(api::GetCalendarResponse {
            calendar: Some(calendar.clone()),
            jobs: self.calendar_users(&name).count() as u64,
        })
    }

    /// The calendars whose names come after `after`.
    pub fn list_calendars(&self, after: &str, limit: usize) -> Page<api::Calendar, Name> {
        let calendars =
            self.state.calendars.range::<str, _>((Bound::Excluded(after), Bound::Unbounded));
        let calendars = calendars.map(|(name, calendar)| (name.clone(), &**calendar));
        Page::fill(calendars, limit, |_, calendar| Some((calendar.clone(), calendar.encoded_len())))
    }

    /// Those of these calendars that exist, for [`preview`](crate::preview).
    pub fn calendars_named(&self, names: &[String]) -> Calendars {
        let found = names
            .iter()
            .take(limits::MAX_TRIGGER_CALENDARS)
            .filter_map(|name| self.calendars.0.get_key_value(&**name));
        Calendars(found.map(|(name, calendar)| (name.clone(), calendar.clone())).collect())
    }

    fn find_calendar(&self, name: &str) -> Result<(Name, &api::Calendar), Refusal> {
        let name = validate::name("name", name)?;
        match self.state.calendars.get(&name) {
            Some(calendar) => Ok((name, calendar)),
            None => Err(Refusal::NotFound(format!("there is no calendar {name:?}"))),
        }
    }

    fn calendar_users(&self, calendar: &Name) -> impl Iterator<Item = JobId> + use<'_> {
        self.calendar_users
            .range((calendar.clone(), 0)..=(calendar.clone(), JobId::MAX))
            .map(|(_, job)| *job)
    }
}
