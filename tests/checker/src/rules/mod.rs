//! The rules, a file for each subject.

mod admission;
mod children;
mod finishing;
mod firings;
mod overlap;
mod reads;
mod requests;
mod results;
mod rhythm;
mod slots;

use belfry_proto::{Duration, Timestamp};

use crate::{History, ledger::Ledger, verdict::Verdict};

type Rule = fn(&History, &Ledger, &mut Verdict);

pub(crate) const ALL: [Rule; 9] = [
    requests::check,
    firings::check,
    reads::check,
    results::check,
    slots::check,
    children::check,
    admission::check,
    overlap::check,
    finishing::check,
];

/// A time on the server's wall clock, or a length of it.
type Micros = i64;

const SECOND: Micros = 1_000_000;

fn instant(time: Option<Timestamp>) -> Option<Micros> {
    time.map(|time| time.seconds * SECOND + Micros::from(time.nanos) / 1000)
}

fn length(length: Option<Duration>) -> Micros {
    length.map_or(0, |length| length.seconds * SECOND + Micros::from(length.nanos) / 1000)
}
