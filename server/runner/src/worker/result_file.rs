//! The JSON that a command may leave in `BELFRY_RESULT`.

use std::time::Duration;

use base64::{Engine, prelude::BASE64_STANDARD};
use belfry_client::{Payload, limits::MAX_PAYLOAD_BYTES};
use serde::Deserialize;
use serde_json::{Value, value::RawValue};

use crate::spelling;

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Returned {
    pub data: Option<Payload>,
    pub output: Option<Payload>,
    pub next_delay: Option<Duration>,
    pub snooze: Option<Duration>,
    pub skip: Option<String>,
    pub no_retry: bool,
    pub keep_data: bool,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Keys {
    data: Option<Box<RawValue>>,
    output: Option<Box<RawValue>>,
    #[serde(alias = "nextDelay")]
    next_delay: Option<Value>,
    snooze: Option<Value>,
    #[serde(alias = "noRetry")]
    no_retry: Option<bool>,
    skip: Option<Value>,
    #[serde(alias = "keepData")]
    keep_data: Option<bool>,
}

/// A payload as the API's JSON has it.
#[derive(Deserialize)]
#[serde(rename_all = "lowercase")]
enum Tagged {
    Text(String),
    Binary(String),
}

pub fn parse(bytes: &[u8]) -> Result<Returned, String> {
    match bytes.trim_ascii_start().first() {
        None => return Ok(Returned::default()),
        Some(b'{') => {}
        Some(_) => return Err(r#"expected a JSON object such as {"output": "done"}"#.into()),
    }
    let keys: Keys = serde_json::from_slice(bytes).map_err(|error| error.to_string())?;
    let read = |key, json: Option<Box<RawValue>>| {
        json.map(|json| payload(json.get())).transpose().map_err(|why| format!("{key}: {why}"))
    };
    let read_delay = |key, json: Option<Value>| {
        json.map(delay).transpose().map_err(|why| format!("{key}: {why}"))
    };
    let returned = Returned {
        data: read("data", keys.data)?,
        output: read("output", keys.output)?,
        next_delay: read_delay("next_delay", keys.next_delay)?,
        snooze: read_delay("snooze", keys.snooze)?,
        skip: keys.skip.map(reason).transpose()?,
        no_retry: keys.no_retry.unwrap_or(false),
        keep_data: keys.keep_data.unwrap_or(false),
    };
    returned.check().map(|()| returned).map_err(Into::into)
}

impl Returned {
    /// Refuses a key that the others leave without effect.
    fn check(&self) -> Result<(), &'static str> {
        let has_stray_key =
            self.next_delay.is_some() || self.no_retry || (self.data.is_some() && !self.keep_data);
        if self.keep_data && self.data.is_none() {
            Err("keep_data: there is no data to keep")
        } else if self.snooze.is_some()
            && (has_stray_key || self.output.is_some() || self.skip.is_some())
        {
            Err("snooze: ends nothing, so no other key can go with it but data with keep_data")
        } else if self.skip.is_some() && has_stray_key {
            Err("skip: no other key can go with it but output, and data with keep_data")
        } else {
            Ok(())
        }
    }
}

fn reason(json: Value) -> Result<String, String> {
    match json {
        Value::String(why) if !why.trim().is_empty() => Ok(why),
        other => Err(format!("skip: expected a reason such as \"nothing new\", got {other}")),
    }
}

fn payload(json: &str) -> Result<Payload, String> {
    let payload = match serde_json::from_str(json) {
        _ if json.starts_with('"') => {
            Payload::text(serde_json::from_str::<String>(json).map_err(|error| error.to_string())?)
        }
        Ok(Tagged::Text(text)) => Payload::text(text),
        Ok(Tagged::Binary(text)) => {
            Payload::binary(BASE64_STANDARD.decode(text).map_err(|_| "binary: expected base64")?)
        }
        Err(_) => Payload::text(json),
    };
    match payload.as_bytes().len() {
        size if size > MAX_PAYLOAD_BYTES => {
            Err(format!("expected at most {MAX_PAYLOAD_BYTES} bytes, got {size}"))
        }
        _ => Ok(payload),
    }
}

fn delay(json: Value) -> Result<Duration, String> {
    match json {
        Value::String(text) => spelling::duration(&text),
        other => (other.as_f64().and_then(|seconds| Duration::try_from_secs_f64(seconds).ok()))
            .ok_or_else(|| "expected a duration such as \"90s\", or seconds from 0 up".into()),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_untouched_file_returns_nothing() {
        for text in ["", "\n", "{}", r#"{"data": null}"#] {
            assert_eq!(parse(text.as_bytes()), Ok(Returned::default()));
        }
    }

    #[test]
    fn data_may_be_a_string_the_apis_form_or_any_json() {
        for (json, expected) in [
            (r#""a\nb""#, Payload::text("a\nb")),
            (r#"{"text": "a"}"#, Payload::text("a")),
            (r#"{"binary": "/wA="}"#, Payload::binary(vec![255, 0])),
            (r#"{"text": "a", "n": 1.10}"#, Payload::text(r#"{"text": "a", "n": 1.10}"#)),
            ("7", Payload::text("7")),
        ] {
            let returned = parse(format!(r#"{{"data": {json}}}"#).as_bytes()).unwrap();
            assert_eq!(returned.data, Some(expected));
        }
    }

    #[test]
    fn a_delay_may_be_spelt_either_way() {
        for json in
            [r#"{"next_delay": "1m30s"}"#, r#"{"nextDelay": "90s"}"#, r#"{"next_delay": 90}"#]
        {
            assert_eq!(parse(json.as_bytes()).unwrap().next_delay, Some(Duration::from_secs(90)));
        }
    }

    #[test]
    fn a_command_can_snooze_or_refuse_a_retry() {
        assert_eq!(parse(br#"{"snooze": "5m"}"#).unwrap().snooze, Some(Duration::from_secs(300)));
        assert!(parse(br#"{"no_retry": true}"#).unwrap().no_retry);
    }

    #[test]
    fn a_checkpoint_can_go_with_a_snooze_or_a_skip() {
        for key in [r#""snooze": 5"#, r#""skip": "closed""#] {
            let json = format!(r#"{{{key}, "data": "a", "keepData": true}}"#);
            assert!(parse(json.as_bytes()).unwrap().keep_data);
        }
    }

    #[test]
    fn a_malformed_file_is_refused_with_the_cause() {
        let large = format!(r#"{{"output": "{}"}}"#, "x".repeat(MAX_PAYLOAD_BYTES + 1));
        for (json, cause) in [
            ("done", "expected a JSON object"),
            (r#"{"data": "a""#, "line 1"),
            (r#"{"dta": "a"}"#, "unknown field `dta`"),
            (r#"{"next_delay": -1}"#, "next_delay: expected"),
            (r#"{"data": {"binary": "!"}}"#, "data: binary: expected base64"),
            (r#"{"snooze": "soon"}"#, "snooze: expected"),
            (r#"{"snooze": 5, "data": "a"}"#, "no other key"),
            (r#"{"snooze": 5, "skip": "a"}"#, "no other key"),
            (r#"{"skip": "a", "next_delay": 5}"#, "no other key"),
            (r#"{"skip": true}"#, "skip: expected a reason"),
            (r#"{"skip": ""}"#, "skip: expected a reason"),
            (r#"{"keep_data": true}"#, "no data to keep"),
            (&large, "output: expected at most"),
        ] {
            assert!(parse(json.as_bytes()).unwrap_err().contains(cause), "{cause}");
        }
    }
}
