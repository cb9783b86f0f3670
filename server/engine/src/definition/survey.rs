//! Long searches for a slot, done ahead of a change of calendar and off the engine's thread.
//!
//! A search that finds nothing crosses 28 years, and one calendar may leave a million triggers so.

use std::time::Duration;

use super::{CalendarDefinition, TriggerRule};
use crate::{JobId, Micros, record::Trigger, time::micros};

/// A search that ends sooner is cheaper to do again than to remember.
const LONG_GAP: Micros = micros(Duration::from_secs(60 * 24 * 3600));

/// A long stretch in which a trigger's calendars let it fire at no time.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Gap {
    from: Micros,
    /// When it fires after that, if it ever does.
    pub next: Option<Micros>,
}

impl Gap {
    pub fn find(rule: &TriggerRule, trigger: &Trigger, now: Micros) -> Option<Self> {
        let from = rule.search_start(trigger, now)?;
        let next = rule.search(trigger, from);
        next.is_none_or(|next| next - from > LONG_GAP).then_some(Self { from, next })
    }

    pub fn contains(self, time: Micros) -> bool {
        self.from <= time && self.next.is_none_or(|next| time <= next)
    }
}

/// Some of the triggers that use a calendar, as they would be under its new definition.
#[derive(Debug)]
pub struct Affected {
    pub(crate) triggers: Vec<((JobId, usize), TriggerRule, Trigger)>,
    pub(crate) now: Micros,
    /// The last job that was looked at, unless there are no more.
    pub resume: Option<JobId>,
}

/// A gap, with all that it depends on.
#[derive(Clone, Debug)]
pub(crate) struct Surveyed(Gap, TriggerRule, Trigger);

impl CalendarDefinition {
    /// Does the searches that setting the calendar would take, and keeps what the long ones found.
    pub fn survey(&mut self, affected: Affected) {
        for (place, rule, trigger) in affected.triggers {
            if let Some(gap) = Gap::find(&rule, &trigger, affected.now) {
                self.surveyed.insert(place, Surveyed(gap, rule, trigger));
            }
        }
    }
}

impl Surveyed {
    /// The gap, unless the trigger or another of its calendars has changed since.
    pub fn gap_for(&self, rule: &TriggerRule, trigger: &Trigger) -> Option<Gap> {
        let Self(gap, old_rule, old) = self;
        let is_same = old_rule.slots(old) == rule.slots(trigger)
            && (old.is_delayed, old.slots_left) == (trigger.is_delayed, trigger.slots_left);
        is_same.then_some(*gap)
    }
}
