//! Writes a job's one comment, and changes its text as the job goes on. A hidden first line marks it as ours.

use http::{Method, StatusCode};
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use super::api::{GitHubApi, encode};
use super::context::JobContext;
use super::retry::ApiError;
use super::runner;
use super::trigger::{RequestPlace, UserRequest};
use crate::report::markdown::{self, BODY_BYTES};

/// The first line of each of our comments starts with this.
const MARKER_START: &str = "<!-- paraph";

#[derive(Clone, Serialize, Deserialize)]
pub struct Comment {
    /// The number of the issue or the pull request.
    number: u64,
    /// The first comment of the review thread in which this is a reply.
    review_thread: Option<u64>,
    marker: String,
    /// If no comment has `marker`, one with this marker is taken over.
    may_replace: Option<String>,
    /// The comment's path in the API, once it is known.
    path: Option<String>,
}

impl Comment {
    /// The comment that says how a pull request stands now. `check_name` keeps a monorepo's projects apart.
    pub fn status(number: u64, check_name: &str) -> Self {
        let marker = format!("<!-- {} -->", encode(check_name));
        Self { number, review_thread: None, marker, may_replace: None, path: None }
    }

    /// The reply to a request. Every job and every attempt of a workflow run writes the same one.
    pub fn reply(request: &UserRequest, context: &JobContext, project: &str) -> Self {
        let run = context.workflow_run.as_deref().unwrap_or_default();
        let marker = format!("{MARKER_START} reply {} -->", encode(&format!("{run}-{}-{project}", request.id)));
        Self { number: request.number, review_thread: request.review_thread(), marker, may_replace: None, path: None }
    }

    /// Turns the status into the report of an agent's work, which no later workflow run overwrites.
    pub fn kept(self, context: &JobContext) -> Self {
        let run = encode(context.workflow_run.as_deref().unwrap_or_default());
        Self { marker: self.marker.replace(" -->", &format!(" run {run} -->")), may_replace: Some(self.marker), ..self }
    }

    /// Writes the comment, or replaces its text. A failure is only reported.
    pub fn write(&mut self, api: &GitHubApi, text: &str) {
        let body = self.body(text);
        let mut written = self.send(api, &body);
        if written.is_err() && self.review_thread.take().is_some() {
            // The thread may have been deleted, and the conversation is then the next best place.
            self.path = None;
            written = self.send(api, &body);
        }
        match written {
            Ok(()) => {}
            Err(error) if error.is_denial() => {
                runner::say("comment", "left out; it needs `pull-requests: write`, or on an issue `issues: write`");
            }
            Err(error) => runner::warn(&format!("cannot write the comment: {error}")),
        }
    }

    /// Tries once to replace the text of a comment that has been written, for news that the next text will repeat.
    pub fn try_to_update(&self, api: &GitHubApi, text: &str) {
        if let Some(path) = &self.path {
            let _ = api.send(Method::PATCH, path, Some(&self.body(text)));
        }
    }

    fn body(&self, text: &str) -> Value {
        json!({"body": markdown::cut(&format!("{}\n{text}", self.marker), BODY_BYTES)})
    }

    fn send(&mut self, api: &GitHubApi, body: &Value) -> Result<(), ApiError> {
        let kind = if self.review_thread.is_some() { "pulls" } else { "issues" };
        let list = format!("{kind}/{}/comments", self.number);
        let path_of = |comment: Value| Some(format!("{kind}/comments/{}", comment["id"].as_u64()?));
        let is_this = |comment: &Value| {
            let marker = first_line(comment);
            (marker == self.marker || Some(marker) == self.may_replace.as_deref()) && is_ours(api, comment)
        };
        let look = || api.find(&list, &[], "", is_this);
        let known = match self.path.clone() {
            Some(path) => Some(path),
            None => match api.retry.repeat(look) {
                Err(error) if error.has_status(StatusCode::NOT_FOUND) => None,
                found => found?.and_then(path_of),
            },
        };
        if let Some(path) = known {
            match api.retry.repeat(|| api.send(Method::PATCH, &path, Some(body))) {
                // Someone has deleted the comment, so a new one is written.
                Err(error) if error.has_status(StatusCode::NOT_FOUND) => {}
                patched => {
                    self.path = Some(path);
                    return patched.map(drop);
                }
            }
        }
        let create = self.review_thread.map_or(list.clone(), |first| format!("{list}/{first}/replies"));
        self.path = path_of(api.retry.once(|| api.send(Method::POST, &create, Some(body)), look)?);
        Ok(())
    }
}

/// Puts 👀 on a request. That is only a courtesy, so it is tried once. A review can have no reaction through this API.
pub fn react(api: &GitHubApi, request: &UserRequest) {
    let path = match request.place {
        RequestPlace::Comment => format!("issues/comments/{}/reactions", request.id),
        RequestPlace::ReviewThread(_) => format!("pulls/comments/{}/reactions", request.id),
        RequestPlace::Label => format!("issues/{}/reactions", request.number),
        RequestPlace::Review => return,
    };
    let _ = api.send(Method::POST, &path, Some(&json!({"content": "eyes"})));
}

/// Tells whether a comment has one of our markers, and is by a bot or by the owner of our token. Anyone else can paste
/// a marker, and could then edit the report that is put in their comment.
pub fn is_ours(api: &GitHubApi, comment: &Value) -> bool {
    let author = &comment["user"];
    let is_person = author["type"] != "Bot" && author["login"].as_str().is_some_and(|login| !login.ends_with("[bot]"));
    let owns_token = || api.send(Method::GET, "/user", None).is_ok_and(|user| user["login"] == author["login"]);
    first_line(comment).starts_with(MARKER_START) && (!is_person || owns_token())
}

fn first_line(comment: &Value) -> &str {
    comment["body"].as_str().and_then(|body| body.lines().next()).unwrap_or_default()
}
