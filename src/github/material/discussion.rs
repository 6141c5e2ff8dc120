//! Quotes what people wrote on an issue or a pull request.
//!
//! Whoever makes a request has seen the text as it stood then. What an outsider wrote or edited later, or with no
//! request at all, has been seen by nobody who may write here, and is left out.

use anyhow::{Context, Result};
use jiff::SignedDuration;
use serde_json::Value;

use super::visible::{visible, without_invisible};
use super::{latest_that_fit, shortened};
use crate::base::with_hint;
use crate::github::comment;
use crate::github::job::Job;
use crate::github::trigger::{RequestPlace, time};
use crate::report::markdown::FOLD;

const OPENING_POST_BYTES: usize = 20_000;
const COMMENT_BYTES: usize = 8_000;
/// The most bytes of all the comments, of all the reviews, and of all the review threads.
pub(super) const DISCUSSION_BYTES: usize = 30_000;
/// A request itself updates its issue, and GitHub may date that a moment later than the request.
const CLOCK_SLACK: SignedDuration = SignedDuration::from_secs(2);
const LEFT_OUT: &str = "(Left out: an outsider wrote or edited this, and no request by a member came after it.)";

impl Job<'_> {
    /// Quotes the title and the text of the issue or the pull request, as the event has them.
    pub(super) fn opening_post(&self, number: u64) -> Result<String> {
        let in_event = [&self.payload["issue"], &self.payload["pull_request"]];
        let post = match in_event.into_iter().find(|post| post["title"].is_string()) {
            Some(post) => post.clone(),
            None => {
                let kind = if self.target.issue.is_some() { "issues" } else { "pulls" };
                self.api.get(&format!("{kind}/{number}")).with_context(|| self.cannot_read())?
            }
        };
        if !self.may_quote(&post, CLOCK_SLACK) && !comment::is_ours(self.api, &post) {
            return Ok(LEFT_OUT.to_owned());
        }
        let title = without_invisible(post["title"].as_str().unwrap_or_default());
        Ok(format!("Title: {title}\nOpened by {}\n\n{}", author(&post), body(&post, OPENING_POST_BYTES))
            .trim()
            .to_owned())
    }

    /// Gives the title of the issue, if it may be quoted.
    pub fn issue_title(&self) -> Option<String> {
        let issue = Some(&self.payload["issue"]).filter(|_| self.target.issue.is_some());
        let title = issue.filter(|issue| self.may_quote(issue, CLOCK_SLACK))?["title"].as_str()?;
        Some(without_invisible(title))
    }

    pub(super) fn comments(&self, number: u64) -> Result<String> {
        let comments =
            self.api.list(&format!("issues/{number}/comments"), &[], "").with_context(|| self.cannot_read())?;
        let request = self.user_request.filter(|request| request.place == RequestPlace::Comment);
        let others = comments.iter().filter(|comment| request.is_none_or(|request| comment["id"] != request.id));
        let quoted: Vec<String> = others.filter_map(|comment| self.quote(comment)).collect();
        Ok(latest_that_fit(&quoted, DISCUSSION_BYTES))
    }

    /// Quotes a comment or a review with its author, unless it says nothing.
    pub(super) fn quote(&self, comment: &Value) -> Option<String> {
        if comment::is_ours(self.api, comment) {
            // A follow-up needs paraph's earlier reports, less their folded part. An unfinished reply has none.
            let (report, _) = comment["body"].as_str()?.rsplit_once(FOLD)?;
            return Some(format!("paraph reported:\n{}", shortened(&visible(report), COMMENT_BYTES)));
        }
        match body(comment, COMMENT_BYTES) {
            text if text.is_empty() => None,
            text if self.may_quote(comment, SignedDuration::ZERO) => {
                Some(format!("{} wrote:\n{text}", author(comment)))
            }
            _ => Some(LEFT_OUT.to_owned()),
        }
    }

    fn may_quote(&self, post: &Value, slack: SignedDuration) -> bool {
        let Some(request) = self.user_request else { return is_by_member(post) };
        // A review does not say when it was last edited, so an outsider's never counts as seen.
        let was_seen = time(&post["updated_at"])
            .zip(request.at)
            .is_some_and(|(edited, asked)| edited.duration_since(asked) <= slack);
        is_by_member(post) || post["user"]["login"] == request.by || was_seen
    }

    pub(super) fn cannot_read(&self) -> impl std::fmt::Display + Send + Sync + 'static {
        let permission = if self.target.issue.is_some() { "issues" } else { "pull-requests" };
        with_hint("GitHub did not give it", format!("see that the job has `{permission}: read`"))
    }
}

fn is_by_member(post: &Value) -> bool {
    matches!(post["author_association"].as_str(), Some("OWNER" | "MEMBER" | "COLLABORATOR"))
}

fn author(post: &Value) -> String {
    let login = post["user"]["login"].as_str().unwrap_or("someone");
    if is_by_member(post) { login.to_owned() } else { format!("{login} (not a member)") }
}

fn body(post: &Value, most: usize) -> String {
    shortened(&visible(post["body"].as_str().unwrap_or_default()), most)
}
