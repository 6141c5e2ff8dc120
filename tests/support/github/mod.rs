//! A GitHub on loopback that keeps state: checks, comments, pull requests, artifacts, releases and real git.

mod artifacts;
mod discussion;
mod git;
mod job;
mod lfs;
mod objects;
mod rest;

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex, MutexGuard};
use std::time::Duration;

use axum::body::{Body, Bytes};
use axum::http::{HeaderMap, Method, StatusCode, Uri};
use axum::response::{IntoResponse, Response};
use serde_json::{Value, json};

pub use artifacts::{Artifact, runtime_token};
pub use discussion::{AFTER, ASKED, post, with};
pub use job::{Ended, Job, Site};

pub const REPOSITORY: &str = "acme/shop";
pub const TOKEN: &str = "dummy-job-token-0123456789";

pub struct Hub {
    pub url: String,
    state: Arc<Mutex<State>>,
    _server: tokio::runtime::Runtime,
}

#[derive(Default)]
pub struct State {
    url: String,
    /// Holds `acme/shop.git`.
    git_root: PathBuf,
    /// Every REST request, as `{method, path, query, body}`.
    pub requests: Vec<Value>,
    /// Requests that broke a rule of GitHub's.
    pub violations: Vec<String>,
    pub checks: Vec<Value>,
    pub comments: Vec<Value>,
    pub pulls: Vec<Value>,
    pub review_comments: Vec<Value>,
    pub pull_reviews: Vec<Value>,
    /// Every GraphQL request.
    pub queries: Vec<Value>,
    pub lacks_graphql: bool,
    /// The jobs of another workflow run, each with its `log`.
    pub jobs: Vec<Value>,
    /// The rules of every branch.
    pub rules: Vec<Value>,
    /// GitHub signs no commit for a person's token.
    pub token_is_personal: bool,
    /// The reviews of this workflow run's environments.
    pub reviews: Vec<Value>,
    pub writers: Vec<&'static str>,
    /// Scopes that the token may only read, such as `checks`.
    pub read_only: Vec<&'static str>,
    pub forbids_pull_requests: bool,
    /// The token lacks `actions: read`.
    pub hides_artifacts: bool,
    pub artifacts: Vec<Artifact>,
    /// By `tag/name`.
    pub releases: BTreeMap<String, Vec<u8>>,
    /// The releases are those of a private repository, which only the API serves.
    pub hides_releases: bool,
    /// The files of Git LFS, by their SHA-256.
    pub lfs_files: BTreeMap<String, Vec<u8>>,
    pub faults: Vec<(&'static str, Fault)>,
}

/// Strikes the next request whose method and path, such as `POST /repos/acme/shop/pulls`, match its pattern.
#[derive(Clone, Copy)]
pub enum Fault {
    Status(u16),
    /// With `retry-after`.
    SecondaryLimit(u16),
    /// With `x-ratelimit-reset`.
    PrimaryLimit,
    /// These three come after the request has taken effect.
    ErrorAfterwards,
    LostReply,
    Silence,
}

struct Request {
    method: Method,
    path: String,
    query: BTreeMap<String, String>,
    headers: HeaderMap,
    body: Bytes,
}

impl Hub {
    pub fn start(git_root: &Path) -> Self {
        let server = tokio::runtime::Builder::new_multi_thread().worker_threads(2).enable_all().build().unwrap();
        let listener = server.block_on(tokio::net::TcpListener::bind("127.0.0.1:0")).unwrap();
        let url = format!("http://{}", listener.local_addr().unwrap());
        let state = Arc::new(Mutex::new(State { url: url.clone(), git_root: git_root.to_owned(), ..State::default() }));
        let shared = Arc::clone(&state);
        let routes = axum::Router::new()
            .fallback(move |method, uri, headers, body| serve(Arc::clone(&shared), method, uri, headers, body))
            .layer(axum::extract::DefaultBodyLimit::disable());
        server.spawn(async { axum::serve(listener, routes).await });
        Self { url, state, _server: server }
    }

    /// Under a path, as on GitHub Enterprise Server.
    pub fn api_url(&self) -> String {
        format!("{}/api/v3", self.url)
    }

    pub fn state(&self) -> MutexGuard<'_, State> {
        self.state.lock().unwrap_or_else(std::sync::PoisonError::into_inner)
    }

    /// Each check of a commit as `name: conclusion`, or with its status while it has none.
    pub fn checks_on(&self, commit: &str) -> Vec<String> {
        let line = |check: &Value| {
            let word = check["conclusion"].as_str().or(check["status"].as_str()).unwrap();
            format!("{}: {word}", check["name"].as_str().unwrap())
        };
        let mut lines: Vec<String> =
            self.state().checks.iter().filter(|check| check["head_sha"] == commit).map(line).collect();
        lines.sort();
        lines
    }

    /// The newest of that name.
    #[track_caller]
    pub fn check(&self, commit: &str, name: &str) -> Value {
        let found =
            self.state().checks.iter().rfind(|check| check["head_sha"] == commit && check["name"] == name).cloned();
        found.expect("no such check")
    }
}

async fn serve(state: Arc<Mutex<State>>, method: Method, uri: Uri, headers: HeaderMap, body: Bytes) -> Response {
    let query = axum::extract::Query::try_from_uri(&uri).unwrap().0;
    let request = Request { method, path: uri.path().to_owned(), query, headers, body };
    let fault = {
        let (line, faults) = (format!("{} {}", request.method, request.path), &mut state.lock().unwrap().faults);
        let next = faults.iter().position(|(pattern, _)| regex::Regex::new(pattern).unwrap().is_match(&line));
        next.map(|index| faults.remove(index).1)
    };
    let reset = (jiff::Timestamp::now().as_second() + 1).to_string();
    match fault {
        Some(Fault::Status(status)) => return refuse(status, "Server Error"),
        Some(Fault::SecondaryLimit(status)) => {
            return ([("retry-after", "1")], refuse(status, "You have exceeded a secondary rate limit"))
                .into_response();
        }
        Some(Fault::PrimaryLimit) => {
            let headers = [("x-ratelimit-remaining", "0"), ("x-ratelimit-reset", &reset)];
            return (headers, refuse(403, "API rate limit exceeded")).into_response();
        }
        _ => {}
    }
    let reply = route(&mut state.lock().unwrap(), &request);
    match fault {
        Some(Fault::ErrorAfterwards) => refuse(502, "Bad Gateway"),
        Some(Fault::LostReply) => {
            let broken = futures_util::stream::iter([Err::<Bytes, _>(std::io::Error::other("lost"))]);
            Body::from_stream(broken).into_response()
        }
        Some(Fault::Silence) => {
            tokio::time::sleep(Duration::from_secs(600)).await;
            reply
        }
        _ => reply,
    }
}

fn route(state: &mut State, request: &Request) -> Response {
    let path = request.path.as_str();
    if let Some(path) = path.strip_prefix("/api/v3") {
        rest::serve(state, request, path)
    } else if path == "/api/graphql" {
        discussion::graphql(state, request)
    } else if let Some(index) = path.strip_prefix("/logs/").filter(|_| request.header("authorization").is_empty()) {
        state.jobs[index.parse::<usize>().unwrap()]["log"].as_str().unwrap().to_owned().into_response()
    } else if path.starts_with("/twirp/") || path.starts_with("/blobs/") {
        artifacts::serve(state, request)
    } else if let Some((_, asset)) = path.split_once("/releases/download/") {
        state
            .releases
            .get(asset)
            .filter(|_| !state.hides_releases)
            .map_or_else(|| refuse(404, "Not Found"), |bytes| bytes.clone().into_response())
    } else if let Some((_, action)) = path.split_once("/info/lfs/") {
        lfs::serve(state, request, action)
    } else {
        git::serve(state, request)
    }
}

impl Request {
    fn header(&self, name: &str) -> &str {
        self.headers.get(name).map_or("", |value| value.to_str().unwrap())
    }

    fn json(&self) -> Value {
        serde_json::from_slice(&self.body).unwrap_or_default()
    }
}

fn reply(status: u16, body: Value) -> Response {
    (StatusCode::from_u16(status).unwrap(), axum::Json(body)).into_response()
}

fn refuse(status: u16, message: &str) -> Response {
    reply(status, json!({"message": message}))
}
