//! Logs to standard error, and traces to an OTLP collector if the `OTEL_*` variables ask for it.

use std::{env, io};

use anyhow::{Context, bail, ensure};
use belfry_runner::Screen;
use opentelemetry::trace::TracerProvider;
use opentelemetry_otlp::{Protocol, SpanExporter, WithExportConfig};
use opentelemetry_sdk::{Resource, trace::SdkTracerProvider};
use tracing::{Level, Subscriber};
use tracing_subscriber::{
    EnvFilter, Layer,
    filter::{FilterExt, Targets, filter_fn},
    layer::SubscriberExt,
    registry::LookupSpan,
    util::SubscriberInitExt,
};

const DEFAULT_LOG_FILTER: &str = "warn";
const SAMPLERS: [&str; 6] = [
    "always_on",
    "always_off",
    "traceidratio",
    "parentbased_always_on",
    "parentbased_always_off",
    "parentbased_traceidratio",
];

pub struct Telemetry {
    log: Screen,
    traces: Option<SdkTracerProvider>,
}

/// Call this within the runtime, which the gRPC exporter needs.
pub fn start() -> anyhow::Result<Telemetry> {
    let variable = |name: &str| env::var(name).ok().filter(|value| !value.trim().is_empty());
    let filter = variable("RUST_LOG").unwrap_or_else(|| DEFAULT_LOG_FILTER.into());
    let filter = EnvFilter::try_new(&filter).map_err(|why| anyhow::anyhow!("RUST_LOG: {why}"))?;
    let log = Screen::new(io::stderr());
    let subscriber = tracing_subscriber::registry().with(log_layer(filter, log.clone()));

    let Some(protocol) = export_protocol(&variable)? else {
        subscriber.try_init()?;
        return Ok(Telemetry { log, traces: None });
    };
    let exporter = match protocol {
        Protocol::Grpc => SpanExporter::builder().with_tonic().with_protocol(protocol).build(),
        _ => SpanExporter::builder().with_http().with_protocol(protocol).build(),
    };
    let exporter = exporter.context("cannot export traces as the OTEL_* variables ask")?;
    let mut resource = Resource::builder();
    let attributes = variable("OTEL_RESOURCE_ATTRIBUTES").unwrap_or_default();
    let names_service = |pair: &str| pair.split('=').next().map(str::trim) == Some("service.name");
    if variable("OTEL_SERVICE_NAME").is_none() && !attributes.split(',').any(names_service) {
        resource = resource.with_service_name("belfry");
    }
    let traces = SdkTracerProvider::builder().with_resource(resource.build());
    let traces = traces.with_batch_exporter(exporter).build();
    // Only Belfry's own spans: the exporter's would feed back into it.
    let ours = Targets::new().with_target("belfry", Level::INFO);
    let layer = tracing_opentelemetry::layer().with_tracer(traces.tracer("belfry"));
    subscriber.with(layer.with_filter(ours)).try_init()?;
    Ok(Telemetry { log, traces: Some(traces) })
}

impl Telemetry {
    /// Blocks for a few seconds at most.
    pub fn flush(self) {
        if let Some(Err(error)) = self.traces.map(|traces| traces.shutdown()) {
            tracing::warn!("the last spans were not exported: {error}");
        }
        self.log.flush();
    }
}

/// The log takes events and no spans, so with export off every span is disabled where it is made.
fn log_layer<S>(filter: EnvFilter, log: Screen) -> impl Layer<S>
where
    S: Subscriber + for<'a> LookupSpan<'a>,
{
    let layer = tracing_subscriber::fmt::layer().with_ansi(false);
    let layer = layer.with_writer(move || LogWriter(log.clone()));
    // With no hint of its own it would hide the filter's, by which callers skip the finer levels at once.
    let events = filter_fn(|callsite| !callsite.is_span()).with_max_level_hint(Level::TRACE);
    layer.with_filter(events.and(filter))
}

/// Each write is one whole event.
struct LogWriter(Screen);

impl io::Write for LogWriter {
    fn write(&mut self, event: &[u8]) -> io::Result<usize> {
        self.0.line_now(String::from_utf8_lossy(event).trim_end().into());
        Ok(event.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

/// How to export, if at all. The SDK would ignore some of these variables and quietly replace bad
/// values of the others.
fn export_protocol(variable: &dyn Fn(&str) -> Option<String>) -> anyhow::Result<Option<Protocol>> {
    let choice = |name: &str, supported: &[&str]| match variable(name) {
        Some(value) if !supported.contains(&value.to_lowercase().as_str()) => {
            bail!("{name}: expected one of {}, got {value:?}", supported.join(", "))
        }
        value => Ok(value.map(|value| value.to_lowercase())),
    };
    let otlp = |setting: &str| {
        let for_traces = format!("OTEL_EXPORTER_OTLP_TRACES_{setting}");
        if variable(&for_traces).is_some() {
            for_traces
        } else {
            format!("OTEL_EXPORTER_OTLP_{setting}")
        }
    };

    if choice("OTEL_SDK_DISABLED", &["true", "false"])?.as_deref() == Some("true") {
        return Ok(None);
    }
    let endpoint = variable(&otlp("ENDPOINT"));
    match (choice("OTEL_TRACES_EXPORTER", &["otlp", "none"])?.as_deref(), &endpoint) {
        (Some("none"), _) | (None, None) => return Ok(None),
        _ => {}
    }
    if let Some(endpoint) = endpoint.filter(|endpoint| !endpoint.starts_with("http://")) {
        let scheme = endpoint.split_once("://").map_or("none", |(scheme, _)| scheme);
        bail!("{}: expected an http:// URL, and its scheme is {scheme}", otlp("ENDPOINT"));
    }
    choice(&otlp("COMPRESSION"), &["none"])?;
    if let Some(list) = variable("OTEL_PROPAGATORS") {
        let has_w3c = list.split(',').any(|name| name.trim() == "tracecontext");
        ensure!(has_w3c, "OTEL_PROPAGATORS: expected a list with tracecontext, got {list:?}");
    }
    if let Some(sampler) = variable("OTEL_TRACES_SAMPLER") {
        let known = SAMPLERS.contains(&sampler.as_str());
        ensure!(
            known,
            "OTEL_TRACES_SAMPLER: expected one of {}, got {sampler:?}",
            SAMPLERS.join(", ")
        );
        if let Some(ratio) =
            variable("OTEL_TRACES_SAMPLER_ARG").filter(|_| sampler.ends_with("ratio"))
        {
            let valid = ratio.parse().is_ok_and(|ratio: f64| (0.0..=1.0).contains(&ratio));
            ensure!(valid, "OTEL_TRACES_SAMPLER_ARG: expected a number from 0 to 1, got {ratio:?}");
        }
    }
    Ok(Some(match choice(&otlp("PROTOCOL"), &["http/protobuf", "grpc"])?.as_deref() {
        Some("grpc") => Protocol::Grpc,
        _ => Protocol::HttpBinary,
    }))
}

#[cfg(test)]
mod tests {
    use super::*;

    /// `settings` are `NAME=value` words, without the names' `OTEL_`.
    fn protocol(settings: &str) -> anyhow::Result<Option<Protocol>> {
        export_protocol(&|name| {
            let mut pairs = settings.split(' ').filter_map(|pair| pair.split_once('='));
            pairs.find(|(key, _)| name == format!("OTEL_{key}")).map(|(_, value)| value.into())
        })
    }

    #[test]
    fn traces_are_exported_only_when_asked_for() {
        for (settings, expected) in [
            ("", None),
            ("SERVICE_NAME=x EXPORTER_OTLP_PROTOCOL=grpc", None),
            ("EXPORTER_OTLP_ENDPOINT=http://c SDK_DISABLED=TRUE", None),
            ("EXPORTER_OTLP_ENDPOINT=http://c TRACES_EXPORTER=none", None),
            ("EXPORTER_OTLP_TRACES_ENDPOINT=http://c", Some(Protocol::HttpBinary)),
            ("TRACES_EXPORTER=otlp EXPORTER_OTLP_PROTOCOL=grpc", Some(Protocol::Grpc)),
            (
                "TRACES_EXPORTER=otlp EXPORTER_OTLP_PROTOCOL=x EXPORTER_OTLP_TRACES_PROTOCOL=grpc",
                Some(Protocol::Grpc),
            ),
        ] {
            assert_eq!(protocol(settings).unwrap(), expected, "{settings}");
        }
    }

    #[test]
    fn an_unsupported_value_is_refused_by_name() {
        for setting in [
            "TRACES_EXPORTER=zipkin",
            "SDK_DISABLED=1",
            "EXPORTER_OTLP_PROTOCOL=http/json",
            "EXPORTER_OTLP_ENDPOINT=https://c",
            "EXPORTER_OTLP_COMPRESSION=gzip",
            "PROPAGATORS=b3",
            "TRACES_SAMPLER=xray",
            "TRACES_SAMPLER_ARG=2 TRACES_SAMPLER=traceidratio",
        ] {
            let error = protocol(&format!("{setting} TRACES_EXPORTER=otlp")).unwrap_err();
            let name = setting.split('=').next().unwrap();
            assert!(error.to_string().starts_with(&format!("OTEL_{name}:")), "{error}");
        }
    }

    #[test]
    fn logging_alone_enables_no_span() {
        let layer = log_layer(EnvFilter::new("trace"), Screen::new(io::sink()));
        let _guard = tracing_subscriber::registry().with(layer).set_default();
        assert!(tracing::info_span!("call").is_disabled());
        assert!(tracing::event_enabled!(Level::INFO));
    }
}
