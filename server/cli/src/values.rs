//! The kinds of value that several commands take.

use std::{collections::BTreeMap, fs::File, io::Read, time::Duration};

use belfry_client::{Payload, Target, limits::MAX_PAYLOAD_BYTES};
use belfry_runner::spelling;
use jiff::{Timestamp, tz::TimeZone};

use crate::exit::BadInput;

/// A time, where a bare duration means that long ago.
pub fn past(text: &str) -> Result<belfry_proto::Timestamp, String> {
    time(text, Direction::Back, Timestamp::now(), &TimeZone::system()).map(spelling::api_time)
}

/// A time, where a bare duration means that long from now.
pub fn future(text: &str) -> Result<belfry_proto::Timestamp, String> {
    time(text, Direction::Ahead, Timestamp::now(), &TimeZone::system()).map(spelling::api_time)
}

#[derive(Clone, Copy)]
pub enum Direction {
    Back,
    Ahead,
}

/// Reads a time, on the clock of `zone` if it has no offset, or `now`, `2h ago`, `in 2h` or `2h`.
pub fn time(
    text: &str,
    bare: Direction,
    now: Timestamp,
    zone: &TimeZone,
) -> Result<Timestamp, String> {
    let tidy = text.trim().to_lowercase();
    let (length, direction) = match (tidy.strip_suffix(" ago"), tidy.strip_prefix("in ")) {
        (Some(length), _) => (length, Direction::Back),
        (_, Some(length)) => (length, Direction::Ahead),
        _ if tidy.starts_with('+') => (&tidy[1..], Direction::Ahead),
        _ => (text, bare),
    };
    let length = match spelling::duration(length) {
        _ if tidy == "now" => Duration::ZERO,
        // "09:00:00" is more likely meant as a time of day.
        Ok(length) if !text.contains(':') => length,
        _ => {
            let others = "; or now, \"2h ago\" or \"in 2h\"";
            return spelling::time(text, || Ok(zone.clone())).map_err(|why| why + others);
        }
    };
    let time = match direction {
        Direction::Back => now.checked_sub(length),
        Direction::Ahead => now.checked_add(length),
    };
    time.map_err(|_| format!("{text:?} is too far from now"))
}

/// An empty name would mean "any" to the server, so an unset shell variable must not pass for one.
pub fn name(text: &str) -> Result<String, &'static str> {
    if text.is_empty() { Err("expected a name, got nothing") } else { Ok(text.into()) }
}

pub fn label(text: &str) -> Result<(String, String), &'static str> {
    let label = text.split_once('=').filter(|(key, _)| !key.is_empty());
    label.map(|(key, value)| (key.into(), value.into())).ok_or("expected KEY=VALUE")
}

/// Refuses a key that is given twice, since only one of its values could count.
pub fn labels(pairs: Vec<(String, String)>) -> Result<BTreeMap<String, String>, BadInput> {
    let mut labels = BTreeMap::new();
    for (key, value) in pairs {
        if labels.insert(key.clone(), value).is_some() {
            return Err(BadInput(format!("--label: the key {key:?} is given twice")));
        }
    }
    Ok(labels)
}

#[derive(clap::Args)]
pub struct CatchUp {
    /// Treat the pause as an outage: its slots follow each trigger's misfire policy
    #[arg(long)]
    catch_up: bool,
}

impl CatchUp {
    pub fn apply(self, target: Target) -> Target {
        if self.catch_up { target.catch_up() } else { target }
    }
}

#[derive(clap::Args)]
#[group(multiple = false)]
pub struct PayloadArgs {
    /// Text for the handler
    #[arg(long, value_name = "TEXT", allow_hyphen_values = true)]
    payload: Option<String>,
    /// A file whose bytes are the payload; - is standard input
    #[arg(long, value_name = "FILE", value_parser = payload_file)]
    payload_file: Option<Payload>,
}

impl PayloadArgs {
    pub fn get(self) -> Option<Payload> {
        self.payload.map(Payload::text).or(self.payload_file)
    }
}

fn payload_file(path: &str) -> Result<Payload, String> {
    let source: Box<dyn Read> = match path {
        "-" => Box::new(std::io::stdin()),
        _ => Box::new(File::open(path).map_err(|error| error.to_string())?),
    };
    let mut bytes = Vec::new();
    let read = source.take(MAX_PAYLOAD_BYTES as u64 + 1).read_to_end(&mut bytes);
    if read.map_err(|error| error.to_string())? > MAX_PAYLOAD_BYTES {
        return Err(format!("expected at most {MAX_PAYLOAD_BYTES} bytes"));
    }
    Ok(String::from_utf8(bytes).map_or_else(|e| Payload::binary(e.into_bytes()), Payload::text))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_time_may_be_local_or_relative_to_now() {
        let (now, zone) =
            ("2027-03-01T12:00Z".parse().unwrap(), TimeZone::get("Asia/Tokyo").unwrap());
        let read = |text, bare| time(text, bare, now, &zone).map(|time| time.to_string());
        for (text, bare, hour) in [
            ("now", Direction::Back, 12),
            ("2h", Direction::Back, 10),
            ("2h", Direction::Ahead, 14),
            ("2 hours ago", Direction::Ahead, 10),
            ("In 2h", Direction::Back, 14),
            ("+2h", Direction::Back, 14),
            ("2027-03-01 20:00", Direction::Back, 11),
        ] {
            assert_eq!(read(text, bare), Ok(format!("2027-03-01T{hour}:00:00Z")), "{text}");
        }
        for text in ["09:00:00", "5", "1M", "yesterday"] {
            assert!(read(text, Direction::Back).is_err(), "{text}");
        }
    }
}
