//! Check runs. Failing to write one never stops the job: its annotations go out as workflow commands instead.

use std::cell::Cell;

use http::Method;
use serde_json::{Value, json};

use super::api::GitHubApi;
use super::context::Context;
use super::job_record::{JobRecord, OpenCheck};
use super::retry::ApiError;
use super::runner;
use super::verdict::CheckVerdict;
use crate::base::with_hint;
use crate::event::{CommitId, Finding};
use crate::report::markdown;
use crate::report::text::{headline, sanitize};

const ANNOTATIONS_PER_REQUEST: usize = 50;
/// GitHub's description says characters, but its server counts bytes.
const TEXT_BYTES: usize = 65_535;
const TITLE_BYTES: usize = 255;
/// The runner keeps no more than this many for a job.
const MOST_COMMANDS: usize = 50;

pub struct CheckRuns<'a> {
    api: &'a GitHubApi,
    context: &'a Context,
    job_record: &'a JobRecord,
    may_write: Cell<bool>,
}

impl<'a> CheckRuns<'a> {
    /// Unless `wanted`, nothing is written, and findings go out as commands.
    pub fn new(api: &'a GitHubApi, context: &'a Context, job_record: &'a JobRecord, wanted: bool) -> Self {
        Self { api, context, job_record, may_write: Cell::new(wanted && context.token.is_some()) }
    }

    /// Shows a check as in progress.
    pub fn open(&self, commit: &CommitId, name: &str) {
        if self.may_write.get() {
            let _ = self.id(commit, name).inspect_err(|fault| self.complain(name, fault));
        }
    }

    /// Completes a check, whether or not it was opened.
    pub fn close(&self, commit: &CommitId, name: &str, verdict: &CheckVerdict) {
        let located: Vec<&Finding> = verdict.findings.iter().filter(|finding| finding.path.is_some()).collect();
        let mut sent = 0;
        if self.may_write.get() {
            let id = self.id(commit, name);
            self.update(commit, name, |check| {
                check.verdict = Some(CheckVerdict { findings: Vec::new(), ..verdict.clone() })
            });
            match id.and_then(|id| self.complete(id, verdict, &located, &mut sent)) {
                Ok(()) => self.job_record.note(|left| left.checks.retain(|check| !check.is(commit, name))),
                Err(fault) => self.complain(name, &fault),
            }
        }
        located[sent..].iter().take(MOST_COMMANDS).for_each(|finding| runner::annotate(finding));
    }

    /// Completes what is still open: with its own verdict if it had one, else with this.
    pub fn close_the_rest(&self, otherwise: &CheckVerdict) {
        for check in self.job_record.unfinished().checks {
            self.close(&check.commit, &check.name, check.verdict.as_ref().unwrap_or(otherwise));
        }
    }

    /// Creates the check unless it exists.
    fn id(&self, commit: &CommitId, name: &str) -> Result<u64, ApiError> {
        let external_id = format!("{}/{name}", self.job_record.name());
        let look = || {
            let (path, query) = (format!("commits/{commit}/check-runs"), [("check_name", name), ("filter", "all")]);
            self.api.find(&path, &query, "/check_runs", |check| check["external_id"] == external_id)
        };
        let earlier = match self.job_record.unfinished().checks.into_iter().find(|check| check.is(commit, name)) {
            Some(OpenCheck { id: Some(id), .. }) => return Ok(id),
            Some(_) => {
                self.api.retry.repeat(look).or_else(|fault| if fault.may_pass() { Err(fault) } else { Ok(None) })?
            }
            None => {
                let check = OpenCheck { commit: commit.clone(), name: name.to_owned(), id: None, verdict: None };
                self.job_record.note(|left| left.checks.push(check));
                None
            }
        };
        let url = self.context.run_url();
        let body = json!({
            "name": name, "head_sha": commit, "external_id": external_id, "status": "in_progress", "details_url": url,
            "output": {"title": "Running", "summary": format!("[Follow the run]({url})")},
        });
        let create = || self.api.retry.once(|| self.api.send(Method::POST, "check-runs", Some(&body)), look);
        let id = earlier.map_or_else(create, Ok)?["id"].as_u64();
        self.update(commit, name, |check| check.id = id);
        id.ok_or_else(|| ApiError::no_reply(&std::io::Error::other("it names no check run")))
    }

    fn complete(
        &self,
        id: u64,
        verdict: &CheckVerdict,
        findings: &[&Finding],
        sent: &mut usize,
    ) -> Result<(), ApiError> {
        let path = format!("check-runs/{id}");
        let output = json!({"title": title(&verdict.title), "summary": markdown::cut(&verdict.summary, TEXT_BYTES)});
        let ending = json!({"status": "completed", "conclusion": verdict.conclusion, "output": output});
        for batch in findings.chunks(ANNOTATIONS_PER_REQUEST) {
            let total = *sent + batch.len();
            let mut body = if total == findings.len() { ending.clone() } else { json!({"output": output}) };
            body["output"]["annotations"] = batch.iter().map(|finding| annotation(finding)).collect();
            // Every update appends its annotations, so their count tells whether this one arrived.
            let look = || {
                let check = self.api.send(Method::GET, &path, None)?;
                Ok((check["output"]["annotations_count"].as_u64() >= Some(total as u64)).then_some(check))
            };
            match self.api.retry.once(|| self.api.send(Method::PATCH, &path, Some(&body)), look) {
                Ok(_) if total == findings.len() => {
                    *sent = total;
                    return Ok(());
                }
                Ok(_) => *sent = total,
                Err(fault) => {
                    runner::warn(&format!("cannot add annotations to a check: {fault}"));
                    break;
                }
            }
        }
        self.api.retry.repeat(|| self.api.send(Method::PATCH, &path, Some(&ending))).map(drop)
    }

    fn update(&self, commit: &CommitId, name: &str, change: impl FnOnce(&mut OpenCheck)) {
        self.job_record.note(|left| left.checks.iter_mut().find(|check| check.is(commit, name)).map_or((), change));
    }

    fn complain(&self, name: &str, fault: &ApiError) {
        if !fault.is_denial() {
            return runner::warn(&format!("cannot write the check `{name}`: {fault}"));
        }
        self.may_write.set(false);
        self.job_record.note(|left| left.checks.retain(|check| check.id.is_some()));
        runner::warn_of(with_hint(
            format!("cannot write checks ({fault}), so the verdict is only this job's"),
            "give the job `checks: write`; for forks and Dependabot, GitHub keeps the token read-only",
        ));
    }
}

impl OpenCheck {
    fn is(&self, commit: &CommitId, name: &str) -> bool {
        self.commit == *commit && self.name == name
    }
}

fn title(text: &str) -> String {
    let line = sanitize(&headline(text, TITLE_BYTES));
    line[..line.floor_char_boundary(TITLE_BYTES)].to_owned()
}

fn annotation(finding: &Finding) -> Value {
    let line = finding.line.unwrap_or(1).max(1);
    let message = sanitize(if finding.message.trim().is_empty() { "no message" } else { &finding.message });
    let mut annotation = json!({
        "path": finding.path, "start_line": line, "end_line": line, "annotation_level": finding.level,
        "message": message[..message.floor_char_boundary(64_000)],
    });
    if let Some(text) = &finding.title {
        annotation["title"] = title(text).into();
    }
    annotation
}
