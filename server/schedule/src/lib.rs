//! When a Belfry trigger fires next: pure functions, with no I/O and no clock.
//!
//! A [`Schedule`] names slots, a [`Timing`] confines them to a trigger's start and end, and
//! [`Cron`] reads the Quartz, Spring and Unix dialects in a time zone.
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

mod cron;
mod timing;

pub use crate::cron::{Cron, CronError, Dialect};
pub use crate::timing::{Count, Schedule, Timing};
