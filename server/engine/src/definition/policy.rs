//! The settings that jobs and enqueued runs have in common, and those of queues.

use std::{collections::BTreeMap, time::Duration};

use belfry_proto::limits;

use crate::{
    Invalid, Micros, Shared,
    api::{self, on_lost, routing},
    record::{Policy, Queue, Rate, Retry, Route},
    time::{self, micros},
    validate,
};

const DEFAULT_MULTIPLIER: f64 = 2.0;
const MAX_MULTIPLIER: f64 = limits::MAX_RETRY_MULTIPLIER as f64;
/// The most that jitter adds to a backoff, as a share of it.
const JITTER: f64 = 0.2;

pub(crate) fn route(
    handler: &str,
    queue: &str,
    priority: i32,
    labels: &BTreeMap<String, String>,
    routing: i32,
) -> Result<Route, Invalid> {
    let labels = validate::labels("worker_labels", labels)?;
    let routing = match validate::known("routing", routing)? {
        routing::Strategy::LeastBusy => routing::Strategy::Unspecified,
        other => other,
    };
    Ok(Route {
        handler: validate::name("handler", handler)?,
        queue: validate::queue(queue)?,
        priority,
        labels: (!labels.pairs.is_empty()).then(|| Shared::new(labels)),
        routing: routing.into(),
    })
}

pub(crate) fn policy(
    retry: Option<api::Retry>,
    timeout: Option<belfry_proto::Duration>,
    on_lost: i32,
    concurrency: Option<&api::Concurrency>,
) -> Result<Policy, Invalid> {
    let key_limit = concurrency.map(|concurrency| concurrency.limit.unwrap_or(1));
    Ok(Policy {
        retry: retry.map(Retry::new).transpose().map_err(|fault| fault.within("retry"))?,
        timeout: time::parse_duration("timeout", timeout, limits::MIN_TIMEOUT)?,
        on_lost: validate::known::<on_lost::Policy>("on_lost", on_lost)?.into(),
        key: concurrency
            .map(|shared| validate::name("concurrency.key", &shared.key))
            .transpose()?,
        key_limit: at_least_one("concurrency.limit", key_limit)?.unwrap_or(0),
    })
}

pub(super) fn at_least_one(field: &str, number: Option<u32>) -> Result<Option<u32>, Invalid> {
    if number == Some(0) { Err(Invalid::new(field, "must be at least 1")) } else { Ok(number) }
}

impl Retry {
    fn new(retry: api::Retry) -> Result<Self, Invalid> {
        validate::count(
            "max_attempts",
            retry.max_attempts as usize,
            1,
            limits::MAX_ATTEMPTS as usize,
        )?;
        let max_delay = time::parse_duration("max_delay", retry.max_delay, Duration::ZERO)?;
        let initial_delay =
            time::parse_duration("initial_delay", retry.initial_delay, Duration::ZERO)?;
        if initial_delay.zip(max_delay).is_some_and(|(initial, max)| max < initial) {
            return Err(Invalid::new("max_delay", "must not be shorter than initial_delay"));
        }
        let initial_delay = initial_delay.unwrap_or(micros(limits::DEFAULT_RETRY_DELAY));
        let max_delay =
            max_delay.unwrap_or(initial_delay.max(micros(limits::DEFAULT_MAX_RETRY_DELAY)));
        let multiplier = retry.multiplier.unwrap_or(DEFAULT_MULTIPLIER);
        if !(1.0..=MAX_MULTIPLIER).contains(&multiplier) {
            let message = format!("expected from 1 to {MAX_MULTIPLIER}, got {multiplier}");
            return Err(Invalid::new("multiplier", message));
        }
        Ok(Self { max_attempts: retry.max_attempts, initial_delay, max_delay, multiplier })
    }

    /// The delay after this many failures, unless they were all the attempts. `seed` sets the jitter.
    pub(crate) fn delay(self, failures: u32, seed: &[u64]) -> Option<Micros> {
        let seed: Vec<u8> = seed.iter().flat_map(|number| number.to_le_bytes()).collect();
        let share = xxhash_rust::xxh3::xxh3_64(&seed) as f64 / u64::MAX as f64;
        let growth = self.multiplier.powi(failures as i32 - 1).min(f64::from(f32::MAX));
        let delay = self.initial_delay as f64 * growth * (1.0 + JITTER * share);
        (failures < self.max_attempts).then_some((delay as Micros).min(self.max_delay))
    }
}

/// Valid limits for a queue.
#[derive(Clone, Debug)]
pub struct QueueDefinition(pub(crate) Queue);

impl QueueDefinition {
    /// Checks `queue`. The field in an error is relative to the queue.
    pub fn new(queue: api::Queue) -> Result<Self, Invalid> {
        let rate = queue.rate.map(|rate| {
            validate::count(
                "rate.starts",
                rate.starts as usize,
                1,
                limits::MAX_RATE_STARTS as usize,
            )?;
            Ok(Rate {
                starts: rate.starts,
                per: time::required_duration("rate.per", rate.per, limits::MIN_PERIOD)?,
            })
        });
        Ok(Self(Queue {
            name: validate::name("name", &queue.name)?,
            concurrency: at_least_one("concurrency", queue.concurrency)?,
            rate: rate.transpose()?,
            pause: None,
        }))
    }
}
