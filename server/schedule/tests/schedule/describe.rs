//! Schedules in plain English.

use std::num::NonZeroU32;
use std::time::Duration;

use belfry_schedule::{CalendarInterval, DailyWindow, Schedule, Unit};
use jiff::civil::{Weekday, time};

use crate::{at, cron_in, zone};

const CRONS: &str = "
* * * * * ?            | Every second
0/2 * * * * ?          | Every 2 seconds
30 * * * * ?           | At second 30 of every minute
* * * * *              | Every minute
*/15 * * * *           | Every 15 minutes
*/25 * * * *           | At minutes 0, 25 and 50 of every hour
5 * * * *              | At minute 5 of every hour
@hourly                | Every hour
0 */2 * * *            | Every 2 hours
0 */6 * * *            | At 00:00, 06:00, 12:00 and 18:00 every day
0 9-17,20 * * *        | Every hour from 09:00 to 17:00 and at 20:00
*/15 9-17 * * 1-5      | Every 15 minutes from 09:00 to 17:45 on Mondays to Fridays
* * 22-2 * * ?         | Every second from 00:00 to 02:59:59 and from 22:00 to 23:59:59
10-20 0/5 3 * * ?      | At seconds 10 to 20 of every 5th minute of hour 3
15 30 2 * * ?          | At 02:30:15 every day
@yearly                | At 00:00 on the 1st of January
0 0 * 6-8 *            | At 00:00 every day in June to August
0 0 * 12 6,0           | At 00:00 on Saturdays and Sundays in December
0 0 1-3,11,22,L * *    | At 00:00 on the 1st to the 3rd, the 11th, the 22nd and the last day of the month
0 0 9 L-2 * ?          | At 09:00 on the 3rd-to-last day of the month
0 0 9 LW * ?           | At 09:00 on the last workday of the month
0 0 9 15W * ?          | At 09:00 on the workday nearest the 15th of the month
0 0 9 31W * *          | At 09:00 on the workday nearest the 31st of the month, with no workday standing in for a Sunday that ends the month
0 0 9 ? 11 THU#4       | At 09:00 on the fourth Thursday of November
0 9 * * 5L             | At 09:00 on the last Friday of the month
0 9 13 * FRI           | At 09:00 on the 13th of the month, and also on Fridays
0 9 1-31 * FRI         | At 09:00 every day
0 0 9 13 * FRI         | At 09:00 on the 13th of the month, but only on Fridays
0 0 9 1 1 ? 2030-2033  | At 09:00 on the 1st of January in 2030 to 2033";

#[test]
fn crons_read_well() {
    for (expression, words) in CRONS.trim().lines().map(|row| row.split_once(" | ").unwrap()) {
        assert_eq!(Schedule::Cron(cron_in(expression, "UTC")).describe(), format!("{words} (UTC)"));
    }
}

#[test]
fn every_kind_reads_well() {
    let (berlin, positive) = (zone("Europe/Berlin"), |every| NonZeroU32::new(every).unwrap());
    let steps = |every, unit, skip| {
        Schedule::CalendarInterval(CalendarInterval::new(
            positive(every),
            unit,
            berlin.clone(),
            skip,
        ))
    };
    let window = |to, days| {
        let (from, to) = (time(11, 0, 0, 0), time(to, 0, 0, 0));
        Schedule::DailyWindow(DailyWindow::new(positive(1_200), from, to, days, berlin.clone()))
    };
    for (schedule, words) in [
        (
            Schedule::Cron(cron_in("0 59 2 ? * FRI", "Asia/Shanghai")),
            "At 02:59 on Fridays (Asia/Shanghai)",
        ),
        (Schedule::Interval(Duration::from_secs(5)), "Every 5 seconds"),
        (Schedule::Interval(Duration::from_secs(3_600)), "Every hour"),
        (Schedule::Interval(Duration::from_millis(1_500)), "Every 1500 milliseconds"),
        (Schedule::FixedDelay(Duration::from_secs(3)), "3 seconds after each run ends"),
        (Schedule::Once(at("2027-03-01T09:00Z")), "Once, at 2027-03-01T09:00:00Z"),
        (steps(5, Unit::Hour, false), "Every 5 hours"),
        (steps(2, Unit::Week, false), "Every 2 weeks at the same local time (Europe/Berlin)"),
        (
            steps(1, Unit::Day, true),
            "Every day at the same local time, unless a clock change leaves it out (Europe/Berlin)",
        ),
        (
            window(13, &[Weekday::Thursday, Weekday::Wednesday]),
            "Every 20 minutes from 11:00 to 13:00 on Wednesday and Thursday (Europe/Berlin)",
        ),
        (window(11, &[]), "At 11:00 every day (Europe/Berlin)"),
    ] {
        assert_eq!(schedule.describe(), words);
    }
}
