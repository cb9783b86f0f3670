//! The keys of a job that have a short form and a long one.

use belfry_client::proto;

use super::{Problem, syntax};
use crate::spelling::{self, api_duration as duration};

pub fn retry(job: &syntax::Job) -> Result<Option<proto::Retry>, Problem> {
    let Some(keys) = &job.retry.long else {
        return job.retry.short.read("retry", |text| match spelling::number(text)? {
            1 => Err("counts the first attempt too, so 1 never retries; write 2 or more".into()),
            max_attempts => Ok(proto::Retry { max_attempts, ..Default::default() }),
        });
    };
    let missing = || Problem::new(job.retry.line.unwrap_or(0), "retry: needs max_attempts");
    let multiplier = |text: &str| {
        text.parse().map_err(|_| format!("expected a number such as 1.5, got {text:?}"))
    };
    Ok(Some(proto::Retry {
        max_attempts: keys
            .max_attempts
            .read("max_attempts", spelling::number)?
            .ok_or_else(missing)?,
        initial_delay: keys.initial_delay.read("initial_delay", duration)?,
        max_delay: keys.max_delay.read("max_delay", duration)?,
        multiplier: keys.multiplier.read("multiplier", multiplier)?,
    }))
}

/// A count, and whether to broadcast instead.
pub fn shards(job: &syntax::Job) -> Result<(Option<u32>, bool), Problem> {
    let shards = job.shards.read("shards", |text| match spelling::number(text) {
        Ok(count) => Ok((Some(count), false)),
        Err(_) if text.eq_ignore_ascii_case("broadcast") => Ok((None, true)),
        Err(_) => Err(format!("expected a whole number or broadcast, got {text:?}")),
    });
    Ok(shards?.unwrap_or_default())
}

/// A bare number limits the job's own attempts, under its name. Any other text is a key.
pub fn concurrency(
    job: &syntax::Job,
    name: &str,
    overlap: i32,
) -> Result<Option<proto::Concurrency>, Problem> {
    if let Some(keys) = &job.concurrency.long {
        let limit = keys.limit.read("limit", spelling::number)?;
        return Ok(Some(proto::Concurrency { key: keys.key.owned(), limit }));
    }
    let alone = overlap != proto::overlap::Policy::Allow as i32 && job.shards.text().is_none();
    job.concurrency.short.read("concurrency", |text| match text.trim().parse::<i64>() {
        Err(_) => Ok(proto::Concurrency { key: text.into(), limit: None }),
        Ok(_) if alone => Err("a number has no effect on a job that runs one at a time; add \
                               \"overlap: allow\", or give a key that other jobs share"
            .into()),
        Ok(_) => Ok(proto::Concurrency { key: name.into(), limit: Some(spelling::number(text)?) }),
    })
}

/// The line of the key that a field of the API's `Retry` came from.
pub fn retry_line(job: &syntax::Job, field: &str) -> Option<u64> {
    let line = job.retry.long.as_ref().and_then(|keys| match field {
        "max_attempts" => keys.max_attempts.line(),
        "initial_delay" => keys.initial_delay.line(),
        "max_delay" => keys.max_delay.line(),
        "multiplier" => keys.multiplier.line(),
        _ => None,
    });
    line.or(job.retry.line)
}
