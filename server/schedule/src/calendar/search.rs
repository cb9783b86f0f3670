//! The search for a slot that every calendar allows.
//!
//! It leaps in turn to the end of an exclusion and to the schedule's next beat. Where the two
//! interleave finely, as even seconds do with even seconds, a day takes many leaps; so a day that
//! yields nothing is remembered, and those like it are passed over.

use std::collections::HashSet;

use super::Calendar;
use super::day::Day;
use crate::rhythm::{Beat, Rhythm};
use crate::time::DAY;

/// The days that a search may visit. Dates and weekdays repeat after 28 years, or 10,227 days.
const MAX_DAYS: u32 = 10_500;

/// Only exclusions that alternate by the second, against beats that drift, come near this.
const MAX_LEAPS: u32 = 1_000_000;

/// A stretch that is crossed in fewer leaps is not worth remembering.
const LEAPS_WORTH_REMEMBERING: u32 = 4;

/// The first slot in `from..=until` that no calendar excludes. `slot_from` gives the first slot at
/// or after a time, and `rhythm` how the slots go on from one.
pub(crate) fn first_allowed(
    calendars: &[Calendar],
    (mut from, until): (i64, i64),
    slot_from: impl Fn(i64) -> Option<i64>,
    rhythm: impl Fn(i64) -> Option<Rhythm>,
) -> Option<i64> {
    let mut search = None;
    loop {
        let slot = slot_from(from).filter(|slot| *slot <= until)?;
        let search = match &mut search {
            Some(search) => search,
            None => search.insert(Search::new(calendars, slot)?),
        };
        search.advance(slot)?;
        if search.excluded_until(slot) == slot {
            return Some(slot);
        }
        let rhythm = rhythm(slot)?;
        let end = rhythm.end.min(until.saturating_add(1));
        from = search.follow(Rhythm { end, ..rhythm }, slot)?;
    }
}

struct Search<'a> {
    /// One for each calendar.
    days: Vec<Day<'a>>,
    barren: HashSet<Stretch>,
    /// The UTC day that was last visited.
    today: i64,
    days_left: u32,
    leaps_left: u32,
}

/// All that decides whether a beat is allowed between one beat and the first end of a day.
#[derive(PartialEq, Eq, Hash)]
struct Stretch {
    beat: Beat,
    time_of_day: i64,
    length: i64,
    days: Vec<(i64, bool)>,
}

impl<'a> Search<'a> {
    fn new(calendars: &'a [Calendar], time: i64) -> Option<Self> {
        let days = calendars.iter().map(|calendar| Day::at(&calendar.0, time));
        Some(Self {
            days: days.collect::<Option<_>>()?,
            barren: HashSet::new(),
            today: time.div_euclid(DAY),
            days_left: MAX_DAYS,
            leaps_left: MAX_LEAPS,
        })
    }

    fn advance(&mut self, time: i64) -> Option<()> {
        if self.today != time.div_euclid(DAY) {
            self.today = time.div_euclid(DAY);
            self.days_left = self.days_left.checked_sub(1)?;
        }
        self.days.iter_mut().try_for_each(|day| day.advance(time))
    }

    fn excluded_until(&self, time: i64) -> i64 {
        self.days.iter().map(|day| day.excluded_until(time)).fold(time, i64::max)
    }

    /// The first allowed beat from `beat` on, or else the rhythm's end. `None` is giving up.
    fn follow(&mut self, rhythm: Rhythm, mut beat: i64) -> Option<i64> {
        while beat < rhythm.end {
            self.advance(beat)?;
            let end = self.days.iter().map(Day::end).fold(rhythm.end, i64::min);
            beat = self.cross(rhythm, beat, end)?;
            if beat < end {
                return Some(beat);
            }
        }
        Some(rhythm.end)
    }

    /// The first allowed beat before `end`, or else the next beat to try.
    fn cross(&mut self, rhythm: Rhythm, mut beat: i64, end: i64) -> Option<i64> {
        let mut leaps = 0;
        let mut unseen = None;
        while beat < end {
            let until = self.excluded_until(beat);
            if until == beat {
                return Some(beat);
            }
            if leaps == LEAPS_WORTH_REMEMBERING {
                let stretch = Stretch {
                    beat: rhythm.beat,
                    time_of_day: beat.rem_euclid(DAY),
                    length: end - beat,
                    days: self.days.iter().map(Day::likeness).collect(),
                };
                if self.barren.contains(&stretch) {
                    return Some(rhythm.first_from(beat, end));
                }
                unseen = Some(stretch);
            }
            leaps += 1;
            self.leaps_left = self.leaps_left.checked_sub(1)?;
            beat = rhythm.first_from(beat, until);
        }
        self.barren.extend(unseen);
        Some(beat)
    }
}
