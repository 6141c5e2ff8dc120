//! Quotes the reviews of a pull request, and the review threads that are still open.

use std::collections::HashSet;

use anyhow::{Context, Result};
use indexmap::IndexMap;
use serde_json::{Value, json};

use super::discussion::DISCUSSION_BYTES;
use super::latest_that_fit;
use super::visible::without_invisible;
use crate::base::last_bytes;
use crate::github::api::MOST_PAGES;
use crate::github::job::Job;
use crate::github::trigger::thread_of;
use crate::report::text::last_lines;

/// Only GraphQL knows which threads are resolved. Their comments come from the REST API either way.
const THREADS: &str = "query($owner: String!, $name: String!, $number: Int!, $after: String) {
  repository(owner: $owner, name: $name) { pullRequest(number: $number) { reviewThreads(first: 100, after: $after) {
    pageInfo { hasNextPage endCursor }
    nodes { isResolved comments(first: 1) { nodes { fullDatabaseId } } }
  } } }
}";
/// A comment's hunk ends with the line that it is on. This many lines are shown, and more for a comment on several.
const HUNK_LINES: usize = 6;
const HUNK_BYTES: usize = 3000;

impl Job<'_> {
    pub(super) fn reviews(&self, number: u64) -> Result<String> {
        let reviews = self.api.list(&format!("pulls/{number}/reviews"), &[], "").with_context(|| self.cannot_read())?;
        let mut quoted = Vec::new();
        for review in reviews.iter().filter(|review| review["state"] != "PENDING" && review["state"] != "DISMISSED") {
            let verdict = review["state"].as_str().unwrap_or("commented").to_lowercase().replace('_', " ");
            quoted.extend(self.quote(review).map(|text| format!("[{verdict}] {text}")));
        }
        Ok(latest_that_fit(&quoted, DISCUSSION_BYTES))
    }

    /// Says where the request was made, if that was in a review thread. The event has this, so it cannot be missing.
    pub(super) fn thread_of_request(&self) -> String {
        if self.requests_thread().is_some() { place(&self.payload["comment"]) } else { String::new() }
    }

    pub(super) fn open_threads(&self, number: u64) -> Result<String> {
        let comments =
            self.api.list(&format!("pulls/{number}/comments"), &[], "").with_context(|| self.cannot_read())?;
        let mut threads = IndexMap::<u64, Vec<&Value>>::new();
        for comment in &comments {
            threads.entry(thread_of(comment)).or_default().push(comment);
        }
        if threads.is_empty() {
            return Ok(String::new());
        }
        let resolved = self.resolved_threads(number);
        // The request's own thread counts even if it is resolved. It goes last, since the earliest give way to the limit.
        let own = self.requests_thread().and_then(|first| threads.shift_remove(&first));
        threads.retain(|first, _| resolved.as_ref().is_none_or(|resolved| !resolved.contains(first)));
        let quoted: Vec<String> = threads.values().chain(&own).filter_map(|thread| self.quote_thread(thread)).collect();
        let text = latest_that_fit(&quoted, DISCUSSION_BYTES);
        Ok(match resolved {
            None if !text.is_empty() => {
                format!("(GitHub did not say which threads are resolved, so all are here.)\n\n{text}")
            }
            _ => text,
        })
    }

    fn requests_thread(&self) -> Option<u64> {
        self.user_request?.review_thread()
    }

    fn quote_thread(&self, comments: &[&Value]) -> Option<String> {
        let quoted: Vec<String> = comments.iter().filter_map(|comment| self.quote(comment)).collect();
        let first = comments.first().filter(|_| !quoted.is_empty())?;
        Some(format!("{}\n{}", place(first), latest_that_fit(&quoted, DISCUSSION_BYTES / 2)))
    }

    /// Lists the id of the first comment of each resolved thread, unless GraphQL is not to be had.
    fn resolved_threads(&self, number: u64) -> Option<HashSet<u64>> {
        let (owner, name) = self.context.repository.split_once('/')?;
        let (mut resolved, mut after) = (HashSet::new(), Value::Null);
        for _ in 0..MOST_PAGES {
            let variables = json!({"owner": owner, "name": name, "number": number, "after": after});
            let data = self.api.graphql(self.context, THREADS, variables).ok()?;
            let page = &data["repository"]["pullRequest"]["reviewThreads"];
            for thread in page["nodes"].as_array()?.iter().filter(|thread| thread["isResolved"] == true) {
                let id = thread["comments"]["nodes"][0]["fullDatabaseId"].as_str();
                resolved.extend(id.and_then(|id| id.parse::<u64>().ok()));
            }
            if page["pageInfo"]["hasNextPage"] != true {
                break;
            }
            after = page["pageInfo"]["endCursor"].clone();
        }
        Some(resolved)
    }
}

/// Names the file and the line of a review comment, and shows the code there.
fn place(comment: &Value) -> String {
    let path = comment["path"].as_str().unwrap_or("a file");
    let (first, last) = (comment["start_line"].as_u64(), comment["line"].as_u64());
    let further_lines = last.zip(first).map_or(0, |(last, first)| last.saturating_sub(first)) as usize;
    let line = match (last, comment["original_line"].as_u64()) {
        (Some(last), _) if let Some(first) = first => format!(":{first}-{last}"),
        (Some(line), _) => format!(":{line}"),
        (None, Some(line)) => format!(", on what was line {line} before the file changed"),
        (None, None) => String::new(),
    };
    let hunk = last_bytes(comment["diff_hunk"].as_str().unwrap_or_default(), HUNK_BYTES);
    let code: String =
        last_lines(hunk, HUNK_LINES.saturating_add(further_lines)).map(|line| format!("\n    {line}")).collect();
    format!("On {}{line}{code}", without_invisible(path))
}
