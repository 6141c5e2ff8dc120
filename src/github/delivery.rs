//! Brings a result to GitHub: as a branch, a pull request, or a push onto the head.

use anyhow::{Context, Result, anyhow};
use http::{Method, StatusCode};
use serde_json::json;

use super::api::GitHubApi;
use super::comment::BODY_BYTES;
use super::context::JobContext;
use super::inputs::Deliver;
use super::remote::Remote;
use super::retry::ApiError;
use crate::base::{describe, with_hint};
use crate::event::{Landing, RunState};
use crate::report::markdown;
use crate::report::text::{headline, sanitize};

/// The length at which the subject in a pull request's title is cut.
const SUBJECT_LENGTH: usize = 60;

/// A known reason for which a push fails.
struct PushRefusal {
    /// Git or GitHub says one of these, which are given in lower case.
    phrases: &'static [&'static str],
    hint: &'static str,
}

/// The first of these that matches an error gives its hint.
const PUSH_REFUSALS: [PushRefusal; 5] = [
    PushRefusal {
        phrases: &["stale info", "fetch first", "non-fast-forward", "cannot lock ref"],
        hint: "the branch has moved since the run began, and paraph never overwrites; run again on its new head",
    },
    PushRefusal {
        phrases: &["`workflows` permission", "`workflow` scope"],
        hint: "the branch differs in .github/workflows, which the job's own token may not write; bring it up to date, \
            or give `github-token` an App's token with the `workflows` permission",
    },
    PushRefusal {
        phrases: &["push cannot contain secrets"],
        hint: "push protection found a secret in the change; it must not be delivered",
    },
    PushRefusal {
        phrases: &["gh006", "gh013", "protected branch", "rule violation"],
        hint: "branch protection or a ruleset (Settings > Rules) forbids it; use `deliver: pull-request`, and allow \
            branches named paraph/*",
    },
    PushRefusal {
        phrases: &[
            "error: 403",
            "error: 401",
            "permission",
            "denied",
            "not granted",
            "authentication",
            "could not read username",
        ],
        hint: "give the job `contents: write`",
    },
];

/// How far a result got on its way to GitHub.
#[derive(Default)]
pub struct Delivery {
    /// The branch on GitHub that has the result.
    pub branch: Option<String>,
    /// This is true if the result was pushed onto the head's own branch.
    pub replaces_head: bool,
    pub pull_request_url: Option<String>,
    /// Why the delivery stopped short, and what to do about it.
    pub refusal: Option<String>,
}

pub struct Deliverer<'a> {
    pub api: &'a GitHubApi,
    pub context: &'a JobContext,
    pub remote: &'a Remote,
    pub mode: Deliver,
    /// The branch that has the head at its tip, if the event names one.
    pub head_branch: Option<&'a str>,
}

impl Deliverer<'_> {
    /// Gives the branch that the result is pushed onto or proposed for, if the mode needs one.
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
        self.head_branch.with_context(missing).map(Some)
    }

    /// Delivers a run's result as the mode says. `report` becomes the text of a pull request.
    pub fn deliver(&self, state: &RunState, landed: &Landing, report: &str) -> Delivery {
        let mut delivery = Delivery::default();
        if let Err(error) = self.try_to_deliver(state, landed, report, &mut delivery) {
            delivery.refusal = Some(format!("{}\nThe work is in the evidence, as changes.patch.", describe(&error)));
        }
        delivery
    }

    /// Notes each step in `delivery` as it succeeds, since a branch stays pushed even if its pull request fails.
    fn try_to_deliver(&self, state: &RunState, landed: &Landing, report: &str, delivery: &mut Delivery) -> Result<()> {
        if self.mode != Deliver::None {
            self.remote.push_lfs_files(landed).map_err(explain_push)?;
        }
        match (self.mode, self.destination()?) {
            (Deliver::None, _) => {}
            (Deliver::Push, Some(branch)) => {
                self.remote.push(&landed.commit, branch, Some(&state.run.start.commit)).map_err(explain_push)?;
                delivery.branch = Some(branch.to_owned());
                delivery.replaces_head = true;
            }
            (_, base) => {
                self.remote.push(&landed.commit, &landed.branch, None).map_err(explain_push)?;
                delivery.branch = Some(landed.branch.clone());
                if let Some(base) = base {
                    delivery.pull_request_url = self.open_pull_request(state, &landed.branch, base, report)?;
                }
            }
        }
        Ok(())
    }

    /// Opens a pull request from `head` into `base`, and returns its address.
    fn open_pull_request(&self, state: &RunState, head: &str, base: &str, report: &str) -> Result<Option<String>> {
        let plan = &state.run.plan;
        let subject = plan.goal.as_ref().or(plan.description.as_ref()).unwrap_or(&plan.name);
        let title = format!("paraph: {}", sanitize(&headline(subject, SUBJECT_LENGTH)));
        let body = json!({"title": title, "head": head, "base": base, "body": markdown::cut(report, BODY_BYTES)});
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
        let pull = opened.map_err(|error| explain_pull_request(&error, head))?;
        let by_number = || Some(format!("{}/pull/{}", self.context.repository_url(), pull["number"].as_u64()?));
        Ok(pull["html_url"].as_str().map(str::to_owned).or_else(by_number))
    }
}

fn explain_push(error: anyhow::Error) -> anyhow::Error {
    let said = format!("{error:#}");
    let says = |phrase: &&str| said.to_lowercase().contains(phrase);
    let message = format!("the result could not be pushed: {said}");
    match PUSH_REFUSALS.iter().find(|refusal| refusal.phrases.iter().any(says)) {
        Some(refusal) => with_hint(message, refusal.hint).into(),
        None => anyhow!(message),
    }
}

fn explain_pull_request(error: &ApiError, branch: &str) -> anyhow::Error {
    let hint = if error.message.contains("not permitted to create") {
        "turn on \"Allow GitHub Actions to create and approve pull requests\" under Settings > Actions > General"
    } else if error.is_denial() {
        "give the job `pull-requests: write`"
    } else {
        "open it by hand"
    };
    anyhow!(with_hint(
        format!("the branch {branch} is pushed, but its pull request could not be opened: {error}"),
        hint
    ))
}
