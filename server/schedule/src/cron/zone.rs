//! The daylight-saving rule: turns matching local readings into instants. Both are in seconds.

use std::ops::RangeInclusive;

use jiff::Timestamp;
use jiff::tz::{AmbiguousOffset, Offset, TimeZone};

use super::pattern::Pattern;

/// No two offsets are further apart than this.
const MAX_SHIFT: i64 = Offset::MAX.seconds() as i64 - Offset::MIN.seconds() as i64;

/// The instants at which some clock reads a year from 1970 to 2099.
const INSTANTS: RangeInclusive<i64> = -MAX_SHIFT..=4_102_444_800 + MAX_SHIFT;

/// The first slot at or after `from`.
pub(super) fn first_from(pattern: &Pattern, zone: &TimeZone, from: i64) -> Option<i64> {
    if from > *INSTANTS.end() {
        return None;
    }
    let from = from.max(*INSTANTS.start());
    if pattern.elapsed {
        first_elapsed(pattern, zone, from)
    } else {
        first_fixed(pattern, zone, from)
    }
}

/// Every instant whose local reading matches is a slot. Searches one stretch of constant offset
/// after another.
fn first_elapsed(pattern: &Pattern, zone: &TimeZone, mut from: i64) -> Option<i64> {
    loop {
        let offset = offset_at(zone, from)?;
        let slot = pattern.first_from(from + offset).map(|local| local - offset);
        let Some(change) = change_after(zone, from) else { return slot };
        from = match slot {
            Some(slot) if slot < change => return Some(slot),
            // The clock may soon go back to readings that this search has not seen.
            _ if change - from <= MAX_SHIFT => change,
            _ => change.max(slot? - MAX_SHIFT),
        };
    }
}

/// Each matching local time has one slot: the earliest instant at which the clock reads that time
/// or later.
fn first_fixed(pattern: &Pattern, zone: &TimeZone, from: i64) -> Option<i64> {
    // Read the clock a second earlier, in case `from` is the end of a gap.
    let mut local_from = from + offset_at(zone, from - 1)?;
    loop {
        let local = pattern.first_from(local_from)?;
        let reading = Offset::UTC.to_datetime(Timestamp::from_second(local).ok()?);
        match zone.to_ambiguous_timestamp(reading).offset() {
            AmbiguousOffset::Unambiguous { offset } => return Some(local - seconds(offset)),
            AmbiguousOffset::Gap { after, .. } => {
                return change_after(zone, local - seconds(after));
            }
            AmbiguousOffset::Fold { before, .. } => {
                let first_copy = local - seconds(before);
                if first_copy >= from {
                    return Some(first_copy);
                }
                // The rest of the repeated stretch has had its slots too.
                local_from = change_after(zone, first_copy)? + seconds(before);
            }
        }
    }
}

fn offset_at(zone: &TimeZone, instant: i64) -> Option<i64> {
    Some(seconds(zone.to_offset(Timestamp::from_second(instant).ok()?)))
}

fn change_after(zone: &TimeZone, instant: i64) -> Option<i64> {
    Some(zone.following(Timestamp::from_second(instant).ok()?).next()?.timestamp().as_second())
}

fn seconds(offset: Offset) -> i64 {
    offset.seconds().into()
}
