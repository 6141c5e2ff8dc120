//! Reads what a person asks for: `/paraph` in a comment, a review or a review thread, or a label on an issue.

use jiff::Timestamp;
use serde_json::Value;

use crate::github::material::without_comments;

pub const COMMAND: &str = "/paraph";

pub struct UserRequest {
    /// The login of the person who asks.
    pub by: String,
    /// When they asked, if the event says.
    pub at: Option<Timestamp>,
    /// The number of the issue or the pull request.
    pub number: u64,
    pub place: RequestPlace,
    /// The id of the comment or the review, or 0 for a label.
    pub id: u64,
    /// All that they wrote, with the command.
    pub text: String,
}

#[derive(Clone, Copy, PartialEq)]
pub enum RequestPlace {
    Comment,
    Review,
    /// A review thread, which is known by the id of its first comment.
    ReviewThread(u64),
    Label,
}

impl UserRequest {
    /// Finds the request in an event. The error says why the event is none.
    pub fn read(event: &str, payload: &Value, label: &str) -> Result<Self, String> {
        let comment = &payload["comment"];
        let (written, place, action) = match event {
            "issues" => return Self::read_label(payload, label),
            "issue_comment" => (comment, RequestPlace::Comment, "created"),
            "pull_request_review" => (&payload["review"], RequestPlace::Review, "submitted"),
            "pull_request_review_comment" => (comment, RequestPlace::ReviewThread(thread_of(comment)), "created"),
            _ => return Err(format!("nobody can make a request on `{event}`")),
        };
        let text = without_comments(written["body"].as_str().unwrap_or_default());
        if !text.split_whitespace().next().is_some_and(|word| word.eq_ignore_ascii_case(COMMAND)) {
            return Err(format!("this does not start with {COMMAND}"));
        }
        if payload["action"].as_str().is_some_and(|found| found != action) {
            return Err(format!("only a new {COMMAND} counts, so write it again in place of editing it"));
        }
        let at = time(&written["created_at"]).or(time(&written["submitted_at"]));
        let id = written["id"].as_u64().unwrap_or_default();
        let by = person(&written["user"])?;
        Ok(Self { by, at, number: number(payload)?, place, id, text: text.trim().to_owned() })
    }

    fn read_label(payload: &Value, label: &str) -> Result<Self, String> {
        let is_ours = payload["label"]["name"].as_str().is_some_and(|name| name.eq_ignore_ascii_case(label));
        if payload["action"] != "labeled" || !is_ours {
            return Err(format!("the label `{label}` was not added to this issue"));
        }
        let (by, at) = (person(&payload["sender"])?, time(&payload["issue"]["updated_at"]));
        Ok(Self { by, at, number: number(payload)?, place: RequestPlace::Label, id: 0, text: COMMAND.to_owned() })
    }

    pub fn review_thread(&self) -> Option<u64> {
        if let RequestPlace::ReviewThread(first) = self.place { Some(first) } else { None }
    }

    /// Gives what follows the command, unless that is nothing.
    pub fn goal(&self) -> Option<&str> {
        Some(self.text.split_once(char::is_whitespace)?.1.trim())
    }
}

/// Gives the id of the first comment in a review comment's thread.
pub fn thread_of(comment: &Value) -> u64 {
    comment["in_reply_to_id"].as_u64().or(comment["id"].as_u64()).unwrap_or_default()
}

/// Reads one of GitHub's times.
pub fn time(value: &Value) -> Option<Timestamp> {
    value.as_str()?.parse().ok()
}

fn person(user: &Value) -> Result<String, String> {
    match user["login"].as_str() {
        Some(login) if user["type"] != "Bot" => Ok(login.to_owned()),
        _ => Err("only a person can make a request, and not a bot".to_owned()),
    }
}

fn number(payload: &Value) -> Result<u64, String> {
    let number = payload["issue"]["number"].as_u64().or(payload["pull_request"]["number"].as_u64());
    number.ok_or_else(|| "the event names no issue and no pull request".to_owned())
}
