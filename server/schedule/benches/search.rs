//! How long the search for a slot takes, from the plainest case to those that find none.
//! Run it with `cargo bench -p belfry-schedule`.

use std::hint::black_box;
use std::num::NonZeroU32;
use std::time::{Duration, Instant};

use belfry_schedule::{
    Calendar, CalendarInterval, Cron, DailyWindow, Exclusions, Schedule, Timing, Unit,
};
use jiff::Timestamp;
use jiff::civil::time;
use jiff::tz::TimeZone;

const NOW: Timestamp = Timestamp::constant(1_798_884_000, 0);

fn main() {
    let zone = TimeZone::get("Europe/Berlin").unwrap();
    let parse = |expression| Cron::parse(expression, None, zone.clone()).unwrap();
    let cron = |expression| Schedule::Cron(parse(expression));
    let every = |millis| Schedule::Interval(Duration::from_millis(millis));
    let by = |unit| {
        Schedule::CalendarInterval(CalendarInterval::new(
            NonZeroU32::MIN,
            unit,
            zone.clone(),
            false,
        ))
    };
    let window =
        DailyWindow::new(NonZeroU32::MIN, time(9, 0, 0, 0), time(17, 0, 0, 0), &[], zone.clone());
    let (even, odd, all) = ("0/2 * * * * ?", "1/2 * * * * ?", "* * * * * ?");
    let cases: [(&str, Schedule, &[&str]); _] = [
        ("interval", every(10), &[]),
        ("cron", cron("0 0/5 * * * ?"), &[]),
        ("months, since 1970", by(Unit::Month), &[]),
        ("daily window", Schedule::DailyWindow(window.clone()), &[]),
        ("10 ms, allowed", every(10), &["* * 0-7 ? * *"]),
        ("10 ms, over a weekend", every(10), &["* * * ? * SAT,SUN"]),
        ("10 ms, 29 February only", every(10), &["* * * 1-28,30,31 * *", "* * * * 1,3-12 *"]),
        ("10 ms, all excluded", every(10), &[all]),
        ("10 ms, all excluded 20 times", every(10), &[all; 20]),
        ("10 ms, even and odd excluded", every(10), &[even, odd]),
        ("24 h, its hours excluded", every(86_400_000), &["* * 0-4 * * ?"]),
        ("days, all excluded", by(Unit::Day), &[all]),
        ("months, all excluded", by(Unit::Month), &[all]),
        ("daily window, all excluded", Schedule::DailyWindow(window), &[all]),
        ("weekdays, excluded", cron("0 0 9 ? * MON-FRI"), &["* * * ? * MON-FRI"]),
        ("each minute, excluded", cron("0 * * * * ?"), &["0 * * * * ?"]),
        ("even seconds, excluded", cron(even), &[even]),
        ("1.001 s, even and odd excluded", every(1_001), &[even, odd]),
    ];
    for (name, schedule, excluded) in cases {
        let rules = |expression| Exclusions { cron: Some(parse(expression)), ..Default::default() };
        let calendars: Vec<_> =
            excluded.iter().map(|cron| Calendar::new(zone.clone(), rules(cron))).collect();
        let (start, offset) = (Timestamp::UNIX_EPOCH, Duration::ZERO);
        let timing =
            Timing { schedule: &schedule, start, end: None, offset, calendars: &calendars };
        let rounds = if calendars.is_empty() { 1_000 } else { 1 };
        let timed = |_| {
            let began = Instant::now();
            (0..rounds).for_each(|_| _ = black_box(black_box(&timing).next_after(black_box(NOW))));
            began.elapsed() / rounds
        };
        let best = (0..20).map(timed).min().unwrap();
        println!("{name:32} {best:>10.1?}  {:?}", timing.next_after(NOW));
    }
}
