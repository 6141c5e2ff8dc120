//! Brings a result to GitHub: as a branch, a pull request, or a push onto the head.

use anyhow::{Context as _, Result, anyhow};
use http::Method;
use serde_json::json;

use super::api::GitHubApi;
use super::comment::BODY_BYTES;
use super::context::Context;
use super::inputs::Deliver;
use super::remote::Remote;
use super::retry::ApiError;
use crate::base::{describe, with_hint};
use crate::event::{Landing, RunState};
use crate::report::markdown;
use crate::report::text::{headline, sanitize};

/// What git or GitHub says, and what to do about it. The first that matches counts.
const PUSH_REFUSALS: [(&[&str], &str); 5] = [
    (
        &["stale info", "fetch first", "non-fast-forward", "cannot lock ref"],
        "the branch has moved since the run began, and paraph never overwrites; run again on its new head",
    ),
    (
        &["`workflows` permission", "`workflow` scope"],
        "the branch differs in .github/workflows, which the job's own token may not write; bring it up to date, or give `github-token` an App's token with the `workflows` permission",
    ),
    (&["push cannot contain secrets"], "push protection found a secret in the change; it must not be delivered"),
    (
        &["gh006", "gh013", "protected branch", "rule violation"],
        "branch protection or a ruleset (Settings > Rules) forbids it; use `deliver: pull-request`, and allow branches named paraph/*",
    ),
    (
        &[
            "error: 403",
            "error: 401",
            "permission",
            "denied",
            "not granted",
            "authentication",
            "could not read username",
        ],
        "give the job `contents: write`",
    ),
];

#[derive(Default)]
pub struct Delivery {
    /// The branch on GitHub that has the result.
    pub branch: Option<String>,
    /// That branch is the head's own.
    pub replaces_head: bool,
    pub pull_request_url: Option<String>,
    pub refusal: Option<String>,
}

pub struct Deliverer<'a> {
    pub api: &'a GitHubApi,
    pub context: &'a Context,
    pub remote: &'a Remote,
    pub mode: Deliver,
    /// The branch of the head.
    pub onto: Option<&'a str>,
}

impl Deliverer<'_> {
    /// Checks before the run that a result would have somewhere to go.
    pub fn destination(&self) -> Result<Option<&str>> {
        if matches!(self.mode, Deliver::None | Deliver::Branch) {
            return Ok(None);
        }
        let missing = || {
            with_hint(
                format!("`deliver: {}` needs a branch, and this event has none", self.mode),
                "use `deliver: branch`",
            )
        };
        self.onto.with_context(missing).map(Some)
    }

    /// `report` becomes the text of a pull request.
    pub fn deliver(&self, summary: &RunState, landed: &Landing, report: &str) -> Delivery {
        let mut delivery = Delivery::default();
        let mut carry = || {
            match (self.mode, self.destination()?) {
                (Deliver::None, _) => {}
                (Deliver::Push, Some(branch)) => {
                    self.remote.push(&landed.commit, branch, Some(&summary.run.start.commit)).map_err(explain_push)?;
                    (delivery.branch, delivery.replaces_head) = (Some(branch.to_owned()), true);
                }
                (_, base) => {
                    self.remote.push(&landed.commit, &landed.branch, None).map_err(explain_push)?;
                    delivery.branch = Some(landed.branch.clone());
                    if let Some(base) = base {
                        delivery.pull_request_url = self.open_pull_request(summary, &landed.branch, base, report)?;
                    }
                }
            }
            anyhow::Ok(())
        };
        let refusal =
            carry().err().map(|error| format!("{}\nThe work is in the evidence, as changes.patch.", describe(&error)));
        Delivery { refusal, ..delivery }
    }

    fn open_pull_request(&self, summary: &RunState, head: &str, base: &str, report: &str) -> Result<Option<String>> {
        let plan = &summary.run.plan;
        let subject = plan.goal.as_ref().or(plan.description.as_ref()).unwrap_or(&plan.name);
        let title = format!("paraph: {}", sanitize(&headline(subject, 60)));
        let body = json!({"title": title, "head": head, "base": base, "body": markdown::cut(report, BODY_BYTES)});
        let owner = self.context.repository.split('/').next().unwrap_or_default();
        let look = || {
            let query = [("head", &*format!("{owner}:{head}")), ("state", "open")];
            self.api.find("pulls", &query, "", |pull| pull["head"]["ref"] == head || pull["head"] == head)
        };
        let opened = match self.api.retry.once(|| self.api.send(Method::POST, "pulls", Some(&body)), look) {
            // An earlier attempt of this job may have opened it.
            Err(fault) if fault.is(422) => self.api.retry.repeat(look).ok().flatten().ok_or(fault),
            outcome => outcome,
        };
        let pull = opened.map_err(|fault| explain_pull_request(&fault, head))?;
        let by_number = || Some(format!("{}/pull/{}", self.context.repository_url(), pull["number"].as_u64()?));
        Ok(pull["html_url"].as_str().map(str::to_owned).or_else(by_number))
    }
}

fn explain_push(error: anyhow::Error) -> anyhow::Error {
    let said = format!("{error:#}");
    let says = |phrase: &&str| said.to_lowercase().contains(phrase);
    let message = format!("the result could not be pushed: {said}");
    match PUSH_REFUSALS.iter().find(|(phrases, _)| phrases.iter().any(says)) {
        Some((_, hint)) => with_hint(message, *hint).into(),
        None => anyhow!(message),
    }
}

fn explain_pull_request(fault: &ApiError, branch: &str) -> anyhow::Error {
    let help = if fault.message.contains("not permitted to create") {
        "turn on \"Allow GitHub Actions to create and approve pull requests\" under Settings > Actions > General"
    } else if fault.is_denial() {
        "give the job `pull-requests: write`"
    } else {
        "open it by hand"
    };
    anyhow!(with_hint(
        format!("the branch {branch} is pushed, but its pull request could not be opened: {fault}"),
        help
    ))
}
