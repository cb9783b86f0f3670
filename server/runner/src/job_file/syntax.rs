//! A job file's keys, as YAML gives them: every value is still text, with its line.

use std::collections::BTreeMap;

use belfry_client::limits;
use serde::{Deserialize, de::DeserializeOwned};
use serde_saphyr::{Error, MessageFormatter, Spanned, UserMessageFormatter, budget::BudgetBreach};

use super::{
    Problem,
    value::{Either, List, Value},
};
use crate::spelling::letters;

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct File {
    #[serde(default)]
    pub time_zone: Value,
    #[serde(default)]
    pub group: Value,
    #[serde(default)]
    pub env: Env,
    #[serde(default)]
    pub dir: Value,
    #[serde(default)]
    pub user: Value,
    #[serde(default)]
    pub shell: Value,
    #[serde(default)]
    pub calendars: Vec<Calendar>,
    #[serde(default)]
    pub queues: Vec<Queue>,
    pub jobs: Option<Vec<Job>>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Job {
    pub name: Spanned<String>,
    #[serde(default)]
    pub command: Value,
    #[serde(default)]
    pub handler: Value,
    #[serde(default)]
    pub triggers: Vec<Spanned<Trigger>>,
    #[serde(default)]
    pub description: Value,
    #[serde(default)]
    pub queue: Value,
    #[serde(default)]
    pub payload: Value,
    #[serde(default)]
    pub payload_base64: Value,
    #[serde(default)]
    pub overlap: Value,
    #[serde(default)]
    pub on_lost: Value,
    #[serde(default)]
    pub timeout: Value,
    #[serde(default)]
    pub max_waiting: Value,
    #[serde(default)]
    pub retry: Either<Retry>,
    #[serde(default)]
    pub shards: Value,
    #[serde(default)]
    pub on_success: List,
    #[serde(default)]
    pub on_failure: List,
    #[serde(default)]
    pub concurrency: Either<Concurrency>,
    #[serde(default)]
    pub priority: Value,
    #[serde(default)]
    pub worker_labels: BTreeMap<String, Value>,
    #[serde(default)]
    pub routing: Value,
    #[serde(default)]
    pub pause_after_failures: Value,
    #[serde(default)]
    pub time_zone: Value,
    #[serde(default)]
    pub group: Value,
    #[serde(default)]
    pub env: Env,
    #[serde(default)]
    pub dir: Value,
    #[serde(default)]
    pub user: Value,
    #[serde(default)]
    pub shell: Value,
}

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Trigger {
    pub name: Value,
    pub cron: Value,
    pub every: Value,
    pub fixed_delay: Value,
    pub at: Value,
    pub calendar_interval: Value,
    pub daily_window: Either<DailyWindow>,
    pub skip_missing_time: Value,
    pub dialect: Value,
    pub time_zone: Value,
    pub start: Value,
    pub end: Value,
    pub count: Value,
    pub jitter: Value,
    pub calendars: List,
    pub payload: Value,
    pub payload_base64: Value,
    pub misfire: Value,
    pub misfire_threshold: Value,
    pub start_paused: Value,
    pub start_delay: Value,
    pub priority: Value,
}

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Retry {
    pub max_attempts: Value,
    pub initial_delay: Value,
    pub max_delay: Value,
    pub multiplier: Value,
}

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Concurrency {
    pub key: Value,
    pub limit: Value,
}

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct DailyWindow {
    pub every: Value,
    pub from: Value,
    pub to: Value,
    pub days: List,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Calendar {
    pub name: Spanned<String>,
    #[serde(default)]
    pub description: Value,
    #[serde(default)]
    pub time_zone: Value,
    #[serde(default)]
    pub holidays: List,
    #[serde(default)]
    pub annual: List,
    #[serde(default)]
    pub weekly: List,
    #[serde(default)]
    pub monthly: List,
    #[serde(default)]
    pub daily: Either<DailyRange>,
    #[serde(default)]
    pub cron: Value,
    #[serde(default)]
    pub dialect: Value,
}

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct DailyRange {
    pub from: Value,
    pub to: Value,
    pub invert: Value,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Queue {
    pub name: Spanned<String>,
    #[serde(default)]
    pub concurrency: Value,
    #[serde(default)]
    pub rate: Value,
}

pub type Env = BTreeMap<String, Value>;

pub fn parse<T: DeserializeOwned>(bytes: &[u8]) -> Result<T, Problem> {
    let (text, _, malformed) = encoding_rs::UTF_8.decode(bytes);
    if malformed || text.contains('\0') {
        let line = text.lines().position(|line| line.contains(['\u{fffd}', '\0']));
        let line = line.map_or(0, |index| index as u64 + 1);
        return Err(Problem::new(line, "this is not UTF-8 text; save the file as UTF-8"));
    }
    // Only what the file expands to is limited, so that any number of jobs may share one anchor.
    let (values, events) = (limits::MAX_JOB_FILE_VALUES, 3 * limits::MAX_JOB_FILE_VALUES);
    let budget = serde_saphyr::budget! {
        max_nodes: values,
        max_events: events,
        max_aliases: values,
        max_anchors: values,
        max_merge_keys: values,
        max_total_scalar_bytes: limits::MAX_EXPANDED_JOB_FILE_BYTES,
        enforce_alias_anchor_ratio: false,
    };
    let options = serde_saphyr::options! {
        budget: budget,
        alias_limits: serde_saphyr::alias_limits! { max_total_replayed_events: events },
        with_snippet: false,
        reject_unsupported_tags: true,
        // So that `007` and `no` stay names where a key takes either a name or a list.
        leading_zero_numbers_as_strings: true,
        strict_booleans: true,
    };
    serde_saphyr::from_str_with_options(&text, options).map_err(|error| explain(&error, &text))
}

/// Puts a YAML error in a job file's terms, with the likely cause if the line shows one.
fn explain(error: &Error, text: &str) -> Problem {
    let cause = UserMessageFormatter.format_message(error.original_error());
    let mut line = error.location().map_or(0, |location| location.line());
    if error.budget_breach().is_some_and(|breach| !matches!(breach, BudgetBreach::Depth { .. })) {
        return Problem::too_large(line);
    }
    if cause.contains("found a tab") {
        // The parser points at the value before the tab.
        line += text
            .lines()
            .skip(line as usize)
            .position(|next| next.contains('\t'))
            .map_or(0, |index| index as u64 + 1);
    }
    let source = line.checked_sub(1).and_then(|index| text.lines().nth(index as usize));
    let source = source.unwrap_or_default();
    let content = source.trim_start();
    let indent = &source[..source.len() - content.len()];
    let (key, value) = content.trim_start_matches(['-', ' ']).split_once(':').unwrap_or_default();
    let value = value.trim();

    let message = match error.original_error() {
        _ if indent.contains(|c| c != ' ') => {
            "this line is indented with a tab or another unusual blank; YAML needs spaces".into()
        }
        _ if source.contains(":\u{a0}") || content.starts_with("-\u{a0}") => {
            "this line has a no-break space where YAML needs a plain one".into()
        }
        _ if key == "cron" && value.starts_with(['*', '@']) => {
            let expression = value.split(" #").next().unwrap_or(value).trim_end();
            format!("YAML needs quotes around a value that starts so: cron: {expression:?}")
        }
        Error::SerdeUnknownField { field, expected, .. } => {
            let likeness = |key: &&str| strsim::jaro(&letters(field), &letters(key));
            let closest = expected.iter().max_by(|a, b| likeness(a).total_cmp(&likeness(b)));
            match closest.filter(|key| likeness(key) > 0.85) {
                Some(key) => format!("unknown key {field:?}; did you mean {key:?}?"),
                None => format!("unknown key {field:?}; expected one of {}", expected.join(", ")),
            }
        }
        Error::SerdeMissingField { field, .. } => format!("the key {field:?} is missing"),
        Error::DuplicateMappingKey { key: Some(key), .. } => format!("duplicate key {key:?}"),
        Error::NullIntoString { .. } => {
            format!("{key}: no value is given; give one (\"\" for empty text) or remove the key")
        }
        Error::Eof { .. } => "the file is empty; expected a list under \"jobs:\"".into(),
        Error::MultipleDocuments { .. } => "a job file is one YAML document; remove \"---\"".into(),
        _ => {
            let advice = match key {
                "command" | "payload" | "description" => {
                    "; put the text in quotes, or on lines of its own after \"|\""
                }
                _ if cause.contains("expected sequence") || matches!(key, "jobs" | "triggers") => {
                    "; each item of this list starts with \"- \""
                }
                "env" | "worker_labels" => "; write each entry as \"name: value\"",
                _ if source.contains('\t') => "; this line has a tab, and YAML needs spaces",
                _ => "",
            };
            format!("{cause}{advice}")
        }
    };
    Problem::new(line, message)
}
