//! When a command gets `SIGTERM` and `SIGKILL`. Time is an argument.

use std::time::Duration;

use super::protocol::{Cause, Order};

/// The time between `SIGTERM` and `SIGKILL`, unless the deadline comes first.
pub const KILL_AFTER: Duration = Duration::from_secs(5);

/// The longest time between a worker's orders.
pub const ORDER_PERIOD: Duration = Duration::from_millis(250);

/// When to send `SIGKILL`, so that the command is gone by `deadline` and not merely dying.
pub fn kill_time(term_time: Duration, deadline: Duration, lease: Duration) -> Duration {
    (term_time + KILL_AFTER).min(deadline.saturating_sub(dying_time(lease)))
}

fn dying_time(lease: Duration) -> Duration {
    (lease / 40).min(Duration::from_secs(5))
}

pub struct Timers {
    pub lease: Duration,
    pub timeout_time: Option<Duration>,
    pub order: Order,
}

impl Timers {
    /// When the command is to get `SIGTERM` if no further order comes, and why.
    pub fn term_time(&self) -> (Duration, Cause) {
        if self.order.stop {
            return (Duration::ZERO, Cause::Ordered);
        }
        // Well after the worker runtime's own notice, a fifth of the lease, even if one renewal has
        // not been passed on: so a worker that wakes to find its command gone abandons the attempt.
        let notice = dying_time(self.lease) + (self.lease / 25).min(KILL_AFTER);
        let for_deadline = self.order.deadline.saturating_sub(notice);
        match self.timeout_time {
            Some(time) if time < for_deadline => (time, Cause::Timeout),
            _ => (for_deadline, Cause::Deadline),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const fn secs(seconds: u64) -> Duration {
        Duration::from_secs(seconds)
    }

    #[test]
    fn term_then_kill_both_come_before_the_deadline_whatever_the_lease() {
        for lease in [1, 3, 30, 300, 3600].map(secs) {
            let order = Order { deadline: lease, stop: false };
            let timers = Timers { lease, timeout_time: None, order };
            let (term, cause) = timers.term_time();
            let kill = kill_time(term, lease, lease);
            assert_eq!(cause, Cause::Deadline);
            assert!(lease * 9 / 10 < term && term < kill && kill < lease, "{lease:?}");
        }
    }

    #[test]
    fn an_attempt_with_no_deadline_outlives_a_frozen_workers_lease() {
        let order = Order { deadline: Duration::MAX, stop: false };
        let timers = Timers { lease: secs(1), timeout_time: None, order };
        assert!(timers.term_time().0 > secs(u32::MAX.into()));
        assert_eq!(kill_time(secs(100), order.deadline, secs(1)), secs(100) + KILL_AFTER);
    }

    #[test]
    fn the_earlier_of_the_timeout_and_the_deadline_stops_it() {
        let order = Order { deadline: secs(300), stop: false };
        let timers = |timeout| Timers { lease: secs(300), timeout_time: Some(timeout), order };
        assert_eq!(timers(secs(10)).term_time(), (secs(10), Cause::Timeout));
        assert_eq!(timers(secs(400)).term_time().1, Cause::Deadline);
    }
}
