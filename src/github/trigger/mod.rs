//! Reads the event: which commit to start from, whose policy rules, and whether agents may run.

mod user_request;

use anyhow::{Context, Result, bail};
use http::StatusCode;
use serde_json::Value;

pub use user_request::{COMMAND, RequestPlace, UserRequest, thread_of, time};

use super::api::{GitHubApi, encode};
use super::context::JobContext;
use super::inputs::Inputs;
use super::waiver;
use crate::base::with_hint;
use crate::engine::WaiverRequest;
use crate::event::CommitId;
use crate::git::is_object_id;
use crate::process::variable;

const FORK: &str = "a fork";
const DEPENDABOT: &str = "dependabot[bot]";

/// What an event asks of the job.
pub enum Trigger {
    Run(Box<RunTarget>),
    Ignore { reason: String },
}

/// What an event says about the run that it starts.
#[derive(Default)]
pub struct RunTarget {
    /// The commit to start from. With `None`, that is the checkout's HEAD.
    pub head: Option<CommitId>,
    /// The branch that has the head at its tip.
    pub branch: Option<String>,
    /// The commit that the head is to be merged into.
    pub base: Option<CommitId>,
    /// The tip that the default branch had before the push.
    pub before_push: Option<CommitId>,
    /// The branch whose tip has the policy that rules.
    pub policy_branch: Option<String>,
    /// The commit whose policy rules if there is no such branch, or its tip cannot be read. With `None`, that is the head.
    pub policy: Option<CommitId>,
    pub pull_request: Option<u64>,
    pub issue: Option<u64>,
    pub goal: Option<String>,
    /// The waivers that a comment gives. Each job reads them for itself.
    pub waivers: Vec<WaiverRequest>,
    /// Whose code this is, if it is not that of someone who may write here.
    pub outsider: Option<&'static str>,
    /// This is true if a push set the job off, so that a delivery could set it off again.
    pub follows_a_push: bool,
    /// This is true if the job itself shows as a check on the head.
    pub job_is_on_head: bool,
}

impl RunTarget {
    pub fn is_from_fork(&self) -> bool {
        self.outsider == Some(FORK)
    }
}

/// `request` is the request that the event holds, or the reason why it holds none.
pub fn read(
    payload: &Value,
    request: Result<&UserRequest, &String>,
    inputs: &Inputs,
    context: &JobContext,
    api: &GitHubApi,
) -> Result<Trigger> {
    let why_no_request = match request {
        Ok(request) => return requested(request, payload, inputs, context, api),
        Err(reason) => reason.clone(),
    };
    let mut target = match context.event.as_str() {
        "pull_request_target" => bail!(with_hint(
            "paraph does not run on `pull_request_target`, where a fork's code would meet your secrets",
            "use `pull_request`, or the strong workflow on `workflow_run`"
        )),
        "issue_comment" => return Ok(Trigger::Ignore { reason: why_no_request }),
        "issues" | "pull_request_review" | "pull_request_review_comment" if !inputs.has_standing_task() => {
            return Ok(Trigger::Ignore { reason: why_no_request });
        }
        "issues" => RunTarget { issue: payload["issue"]["number"].as_u64(), ..own_commit()? },
        "pull_request" | "pull_request_review" | "pull_request_review_comment" => {
            let target = pull_request(&payload["pull_request"], context)?;
            let number = target.pull_request.or(payload["number"].as_u64());
            RunTarget { pull_request: number, follows_a_push: true, job_is_on_head: true, ..target }
        }
        "merge_group" => {
            let base = commit(&payload["merge_group"], "/base_sha")?;
            let head = Some(commit(&payload["merge_group"], "/head_sha")?);
            RunTarget {
                head,
                policy: Some(base.clone()),
                base: Some(base),
                job_is_on_head: true,
                ..RunTarget::default()
            }
        }
        "workflow_run" => workflow_run(payload, context)?,
        "push" if payload["deleted"] == true => {
            return Ok(Trigger::Ignore { reason: "the push deleted its branch".to_owned() });
        }
        "push" => push(payload)?,
        _ => RunTarget { goal: text(&payload["inputs"]["goal"]), ..own_commit()? },
    };
    if target.outsider.is_none() && target.follows_a_push && context.actor.as_deref() == Some(DEPENDABOT) {
        target.outsider = Some("Dependabot");
    }
    Ok(Trigger::Run(Box::new(target)))
}

pub fn payload() -> Result<Value> {
    let Some(path) = variable("GITHUB_EVENT_PATH") else { return Ok(Value::Null) };
    let read = || anyhow::Ok(serde_json::from_str(std::fs::read_to_string(&path)?.trim_start_matches('\u{feff}'))?);
    read().with_context(|| format!("cannot read the event in {path}"))
}

/// Makes a target of the commit that the workflow itself runs on.
fn own_commit() -> Result<RunTarget> {
    let head = match variable("GITHUB_SHA") {
        Some(sha) => Some(commit(&sha.into(), "").context("GITHUB_SHA is not usable")?),
        None => None,
    };
    let branch = variable("GITHUB_REF").and_then(|name| name.strip_prefix("refs/heads/").map(str::to_owned));
    Ok(RunTarget { head, branch, ..RunTarget::default() })
}

fn push(payload: &Value) -> Result<RunTarget> {
    let target = own_commit()?;
    let is_to_default_branch = target.branch == text(&payload["repository"]["default_branch"]);
    let before_push = commit(payload, "/before").ok().filter(|_| is_to_default_branch && payload["created"] != true);
    Ok(RunTarget { before_push, follows_a_push: true, job_is_on_head: true, ..target })
}

fn pull_request(pull: &Value, context: &JobContext) -> Result<RunTarget> {
    let head = commit(pull, "/head/sha")?;
    let base = commit(pull, "/base/sha")?;
    Ok(RunTarget {
        head: Some(head),
        branch: text(&pull["head"]["ref"]),
        // The event's commit of the base can be weeks old, so it only stands in for the tip.
        policy_branch: text(&pull["base"]["ref"]),
        policy: Some(base.clone()),
        base: Some(base),
        pull_request: pull["number"].as_u64(),
        outsider: outsider(pull["head"].get("repo"), &pull["user"], context),
        ..RunTarget::default()
    })
}

/// Chooses the policy for an event that starts from the default branch. Anyone who can push can aim a pull request at a
/// branch with a policy of their own, so only the default branch's is taken.
fn ruled_by_default_branch(target: RunTarget, payload: &Value) -> Result<RunTarget> {
    let policy = own_commit()?.head.context("GITHUB_SHA is not set")?;
    Ok(RunTarget { policy_branch: text(&payload["repository"]["default_branch"]), policy: Some(policy), ..target })
}

fn workflow_run(payload: &Value, context: &JobContext) -> Result<RunTarget> {
    let run = &payload["workflow_run"];
    let outsider = outsider(run.get("head_repository"), &run["actor"], context);
    // The list also holds pull requests in forks that take this branch as their head.
    let is_here = |pull: &&Value| {
        let ids = pull["base"]["repo"]["id"].as_u64().zip(payload["repository"]["id"].as_u64());
        ids.is_none_or(|(base, ours)| base == ours)
    };
    let pull = run["pull_requests"].as_array().into_iter().flatten().find(is_here).unwrap_or(&Value::Null);
    let base = commit(pull, "/base/sha").ok();
    let target = RunTarget {
        head: Some(commit(run, "/head_sha")?),
        branch: text(&run["head_branch"]),
        // GitHub does not name a fork's pull request, so the workflow's own commit stands in for its base.
        base: base.or(own_commit()?.head.filter(|_| outsider.is_some())),
        pull_request: pull["number"].as_u64(),
        outsider,
        follows_a_push: true,
        ..RunTarget::default()
    };
    ruled_by_default_branch(target, payload)
}

fn requested(
    request: &UserRequest,
    payload: &Value,
    inputs: &Inputs,
    context: &JobContext,
    api: &GitHubApi,
) -> Result<Trigger> {
    let UserRequest { by, number, .. } = request;
    let ignore = |reason| Ok(Trigger::Ignore { reason });
    if !may_write(by, api)? {
        return ignore(format!("a request needs write permission, which {by} does not have"));
    }
    let in_event = payload.get("pull_request");
    let mut target = if in_event.is_none() && payload["issue"]["pull_request"].is_null() {
        RunTarget { issue: Some(*number), ..own_commit()? }
    } else {
        // A review's event has the head as it was then, and an earlier request may have pushed since.
        let pull = api
            .get(&format!("pulls/{number}"))
            .or_else(|error| in_event.cloned().ok_or(error))
            .with_context(|| format!("cannot read pull request {number} (the job needs `pull-requests: read`)"))?;
        if pull["state"] == "closed" {
            return ignore("this pull request is closed; reopen it, or ask on an issue".to_owned());
        }
        let target = RunTarget { pull_request: Some(*number), ..pull_request(&pull, context)? };
        match in_event {
            Some(_) => RunTarget { job_is_on_head: true, ..target },
            None => ruled_by_default_branch(target, payload)?,
        }
    };
    target.waivers = waiver::read(&request.text, by)?;
    if target.waivers.is_empty() {
        let implied = implied_goal(request, &target).filter(|_| !inputs.has_standing_task());
        target.goal = request.goal().or(implied).map(str::to_owned);
    }
    match target.outsider {
        Some(outsider) if target.goal.is_some() || !target.waivers.is_empty() => ignore(format!(
            "no agent works on code from {outsider}; push its commits to a branch of your own, and ask there"
        )),
        _ => Ok(Trigger::Run(Box::new(target))),
    }
}

/// Says what a label, or the command alone, asks for. On a pull request's own page that is no goal, but its task.
fn implied_goal(request: &UserRequest, target: &RunTarget) -> Option<&'static str> {
    match request.place {
        _ if target.issue.is_some() => Some("Resolve the issue."),
        RequestPlace::Review => Some("Address the review."),
        RequestPlace::ReviewThread(_) => Some("Address the review thread in which this request was made."),
        RequestPlace::Comment | RequestPlace::Label => None,
    }
}

fn may_write(login: &str, api: &GitHubApi) -> Result<bool> {
    let access = match api.get(&format!("collaborators/{}/permission", encode(login))) {
        Err(error) if error.has_status(StatusCode::NOT_FOUND) => return Ok(false),
        reply => reply.with_context(|| format!("cannot find out whether {login} may write here"))?,
    };
    Ok(matches!(access["permission"].as_str(), Some("admin" | "maintain" | "write")))
}

/// Names the outsider whose code the head is, if it is an outsider's.
///
/// `repository` is where the head lives. It is null once a fork has been deleted.
fn outsider(repository: Option<&Value>, author: &Value, context: &JobContext) -> Option<&'static str> {
    let is_fork = repository.is_some_and(|repository| match repository["full_name"].as_str() {
        Some(name) => !name.eq_ignore_ascii_case(&context.repository),
        None => repository.is_null() || repository["fork"] == true,
    });
    if is_fork {
        Some(FORK)
    } else if author["login"] == DEPENDABOT {
        Some("Dependabot")
    } else {
        None
    }
}

/// Reads a commit id from the event. Its form is checked, since it goes into URLs and onto git's command line.
fn commit(within: &Value, pointer: &str) -> Result<CommitId> {
    let sha = within.pointer(pointer).and_then(Value::as_str);
    let sha = sha.filter(|sha| is_object_id(sha));
    Ok(CommitId::from(sha.with_context(|| format!("the event has no commit id at `{pointer}`"))?.to_lowercase()))
}

/// Reads a string from the event, unless it is blank.
fn text(value: &Value) -> Option<String> {
    value.as_str().map(str::trim).filter(|text| !text.is_empty()).map(str::to_owned)
}
