//! Writes check runs. Failing to write one never stops the job: its annotations then go out as workflow commands.

use std::cell::Cell;

use http::Method;
use serde_json::{Value, json};

use super::api::GitHubApi;
use super::context::JobContext;
use super::job_record::{JobRecord, OpenCheck};
use super::retry::ApiError;
use super::runner;
use super::verdict::CheckVerdict;
use crate::base::{describe, first_bytes, with_hint};
use crate::event::{CommitId, Finding, Level};
use crate::report::markdown;
use crate::report::text::{headline, sanitize};

const ANNOTATIONS_PER_REQUEST: usize = 50;
const TITLE_BYTES: usize = 255;
const ANNOTATION_BYTES: usize = 64_000;
/// The runner keeps no more than this many annotations from the workflow commands of one job.
const MOST_COMMANDS: usize = 50;

pub struct CheckRuns<'a> {
    api: &'a GitHubApi,
    context: &'a JobContext,
    job_record: &'a JobRecord,
    /// This turns false once GitHub has denied the token a check.
    may_write: Cell<bool>,
    /// GitHub keeps the token of a fork's job read-only, whatever the workflow asks for.
    is_for_fork: bool,
}

impl<'a> CheckRuns<'a> {
    /// Unless `wanted`, nothing is written, and findings go out as commands.
    pub fn new(api: &'a GitHubApi, context: &'a JobContext, job_record: &'a JobRecord, wanted: bool) -> Self {
        Self { api, context, job_record, may_write: Cell::new(wanted && context.token.is_some()), is_for_fork: false }
    }

    pub fn for_fork(self, is_for_fork: bool) -> Self {
        Self { is_for_fork, ..self }
    }

    /// Shows a check as in progress.
    pub fn open(&self, commit: &CommitId, name: &str) {
        if self.may_write.get()
            && let Err(error) = self.find_or_create(commit, name)
        {
            self.warn_of_error(name, &error);
        }
    }

    /// Completes a check, whether or not it was opened.
    pub fn close(&self, commit: &CommitId, name: &str, verdict: &CheckVerdict) {
        let located: Vec<&Finding> = verdict.findings.iter().filter(|finding| finding.path.is_some()).collect();
        let mut sent = 0;
        if self.may_write.get() {
            let id = self.find_or_create(commit, name);
            self.update_record(commit, name, |check| check.verdict = Some(verdict.without_findings()));
            match id.and_then(|id| self.complete(id, verdict, &located, &mut sent)) {
                Ok(()) => {
                    self.job_record.update(|unfinished| unfinished.checks.retain(|check| !check.is(commit, name)))
                }
                Err(error) => self.warn_of_error(name, &error),
            }
        }
        for finding in located[sent..].iter().take(MOST_COMMANDS) {
            runner::annotate(finding);
        }
    }

    /// Completes every check that is still open, with its own verdict if it had one, or else with `otherwise`.
    pub fn close_remaining(&self, otherwise: &CheckVerdict) {
        for check in self.job_record.unfinished().checks {
            self.close(&check.commit, &check.name, check.verdict.as_ref().unwrap_or(otherwise));
        }
    }

    /// Gives the id of this job's check, which it creates unless it exists.
    fn find_or_create(&self, commit: &CommitId, name: &str) -> Result<u64, ApiError> {
        let check = match self.job_record.unfinished().checks.into_iter().find(|check| check.is(commit, name)) {
            Some(OpenCheck { id: Some(id), .. }) => return Ok(id),
            // An earlier request may have created the check, although no reply came.
            Some(_) => match self.api.retry.repeat(|| self.find(commit, name)) {
                Ok(Some(check)) => check,
                Err(error) if error.is_transient() => return Err(error),
                Ok(None) | Err(_) => self.create(commit, name)?,
            },
            None => {
                let check = OpenCheck { commit: commit.clone(), name: name.to_owned(), id: None, verdict: None };
                self.job_record.update(|unfinished| unfinished.checks.push(check));
                self.create(commit, name)?
            }
        };
        let id = check["id"].as_u64();
        self.update_record(commit, name, |check| check.id = id);
        id.ok_or_else(|| ApiError::no_reply(&std::io::Error::other("it names no check run")))
    }

    /// Gives the id that tells this job's check from those of the same name that other jobs made.
    fn external_id(&self, name: &str) -> String {
        format!("{}/{name}", self.job_record.name())
    }

    fn find(&self, commit: &CommitId, name: &str) -> Result<Option<Value>, ApiError> {
        let external_id = self.external_id(name);
        let path = format!("commits/{commit}/check-runs");
        let query = [("check_name", name), ("filter", "all")];
        self.api.find(&path, &query, "/check_runs", |check| check["external_id"] == external_id)
    }

    fn create(&self, commit: &CommitId, name: &str) -> Result<Value, ApiError> {
        let external_id = self.external_id(name);
        let url = self.context.run_url();
        let body = json!({
            "name": name, "head_sha": commit, "external_id": external_id, "status": "in_progress", "details_url": url,
            "output": {"title": "Running", "summary": format!("[Follow the run]({url})")},
        });
        self.api.retry.once(|| self.api.send(Method::POST, "check-runs", Some(&body)), || self.find(commit, name))
    }

    /// Sends the findings in batches, with the conclusion in the last. `sent` counts the findings that arrived.
    fn complete(
        &self,
        id: u64,
        verdict: &CheckVerdict,
        findings: &[&Finding],
        sent: &mut usize,
    ) -> Result<(), ApiError> {
        let path = format!("check-runs/{id}");
        let output =
            json!({"title": title(&verdict.title), "summary": markdown::cut(&verdict.summary, markdown::BODY_BYTES)});
        let ending = json!({"status": "completed", "conclusion": verdict.conclusion, "output": output});
        for batch in findings.chunks(ANNOTATIONS_PER_REQUEST) {
            let total = *sent + batch.len();
            let is_last = total == findings.len();
            let mut body = if is_last { ending.clone() } else { json!({"output": output}) };
            body["output"]["annotations"] = batch.iter().map(|finding| annotation(finding)).collect();
            // Every update appends its annotations, so their count tells whether this one arrived.
            let look = || {
                let check = self.api.send(Method::GET, &path, None)?;
                Ok((check["output"]["annotations_count"].as_u64() >= Some(total as u64)).then_some(check))
            };
            if let Err(error) = self.api.retry.once(|| self.api.send(Method::PATCH, &path, Some(&body)), look) {
                runner::warn(&format!("cannot add annotations to a check: {error}"));
                break;
            }
            *sent = total;
            if is_last {
                return Ok(());
            }
        }
        self.api.retry.repeat(|| self.api.send(Method::PATCH, &path, Some(&ending)))?;
        Ok(())
    }

    /// Changes what the job's record says of an open check.
    fn update_record(&self, commit: &CommitId, name: &str, change: impl FnOnce(&mut OpenCheck)) {
        self.job_record.update(|unfinished| {
            if let Some(check) = unfinished.checks.iter_mut().find(|check| check.is(commit, name)) {
                change(check);
            }
        });
    }

    /// Warns that a check was not written. After a denial no further check is tried, since each would be denied.
    fn warn_of_error(&self, name: &str, error: &ApiError) {
        if !error.is_denial() {
            return runner::warn(&format!("cannot write the check `{name}`: {error}"));
        }
        self.may_write.set(false);
        self.job_record.update(|unfinished| unfinished.checks.retain(|check| check.id.is_some()));
        let message = format!("cannot write checks ({error}), so the verdict is only this job's");
        if self.is_for_fork {
            let hint =
                format!("a fork's job never can; if `{name}` is a required check, give this job that name for forks");
            runner::annotate_job(Level::Notice, &describe(&with_hint(message, hint).into()));
        } else {
            runner::warn_of(with_hint(message, "give the job `checks: write`"));
        }
    }
}

impl OpenCheck {
    fn is(&self, commit: &CommitId, name: &str) -> bool {
        self.commit == *commit && self.name == name
    }
}

fn title(text: &str) -> String {
    let line = sanitize(&headline(text, TITLE_BYTES));
    first_bytes(&line, TITLE_BYTES).to_owned()
}

fn annotation(finding: &Finding) -> Value {
    let line = finding.line.unwrap_or(1).max(1);
    let message = sanitize(if finding.message.trim().is_empty() { "no message" } else { &finding.message });
    let mut annotation = json!({
        "path": finding.path, "start_line": line, "end_line": line, "annotation_level": finding.level,
        "message": first_bytes(&message, ANNOTATION_BYTES),
    });
    if let Some(text) = &finding.title {
        annotation["title"] = title(text).into();
    }
    annotation
}
