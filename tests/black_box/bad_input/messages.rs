//! Random messages of any of the API's types, made from its descriptors.

use std::{
    collections::{BTreeMap, HashMap},
    time::SystemTime,
};

use fastrand::Rng;
use prost_reflect::{
    DescriptorPool, DynamicMessage, FieldDescriptor, Kind, MapKey, MessageDescriptor, Value,
};

use crate::harness::MIB;

/// Texts that make sense in the fields with these names. Any other field gets one of the first row's.
const TEXTS: [(&str, &[&str]); 11] = [
    ("name job on_success on_failure", &["a", "a", "b", "g/a", "c"]),
    ("trigger calendars queue queues key unique_key", &["a", "a", "b"]),
    ("handler handlers", &["h"]),
    ("group", &["g"]),
    ("expression cron", &["* * * * *", "0/2 * * * * ?", "0 0 9 ? * 6#5", "0 0 0 30 2 ?", "@daily"]),
    ("time_zone", &["UTC", "America/Havana", "Australia/Lord_Howe"]),
    ("from", &["00:00", "02:30"]),
    ("to", &["02:30", "23:59:59"]),
    ("holidays", &["2027-12-25", "9999-12-31"]),
    ("annual", &["02-29"]),
    ("page_token", &["", "after:a"]),
];
const ODD_TEXTS: [&str; 9] =
    ["", " ", "/", "a//b", "\0", "\u{202e}é\n", "00000000-1", "-1", "after:\u{10ffff}"];
const ODD_LENGTHS: [usize; 7] = [255, 256, 1024, 4097, 20_000, MIB, MIB + 1];
const ODD_NUMBERS: [i64; 14] = [
    0,
    -1,
    1000,
    100_000,
    999_999_999,
    3_153_600_000,
    -62_135_596_800,
    253_402_300_799,
    253_402_300_800,
    i32::MIN as i64,
    i32::MAX as i64,
    u32::MAX as i64,
    i64::MIN,
    i64::MAX,
];
/// Without these, few requests would get past their first check.
const MOSTLY_SET: &str = "name job id handler handlers runs trigger calendar queue filter every \
    delay time expression unit max_attempts key starts per slots attempt outcome results role";

pub struct Generator {
    pub random: Rng,
    pub api: DescriptorPool,
    /// Ids and cursors that the server has given out, by the name of the fields that take them.
    known: BTreeMap<&'static str, Vec<String>>,
    /// For the present message: how likely a field is to be set, and a value to be odd.
    fullness: f64,
    oddness: f64,
}

impl Generator {
    pub fn new(seed: u64) -> Self {
        let api = DescriptorPool::decode(belfry_proto::DESCRIPTORS).unwrap();
        let (random, known) = (Rng::with_seed(seed), BTreeMap::new());
        Self { random, api, known, fullness: 0.0, oddness: 0.0 }
    }

    /// Only the latest few are kept, since those are likeliest to be alive.
    pub fn learn(&mut self, field: &'static str, text: String) {
        let texts = self.known.entry(field).or_default();
        if !texts.contains(&text) {
            texts.push(text);
            texts.drain(..texts.len().saturating_sub(12));
        }
    }

    pub fn request(&mut self, kind: &MessageDescriptor) -> DynamicMessage {
        self.fullness = self.pick(&[0.0, 0.1, 0.25, 0.6]);
        self.oddness = self.pick(&[0.0, 0.0, 0.05, 0.3]);
        self.message(kind)
    }

    pub fn pick<T: Clone>(&mut self, choices: &[T]) -> T {
        self.random.choice(choices).unwrap().clone()
    }

    fn is_odd(&mut self) -> bool {
        self.random.f64() < self.oddness
    }

    fn message(&mut self, kind: &MessageDescriptor) -> DynamicMessage {
        let mut message = DynamicMessage::new(kind.clone());
        let mut chosen: Vec<_> = kind.fields().collect();
        let is_time = kind.package_name() == "google.protobuf";
        chosen.retain(|field| {
            let is_usual = is_time || MOSTLY_SET.split(' ').any(|name| name == field.name());
            self.random.f64() < if is_usual { 0.85 } else { self.fullness }
        });
        for oneof in kind.oneofs().filter(|oneof| !oneof.is_synthetic()) {
            chosen.push(self.pick(&oneof.fields().collect::<Vec<_>>()));
        }
        for field in chosen {
            let value = self.field(&field);
            message.set_field(&field, value);
        }
        message
    }

    fn field(&mut self, field: &FieldDescriptor) -> Value {
        let count = if self.is_odd() { self.pick(&[0, 33, 101]) } else { self.random.usize(1..3) };
        // A long list of odd values would be larger than any request may be.
        let oddness = self.oddness;
        let is_many = field.is_map() || field.is_list();
        self.oddness /= if is_many { count.max(1) as f64 } else { 1.0 };
        let value = if field.is_map() {
            let entry = |_| (MapKey::String(self.text("key")), Value::String(self.text("key")));
            Value::Map((0..count).map(entry).collect::<HashMap<_, _>>())
        } else if field.is_list() {
            Value::List((0..count).map(|_| self.value(field)).collect())
        } else {
            self.value(field)
        };
        self.oddness = oddness;
        value
    }

    fn value(&mut self, field: &FieldDescriptor) -> Value {
        let number = self.number(field);
        match field.kind() {
            Kind::Message(kind) => Value::Message(self.message(&kind)),
            Kind::String => Value::String(self.text(field.name())),
            Kind::Bytes => Value::Bytes(self.text(field.name()).into()),
            Kind::Bool => Value::Bool(self.random.bool()),
            Kind::Enum(_) if self.is_odd() => Value::EnumNumber(number as i32),
            Kind::Enum(kind) => Value::EnumNumber(self.random.i32(1..kind.values().len() as i32)),
            Kind::Double if self.is_odd() => Value::F64(self.pick(&[f64::NAN, f64::INFINITY])),
            Kind::Double => Value::F64(number as f64),
            Kind::Float => Value::F32(number as f32),
            Kind::Int32 | Kind::Sint32 | Kind::Sfixed32 => Value::I32(number as i32),
            Kind::Int64 | Kind::Sint64 | Kind::Sfixed64 => Value::I64(number),
            Kind::Uint32 | Kind::Fixed32 => Value::U32(number as u32),
            Kind::Uint64 | Kind::Fixed64 => Value::U64(number as u64),
        }
    }

    /// No time is in the near future, so that none comes during a test.
    fn number(&mut self, field: &FieldDescriptor) -> i64 {
        let now = SystemTime::UNIX_EPOCH.elapsed().unwrap().as_secs() as i64;
        match field.full_name() {
            _ if self.is_odd() => self.pick(&ODD_NUMBERS),
            "google.protobuf.Timestamp.seconds" => now + self.pick(&[-400, -200, -10, 86_400]),
            "google.protobuf.Duration.seconds" => self.pick(&[0, 1, 3600]),
            "google.protobuf.Duration.nanos" => self.pick(&[0, 0, 10_000_000]),
            _ => self.random.i64(1..5),
        }
    }

    fn text(&mut self, field: &str) -> String {
        if self.is_odd() {
            let known: Vec<_> = self.known.values().flatten().cloned().collect();
            return match self.random.u8(0..4) {
                0 => self.pick(&["x", "\u{1}", "1,", "é"]).repeat(self.pick(&ODD_LENGTHS)),
                1 if !known.is_empty() => self.pick(&known) + self.pick(&["", "0", ".1"]),
                _ => self.pick(&ODD_TEXTS).into(),
            };
        }
        if let Some(known) = self.known.get(field).cloned() {
            return self.pick(&known);
        }
        if field == "request_id" {
            return self.random.u8(..20).to_string();
        }
        let row = TEXTS.iter().find(|(fields, _)| fields.split(' ').any(|name| name == field));
        self.pick(row.unwrap_or(&TEXTS[0]).1).into()
    }
}
