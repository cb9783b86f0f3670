use std::time::{Duration, SystemTime};

use crate::{
    Dialect, convert,
    proto::{self, trigger::Schedule},
};

/// When a job runs. `S` is its kind of schedule, so that only a cron has a time zone.
#[derive(Clone, Debug, PartialEq)]
#[must_use]
pub struct Trigger<S = Schedule> {
    schedule: S,
    common: proto::Trigger,
}

/// What [`Trigger::cron`] returns.
pub type CronTrigger = Trigger<proto::Cron>;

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
}

impl CronTrigger {
    /// Reads the expression in this IANA zone, such as `Asia/Shanghai`.
    pub fn time_zone(mut self, zone: impl Into<String>) -> Self {
        self.schedule.time_zone = zone.into();
        self
    }

    /// Reads the expression in this dialect instead of inferring one.
    pub fn dialect(mut self, dialect: Dialect) -> Self {
        self.schedule.set_dialect(dialect);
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
}

impl From<Trigger> for proto::Trigger {
    fn from(trigger: Trigger) -> Self {
        Self { schedule: Some(trigger.schedule), ..trigger.common }
    }
}

impl From<CronTrigger> for proto::Trigger {
    fn from(trigger: CronTrigger) -> Self {
        Self { schedule: Some(Schedule::Cron(trigger.schedule)), ..trigger.common }
    }
}
