//! The HTTP requests to a timestamp authority and to a collector of traces.

use std::time::Duration;

use anyhow::{Result, ensure};
use paraph_verify::layout::MAX_ATTESTATION_BYTES;
use reqwest::{Client, RequestBuilder};

pub const DEFAULT_TIMEOUT: Duration = Duration::from_secs(10);

/// Makes a client that follows no redirect, since that would take the headers somewhere else.
pub fn client(timeout: Duration) -> Result<Client> {
    Ok(Client::builder().timeout(timeout).redirect(reqwest::redirect::Policy::none()).build()?)
}

/// Sends a request and returns the body of its answer. Errors leave the URL out, since it may hold a password.
pub async fn send(request: RequestBuilder) -> Result<Vec<u8>> {
    let mut response = request.send().await.map_err(reqwest::Error::without_url)?;
    ensure!(response.status().is_success(), "the server answered {}", response.status());
    let mut body = Vec::new();
    while let Some(chunk) = response.chunk().await.map_err(reqwest::Error::without_url)? {
        body.extend_from_slice(&chunk);
        ensure!(body.len() as u64 <= MAX_ATTESTATION_BYTES, "the answer is larger than 1 MiB");
    }
    Ok(body)
}
