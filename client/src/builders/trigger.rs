use std::time::{Duration, SystemTime};

use crate::{
    Dialect, Misfire, Unit, Weekday, convert,
    proto::{self, trigger::Schedule},
};

/// When a job runs. `S` is its kind of schedule, so that each kind has only its own settings.
#[derive(Clone, Debug, PartialEq)]
#[must_use]
pub struct Trigger<S = Schedule> {
    schedule: S,
    common: proto::Trigger,
}

/// What [`Trigger::cron`] returns.
pub type CronTrigger = Trigger<proto::Cron>;
/// What [`Trigger::calendar_interval`] returns.
pub type CalendarIntervalTrigger = Trigger<proto::CalendarInterval>;
/// What [`Trigger::daily_window`] returns.
pub type DailyWindowTrigger = Trigger<proto::DailyWindow>;

impl Trigger {
    /// Fires by a Quartz, Spring or Unix cron expression, in UTC unless given a time zone.
    pub fn cron(expression: impl Into<String>) -> CronTrigger {
        Trigger::with(proto::Cron { expression: expression.into(), ..Default::default() })
    }

    /// Fires at its start, which defaults to its creation, and then at a fixed rate.
    pub fn every(period: Duration) -> Self {
        Self::with(Schedule::Interval(proto::Interval { every: Some(convert::duration(period)) }))
    }

    /// Fires at its start, and then `delay` after each of its runs ends.
    pub fn fixed_delay(delay: Duration) -> Self {
        let delay = Some(convert::duration(delay));
        Self::with(Schedule::FixedDelay(proto::FixedDelay { delay }))
    }

    /// Fires one time. A time in the past fires at once.
    pub fn once(time: SystemTime) -> Self {
        Self::with(Schedule::Once(proto::Once { time: Some(time.into()) }))
    }

    /// Fires at its start, and then every so many units. Days and longer keep the local time.
    pub fn calendar_interval(every: u32, unit: Unit) -> CalendarIntervalTrigger {
        Trigger::with(proto::CalendarInterval { every, unit: unit.into(), ..Default::default() })
    }

    /// Fires at a fixed rate that starts afresh each day, within certain hours and days.
    pub fn daily_window(every: Duration) -> DailyWindowTrigger {
        let every = Some(convert::duration(every));
        Trigger::with(proto::DailyWindow { every, ..Default::default() })
    }
}

impl CronTrigger {
    /// Reads the expression in this dialect instead of inferring one.
    pub fn dialect(mut self, dialect: Dialect) -> Self {
        self.schedule.set_dialect(dialect);
        self
    }
}

impl CalendarIntervalTrigger {
    /// Skips a day on which daylight saving leaves out the local time, instead of firing at the
    /// end of the gap.
    pub fn skip_missing_time(mut self) -> Self {
        self.schedule.skip_missing_time = true;
        self
    }
}

impl DailyWindowTrigger {
    /// Fires first at the local time `from`, such as `09:00`, and up to and including `to`.
    pub fn between(mut self, from: impl Into<String>, to: impl Into<String>) -> Self {
        (self.schedule.from, self.schedule.to) = (from.into(), to.into());
        self
    }

    /// Fires only on these days.
    pub fn days(mut self, days: impl IntoIterator<Item = Weekday>) -> Self {
        self.schedule.days.extend(days.into_iter().map(i32::from));
        self
    }
}

impl<S> Trigger<S> {
    fn with(schedule: S) -> Self {
        Self { schedule, common: proto::Trigger::default() }
    }

    /// Names it. A redeclared trigger is recognised by its name.
    pub fn name(mut self, name: impl Into<String>) -> Self {
        self.common.name = name.into();
        self
    }

    /// No slot comes before `time`.
    pub fn start_time(mut self, time: SystemTime) -> Self {
        self.common.start_time = Some(time.into());
        self
    }

    /// Starts it this long after it is first declared.
    pub fn start_delay(mut self, delay: Duration) -> Self {
        self.common.start_delay = Some(convert::duration(delay));
        self
    }

    /// Gives its runs this priority in place of the job's.
    pub fn priority(mut self, priority: i32) -> Self {
        self.common.priority = Some(priority);
        self
    }

    /// No slot comes at or after `time`.
    pub fn end_time(mut self, time: SystemTime) -> Self {
        self.common.end_time = Some(time.into());
        self
    }

    /// Creates it paused. This has no say over a trigger that already exists.
    pub fn start_paused(mut self) -> Self {
        self.common.start_paused = true;
        self
    }

    /// Ends it after this many slots, whether they run or are skipped.
    pub fn count(mut self, slots: u32) -> Self {
        self.common.count = Some(slots);
        self
    }

    /// Moves every slot later by one fixed amount below this, which differs from job to job.
    pub fn jitter(mut self, jitter: Duration) -> Self {
        self.common.jitter = Some(convert::duration(jitter));
        self
    }

    /// Leaves out the times that this [`Calendar`](crate::Calendar) excludes. There may be several.
    pub fn calendar(mut self, name: impl Into<String>) -> Self {
        self.common.calendars.push(name.into());
        self
    }

    /// Says what becomes of missed slots. By default the latest runs.
    pub fn misfire(mut self, policy: Misfire) -> Self {
        self.common.set_misfire(policy);
        self
    }

    /// How late a slot may be reached before it counts as missed, instead of 5 s.
    pub fn misfire_threshold(mut self, threshold: Duration) -> Self {
        self.common.misfire_threshold = Some(convert::duration(threshold));
        self
    }

    payload_setters!(common);
}

impl From<Trigger> for proto::Trigger {
    fn from(trigger: Trigger) -> Self {
        Self { schedule: Some(trigger.schedule), ..trigger.common }
    }
}

/// What the kinds of schedule that go by a local clock have in common.
macro_rules! zoned {
    ($($kind:ident),*) => {$(
        impl Trigger<proto::$kind> {
            /// Goes by the clock in this IANA zone, such as `Asia/Shanghai`, instead of UTC.
            pub fn time_zone(mut self, zone: impl Into<String>) -> Self {
                self.schedule.time_zone = zone.into();
                self
            }
        }

        impl From<Trigger<proto::$kind>> for proto::Trigger {
            fn from(trigger: Trigger<proto::$kind>) -> Self {
                Self { schedule: Some(Schedule::$kind(trigger.schedule)), ..trigger.common }
            }
        }
    )*};
}

zoned!(Cron, CalendarInterval, DailyWindow);
