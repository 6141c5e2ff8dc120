//! Downloads the files that GitHub serves from signed addresses: artifacts, and the logs of jobs.

use std::fs::File;
use std::io::Write;
use std::path::Path;
use std::time::Duration;

use anyhow::{Context, Result};
use reqwest::header::{LOCATION, USER_AGENT};
use reqwest::{Response, Url};

use super::api::GitHubApi;
use super::context::JobContext;
use super::retry::ApiError;

const TIMEOUT: Duration = Duration::from_secs(900);
const REDIRECT_TIMEOUT: Duration = Duration::from_secs(120);

/// Downloads what a path of the REST API leads to. That needs `actions: read`.
pub fn through_api(api: &GitHubApi, context: &JobContext, path: &str, to: &Path) -> Result<()> {
    // The redirect is followed by hand, because the signed address must not be sent the token.
    let client =
        reqwest::Client::builder().timeout(REDIRECT_TIMEOUT).redirect(reqwest::redirect::Policy::none()).build()?;
    let address = format!("{}/repos/{}/{path}", context.api_url, context.repository);
    let token = context.token.as_ref().context("there is no token")?;
    let reply =
        api.retry.repeat(|| api.send_raw(client.get(&address).header(USER_AGENT, "paraph").bearer_auth(token)))?;
    let Some(location) = reply.headers().get(LOCATION) else { return save(api, reply, to) };
    let url: Url = location.to_str().ok().and_then(|url| url.parse().ok()).context("GitHub gave no address for it")?;
    Ok(api.retry.repeat(|| from_signed_address(api, &url, to))?)
}

/// Tries once to download a file.
pub fn from_signed_address(api: &GitHubApi, url: &Url, to: &Path) -> Result<(), ApiError> {
    let reply = api.send_raw(api.http.get(url.clone()).timeout(TIMEOUT))?;
    save(api, reply, to).map_err(|error| ApiError::no_reply(error.as_ref()))
}

fn save(api: &GitHubApi, mut reply: Response, to: &Path) -> Result<()> {
    let mut file = File::create(to)?;
    while let Some(chunk) = api.runtime.block_on(reply.chunk())? {
        file.write_all(&chunk)?;
    }
    Ok(())
}
