//! Comments, reviews, review threads and reactions, over REST and over GraphQL.

use axum::response::Response;
use serde_json::{Value, json};

use super::rest::{PAGE, page};
use super::{Request, State, TOKEN, refuse, reply};

/// When the comments that tests make were written, unless they say otherwise.
pub const BEFORE: &str = "2026-01-01T09:00:00Z";
/// When the requests that tests make were written.
pub const ASKED: &str = "2026-01-01T10:00:00Z";
pub const AFTER: &str = "2026-01-01T11:00:00Z";

/// An issue, a comment or a review. Everyone but `stranger` is a member.
pub fn post(id: u64, login: &str, body: &str) -> Value {
    json!({
        "id": id, "body": body, "user": {"login": login, "type": "User"}, "created_at": BEFORE, "updated_at": BEFORE,
        "author_association": if login == "stranger" { "NONE" } else { "MEMBER" },
    })
}

/// Adds fields to an object, or replaces them.
pub fn with(mut object: Value, fields: Value) -> Value {
    object.as_object_mut().unwrap().extend(fields.as_object().unwrap().clone());
    object
}

pub fn serve(state: &mut State, request: &Request, parts: &[&str]) -> Option<Response> {
    let body = request.json();
    let ours = |id: usize, fields: Value| {
        let bot = json!({"user": {"login": "github-actions[bot]", "type": "Bot"}, "author_association": "NONE"});
        with(with(post(id as u64, "", body["body"].as_str().unwrap()), bot), fields)
    };
    Some(match (request.method.as_str(), parts) {
        ("GET", ["issues", number, "comments"]) => {
            page(request, state.comments.iter().filter(|comment| comment["issue"] == *number), Value::from)
        }
        ("GET", ["pulls", _, "comments"]) => page(request, state.review_comments.iter(), Value::from),
        ("GET", ["pulls", _, "reviews"]) => page(request, state.pull_reviews.iter(), Value::from),
        ("POST", ["issues", number, "comments"]) => {
            let comment = ours(500 + state.comments.len(), json!({"issue": number}));
            reply(201, state.comments.push_mut(comment).clone())
        }
        ("POST", ["pulls", _, "comments", id, "replies"]) => {
            let id: u64 = id.parse().unwrap();
            // Only the first comment of a thread can be replied to.
            state.review_comments.iter().find(|first| first["id"] == id && first["in_reply_to_id"].is_null())?;
            let comment = ours(700 + state.review_comments.len(), json!({"in_reply_to_id": id}));
            reply(201, state.review_comments.push_mut(comment).clone())
        }
        ("PATCH", [kind @ ("issues" | "pulls"), "comments", id]) => {
            let comments = if *kind == "issues" { &mut state.comments } else { &mut state.review_comments };
            let comment = comments.iter_mut().find(|comment| comment["id"].as_u64() == id.parse().ok())?;
            comment["body"] = body["body"].clone();
            reply(200, comment.clone())
        }
        ("POST", [.., "reactions"]) => reply(201, body),
        _ => return None,
    })
}

/// Answers the one query that paraph has. The interop suite holds its text to GitHub's schema.
pub fn graphql(state: &mut State, request: &Request) -> Response {
    if state.lacks_graphql || request.header("authorization") != format!("Bearer {TOKEN}") {
        return refuse(404, "Not Found");
    }
    let asked = request.json();
    let start: usize = asked["variables"]["after"].as_str().map_or(0, |cursor| cursor.parse().unwrap());
    state.queries.push(asked);
    let firsts: Vec<&Value> = state.review_comments.iter().filter(|first| first["in_reply_to_id"].is_null()).collect();
    let thread = |first: &&Value| {
        let comments = json!({"nodes": [{"fullDatabaseId": first["id"].to_string()}]});
        json!({"isResolved": first["resolved"] == true, "comments": comments})
    };
    let threads = json!({
        "pageInfo": {"hasNextPage": start + PAGE < firsts.len(), "endCursor": (start + PAGE).to_string()},
        "nodes": firsts.iter().skip(start).take(PAGE).map(thread).collect::<Vec<_>>(),
    });
    reply(200, json!({"data": {"repository": {"pullRequest": {"reviewThreads": threads}}}}))
}
