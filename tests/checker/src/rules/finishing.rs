//! Once the faults stop, every run finishes and every trigger catches up.

use belfry_proto::DEFAULT_NAME;

use super::{Micros, SECOND, instant};
use crate::{
    History, Seen,
    api::{skipped_slots::Reason, trigger::Misfire},
    ledger::{Ledger, is_final},
    verdict::{Verdict, require},
};

/// A calm server reaches a slot far sooner than this.
const STUCK: Micros = 2 * SECOND;

pub(super) fn check(history: &History, ledger: &Ledger, verdict: &mut Verdict) {
    let Some(calm_from) = history.calm_from else { return };
    for (id, run) in &ledger.runs {
        let state = run.latest().state;
        require!(verdict, EverythingFinishes, is_final(state), "run {id} was left {state:?}");
    }

    // Removing a trigger records the slots that it had not reached, which shows if it was stuck.
    for (Seen { at, event }, declared) in history.events.iter().zip(&ledger.declared) {
        let skipped = event.skipped.filter(|slots| slots.reason() == Reason::Redeclared);
        let Some(skipped) = skipped.filter(|_| *at >= calm_from) else { continue };
        let mut triggers = declared.job.iter().flat_map(|job| &job.triggers);
        let may_wait = triggers.any(|trigger| {
            (trigger.name == event.trigger || event.trigger == DEFAULT_NAME)
                && matches!(trigger.misfire(), Misfire::FireAll | Misfire::Skip)
        });
        let due = instant(skipped.first_time).map(|first| first + STUCK);
        require!(
            verdict,
            EverythingFinishes,
            may_wait || instant(event.time) < due,
            "{} shows that trigger {} of job {} was stuck",
            event.cursor,
            event.trigger,
            event.job
        );
    }
}
