//! The shapes that a key's value can have, each with its line.

use std::{fmt, marker::PhantomData};

use serde::{
    Deserialize, Deserializer,
    de::{
        self,
        value::{MapAccessDeserializer, SeqAccessDeserializer},
    },
};
use serde_saphyr::{Spanned, Tagged};

use super::Problem;
use crate::spelling;

/// A key's value as it was typed, so that `1.10` and `007` stay what they are. A key may be left
/// out, but not left blank: a blank `user:` must not mean root.
#[derive(Default)]
pub struct Value(
    /// Boxed, since most of a job's and a trigger's many keys are left out.
    Option<Box<Spanned<String>>>,
);

impl<'de> Deserialize<'de> for Value {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let Spanned { value: Tagged(text, tag), referenced, defined } =
            Spanned::deserialize(deserializer)?;
        // YAML would quietly turn `! grep x` into `grep x`.
        if tag.as_deref() == Some("!") {
            return Err(de::Error::custom("YAML drops a leading \"!\""));
        }
        Ok(Self(Some(Box::new(Spanned::new(text, referenced, defined)))))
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

    /// Reads one of the API's enums. `name_of` is its `as_str_name`.
    pub fn choice<E: TryFrom<i32> + Into<i32>>(
        &self,
        key: &str,
        name_of: fn(&E) -> &'static str,
    ) -> Result<i32, Problem> {
        Ok(self.read(key, |text| spelling::choice(text, name_of))?.map_or(0, Into::into))
    }

    pub fn flag(&self, key: &str) -> Result<bool, Problem> {
        let flag = self.read(key, |text| match text.to_lowercase().as_str() {
            "true" | "yes" | "on" => Ok(true),
            "false" | "no" | "off" => Ok(false),
            _ => Err(format!("expected true or false, got {text:?}")),
        });
        Ok(flag?.unwrap_or(false))
    }
}

/// A key that takes either one value or a `T`: `retry: 3`, or `retry: {max_attempts: 3}`.
#[derive(Default)]
pub struct Either<T, const IS_LIST: bool = false> {
    pub short: Value,
    pub long: Option<T>,
    pub line: Option<u64>,
}

/// A list, or a single item in place of one.
pub type List = Either<Vec<Value>, true>;

impl List {
    pub fn items(&self) -> &[Value] {
        match (&self.long, self.line) {
            (Some(items), _) => items,
            (None, Some(_)) => std::slice::from_ref(&self.short),
            (None, None) => &[],
        }
    }

    /// The line of one item, or else of the list.
    pub fn line_of(&self, index: Option<usize>) -> Option<u64> {
        index.and_then(|index| self.items().get(index)?.line()).or(self.line)
    }

    /// Reads items in which commas may also separate the entries, and sorts what they stand for.
    pub fn set<T: Ord, I: IntoIterator<Item = T>>(
        &self,
        key: &str,
        convert: impl Fn(&str) -> Result<I, String>,
    ) -> Result<Vec<T>, Problem> {
        let mut all = Vec::new();
        for item in self.items() {
            let entries = |text: &str| text.split(',').map(&convert).collect::<Result<Vec<_>, _>>();
            all.extend(item.read(key, entries)?.into_iter().flatten().flatten());
        }
        Ok(spelling::in_order(all))
    }
}

impl<'de, T: Deserialize<'de>, const IS_LIST: bool> Deserialize<'de> for Either<T, IS_LIST> {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let Spanned { value, referenced, defined } =
            Spanned::<Shape<T, IS_LIST>>::deserialize(deserializer)?;
        let (short, long) = match value {
            Shape::Short(text) => (Some(Box::new(Spanned::new(text, referenced, defined))), None),
            Shape::Long(long) => (None, Some(long)),
        };
        Ok(Self { short: Value(short), long, line: Some(defined.line()) })
    }
}

enum Shape<T, const IS_LIST: bool> {
    Short(String),
    Long(T),
}

impl<'de, T: Deserialize<'de>, const IS_LIST: bool> Deserialize<'de> for Shape<T, IS_LIST> {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        deserializer.deserialize_any(ShapeVisitor(PhantomData))
    }
}

/// Takes no boolean or fraction, since YAML has by now forgotten how it was spelt.
struct ShapeVisitor<T, const IS_LIST: bool>(PhantomData<T>);

impl<'de, T: Deserialize<'de>, const IS_LIST: bool> de::Visitor<'de> for ShapeVisitor<T, IS_LIST> {
    type Value = Shape<T, IS_LIST>;

    fn expecting(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str("a whole number or text (in quotes, if it looks like something else)")
    }

    fn visit_str<E: de::Error>(self, text: &str) -> Result<Self::Value, E> {
        Ok(Shape::Short(text.into()))
    }

    fn visit_u64<E: de::Error>(self, number: u64) -> Result<Self::Value, E> {
        Ok(Shape::Short(number.to_string()))
    }

    fn visit_i64<E: de::Error>(self, number: i64) -> Result<Self::Value, E> {
        Ok(Shape::Short(number.to_string()))
    }

    fn visit_unit<E: de::Error>(self) -> Result<Self::Value, E> {
        Err(E::custom("no value is given; give one or remove the key"))
    }

    fn visit_seq<A: de::SeqAccess<'de>>(self, items: A) -> Result<Self::Value, A::Error> {
        // serde would fill a struct's fields from a list, in order.
        if !IS_LIST {
            return Err(de::Error::custom("expected one value or keys, got a list"));
        }
        T::deserialize(SeqAccessDeserializer::new(items)).map(Shape::Long)
    }

    fn visit_map<A: de::MapAccess<'de>>(self, keys: A) -> Result<Self::Value, A::Error> {
        if IS_LIST {
            return Err(de::Error::custom("expected one value or a list, got keys"));
        }
        T::deserialize(MapAccessDeserializer::new(keys)).map(Shape::Long)
    }
}

/// Splits the path of a field in the API: `triggers[2].cron` is `triggers`, 2 and `cron`.
pub fn split_path(path: &str) -> (&str, Option<usize>, &str) {
    let (head, rest) = path.split_once('.').unwrap_or((path, ""));
    let (name, index) = head.split_once('[').unwrap_or((head, ""));
    (name, index.trim_end_matches(']').parse().ok(), rest)
}
