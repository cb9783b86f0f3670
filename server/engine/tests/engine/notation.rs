//! API messages as the scripts write them: proto3 JSON in YAML's flow style, with short times and ids.

use std::sync::LazyLock;

use belfry_engine::Micros;
use jiff::Timestamp;
use prost::Message;
use prost_reflect::{DescriptorPool, DynamicMessage, MessageDescriptor};
use serde_json::Value;

/// 2027-01-04T00:00:00Z, a Monday. `T+90s` is that much later.
pub const T: Micros = 1_799_020_800_000_000;
pub const ID_PREFIX: &str = "00000000-";

static API: LazyLock<DescriptorPool> =
    LazyLock::new(|| DescriptorPool::decode(belfry_proto::DESCRIPTORS).unwrap());

fn descriptor<M>() -> MessageDescriptor {
    let name = std::any::type_name::<M>().rsplit("::").next().unwrap();
    API.get_message_by_name(&format!("belfry.v1.{name}")).unwrap()
}

pub fn read<M: Message + Default>(text: &str) -> M {
    let mut value = serde_saphyr::from_str(if text.is_empty() { "{}" } else { text }).unwrap();
    expand(&mut value);
    DynamicMessage::deserialize(descriptor::<M>(), value).unwrap().transcode_to().unwrap()
}

fn expand(value: &mut Value) {
    match value {
        Value::Array(items) => items.iter_mut().for_each(expand),
        Value::Object(fields) => fields.values_mut().for_each(expand),
        Value::String(text) if text.starts_with("T+") || text.starts_with("T-") => {
            *text = Timestamp::from_microsecond(T + signed_length(&text[1..])).unwrap().to_string();
        }
        Value::String(text) if text == "9KB" => *text = "x".repeat(9000),
        _ => {}
    }
}

pub fn length(text: &str) -> Micros {
    humantime::parse_duration(text).unwrap().as_micros() as Micros
}

pub fn signed_length(text: &str) -> Micros {
    length(&text[1..]) * if text.starts_with('-') { -1 } else { 1 }
}

pub fn time(time: Micros) -> String {
    format!("T{:+}s", (time - T) as f64 / 1e6)
}

/// The message's fields, less those named in `hidden` at any depth.
pub fn show<M: Message>(message: &M, hidden: &[&str]) -> String {
    let dynamic = DynamicMessage::decode(descriptor::<M>(), &*message.encode_to_vec()).unwrap();
    let shown = show_value(&serde_json::to_value(dynamic).unwrap(), hidden);
    shown[1..shown.len() - 1].to_owned()
}

fn show_value(value: &Value, hidden: &[&str]) -> String {
    match value {
        Value::Array(items) => {
            let items: Vec<_> = items.iter().map(|item| show_value(item, hidden)).collect();
            format!("[{}]", items.join(", "))
        }
        Value::Object(fields) => {
            let mut fields: Vec<_> = fields.iter().collect();
            fields.retain(|(name, _)| !hidden.contains(&name.as_str()));
            fields.sort_by_key(|(name, _)| *name);
            let field = |(name, value)| format!("{name}: {}", show_value(value, hidden));
            format!("{{{}}}", fields.into_iter().map(field).collect::<Vec<_>>().join(", "))
        }
        Value::String(text) => match text.parse::<Timestamp>() {
            Ok(instant) => time(instant.as_microsecond()),
            Err(_) => text.replace(ID_PREFIX, ""),
        },
        other => other.to_string(),
    }
}
