//! What the seeds must really meet, between them, for a pass to mean anything.

use std::{collections::BTreeSet, fmt::Debug};

use belfry_checker::{Answer, Exchange, History};

use crate::{
    api::{self, attempt, cause, event, skipped_slots, trigger::Schedule, wait_reason},
    simulation::Outcome,
    swarm::Fault,
};

/// Things to meet that are no value of an API enum, each with how to tell.
type Sign = (&'static str, fn(&History) -> bool);

const SIGNS: &[Sign] = &[
    ("a cron", |seen| has_fired(seen, |kind| matches!(kind, Schedule::Cron(_)))),
    ("an interval", |seen| has_fired(seen, |kind| matches!(kind, Schedule::Interval(_)))),
    ("a fixed delay", |seen| has_fired(seen, |kind| matches!(kind, Schedule::FixedDelay(_)))),
    ("a once", |seen| has_fired(seen, |kind| matches!(kind, Schedule::Once(_)))),
    ("a daily window", |seen| has_fired(seen, |kind| matches!(kind, Schedule::DailyWindow(_)))),
    ("a calendar interval", |seen| {
        has_fired(seen, |kind| matches!(kind, Schedule::CalendarInterval(_)))
    }),
    ("labels", |seen| has_run(seen, |job| !job.worker_labels.is_empty())),
    ("sticky routing", |seen| has_run(seen, |job| job.routing() == api::routing::Strategy::Sticky)),
    ("a broadcast", |seen| has_run(seen, |job| job.broadcast)),
    ("a replaced run", |seen| seen.events.iter().any(|it| it.event.reason.starts_with("replaced"))),
    ("a job's data", |seen| seen.firings.iter().any(|firing| firing.data.is_some())),
    ("a commit of several batches", |seen| {
        seen.firings
            .iter()
            .flat_map(|firing| &firing.payload)
            .any(|it| it.as_bytes().len() > 1 << 16)
    }),
    ("a result sent twice", |seen| has_repeats(seen.reports.iter().map(|report| report.fence))),
    ("a stale result", |seen| seen.acks.iter().any(|ack| !ack.accepted)),
    ("a unique key in use", |seen| {
        seen.calls.iter().any(|call| {
            matches!(&call.exchange, Exchange::Enqueue(_, Answer::Ok(it)) if !it.duplicates.is_empty())
        })
    }),
    ("a trimmed log", |seen| {
        seen.events_read_again.first().is_some_and(|first| *first != seen.events[0].event)
    }),
];

fn name<T: Debug>(value: T) -> String {
    format!("{value:?} of {}", std::any::type_name::<T>())
}

/// Every value of an API enum but the unspecified one.
fn values<T: Debug + TryFrom<i32>>() -> impl Iterator<Item = String> {
    (1..).map_while(|number| T::try_from(number).ok()).map(name)
}

pub fn expected() -> impl Iterator<Item = String> {
    // The simulator makes no backups, and gives the engine nothing that it cannot handle.
    let left_out = [
        name(event::Type::Restored),
        name(wait_reason::Kind::Restored),
        name(wait_reason::Kind::SetAside),
    ];
    (Fault::ALL.iter().copied().map(name))
        .chain(values::<event::Type>())
        .chain(values::<skipped_slots::Reason>())
        .chain(values::<wait_reason::Kind>())
        .chain(values::<attempt::Outcome>())
        .chain(values::<cause::Kind>())
        .chain(SIGNS.iter().map(|(sign, _)| (*sign).to_owned()))
        .filter(move |wanted| !left_out.contains(wanted))
}

pub fn met_in(Outcome { history, faults, .. }: &Outcome) -> BTreeSet<String> {
    let mut met: BTreeSet<_> = faults.keys().copied().map(name).collect();
    for event in history.events.iter().map(|seen| &seen.event) {
        met.insert(name(event.r#type()));
        met.extend(event.skipped.map(|skipped| name(skipped.reason())));
    }
    for call in &history.calls {
        let Exchange::ListRuns(_, Answer::Ok(page)) = &call.exchange else { continue };
        for run in &page.runs {
            met.extend([name(run.wait_reason()), name(run.cause())]);
            met.extend(run.attempts.iter().map(|attempt| name(attempt.outcome())));
        }
    }
    let shown = SIGNS.iter().filter(|(_, shows)| shows(history));
    met.extend(shown.map(|(sign, _)| (*sign).to_owned()));
    met
}

fn has_repeats(mut fences: impl Iterator<Item = u64>) -> bool {
    let mut seen = BTreeSet::new();
    fences.any(|fence| !seen.insert(fence))
}

/// The definitions that a job was given.
fn definitions<'a>(history: &'a History, name: &'a str) -> impl Iterator<Item = &'a api::Job> {
    history.calls.iter().filter_map(move |call| match &call.exchange {
        Exchange::ScheduleJob(request, Answer::Ok(_)) => {
            request.job.as_ref().filter(|job| job.name == name)
        }
        _ => None,
    })
}

/// Whether a worker got a run of a job that was always so.
fn has_run(history: &History, is_so: fn(&api::Job) -> bool) -> bool {
    let jobs: BTreeSet<_> = history.firings.iter().map(|firing| &*firing.job).collect();
    jobs.iter().any(|job| !job.is_empty() && definitions(history, job).all(is_so))
}

/// Whether a worker got a run of a trigger that was always of this kind.
fn has_fired(history: &History, is_kind: fn(&Schedule) -> bool) -> bool {
    let fired = history.firings.iter().map(|firing| (&*firing.job, &*firing.trigger));
    fired.collect::<BTreeSet<_>>().into_iter().any(|(job, name)| {
        let triggers = definitions(history, job).flat_map(|job| &job.triggers);
        let named = triggers.filter(|trigger| trigger.name == name);
        !name.is_empty() && named.flat_map(|trigger| &trigger.schedule).all(is_kind)
    })
}
