//! Carries W3C trace context between `tracing` spans, request headers and firings.

use opentelemetry::propagation::{Extractor, Injector, TextMapPropagator};
use opentelemetry_sdk::propagation::TraceContextPropagator;
use tonic::metadata::MetadataMap;
use tracing::Span;
use tracing_opentelemetry::OpenTelemetrySpanExt;

const TRACEPARENT: &str = "traceparent";
const TRACESTATE: &str = "tracestate";

/// A place in a trace. Both fields are empty when there is none.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct TraceContext {
    /// The W3C `traceparent` value.
    pub traceparent: String,
    /// The W3C `tracestate` value.
    pub tracestate: String,
}

impl TraceContext {
    /// The context of `span`; empty unless an OpenTelemetry layer is installed.
    pub fn of(span: &Span) -> Self {
        Self::encode(&span.context())
    }

    /// The context in a request's headers; empty if it is missing or malformed.
    pub fn from_headers(headers: &MetadataMap) -> Self {
        let header = |name| headers.get(name).and_then(|value| value.to_str().ok());
        let Some(traceparent) = header(TRACEPARENT) else { return Self::default() };
        let tracestate = header(TRACESTATE).unwrap_or_default();
        let unchecked = Self { traceparent: traceparent.into(), tracestate: tracestate.into() };
        Self::encode(&unchecked.decode())
    }

    /// Whether there is no context.
    pub fn is_empty(&self) -> bool {
        self.traceparent.is_empty()
    }

    /// Puts this context in a request's headers.
    pub fn write_headers(&self, headers: &mut MetadataMap) {
        for (name, value) in [(TRACEPARENT, &self.traceparent), (TRACESTATE, &self.tracestate)] {
            if !value.is_empty()
                && let Ok(value) = value.parse()
            {
                headers.insert(name, value);
            }
        }
    }

    /// Makes `span`, which must not have been entered yet, a child of this context. Returns the
    /// context to pass on: the span's own or, if spans are not being recorded, this one.
    pub fn adopt(self, span: &Span) -> Self {
        if span.is_disabled() {
            return self;
        }
        if !self.is_empty() && span.set_parent(self.decode()).is_err() {
            return self;
        }
        Self::of(span)
    }

    fn encode(context: &opentelemetry::Context) -> Self {
        let mut encoded = Self::default();
        TraceContextPropagator::new().inject_context(context, &mut encoded);
        encoded
    }

    fn decode(&self) -> opentelemetry::Context {
        TraceContextPropagator::new().extract_with_context(&opentelemetry::Context::new(), self)
    }
}

impl Injector for TraceContext {
    fn set(&mut self, key: &str, value: String) {
        match key {
            TRACEPARENT => self.traceparent = value,
            TRACESTATE => self.tracestate = value,
            _ => {}
        }
    }
}

impl Extractor for TraceContext {
    fn get(&self, key: &str) -> Option<&str> {
        match key {
            TRACEPARENT => Some(&self.traceparent),
            TRACESTATE => Some(&self.tracestate),
            _ => None,
        }
    }

    fn keys(&self) -> Vec<&str> {
        vec![TRACEPARENT, TRACESTATE]
    }
}
