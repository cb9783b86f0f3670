//! Between Rust's types and the API's.

use std::time::Duration;

use serde::{Serialize, de::DeserializeOwned};

use crate::{Error, Payload};

/// Writes `value` as a JSON text payload.
pub fn to_json(value: &(impl Serialize + ?Sized)) -> Result<Payload, Error> {
    Ok(Payload::text(serde_json::to_string(value)?))
}

/// Reads a payload as JSON. A missing or empty one reads as `null`, which suits `()` and `Option`.
pub fn from_json<T: DeserializeOwned>(payload: Option<&Payload>) -> Result<T, Error> {
    let json = payload.map(Payload::as_bytes).filter(|json| !json.is_empty());
    Ok(serde_json::from_slice(json.unwrap_or(b"null"))?)
}

/// Saturates, which leaves the server to refuse the value by its field's name.
pub(crate) fn duration(duration: Duration) -> belfry_proto::Duration {
    duration.try_into().unwrap_or(belfry_proto::Duration { seconds: i64::MAX, nanos: 0 })
}
