//! A job file's keys, as YAML gives them: every value is still text, with its line.

use std::collections::BTreeMap;

use serde::{Deserialize, Deserializer, de};
use serde_saphyr::{Error, MessageFormatter, Spanned, Tagged, UserMessageFormatter};

use super::Problem;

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
    pub jobs: Vec<Spanned<Job>>,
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
    pub dialect: Value,
    pub time_zone: Value,
    pub start: Value,
    pub end: Value,
    pub misfire: Value,
    pub start_paused: Value,
}

pub type Env = BTreeMap<String, Value>;

/// A key's value as it was typed, so that `1.10` and `007` stay what they are. A key may be left
/// out, but not left blank: a blank `user:` must not mean root.
#[derive(Default)]
pub struct Value(Option<Spanned<String>>);

impl<'de> Deserialize<'de> for Value {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let Spanned { value: Tagged(text, tag), referenced, defined } =
            Spanned::deserialize(deserializer)?;
        // YAML would quietly turn `! grep x` into `grep x`.
        if tag.as_deref() == Some("!") {
            return Err(de::Error::custom("YAML drops a leading \"!\""));
        }
        Ok(Self(Some(Spanned::new(text, referenced, defined))))
    }
}

impl Value {
    pub fn text(&self) -> Option<&str> {
        self.0.as_ref().map(|text| text.value.as_str())
    }

    pub fn owned(&self) -> String {
        self.text().unwrap_or_default().to_owned()
    }

    pub fn line(&self) -> Option<u64> {
        self.0.as_ref().map(|text| text.defined.line())
    }

    pub fn or<'a>(&'a self, default: &'a Self) -> &'a Self {
        if self.0.is_some() { self } else { default }
    }

    /// Converts the value if there is one. A complaint gets the key's name and line.
    pub fn read<T>(
        &self,
        key: &str,
        convert: impl FnOnce(&str) -> Result<T, String>,
    ) -> Result<Option<T>, Problem> {
        let placed = |why| Problem::new(self.line().unwrap_or(0), format!("{key}: {why}"));
        self.text().map(convert).transpose().map_err(placed)
    }

    /// Refuses the key if it is there.
    pub fn forbid(&self, key: &str, why: &str) -> Result<(), Problem> {
        self.read(key, |_| Err::<(), _>(why.into())).map(drop)
    }

    /// Reads one of the API's enums, in any letter case. `name_of` is its `as_str_name`.
    pub fn choice<E: TryFrom<i32>>(
        &self,
        key: &str,
        name_of: fn(&E) -> &'static str,
    ) -> Result<i32, Problem> {
        let names = (1..).map_while(|number| E::try_from(number).ok());
        let names: Vec<_> = names.map(|value| name_of(&value).to_lowercase()).collect();
        let number = self.read(key, |text| {
            let found = (1..).zip(&names).find(|(_, name)| letters(name) == letters(text));
            let expected = || format!("expected one of {}, got {text:?}", names.join(", "));
            found.map(|(number, _)| number).ok_or_else(expected)
        })?;
        Ok(number.unwrap_or(0))
    }
}

fn letters(word: &str) -> String {
    word.to_lowercase().replace(['_', '-', ' '], "")
}

pub fn parse(bytes: &[u8]) -> Result<File, Problem> {
    let (text, _, malformed) = encoding_rs::UTF_8.decode(bytes);
    if malformed || text.contains('\0') {
        let line = text.lines().position(|line| line.contains(['\u{fffd}', '\0']));
        let line = line.map_or(0, |index| index as u64 + 1);
        return Err(Problem::new(line, "this is not UTF-8 text; save the file as UTF-8"));
    }
    let options = serde_saphyr::options! { with_snippet: false, reject_unsupported_tags: true };
    serde_saphyr::from_str_with_options(&text, options).map_err(|error| explain(&error, &text))
}

/// Puts a YAML error in a job file's terms, with the likely cause if the line shows one.
fn explain(error: &Error, text: &str) -> Problem {
    let cause = UserMessageFormatter.format_message(error.original_error());
    let mut line = error.location().map_or(0, |location| location.line());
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
                "jobs" | "triggers" => "; each item of this list starts with \"- \"",
                _ if source.contains('\t') => "; this line has a tab, and YAML needs spaces",
                _ => "",
            };
            format!("{cause}{advice}")
        }
    };
    Problem::new(line, message)
}
