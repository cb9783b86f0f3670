use crate::{Dialect, Weekday, proto};

/// Times at which triggers do not fire, for [`Client::set_calendar`](crate::Client::set_calendar).
/// A time is excluded if any of the rules says so.
#[derive(Clone, Debug, PartialEq)]
#[must_use]
pub struct Calendar(proto::Calendar);

impl Calendar {
    /// A calendar that excludes nothing yet.
    pub fn new(name: impl Into<String>) -> Self {
        Self(proto::Calendar { name: name.into(), ..Default::default() })
    }

    /// Describes it to people.
    pub fn description(mut self, description: impl Into<String>) -> Self {
        self.0.description = description.into();
        self
    }

    /// Reads its rules in this IANA zone instead of UTC.
    pub fn time_zone(mut self, zone: impl Into<String>) -> Self {
        self.0.time_zone = zone.into();
        self
    }

    /// Excludes whole dates, such as `2027-12-25`.
    pub fn holidays(mut self, dates: impl IntoIterator<Item: Into<String>>) -> Self {
        self.0.holidays.extend(dates.into_iter().map(Into::into));
        self
    }

    /// Excludes days of every year, such as `12-25`.
    pub fn annual(mut self, days: impl IntoIterator<Item: Into<String>>) -> Self {
        self.0.annual.extend(days.into_iter().map(Into::into));
        self
    }

    /// Excludes days of every week.
    pub fn weekly(mut self, days: impl IntoIterator<Item = Weekday>) -> Self {
        self.0.weekly.extend(days.into_iter().map(i32::from));
        self
    }

    /// Excludes days of every month, from 1 to 31.
    pub fn monthly(mut self, days: impl IntoIterator<Item = u32>) -> Self {
        self.0.monthly.extend(days);
        self
    }

    /// Excludes a part of every day, with both its ends, such as `22:00` to `06:00`. A calendar has
    /// one such part.
    pub fn daily(self, from: impl Into<String>, to: impl Into<String>) -> Self {
        self.daily_range(from.into(), to.into(), false)
    }

    /// Instead of [`daily`](Self::daily), excludes all of every day but this part.
    pub fn daily_outside(self, from: impl Into<String>, to: impl Into<String>) -> Self {
        self.daily_range(from.into(), to.into(), true)
    }

    fn daily_range(mut self, from: String, to: String, invert: bool) -> Self {
        self.0.daily = Some(proto::DailyRange { from, to, invert });
        self
    }

    /// Excludes each second that this cron expression matches; with five fields, each minute.
    pub fn cron(mut self, expression: impl Into<String>) -> Self {
        self.0.cron = expression.into();
        self
    }

    /// Reads the cron expression in this dialect instead of inferring one.
    pub fn dialect(mut self, dialect: Dialect) -> Self {
        self.0.set_dialect(dialect);
        self
    }
}

impl From<Calendar> for proto::Calendar {
    fn from(calendar: Calendar) -> Self {
        calendar.0
    }
}
