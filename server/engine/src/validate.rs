//! Checks on the kinds of value that many requests share.

use std::collections::BTreeMap;

use belfry_proto::{DEFAULT_NAME, limits};

use crate::{Invalid, Name, api, record::Labels};

/// A required name.
pub(crate) fn name(field: &str, value: &str) -> Result<Name, Invalid> {
    if value.is_empty() {
        return Err(Invalid::new(field, "is required"));
    }
    size(field, value.len(), limits::MAX_NAME_BYTES)?;
    if value.chars().any(char::is_control) {
        return Err(Invalid::new(field, format!("must have no control characters, got {value:?}")));
    }
    if value.trim() != value {
        let message = format!("must not start or end with a space, got {value:?}");
        return Err(Invalid::new(field, message));
    }
    Ok(value.into())
}

/// A name that may be left out, which gives `fallback`.
pub(crate) fn name_or(field: &str, value: &str, fallback: &str) -> Result<Name, Invalid> {
    if value.is_empty() { Ok(fallback.into()) } else { name(field, value) }
}

pub(crate) fn queue(value: &str) -> Result<Name, Invalid> {
    name_or("queue", value, DEFAULT_NAME)
}

/// The name of a job or a group, in which slashes separate the groups.
pub(crate) fn path(field: &str, value: &str) -> Result<Name, Invalid> {
    let path = name(field, value)?;
    if value.split('/').any(str::is_empty) {
        let message = format!("needs a name on each side of every \"/\", got {value:?}");
        return Err(Invalid::new(field, message));
    }
    Ok(path)
}

pub(crate) fn size(field: &str, bytes: usize, max: usize) -> Result<(), Invalid> {
    if bytes > max {
        return Err(Invalid::new(field, format!("must be at most {max} bytes, got {bytes}")));
    }
    Ok(())
}

pub(crate) fn count(field: &str, count: usize, min: usize, max: usize) -> Result<(), Invalid> {
    if !(min..=max).contains(&count) {
        return Err(Invalid::new(field, format!("expected from {min} to {max}, got {count}")));
    }
    Ok(())
}

/// A payload that is fit to keep.
pub(crate) fn payload(
    field: &str,
    payload: Option<api::Payload>,
) -> Result<Option<api::Payload>, Invalid> {
    let Some(mut payload) = payload else { return Ok(None) };
    size(field, payload.as_bytes().len(), limits::MAX_PAYLOAD_BYTES)?;
    if let Some(api::payload::Content::Binary(bytes)) = &mut payload.content {
        // Decoded bytes are a view of the whole request, which they would keep in memory.
        *bytes = bytes::Bytes::copy_from_slice(bytes);
    }
    Ok(Some(payload))
}

/// An enum's value, which must be one that this release knows.
pub(crate) fn known<E: TryFrom<i32>>(field: &str, value: i32) -> Result<E, Invalid> {
    E::try_from(value).map_err(|_| Invalid::new(field, format!("{value} is not a known value")))
}

/// The number of items to return for a request's `page_size`.
pub fn page_size(requested: i32) -> Result<usize, Invalid> {
    match usize::try_from(requested) {
        Ok(0) => Ok(limits::DEFAULT_PAGE_SIZE),
        Ok(size) => Ok(size.min(limits::MAX_PAGE_SIZE)),
        Err(_) => Err(Invalid::new("page_size", format!("must not be negative, got {requested}"))),
    }
}

/// Checks each of a list of values, and names the first bad one by its place.
pub(crate) fn each<T, U>(
    field: &str,
    values: &[T],
    max: usize,
    check: impl Fn(&T) -> Result<U, Invalid>,
) -> Result<Vec<U>, Invalid> {
    count(field, values.len(), 0, max)?;
    let check = |(index, value)| {
        check(value).map_err(|fault| fault.within(format_args!("{field}[{index}]")))
    };
    values.iter().enumerate().map(check).collect()
}

pub(crate) fn labels(field: &str, pairs: &BTreeMap<String, String>) -> Result<Labels, Invalid> {
    count(field, pairs.len(), 0, limits::MAX_LABELS)?;
    for (key, value) in pairs {
        name(field, key)?;
        name_or(field, value, "")?;
    }
    Ok(Labels { pairs: pairs.clone() })
}

/// The start of `text`, in at most `bytes`.
pub(crate) fn clipped(text: &str, bytes: usize) -> &str {
    &text[..text.floor_char_boundary(bytes)]
}
