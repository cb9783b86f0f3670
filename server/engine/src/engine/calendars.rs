//! Setting and deleting calendars.

use std::ops::Bound;

use belfry_proto::limits;
use prost::Message;

use super::{Engine, Page};
use crate::{
    CalendarDefinition, Calendars, JobId, Micros, Name, Refusal, RequestId,
    api::{self, event::Type},
    definition::TriggerRule,
    event::Change,
    record::Trigger,
    validate,
};

impl Engine {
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
        let CalendarDefinition { name, declared, calendar } = definition;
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
            self.disarm_job(job);
            let rules = self.rules.get_mut(job).into_iter().flat_map(|rules| &mut rules.triggers);
            rules.for_each(|rule| rule.attach(&self.calendars));
            self.arm_job(job);
            for index in 0..self.rules[job].triggers.len() {
                let (rule, trigger) = self.trigger(job, index);
                if let Some(next) = rule
                    .calendar_names
                    .contains(&name)
                    .then(|| self.next_by_calendars(rule, trigger))
                    && next != trigger.next
                {
                    self.change_trigger(
                        job,
                        index,
                        Trigger { next, ..trigger.clone() },
                        Type::TriggerRescheduled,
                    );
                }
            }
        }
        Ok(true)
    }

    /// A trigger's next slot now that its calendars have changed. A missed slot that they still
    /// allow is kept, and nothing in the past becomes a slot.
    pub(super) fn next_by_calendars(
        &self,
        rule: &TriggerRule,
        trigger: &Trigger,
    ) -> Option<Micros> {
        let Some(slots) = rule.periodic_slots(trigger) else { return trigger.next };
        if trigger.is_delayed {
            return rule.first_allowed(trigger, trigger.next?);
        }
        slots.first_from(
            trigger.after_last(trigger.next.map_or(self.now.wall, |next| next.min(self.now.wall))),
        )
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
