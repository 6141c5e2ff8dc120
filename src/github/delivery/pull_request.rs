//! Opens a task's pull request, or brings the one that is open up to date. A hidden first line says whose it is.

use anyhow::Result;
use http::{Method, StatusCode};
use serde_json::{Value, json};

use super::Deliverer;
use super::refusals::explain_pull_request;
use crate::event::CommitId;
use crate::git::{Store, is_object_id};
use crate::github::inputs::Deliver;
use crate::github::runner;
use crate::plan::Digest;

const MARKER: &str = "<!-- paraph task ";

/// Names a task, however often it runs.
pub struct TaskKey(String);

impl TaskKey {
    /// `parts` are whatever tells this task from the others that aim at the same branch.
    pub fn of(parts: &Value) -> Self {
        Self(format!("{:.16}", Digest::of(parts.to_string().as_bytes())))
    }
}

pub struct PullRequestText {
    pub title: String,
    pub body: String,
}

/// A pull request that an earlier run of this task opened.
pub struct OpenPullRequest {
    number: u64,
    pub url: String,
    pub(super) branch: String,
    /// The commit that the earlier run started from.
    pub start: CommitId,
    /// The commit that it left at the tip of the branch.
    pub delivered: CommitId,
}

impl Deliverer<'_> {
    /// Finds the open pull request that this job's delivery would replace.
    pub fn open_pull_request_of_task(&self) -> Option<OpenPullRequest> {
        if self.mode == Deliver::PullRequest { self.find_pull_request_of_task() } else { None }
    }

    pub fn find_pull_request_of_task(&self) -> Option<OpenPullRequest> {
        let base = self.head_branch?;
        let query = [("base", base), ("state", "open")];
        let look = || self.api.find("pulls", &query, "", |pull| self.as_pull_request_of_task(pull).is_some());
        match self.api.retry.repeat(look) {
            Ok(found) => self.as_pull_request_of_task(&found?),
            Err(error) => {
                runner::warn(&format!("cannot tell whether this task has an open pull request: {error}"));
                None
            }
        }
    }

    /// Anyone can paste the hidden line, so it counts only on a branch of this repository that has a result's name.
    fn as_pull_request_of_task(&self, pull: &Value) -> Option<OpenPullRequest> {
        let line = pull["body"].as_str()?.lines().next()?.strip_prefix(MARKER)?;
        let [task, start, delivered, "-->"] = line.split_whitespace().collect::<Vec<_>>()[..] else { return None };
        let branch = pull["head"]["ref"].as_str().filter(|branch| Store::run_id_of_branch(branch).is_some())?;
        let is_here = pull["head"]["repo"]["full_name"].as_str()?.eq_ignore_ascii_case(&self.context.repository);
        (is_here && task == self.task.0 && is_object_id(start) && is_object_id(delivered)).then_some(OpenPullRequest {
            number: pull["number"].as_u64()?,
            url: self.address_of(pull),
            branch: branch.to_owned(),
            start: start.to_owned().into(),
            delivered: delivered.to_owned().into(),
        })
    }

    /// Opens a pull request from `head` into `base`, and returns its address.
    pub(super) fn create_pull_request(
        &self,
        head: &str,
        base: &str,
        tip: &CommitId,
        text: &PullRequestText,
    ) -> Result<String> {
        let draft = self.inputs.pull_request.draft;
        let body =
            json!({"title": text.title, "head": head, "base": base, "body": self.marked(tip, text), "draft": draft});
        let owner = self.context.repository.split('/').next().unwrap_or_default();
        let look = || {
            let query = [("head", &*format!("{owner}:{head}")), ("state", "open")];
            self.api.find("pulls", &query, "", |pull| pull["head"]["ref"] == head || pull["head"] == head)
        };
        let opened = match self.api.retry.once(|| self.api.send(Method::POST, "pulls", Some(&body)), look) {
            // An earlier attempt of this job may have opened it.
            Err(error) if error.has_status(StatusCode::UNPROCESSABLE_ENTITY) => {
                self.api.retry.repeat(look).ok().flatten().ok_or(error)
            }
            outcome => outcome,
        };
        let pull = opened.map_err(|error| explain_pull_request(&error, head, "opened"))?;
        if let Some(number) = pull["number"].as_u64() {
            self.add_labels_and_reviewers(number);
        }
        Ok(self.address_of(&pull))
    }

    pub(super) fn update_pull_request(
        &self,
        open: &OpenPullRequest,
        tip: &CommitId,
        text: &PullRequestText,
    ) -> Result<()> {
        let body = json!({"title": text.title, "body": self.marked(tip, text)});
        let send = || self.api.send(Method::PATCH, &format!("pulls/{}", open.number), Some(&body));
        self.api.retry.repeat(send).map_err(|error| explain_pull_request(&error, &open.branch, "updated"))?;
        Ok(())
    }

    /// The pull request is of use without these, so a failure is only a warning.
    fn add_labels_and_reviewers(&self, number: u64) {
        let settings = &self.inputs.pull_request;
        let add = |what: &str, path: String, body: Value| {
            if let Err(error) = self.api.retry.repeat(|| self.api.send(Method::POST, &path, Some(&body))) {
                runner::warn(&format!("cannot add the {what} to the pull request: {error}"));
            }
        };
        if !settings.labels.is_empty() {
            add("labels", format!("issues/{number}/labels"), json!({"labels": settings.labels}));
        }
        let (mut people, mut teams) = (Vec::new(), Vec::new());
        for name in settings.reviewers.iter().map(|name| name.trim_start_matches('@')) {
            match name.split_once('/') {
                Some((_organisation, team)) => teams.push(team),
                None => people.push(name),
            }
        }
        if !settings.reviewers.is_empty() {
            let body = json!({"reviewers": people, "team_reviewers": teams});
            add("reviewers", format!("pulls/{number}/requested_reviewers"), body);
        }
    }

    fn marked(&self, tip: &CommitId, text: &PullRequestText) -> String {
        format!("{MARKER}{} {} {tip} -->\n{}", self.task.0, self.head, text.body)
    }

    fn address_of(&self, pull: &Value) -> String {
        let by_number = || format!("{}/pull/{}", self.context.repository_url(), pull["number"]);
        pull["html_url"].as_str().map_or_else(by_number, str::to_owned)
    }
}
