//! Real git over HTTP, for a private repository.

use std::io::{Seek, Write};
use std::process::Command;

use axum::http::StatusCode;
use axum::response::{IntoResponse, Response};
use base64::Engine;
use base64::engine::general_purpose::STANDARD;

use super::{REPOSITORY, Request, State, TOKEN};

pub fn credentials() -> String {
    format!("Basic {}", STANDARD.encode(format!("x-access-token:{TOKEN}")))
}

pub fn serve(state: &State, request: &Request) -> Response {
    if request.headers.get_all("authorization").iter().count() > 1 {
        return (StatusCode::BAD_REQUEST, "Duplicate header: \"Authorization\"").into_response();
    }
    if request.header("authorization") != credentials() {
        return (StatusCode::UNAUTHORIZED, [("www-authenticate", "Basic realm=\"GitHub\"")]).into_response();
    }
    let service = request.query.get("service").map_or("", String::as_str);
    if service == "git-receive-pack" && state.read_only.contains(&"contents") {
        return (StatusCode::FORBIDDEN, "Write access to repository not granted.").into_response();
    }

    let input = as_file(&request.body);
    let variables = [
        ("GIT_HTTP_EXPORT_ALL", "1"),
        ("REMOTE_USER", "job"),
        ("REQUEST_METHOD", request.method.as_str()),
        ("PATH_INFO", &request.path),
        ("QUERY_STRING", &format!("service={service}")),
        ("CONTENT_TYPE", request.header("content-type")),
        ("HTTP_CONTENT_ENCODING", request.header("content-encoding")),
        ("GIT_PROTOCOL", request.header("git-protocol")),
    ];
    let output =
        git().arg("http-backend").env("GIT_PROJECT_ROOT", &state.git_root).envs(variables).stdin(input).output();
    let output = output.unwrap().stdout;
    let end = memchr::memmem::find(&output, b"\r\n\r\n").unwrap();
    let mut reply = Response::builder();
    for (name, value) in str::from_utf8(&output[..end]).unwrap().lines().filter_map(|line| line.split_once(": ")) {
        reply = if name == "Status" { reply.status(&value[..3]) } else { reply.header(name, value) };
    }
    reply.body(output[end + 4..].to_vec().into()).unwrap()
}

pub fn has_commit(state: &State, name: &str) -> bool {
    hosted(state, &["cat-file", "commit", name], b"").is_some()
}

/// Runs git in the hosted repository, and gives its output unless it failed.
pub fn hosted(state: &State, arguments: &[&str], input: &[u8]) -> Option<String> {
    let mut git = git();
    git.current_dir(state.git_root.join(format!("{REPOSITORY}.git"))).args(arguments).stdin(as_file(input));
    let output = git.output().unwrap();
    output.status.success().then(|| String::from_utf8_lossy(&output.stdout).trim().to_owned())
}

fn as_file(bytes: &[u8]) -> std::fs::File {
    let mut file = tempfile::tempfile().unwrap();
    file.write_all(bytes).and_then(|()| file.rewind()).unwrap();
    file
}

fn git() -> Command {
    let mut git = Command::new("git");
    git.env_clear().env("PATH", "/usr/local/bin:/usr/bin:/bin");
    git
}
