//! When a Belfry trigger fires next: pure functions, with no I/O and no clock.
//!
//! A [`Schedule`] names slots, a [`Timing`] confines them to a trigger's start and end, moves them
//! by its jitter and drops those that a [`Calendar`] excludes. [`Cron`] reads the Quartz, Spring
//! and Unix dialects in a time zone.
//!
//! ```
//! use belfry_schedule::Cron;
//! use jiff::tz::TimeZone;
//!
//! let weekly = Cron::parse("0 59 2 ? * FRI", None, TimeZone::get("Asia/Shanghai")?)?;
//! let next = weekly.next_after("2027-01-01T00:00:00Z".parse()?);
//! assert_eq!(next, Some("2027-01-07T18:59:00Z".parse()?));
//! # Ok::<(), Box<dyn std::error::Error>>(())
//! ```

mod calendar;
mod calendar_interval;
mod cron;
mod daily_window;
mod rhythm;
mod schedule;
mod time;
mod timing;
mod words;

pub use crate::calendar::{Calendar, DailyRange, Exclusions};
pub use crate::calendar_interval::{CalendarInterval, Unit};
pub use crate::cron::{Cron, CronError, Dialect, MAX_EXPRESSION_BYTES};
pub use crate::daily_window::DailyWindow;
pub use crate::schedule::Schedule;
pub use crate::timing::{Count, Timing};
