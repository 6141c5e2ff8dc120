//! Calls GitHub's API for one repository. Replies stay JSON, since only a field or two of each matters.

use std::time::Duration;

use anyhow::{Context, Result};
use http::header::{ACCEPT, LINK, USER_AGENT};
use http::{Method, StatusCode};
use octocrab::Octocrab;
use reqwest::{RequestBuilder, Response};
use serde_json::{Value, json};
use tokio::runtime::Runtime;

use super::context::JobContext;
use super::retry::{ApiError, Retry};

/// GitHub itself gives up on a request after ten seconds.
const TIMEOUT: Duration = Duration::from_secs(15);
pub const MOST_PAGES: u32 = 100;

pub struct GitHubApi {
    octocrab: Octocrab,
    repository: String,
    pub retry: Retry,
    /// The artifact service uses this client too, and the runtime below.
    pub http: reqwest::Client,
    pub runtime: Runtime,
}

/// A successful reply, which may be one page of a list.
struct ApiReply {
    body: Value,
    has_next_page: bool,
}

impl GitHubApi {
    pub fn new(context: &JobContext) -> Result<Self> {
        let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build()?;
        // Hours can pass between two calls, and an idle connection does not last that long.
        let http = reqwest::Client::builder().timeout(TIMEOUT).pool_max_idle_per_host(0).build()?;
        let mut builder = Octocrab::builder()
            .base_uri(context.api_url.as_str())
            .ok()
            .filter(|_| reqwest::Url::parse(&context.api_url).is_ok_and(|url| url.has_host()))
            .with_context(|| format!("GITHUB_API_URL is not a URL: {}", context.api_url))?
            .add_header(ACCEPT, "application/vnd.github+json".to_owned());
        if let Some(token) = &context.token {
            builder = builder.personal_token(token.clone());
        }
        let octocrab = runtime.block_on(async { builder.build_with_reqwest(http.clone()) });
        let octocrab = octocrab.ok().context("the input `github-token` is not a token")?;
        Ok(Self { octocrab, repository: context.repository.clone(), retry: Retry::default(), http, runtime })
    }

    /// Reads a path, and tries again after a transient error.
    pub fn get(&self, path: &str) -> Result<Value, ApiError> {
        self.retry.repeat(|| self.send(Method::GET, path, None))
    }

    /// Sends a request once. A path is within the repository unless it starts with `/`.
    pub fn send(&self, method: Method, path: &str, body: Option<&Value>) -> Result<Value, ApiError> {
        self.exchange(method, path, body).map(|reply| reply.body)
    }

    /// Finds the first wanted item of a list, which is the reply itself or lies at `pointer`. Each page is asked for
    /// once.
    pub fn find(
        &self,
        path: &str,
        query: &[(&str, &str)],
        pointer: &str,
        wanted: impl Fn(&Value) -> bool,
    ) -> Result<Option<Value>, ApiError> {
        for page in 1..=MOST_PAGES {
            let reply = self.page(path, query, page)?;
            if let Some(Value::Array(items)) = reply.body.pointer(pointer)
                && let Some(found) = items.iter().find(|item| wanted(item))
            {
                return Ok(Some(found.clone()));
            }
            if !reply.has_next_page {
                break;
            }
        }
        Ok(None)
    }

    /// Reads all the pages of a list, each with its own retries.
    pub fn list(&self, path: &str, query: &[(&str, &str)], pointer: &str) -> Result<Vec<Value>, ApiError> {
        let mut all = Vec::new();
        for page in 1..=MOST_PAGES {
            let mut reply = self.retry.repeat(|| self.page(path, query, page))?;
            if let Some(Value::Array(items)) = reply.body.pointer_mut(pointer) {
                all.append(items);
            }
            if !reply.has_next_page {
                break;
            }
        }
        Ok(all)
    }

    /// Asks the GraphQL API, and returns the reply's data.
    pub fn graphql(&self, context: &JobContext, query: &str, variables: Value) -> Result<Value> {
        // GitHub Enterprise Server has its REST API under `/api/v3`, and this one at `/api/graphql`.
        let url = format!("{}/graphql", context.api_url.trim_end_matches("/v3"));
        let token = context.token.as_ref().context("there is no token")?;
        let body = json!({"query": query, "variables": variables});
        let request = || self.http.post(&url).header(USER_AGENT, "paraph").bearer_auth(token).json(&body);
        let reply = self.retry.repeat(|| self.send_raw(request()))?;
        Ok(self.runtime.block_on(reply.json::<Value>())?["data"].take())
    }

    /// Sends a request that is not for the REST API, or whose reply is not JSON, once.
    pub fn send_raw(&self, request: RequestBuilder) -> Result<Response, ApiError> {
        self.runtime.block_on(async {
            let reply = request.send().await.map_err(|error| ApiError::no_reply(&error.without_url()))?;
            if reply.status().is_success() || reply.status() == StatusCode::FOUND {
                return Ok(reply);
            }
            let status = reply.status();
            let headers = reply.headers().clone();
            Err(ApiError::of_reply(status, &headers, &reply.text().await.unwrap_or_default()))
        })
    }

    fn page(&self, path: &str, query: &[(&str, &str)], number: u32) -> Result<ApiReply, ApiError> {
        let query: String = query.iter().map(|(name, value)| format!("{name}={}&", encode(value))).collect();
        self.exchange(Method::GET, &format!("{path}?{query}per_page=100&page={number}"), None)
    }

    fn exchange(&self, method: Method, path: &str, body: Option<&Value>) -> Result<ApiReply, ApiError> {
        let uri = if path.starts_with('/') { path.to_owned() } else { format!("/repos/{}/{path}", self.repository) };
        let exchange = async {
            let request = self.octocrab.build_request(http::Request::builder().method(method).uri(uri), body)?;
            let reply = self.octocrab.execute(request).await?;
            Ok((reply.status(), reply.headers().clone(), self.octocrab.body_to_string(reply).await?))
        };
        let (status, headers, text) =
            self.runtime.block_on(exchange).map_err(|error: octocrab::Error| ApiError::no_reply(&error))?;
        if !status.is_success() {
            return Err(ApiError::of_reply(status, &headers, &text));
        }
        let links = headers.get(LINK).and_then(|links| links.to_str().ok()).unwrap_or_default();
        Ok(ApiReply {
            body: serde_json::from_str(&text).unwrap_or_default(),
            has_next_page: links.contains("\"next\""),
        })
    }
}

/// Escapes text for use as one segment of a path, or as one value of a query.
pub fn encode(text: &str) -> String {
    const RESERVED: &percent_encoding::AsciiSet = &percent_encoding::NON_ALPHANUMERIC.remove(b'-').remove(b'_');
    percent_encoding::utf8_percent_encode(text, RESERVED).to_string()
}
