//! Turns a file's queue into the API's.

use belfry_client::proto;
use belfry_engine::QueueDefinition;

use super::{Problem, syntax, value::split_path};
use crate::spelling;

pub fn read(keys: &syntax::Queue) -> Result<proto::Queue, Problem> {
    let queue = proto::Queue {
        name: keys.name.value.clone(),
        concurrency: keys.concurrency.read("concurrency", spelling::number)?,
        rate: keys.rate.read("rate", spelling::rate)?,
    };
    QueueDefinition::new(queue.clone()).map_err(|invalid| {
        let line = match split_path(&invalid.field) {
            ("concurrency", ..) => keys.concurrency.line(),
            ("rate", ..) => keys.rate.line(),
            _ => None,
        };
        Problem::invalid(line.unwrap_or(keys.name.defined.line()), &invalid.field, &invalid)
    })?;
    Ok(queue)
}
