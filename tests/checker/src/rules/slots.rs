//! A trigger accounts for each of its slots exactly once, with a run or with a reason.

use std::collections::{BTreeMap, BTreeSet};

use belfry_proto::DEFAULT_NAME;

use super::{Micros, instant, length, rhythm::Calendars};
use crate::{
    Answer, Exchange, History,
    api::{self, event::Type, skipped_slots::Reason, trigger::Schedule},
    ledger::{Ledger, final_state},
    verdict::{Verdict, broken, require},
};

pub(super) fn check(history: &History, ledger: &Ledger, verdict: &mut Verdict) {
    let mut not_slots = BTreeSet::new();
    let mut may_replan = false;
    for exchange in history.exchanges() {
        match exchange {
            Exchange::Backfill(_, Answer::Ok(made)) => not_slots.extend(&made.ids),
            Exchange::ReplanTriggers(request, _) => may_replan |= !request.dry_run,
            _ => {}
        }
    }
    let calendars = Calendars::of(history);
    let mut jobs: BTreeMap<&str, BTreeMap<&str, Track>> = BTreeMap::new();
    let mut unfinished: BTreeMap<(&str, &str), usize> = BTreeMap::new();
    // A fixed delay may have begun before the clock was set back.
    let mut latest = Micros::MIN;

    for (index, event) in history.log().filter(|(_, event)| !event.job.is_empty()) {
        let (kind, tracks) = (event.r#type(), jobs.entry(&event.job).or_default());
        let now = instant(event.time).unwrap_or(0);
        latest = latest.max(now);
        if matches!(kind, Type::JobScheduled | Type::JobDeleted) {
            *tracks = redeclare(event, ledger.declared[index].job, tracks, &calendars, verdict);
        }
        if event.trigger.is_empty() || not_slots.contains(&event.run) {
            continue;
        }
        let runs = unfinished.entry((&event.job, &event.trigger)).or_default();
        *runs += usize::from(matches!(kind, Type::RunCreated | Type::RunRetried));
        *runs = runs.saturating_sub(final_state(kind).is_some().into());

        let Some(track) = tracks.get_mut(&*event.trigger) else {
            if kind == Type::RunCreated {
                broken!(verdict, SlotRunsOnce, "{} is for a trigger that is gone", event.cursor);
            }
            continue;
        };
        match kind {
            Type::RunCreated | Type::SlotsSkipped => track.account(event, &calendars, verdict),
            Type::TriggerPaused => track.is_paused = true,
            Type::TriggerResumed => track.resume(now),
            Type::TriggerRescheduled => track.reschedule(event, may_replan),
            _ => {}
        }
        if *runs == 0 {
            track.begin_delay(latest);
        }
    }
}

/// What the log has shown of one trigger.
#[derive(Clone, Copy)]
struct Track<'a> {
    trigger: &'a api::Trigger,
    start: Micros,
    /// Its latest slot lies between these. They differ once a change of jitter has moved it.
    last: (Micros, Micros),
    /// Its next slot comes no later than this, where that is known.
    due_by: Option<Micros>,
    /// A fixed delay that starts counting when its runs have ended.
    awaits_runs: bool,
    is_paused: bool,
    runs_left: Option<u32>,
}

fn redeclare<'a>(
    event: &api::Event,
    job: Option<&'a api::Job>,
    old: &BTreeMap<&'a str, Track<'a>>,
    calendars: &Calendars,
    verdict: &mut Verdict,
) -> BTreeMap<&'a str, Track<'a>> {
    let now = instant(event.time).unwrap_or(0);
    let mut new = BTreeMap::new();
    for trigger in job.iter().flat_map(|job| &job.triggers) {
        let name = if trigger.name.is_empty() { DEFAULT_NAME } else { &trigger.name };
        let track = match old.get(name) {
            Some(old) => old.changed_to(trigger, now, calendars),
            None => Track::new(trigger, now, calendars),
        };
        new.insert(name, track);
    }
    for (name, old) in old {
        let is_dropped =
            new.get(name).is_none_or(|new| new.trigger.schedule != old.trigger.schedule);
        require!(
            verdict,
            SkipsAreRecorded,
            !(is_dropped && old.owes_slot_by(now)),
            "{} drops an overdue slot of trigger {name} of job {}, with no reason",
            event.cursor,
            event.job
        );
    }
    new
}

impl<'a> Track<'a> {
    fn new(trigger: &'a api::Trigger, now: Micros, calendars: &Calendars) -> Self {
        let mut track = Self {
            trigger,
            start: instant(trigger.start_time).unwrap_or(now + length(trigger.start_delay)),
            last: (Micros::MIN / 2, Micros::MIN / 2),
            due_by: None,
            awaits_runs: false,
            is_paused: trigger.start_paused,
            runs_left: trigger.count,
        };
        track.due_by = track.first_slot_by(now, calendars);
        track
    }

    fn changed_to(&self, trigger: &'a api::Trigger, now: Micros, calendars: &Calendars) -> Self {
        let timing = |trigger: &'a api::Trigger| {
            let api::Trigger { schedule, start_time, end_time, count, jitter, calendars, .. } =
                trigger;
            (schedule, start_time, end_time, count, jitter, calendars)
        };
        let mut track = Self { trigger, ..*self };
        if timing(trigger) == timing(self.trigger) {
            return track;
        }
        // The last slot moves with the jitter, which a fixed delay's slots do not have.
        track.last.1 += length(trigger.jitter);
        if trigger.jitter != self.trigger.jitter {
            track.last.0 -= length(self.trigger.jitter);
        }
        track.start = instant(trigger.start_time).unwrap_or(self.start);
        (track.awaits_runs, track.runs_left) = (false, trigger.count);
        let starts_afresh = trigger.schedule != self.trigger.schedule;
        track.due_by = track.first_slot_by(now, calendars).filter(|_| starts_afresh);
        track
    }

    fn first_slot_by(&self, now: Micros, calendars: &Calendars) -> Option<Micros> {
        let jitter = length(self.trigger.jitter);
        match self.trigger.schedule.as_ref()? {
            Schedule::Once(once) => {
                instant(once.time).filter(|&time| time > self.last.1).map(|time| time + jitter)
            }
            _ => calendars.slot_by(self.trigger, now.max(self.start).max(self.last.1) + jitter),
        }
    }

    fn account(&mut self, event: &api::Event, calendars: &Calendars, verdict: &mut Verdict) {
        let (first, last) = match event.skipped {
            Some(skipped) => (skipped.first_time, skipped.last_time),
            None => (event.scheduled_time, event.scheduled_time),
        };
        let (first, last) = (instant(first).unwrap_or(0), instant(last).unwrap_or(0));
        let api::Event { cursor, job, trigger, .. } = event;
        let is_redeclared = event.skipped.is_some_and(|it| it.reason() == Reason::Redeclared);
        // A `once` that is moved to before the last slot is recorded out of order, and with its
        // new jitter, so this may be no slot of the present timing.
        if is_redeclared && first == last {
            self.last.1 = self.last.1.max(last);
            self.due_by = None;
            return;
        }
        require!(
            verdict,
            SlotRunsOnce,
            self.last.0 < first && first <= last && Some(last) <= instant(event.time),
            "{cursor} takes slot {first} of trigger {trigger} of job {job} again or too soon"
        );
        require!(
            verdict,
            SkipsAreRecorded,
            self.due_by.is_none_or(|due_by| first <= due_by),
            "{cursor} goes on to slot {first} of trigger {trigger} of job {job}, and passes over \
             one by {:?} with no reason",
            self.due_by
        );
        if event.skipped.is_none() {
            require!(
                verdict,
                SlotRunsOnce,
                !self.is_paused && self.runs_left != Some(0),
                "{cursor} fires trigger {trigger} of job {job}, which is paused or past its count"
            );
            self.runs_left = self.runs_left.map(|left| left.saturating_sub(1));
        }
        self.last = (last, last);
        // A result's `next_delay` may have put this slot before the first on the schedule.
        let latest_first = self.start + length(self.trigger.jitter) - 1;
        self.due_by = calendars.slot_by(self.trigger, last.max(latest_first));
        self.awaits_runs = true;
    }

    fn begin_delay(&mut self, now: Micros) {
        if std::mem::take(&mut self.awaits_runs)
            && let Some(Schedule::FixedDelay(fixed)) = &self.trigger.schedule
            && self.trigger.calendars.is_empty()
        {
            self.due_by = Some((now + length(fixed.delay)).max(self.last.1 + 1).max(self.start));
        }
    }

    fn resume(&mut self, now: Micros) {
        self.is_paused = false;
        // An overdue `once` or fixed delay may fire with the time of the resume as its slot.
        if matches!(self.trigger.schedule, Some(Schedule::Once(_) | Schedule::FixedDelay(_))) {
            self.due_by = self.due_by.map(|due_by| due_by.max(now));
        }
    }

    fn reschedule(&mut self, event: &api::Event, may_replan: bool) {
        let is_fixed_delay = matches!(self.trigger.schedule, Some(Schedule::FixedDelay(_)));
        let is_held_up = is_fixed_delay && !self.trigger.calendars.is_empty();
        self.due_by = instant(event.next_time).filter(|_| !is_held_up);
        self.awaits_runs = false;
        if may_replan {
            self.last.0 = self.last.0.min(instant(event.time).unwrap_or(0));
            self.runs_left = self.trigger.count;
        }
    }

    fn owes_slot_by(&self, now: Micros) -> bool {
        let end = instant(self.trigger.end_time).unwrap_or(Micros::MAX);
        let is_owed = |due: Micros| due <= now && due + length(self.trigger.jitter) < end;
        self.trigger.count.is_none() && self.due_by.is_some_and(is_owed)
    }
}
