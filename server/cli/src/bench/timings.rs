//! Durations, and the figures that are reported of them.

use std::time::Duration;

use hdrhistogram::Histogram;

/// In microseconds, to three figures.
pub struct Timings(Histogram<u64>);

impl Default for Timings {
    fn default() -> Self {
        let day = Duration::from_secs(24 * 3600).as_micros() as u64;
        Self(Histogram::new_with_max(day, 3).expect("the bounds are valid"))
    }
}

impl Timings {
    pub fn add(&mut self, time: Duration) {
        self.0.saturating_record(time.as_micros() as u64);
    }

    pub fn count(&self) -> u64 {
        self.0.len()
    }

    pub fn quantile_ms(&self, share: f64) -> Option<f64> {
        (!self.0.is_empty()).then(|| self.0.value_at_quantile(share) as f64 / 1000.0)
    }
}

pub fn rate(count: impl Into<f64>, time: Duration) -> u64 {
    (count.into() / time.as_secs_f64()).round() as u64
}

pub fn seconds(time: Duration) -> f64 {
    time.as_millis() as f64 / 1000.0
}
