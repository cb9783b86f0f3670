//! Instants and local readings as microseconds since 1970, which is how every search counts.

use jiff::Timestamp;
use jiff::civil::{DateTime, Time};
use jiff::tz::{AmbiguousOffset, Offset, TimeZone};

pub(crate) const SECOND: i64 = 1_000_000;
pub(crate) const DAY: i64 = 86_400 * SECOND;

/// Rounds down, where `as_microsecond` would round a time before 1970 up.
pub(crate) fn micros(time: Timestamp) -> i64 {
    time.as_second() * SECOND + i64::from(time.subsec_nanosecond().div_euclid(1_000))
}

pub(crate) fn timestamp(micros: i64) -> Option<Timestamp> {
    Timestamp::from_microsecond(micros).ok()
}

pub(crate) fn div_ceil(dividend: i64, divisor: i64) -> i64 {
    (dividend - 1).div_euclid(divisor) + 1
}

/// The first of `origin + n * period` at or after `from`.
pub(crate) fn on_grid(origin: i64, period: i64, from: i64) -> Option<i64> {
    origin.checked_add(div_ceil(from - origin, period).checked_mul(period)?)
}

pub(crate) fn second_of_day(time: Time) -> i64 {
    time.duration_since(Time::midnight()).as_secs()
}

/// The date and time of a local reading.
pub(crate) fn civil(reading: i64) -> Option<DateTime> {
    Some(Offset::UTC.to_datetime(timestamp(reading)?))
}

/// The inverse of [`civil`].
pub(crate) fn reading(civil: DateTime) -> Option<i64> {
    Offset::UTC.to_timestamp(civil).ok().map(micros)
}

/// How far the zone's clock is ahead of UTC.
pub(crate) fn offset_at(zone: &TimeZone, instant: i64) -> Option<i64> {
    Some(offset_micros(zone.to_offset(whole_second(instant)?)))
}

/// When the zone's offset next changes; `i64::MAX` if it never does.
pub(crate) fn change_after(zone: &TimeZone, instant: i64) -> i64 {
    let change = whole_second(instant).and_then(|time| zone.following(time).next());
    change.map_or(i64::MAX, |change| micros(change.timestamp()))
}

/// The earliest instant at which the zone's clock shows `reading` or later: the end of a gap, and
/// the first copy of a repeated hour.
pub(crate) fn when_clock_reaches(zone: &TimeZone, reading: i64) -> Option<i64> {
    Some(match zone.to_ambiguous_timestamp(civil(reading)?).offset() {
        AmbiguousOffset::Unambiguous { offset } | AmbiguousOffset::Fold { before: offset, .. } => {
            reading - offset_micros(offset)
        }
        AmbiguousOffset::Gap { after, .. } => change_after(zone, reading - offset_micros(after)),
    })
}

fn whole_second(instant: i64) -> Option<Timestamp> {
    Timestamp::from_second(instant.div_euclid(SECOND)).ok()
}

fn offset_micros(offset: Offset) -> i64 {
    i64::from(offset.seconds()) * SECOND
}
