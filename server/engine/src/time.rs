//! Time as plain microseconds, and its conversions.

use std::time::Duration;

use belfry_proto::limits::MAX_DURATION;

use crate::Invalid;

/// A point on one of the two clocks, or a length of time.
pub type Micros = i64;

const MICROS_PER_SECOND: i64 = 1_000_000;
const NANOS_PER_SECOND: i32 = 1_000_000_000;
/// 0001-01-01, the earliest protobuf timestamp.
const MIN_SECONDS: i64 = -62_135_596_800;
/// The end of 9999, the latest protobuf timestamp.
const MAX_SECONDS: i64 = 253_402_300_799;
/// 9999-12-30T00:00Z, which every zone can still show with a four-digit year. Later times mean
/// "never", and are taken as this.
const LATEST_SECONDS: i64 = 253_402_128_000;

/// A reading of both clocks.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Now {
    /// Since the Unix epoch. Slots follow this clock.
    pub wall: Micros,
    /// Since any fixed moment, and never stepped. Leases and timeouts follow this clock.
    pub steady: Micros,
}

pub(crate) const fn micros(duration: Duration) -> Micros {
    duration.as_micros() as Micros
}

pub(crate) fn to_duration(length: Micros) -> Duration {
    Duration::from_micros(length.max(0).unsigned_abs())
}

pub(crate) fn to_jiff(time: Micros) -> jiff::Timestamp {
    let bound = if time < 0 { jiff::Timestamp::MIN } else { jiff::Timestamp::MAX };
    jiff::Timestamp::from_microsecond(time).unwrap_or(bound)
}

/// A time as the API shows it.
pub fn api_time(time: Micros) -> belfry_proto::Timestamp {
    belfry_proto::Timestamp {
        seconds: time.div_euclid(MICROS_PER_SECOND).min(MAX_SECONDS),
        nanos: time.rem_euclid(MICROS_PER_SECOND) as i32 * 1000,
    }
}

pub(crate) fn api_duration(length: Micros) -> belfry_proto::Duration {
    let nanos = (length % MICROS_PER_SECOND) as i32 * 1000;
    belfry_proto::Duration { seconds: length / MICROS_PER_SECOND, nanos }
}

/// Reads an optional timestamp from a request.
pub fn parse_timestamp(
    field: &str,
    time: Option<belfry_proto::Timestamp>,
) -> Result<Option<Micros>, Invalid> {
    let Some(belfry_proto::Timestamp { seconds, nanos }) = time else { return Ok(None) };
    if !(MIN_SECONDS..=MAX_SECONDS).contains(&seconds) || !(0..NANOS_PER_SECOND).contains(&nanos) {
        let message = format!(
            "expected a time in the years 1 to 9999, got {seconds} seconds and {nanos} nanos"
        );
        return Err(Invalid::new(field, message));
    }
    Ok(Some(seconds.min(LATEST_SECONDS) * MICROS_PER_SECOND + i64::from(nanos / 1000)))
}

/// Reads an optional duration of at least `min` from a request.
pub fn parse_duration(
    field: &str,
    duration: Option<belfry_proto::Duration>,
    min: Duration,
) -> Result<Option<Micros>, Invalid> {
    let Some(belfry_proto::Duration { seconds, nanos }) = duration else { return Ok(None) };
    if seconds < 0 || !(0..NANOS_PER_SECOND).contains(&nanos) {
        return Err(Invalid::new(
            field,
            "must not be negative or have nanos outside 0 to 999999999",
        ));
    }
    let length = Duration::new(seconds.unsigned_abs(), nanos.unsigned_abs());
    if length < min {
        return Err(Invalid::new(field, format!("must be at least {min:?}, got {length:?}")));
    }
    // This keeps every sum of a time and a duration far from overflow.
    if length > MAX_DURATION {
        return Err(Invalid::new(field, format!("must be at most 100 years, got {length:?}")));
    }
    Ok(Some(micros(length)))
}

/// Reads a timestamp that a request must have.
pub(crate) fn required_timestamp(
    field: &str,
    time: Option<belfry_proto::Timestamp>,
) -> Result<Micros, Invalid> {
    parse_timestamp(field, time)?.ok_or_else(|| Invalid::new(field, "is required"))
}

/// Reads a duration of at least `min` that a request must have.
pub(crate) fn required_duration(
    field: &str,
    duration: Option<belfry_proto::Duration>,
    min: Duration,
) -> Result<Micros, Invalid> {
    parse_duration(field, duration, min)?.ok_or_else(|| Invalid::new(field, "is required"))
}
