//! Writes the one comment on a pull request or an issue, which each run updates in place.

use http::{Method, StatusCode};
use serde_json::{Value, json};

use super::api::GitHubApi;
use super::retry::ApiError;
use super::runner;
use crate::report::markdown;

/// The limit of a comment, and of the text of a pull request.
pub const BODY_BYTES: usize = 65_536;

/// Writes the comment, or replaces its text. `name` keeps the comments of a monorepo's projects apart.
pub fn update(api: &GitHubApi, number: u64, name: &str, text: &str) {
    let marker = format!("<!-- {} -->\n", super::api::encode(name));
    let body = json!({"body": markdown::cut(&format!("{marker}{text}"), BODY_BYTES)});
    match write(api, number, &marker, &body) {
        Ok(_) => {}
        Err(error) if error.is_denial() => runner::say("comment", "left out; it needs `pull-requests: write`"),
        Err(error) => runner::warn(&format!("cannot write the comment: {error}")),
    }
}

fn write(api: &GitHubApi, number: u64, marker: &str, body: &Value) -> Result<Value, ApiError> {
    let path = format!("issues/{number}/comments");
    let look = || {
        let is_marked = |comment: &Value| comment["body"].as_str().is_some_and(|body| body.starts_with(marker));
        api.find(&path, &[], "", |comment| is_marked(comment) && could_be_ours(api, &comment["user"]))
    };
    let earlier = match api.retry.repeat(look) {
        Err(error) if error.has_status(StatusCode::NOT_FOUND) => None,
        found => found?,
    };
    match earlier.and_then(|comment| comment["id"].as_u64()) {
        Some(id) => api.retry.repeat(|| api.send(Method::PATCH, &format!("issues/comments/{id}"), Some(body))),
        None => api.retry.once(|| api.send(Method::POST, &path, Some(body)), look),
    }
}

/// Tells whether a comment's author is a bot or the owner of our token. Anyone else can paste the marker, and could
/// then edit the report that is put in their comment.
fn could_be_ours(api: &GitHubApi, author: &Value) -> bool {
    let is_person = author["type"] != "Bot" && author["login"].as_str().is_some_and(|login| !login.ends_with("[bot]"));
    !is_person || api.send(Method::GET, "/user", None).is_ok_and(|user| user["login"] == author["login"])
}
