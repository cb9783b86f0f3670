//! Which time zone a trigger or a calendar is in.

use jiff::tz::TimeZone;

use super::{Problem, Surroundings, value::Value};
use crate::spelling;

/// The zone in effect for one trigger or calendar, and whether anything has needed it.
pub struct Zone<'a> {
    named: Option<TimeZone>,
    surroundings: &'a Surroundings,
    pub used: bool,
}

impl<'a> Zone<'a> {
    pub fn new(named: Option<TimeZone>, surroundings: &'a Surroundings) -> Self {
        Self { named, surroundings, used: false }
    }

    /// `None` is UTC by default. That is refused on a machine in another zone, since other
    /// schedulers would use its local time and the job would quietly move by some hours.
    fn get(&mut self) -> Result<Option<&TimeZone>, String> {
        self.used = true;
        let Surroundings { local_zone, now, .. } = self.surroundings;
        if self.named.is_some() || spelling::is_utc(local_zone, *now) {
            return Ok(self.named.as_ref());
        }
        Err(format!(
            "no time zone is given, and this machine is not on UTC. Add the line \
             \"time_zone: {}\" (or \"time_zone: UTC\") at the top of the file",
            local_zone.iana_name().unwrap_or("Area/City")
        ))
    }

    /// As the API takes it.
    pub fn name(&mut self) -> Result<String, String> {
        Ok(self.get()?.and_then(TimeZone::iana_name).unwrap_or_default().into())
    }

    pub fn time(
        &mut self,
        value: &Value,
        key: &str,
    ) -> Result<Option<belfry_proto::Timestamp>, Problem> {
        value.read(key, |text| {
            let zone = || Ok(self.get()?.cloned().unwrap_or(TimeZone::UTC));
            spelling::time(text, zone).map(spelling::api_time)
        })
    }
}
