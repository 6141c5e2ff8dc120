//! Tells outside services of a sealed run. The receipt is already on disk, so whatever goes wrong is only a warning.

use std::time::Duration;

use anyhow::{Context, Result, bail};
use paraph_verify::{layout, timestamp};
use reqwest::header::CONTENT_TYPE;

use super::Sealed;
use super::http::{DEFAULT_TIMEOUT, client, send};
use super::traces::TraceExport;
use crate::evidence;
use crate::process::Halt;

/// An interrupted run has five seconds to end, and its children may have used most of them.
const TIMEOUT_AFTER_A_SIGNAL: Duration = Duration::from_secs(1);
const SIGNAL_POLL_INTERVAL: Duration = Duration::from_millis(50);

/// Has the receipt timestamped by `authority`, sends the traces, and returns a warning for each that failed.
///
/// With neither of the two, it starts no thread and no runtime.
pub fn anchor(sealed: &Sealed, authority: Option<&str>, traces: Option<TraceExport>) -> Vec<String> {
    if authority.is_none() && traces.is_none() {
        return Vec::new();
    }
    let on_own_runtime = || {
        let runtime = match tokio::runtime::Builder::new_current_thread().enable_all().build() {
            Ok(runtime) => runtime,
            Err(error) => return vec![format!("no outside service was told of this run: {error}")],
        };
        let warnings = runtime.block_on(tell_services(sealed, authority, traces));
        // A name lookup cannot be cancelled, only left behind.
        runtime.shutdown_background();
        warnings
    };
    // The runtime gets a thread of its own, since the caller may be inside a runtime already.
    std::thread::scope(|threads| threads.spawn(on_own_runtime).join()).unwrap_or_default()
}

async fn tell_services(sealed: &Sealed, authority: Option<&str>, traces: Option<TraceExport>) -> Vec<String> {
    let (stamped, sent) = tokio::join!(
        unless_interrupted(authority.map(|url| add_timestamp(sealed, url))),
        unless_interrupted(traces.map(TraceExport::send)),
    );
    let mut warnings = Vec::new();
    if let Err(error) = stamped {
        warnings.push(format!("the receipt has no timestamp: {error:#}"));
    }
    if let Err(error) = sent {
        warnings.push(format!("the traces were not sent: {error:#}"));
    }
    warnings
}

/// Awaits the work, if there is any, but gives it up soon after the run gets a signal.
async fn unless_interrupted(work: Option<impl Future<Output = Result<()>>>) -> Result<()> {
    let Some(work) = work else { return Ok(()) };
    let interrupted = async {
        while Halt::signal().is_none() {
            tokio::time::sleep(SIGNAL_POLL_INTERVAL).await;
        }
        tokio::time::sleep(TIMEOUT_AFTER_A_SIGNAL).await;
    };
    tokio::select! {
        outcome = work => outcome,
        () = interrupted => bail!("the run was interrupted, and no answer came at once"),
    }
}

async fn add_timestamp(sealed: &Sealed, url: &str) -> Result<()> {
    let request = client(DEFAULT_TIMEOUT)?.post(url.trim()).header(CONTENT_TYPE, "application/timestamp-query");
    let response = send(request.body(timestamp::request(&sealed.receipt))).await?;
    // An answer that `verify` would refuse must not get into the evidence.
    timestamp::check_response(&response, &sealed.receipt).context("the authority's answer is of no use")?;
    evidence::add_attestation(&sealed.evidence, &layout::timestamp(&response), &response)?;
    Ok(())
}
