//! Exports a run's spans over OTLP, as the standard `OTEL_*` variables direct.

use std::time::Duration;

use anyhow::{Result, bail};
use reqwest::header::{CONTENT_TYPE, HeaderMap, HeaderName, HeaderValue};

use super::http::{self, DEFAULT_TIMEOUT};
use crate::event::{Entry, RunState};
use crate::process::variable;
use crate::report::otlp::{Encoding, Trace};

/// A run's spans, and the URL that they are to be sent to.
pub struct TraceExport {
    url: String,
    trace: Trace,
}

impl TraceExport {
    /// Returns `None` if the variables name no endpoint, or turn traces off.
    pub fn if_wanted(state: &RunState, entries: &[Entry]) -> Option<Self> {
        if is_set_to("OTEL_SDK_DISABLED", "true") || is_set_to("OTEL_TRACES_EXPORTER", "none") {
            return None;
        }
        let url = match variable("OTEL_EXPORTER_OTLP_TRACES_ENDPOINT") {
            Some(url) => url,
            None => format!("{}/v1/traces", variable("OTEL_EXPORTER_OTLP_ENDPOINT")?.trim().trim_end_matches('/')),
        };
        let mut resource = parse_pairs(&variable("OTEL_RESOURCE_ATTRIBUTES").unwrap_or_default());
        if let Some(name) = variable("OTEL_SERVICE_NAME") {
            resource.push(("service.name".to_owned(), name));
        }
        Some(Self { url, trace: Trace::of(state, entries, resource) })
    }

    pub async fn send(self) -> Result<()> {
        let (encoding, content_type) = match exporter_setting("PROTOCOL").as_deref().map(str::trim) {
            None | Some("http/json") => (Encoding::Json, "application/json"),
            Some("http/protobuf") => (Encoding::Protobuf, "application/x-protobuf"),
            Some(other) => bail!("the protocol `{other}` is not supported; use http/json or http/protobuf"),
        };
        let headers = headers()?;
        let client = http::client(timeout())?;
        for batch in self.trace.batches(encoding) {
            let request = client.post(&self.url).headers(headers.clone()).header(CONTENT_TYPE, content_type);
            http::send(request.body(batch)).await?;
        }
        Ok(())
    }
}

fn headers() -> Result<HeaderMap> {
    let mut headers = HeaderMap::new();
    for (name, value) in parse_pairs(&exporter_setting("HEADERS").unwrap_or_default()) {
        let (Ok(name), Ok(value)) = (name.parse::<HeaderName>(), value.parse::<HeaderValue>()) else {
            bail!("OTEL_EXPORTER_OTLP_HEADERS holds an invalid header");
        };
        headers.append(name, value);
    }
    Ok(headers)
}

fn timeout() -> Duration {
    match exporter_setting("TIMEOUT").and_then(|millis| millis.trim().parse().ok()) {
        None | Some(0) => DEFAULT_TIMEOUT,
        Some(millis) => Duration::from_millis(millis),
    }
}

fn is_set_to(name: &str, value: &str) -> bool {
    variable(name).is_some_and(|set| set.trim().eq_ignore_ascii_case(value))
}

/// Reads a setting of the exporter. The variable for traces takes precedence over the general one.
fn exporter_setting(name: &str) -> Option<String> {
    variable(&format!("OTEL_EXPORTER_OTLP_TRACES_{name}")).or_else(|| variable(&format!("OTEL_EXPORTER_OTLP_{name}")))
}

/// Reads a list such as `a=1,b=2`, whose names and values are percent-encoded.
fn parse_pairs(list: &str) -> Vec<(String, String)> {
    let decode = |text: &str| percent_encoding::percent_decode_str(text.trim()).decode_utf8_lossy().into_owned();
    let pairs = list.split(',').filter_map(|pair| pair.split_once('='));
    pairs.map(|(name, value)| (decode(name), decode(value))).collect()
}
