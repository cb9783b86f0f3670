//! Schedules as text for people.

use belfry_client::proto::{self, trigger::Schedule, weekday::Day};

use super::{NOTHING, count, duration, time, time_cell, word};

/// When a trigger fires, leaving out what narrows or moves its slots.
pub fn schedule(trigger: &proto::Trigger) -> String {
    match &trigger.schedule {
        Some(Schedule::Cron(cron)) => {
            format!("cron {} ({})", cron.expression, zone(&cron.time_zone))
        }
        Some(Schedule::Interval(interval)) => format!("every {}", duration(interval.every)),
        Some(Schedule::FixedDelay(fixed)) => format!("{} after each run", duration(fixed.delay)),
        Some(Schedule::Once(once)) => format!("at {}", time_cell(once.time)),
        Some(Schedule::CalendarInterval(interval)) => {
            let step = count(interval.every.into(), &word(interval.unit().as_str_name()));
            format!("every {step} ({})", zone(&interval.time_zone))
        }
        Some(Schedule::DailyWindow(window)) => {
            let (from, to) = (or(&window.from, "00:00"), or(&window.to, "23:59:59"));
            let (every, days) = (duration(window.every), weekdays(window.days()));
            format!(
                "every {every} {from}-{to} {} ({})",
                or(&days, "daily"),
                zone(&window.time_zone)
            )
        }
        None => NOTHING.into(),
    }
}

/// All that decides a trigger's slots.
pub fn schedule_in_full(trigger: &proto::Trigger) -> String {
    let misfire = word(trigger.misfire().as_str_name());
    let parts = [
        Some(schedule(trigger)),
        time(trigger.start_time).map(|start| format!("from {start}")),
        trigger.start_delay.map(|delay| format!("start delay {}", duration(Some(delay)))),
        time(trigger.end_time).map(|end| format!("until {end}")),
        trigger.count.map(|times| count(times.into(), "time")),
        trigger.jitter.map(|jitter| format!("jitter {}", duration(Some(jitter)))),
        (!trigger.calendars.is_empty())
            .then(|| format!("except {}", trigger.calendars.join(" and "))),
        (trigger.misfire != 0).then(|| format!("misfire {misfire}")),
        trigger.misfire_threshold.map(|late| format!("missed after {}", duration(Some(late)))),
        trigger.priority.map(|priority| format!("priority {priority}")),
        trigger.payload.as_ref().map(|_| "own payload".into()),
    ];
    parts.into_iter().flatten().collect::<Vec<_>>().join(", ")
}

pub fn schedules(job: &proto::Job) -> String {
    match &job.triggers[..] {
        [] => "on request".into(),
        [only] => schedule(only),
        [first, rest @ ..] => format!("{} and {} more", schedule(first), rest.len()),
    }
}

/// When a job fires next, or why it does not.
pub fn next(status: &proto::JobStatus) -> String {
    let times = status.triggers.iter().filter_map(|trigger| trigger.next_time);
    match time(times.min_by_key(|time| (time.seconds, time.nanos))) {
        _ if status.triggers.iter().any(|trigger| !trigger.error.is_empty()) => "in error".into(),
        Some(time) => time,
        None if status.paused => "paused".into(),
        None if status.waiting > 0 => "now".into(),
        None => NOTHING.into(),
    }
}

/// Such as `3 slots from 2027-03-01 09:00:00 UTC`.
pub fn slots(slots: &proto::SkippedSlots) -> String {
    let more = if slots.count_is_capped { "more than " } else { "" };
    format!("{more}{} from {}", count(slots.count, "slot"), time_cell(slots.first_time))
}

pub fn weekdays(days: impl Iterator<Item = Day>) -> String {
    days.map(|day| word(day.as_str_name())).collect::<Vec<_>>().join(",")
}

pub fn zone(name: &str) -> &str {
    or(name, "UTC")
}

fn or<'a>(text: &'a str, default: &'a str) -> &'a str {
    if text.is_empty() { default } else { text }
}
