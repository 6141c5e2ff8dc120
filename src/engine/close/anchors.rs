//! Tells outside services of a sealed run. The receipt is already on disk, so whatever goes wrong is only a warning.

use std::time::Duration;

use anyhow::{Context, Result, anyhow, bail, ensure};
use reqwest::header::{CONTENT_TYPE, HeaderMap, HeaderName, HeaderValue};
use reqwest::{Client, RequestBuilder};

use crate::engine::Sealed;
use crate::event::{Entry, RunState};
use crate::evidence::Attestation;
use crate::evidence::timestamp::{self, Token};
use crate::process::{Halt, variable};
use crate::report::otlp::{Encoding, Trace};

const PATIENCE: Duration = Duration::from_secs(10);
/// An interrupted run has five seconds to end, and its children may have used most of them.
const PATIENCE_AFTER_A_SIGNAL: Duration = Duration::from_secs(1);

/// A run's spans, and the URL that the standard `OTEL_*` variables give for them.
pub struct Traces {
    url: String,
    trace: Trace,
}

impl Traces {
    pub fn if_wanted(state: &RunState, entries: &[Entry]) -> Option<Self> {
        let is = |name: &str, value: &str| variable(name).is_some_and(|set| set.trim().eq_ignore_ascii_case(value));
        let base = || variable("OTEL_EXPORTER_OTLP_ENDPOINT");
        let url = variable("OTEL_EXPORTER_OTLP_TRACES_ENDPOINT")
            .or_else(|| Some(format!("{}/v1/traces", base()?.trim().trim_end_matches('/'))))
            .filter(|_| !is("OTEL_SDK_DISABLED", "true") && !is("OTEL_TRACES_EXPORTER", "none"))?;
        let mut resource = pairs(variable("OTEL_RESOURCE_ATTRIBUTES"));
        resource.extend(variable("OTEL_SERVICE_NAME").map(|name| ("service.name".to_owned(), name)));
        Some(Self { url, trace: Trace::of(state, entries, resource) })
    }

    async fn send(self) -> Result<()> {
        let (encoding, content_type) = match setting("PROTOCOL").as_deref().map(str::trim) {
            None | Some("http/json") => (Encoding::Json, "application/json"),
            Some("http/protobuf") => (Encoding::Protobuf, "application/x-protobuf"),
            Some(other) => bail!("the protocol `{other}` is not supported; use http/json or http/protobuf"),
        };
        let header = |(name, value): (String, String)| name.parse().ok().zip(value.parse().ok());
        let headers: Option<Vec<(HeaderName, HeaderValue)>> =
            pairs(setting("HEADERS")).into_iter().map(header).collect();
        let headers = HeaderMap::from_iter(headers.context("OTEL_EXPORTER_OTLP_HEADERS holds an invalid header")?);
        let millis = setting("TIMEOUT").and_then(|millis| millis.trim().parse().ok()).filter(|millis| *millis > 0);
        let client = client(millis.map_or(PATIENCE, Duration::from_millis))?;
        for batch in self.trace.batches(encoding) {
            post(client.post(&self.url).headers(headers.clone()).header(CONTENT_TYPE, content_type).body(batch))
                .await?;
        }
        Ok(())
    }
}

fn setting(name: &str) -> Option<String> {
    variable(&format!("OTEL_EXPORTER_OTLP_TRACES_{name}")).or_else(|| variable(&format!("OTEL_EXPORTER_OTLP_{name}")))
}

/// Reads `a=1,b=2`, with percent-encoded values.
fn pairs(list: Option<String>) -> Vec<(String, String)> {
    let decode = |text: &str| percent_encoding::percent_decode_str(text.trim()).decode_utf8_lossy().into_owned();
    let pairs = list.iter().flat_map(|list| list.split(',')).filter_map(|pair| pair.split_once('='));
    pairs.map(|(name, value)| (decode(name), decode(value))).collect()
}

/// Has the receipt timestamped by `authority`, and sends the traces. With neither, it starts nothing.
pub fn anchor(sealed: &mut Sealed, authority: Option<&str>, traces: Option<Traces>) {
    if authority.is_none() && traces.is_none() {
        return;
    }
    let both = async {
        let (stamped, sent) = tokio::join!(
            unless_interrupted(authority.map(|url| stamp(sealed, url))),
            unless_interrupted(traces.map(Traces::send)),
        );
        vec![stamped.context("the receipt has no timestamp"), sent.context("the traces were not sent")]
    };
    let on_runtime = || match tokio::runtime::Builder::new_current_thread().enable_all().build() {
        Ok(runtime) => {
            let outcomes = runtime.block_on(both);
            // A name lookup cannot be cancelled, only left behind.
            runtime.shutdown_background();
            outcomes
        }
        Err(error) => vec![Err(anyhow!("no outside service was told of this run: {error}"))],
    };
    // On a thread of its own, since the caller may be inside a runtime already.
    let outcomes = std::thread::scope(|threads| threads.spawn(on_runtime).join()).unwrap_or_default();
    sealed.warnings.extend(outcomes.into_iter().filter_map(Result::err).map(|error| format!("{error:#}")));
}

async fn unless_interrupted(work: Option<impl Future<Output = Result<()>>>) -> Result<()> {
    let Some(work) = work else { return Ok(()) };
    let interrupted = async {
        while Halt::signal().is_none() {
            tokio::time::sleep(Duration::from_millis(50)).await;
        }
        tokio::time::sleep(PATIENCE_AFTER_A_SIGNAL).await;
    };
    tokio::select! {
        outcome = work => outcome,
        () = interrupted => bail!("the run was interrupted, and no answer came at once"),
    }
}

async fn stamp(sealed: &Sealed, url: &str) -> Result<()> {
    let request = client(PATIENCE)?.post(url.trim()).header(CONTENT_TYPE, "application/timestamp-query");
    let response = post(request.body(timestamp::request(&sealed.receipt)?)).await?;
    // An answer that `verify` would refuse must not get into the evidence.
    Token::open(&response, &sealed.receipt).map_err(|why| anyhow!("the authority's answer is of no use: {why}"))?;
    Attestation::Timestamp.attach(&sealed.evidence, &response)?;
    Ok(())
}

/// It follows no redirect, which would take the headers somewhere else.
fn client(timeout: Duration) -> Result<Client> {
    Ok(Client::builder().timeout(timeout).redirect(reqwest::redirect::Policy::none()).build()?)
}

/// Errors leave the URL out, since it may hold a password.
async fn post(request: RequestBuilder) -> Result<Vec<u8>> {
    let mut response = request.send().await.map_err(reqwest::Error::without_url)?;
    ensure!(response.status().is_success(), "the server answered {}", response.status());
    let mut body = Vec::new();
    while let Some(chunk) = response.chunk().await.map_err(reqwest::Error::without_url)? {
        body.extend_from_slice(&chunk);
        ensure!(body.len() as u64 <= timestamp::MAX_BYTES, "the answer is larger than 1 MiB");
    }
    Ok(body)
}
