//! What kind of call each method is, and what its request will take once it is decoded.
//!
//! An empty entry in a list is two bytes on the wire and may be hundreds in memory, so the size of a
//! message says too little.

use std::{collections::HashMap, sync::LazyLock};

use belfry_proto::limits;
use prost::{
    Message,
    encoding::{self, DecodeContext, WireType},
};
use prost_types::{
    DescriptorProto, FileDescriptorSet,
    field_descriptor_proto::{Label, Type},
};
use tonic::Status;

use super::{lane::CALL_BYTES, line::TURNS_WEIGHT};

/// About what a field takes in a decoded message.
const FIELD_BYTES: usize = 32;

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Kind {
    /// Brings new work.
    Submit,
    /// Mostly waits.
    Watch,
    Work,
    /// Health and reflection, and any path that is not the API's.
    Probe,
    Other,
}

pub(super) struct Method {
    pub kind: Kind,
    pub has_many_requests: bool,
    pub most_request_bytes: usize,
    /// Bounds how many such calls have a turn at once.
    pub least_weight: usize,
    request: Shape,
}

static METHODS: LazyLock<HashMap<String, Method>> = LazyLock::new(methods);
static PROBE: Method = Method {
    kind: Kind::Probe,
    has_many_requests: true,
    most_request_bytes: CALL_BYTES,
    least_weight: 0,
    request: Shape(Vec::new()),
};

impl Method {
    pub fn at(path: &str) -> &'static Self {
        METHODS.get(path).unwrap_or(&PROBE)
    }

    /// What the lists in an encoded request will take, beyond their texts.
    pub fn list_bytes(&self, request: &[u8]) -> Result<usize, Status> {
        let (mut bytes, most) = (0, limits::MAX_DECODED_LIST_BYTES);
        match self.request.weigh(request, &mut bytes) {
            Some(()) => Ok(bytes),
            None if bytes > most => Err(Status::invalid_argument(format!(
                "the request's lists have so many entries that they would take over {most} bytes; \
                 send it in parts"
            ))),
            None => Err(Status::invalid_argument("the request is not a valid protobuf message")),
        }
    }
}

fn methods() -> HashMap<String, Method> {
    let api = FileDescriptorSet::decode(belfry_proto::DESCRIPTORS);
    let api = api.expect("the built-in descriptors are valid");
    let mut types = Types::new();
    for file in &api.file {
        collect(&format!(".{}", file.package()), &file.message_type, &mut types);
    }
    let mut methods = HashMap::new();
    for (file, service) in api.file.iter().flat_map(|f| f.service.iter().map(move |s| (f, s))) {
        for method in &service.method {
            let (kind, most_at_once) = match method.name() {
                "Enqueue" | "RunJob" | "RetryRun" => (Kind::Submit, 4096),
                "ScheduleJob" => (Kind::Submit, 1024),
                "Backfill" => (Kind::Submit, 8),
                "WaitRun" | "StreamEvents" | "StreamRunLog" => (Kind::Watch, 1),
                "Work" => (Kind::Work, 1),
                _ => (Kind::Other, 128),
            };
            let path = format!("/{}.{}/{}", file.package(), service.name(), method.name());
            let method = Method {
                kind,
                has_many_requests: method.client_streaming(),
                most_request_bytes: limits::MAX_REQUEST_BYTES,
                least_weight: TURNS_WEIGHT / most_at_once,
                request: Shape::of(types[method.input_type()], &types),
            };
            methods.insert(path, method);
        }
    }
    methods
}

/// Message types by their full names.
type Types<'a> = HashMap<String, &'a DescriptorProto>;

fn collect<'a>(scope: &str, messages: &'a [DescriptorProto], types: &mut Types<'a>) {
    for message in messages {
        let name = format!("{scope}.{}", message.name());
        collect(&name, &message.nested_type, types);
        types.insert(name, message);
    }
}

/// A message's fields, by their numbers. It is empty if there is no list anywhere in the message.
#[derive(Clone, Default)]
struct Shape(Vec<Field>);

#[derive(Clone, Default)]
struct Field {
    /// 0 unless the field is a list or a map.
    entry_bytes: usize,
    /// Its entries may be packed, at a byte or more each.
    is_number: bool,
    inside: Shape,
}

impl Shape {
    fn of(message: &DescriptorProto, types: &Types) -> Self {
        let mut fields = Vec::new();
        for field in &message.field {
            let inner = types.get(field.type_name());
            let inside = inner.map(|inner| Self::of(inner, types)).unwrap_or_default();
            let entry_bytes = match field.label() {
                Label::Repeated => FIELD_BYTES * inner.map_or(1, |inner| inner.field.len().max(1)),
                _ if inside.0.is_empty() => continue,
                _ => 0,
            };
            let is_number = !matches!(field.r#type(), Type::Message | Type::String | Type::Bytes);
            let number = field.number() as usize;
            fields.resize(fields.len().max(number + 1), Field::default());
            fields[number] = Field { entry_bytes, is_number, inside };
        }
        Self(fields)
    }

    /// Adds to `bytes`. It gives up on a malformed message, and once they pass the limit.
    fn weigh(&self, mut message: &[u8], bytes: &mut usize) -> Option<()> {
        while !message.is_empty() && !self.0.is_empty() {
            let (number, wire_type) = encoding::decode_key(&mut message).ok()?;
            let field = self.0.get(number as usize);
            let mut entries = 1;
            if let Some(field) = field.filter(|_| wire_type == WireType::LengthDelimited) {
                let length = prost::decode_length_delimiter(&mut message).ok()?;
                field.inside.weigh(message.split_off(..length)?, bytes)?;
                entries = if field.is_number { length } else { 1 };
            } else {
                encoding::skip_field(wire_type, number, &mut message, DecodeContext::default())
                    .ok()?;
            }
            *bytes += entries * field.map_or(0, |field| field.entry_bytes);
            if *bytes > limits::MAX_DECODED_LIST_BYTES {
                return None;
            }
        }
        Some(())
    }
}

#[cfg(test)]
mod tests {
    use belfry_proto::v1 as api;

    use super::*;

    fn weigh(method: &str, request: impl Message) -> Result<usize, Status> {
        Method::at(&format!("/belfry.v1.{method}")).list_bytes(&request.encode_to_vec())
    }

    #[test]
    fn lists_weigh_at_least_what_they_take_at_any_depth() {
        let runs = vec![api::NewRun::default(); 100];
        let request = api::EnqueueRequest { runs, ..Default::default() };
        assert!(weigh("Scheduler/Enqueue", request).unwrap() >= 100 * size_of::<api::NewRun>());

        let trigger = api::Trigger { calendars: vec![String::new(); 7], ..Default::default() };
        let job = Some(api::Job { triggers: vec![trigger; 100], ..Default::default() });
        let request = api::ScheduleJobRequest { job, ..Default::default() };
        let taken = 100 * (size_of::<api::Trigger>() + 7 * size_of::<String>());
        assert!(weigh("Scheduler/ScheduleJob", request).unwrap() >= taken);

        let request = api::StreamEventsRequest { types: vec![1; 100], ..Default::default() };
        assert!(weigh("Scheduler/StreamEvents", request).unwrap() >= 100 * size_of::<i32>());
    }

    #[test]
    fn the_longest_lists_that_other_limits_allow_are_within_this_one() {
        let labels = (0..limits::MAX_LABELS).map(|key| (key.to_string(), String::new()));
        let run = api::NewRun { worker_labels: labels.collect(), ..Default::default() };
        let runs = vec![run; limits::MAX_BATCH_ITEMS];
        weigh("Scheduler/Enqueue", api::EnqueueRequest { runs, ..Default::default() }).unwrap();

        let names = |count| vec![String::new(); count];
        let hello = api::Hello {
            handlers: names(limits::MAX_HANDLERS),
            queues: names(limits::MAX_QUEUES),
            holding: names(2 * limits::MAX_SLOTS as usize),
            replaces: names(limits::MAX_WORKERS),
            ..Default::default()
        };
        let request = api::WorkRequest {
            hello: Some(hello),
            results: vec![Default::default(); limits::MAX_BATCH_ITEMS],
            updates: vec![Default::default(); limits::MAX_BATCH_ITEMS],
            ..Default::default()
        };
        weigh("Workers/Work", request).unwrap();
    }
}
