//! Reads the event: which commit to start from, whose policy rules, and whether agents may run.

use anyhow::{Context, Result, bail};
use http::StatusCode;
use serde_json::Value;

use super::api::{GitHubApi, encode};
use super::context::JobContext;
use super::waiver;
use crate::base::with_hint;
use crate::engine::WaiverRequest;
use crate::event::CommitId;
use crate::git::is_object_id;
use crate::process::variable;

const COMMAND: &str = "/paraph";
const DEPENDABOT: &str = "dependabot[bot]";

/// What an event asks of the job.
pub enum Trigger {
    Run(Box<RunTarget>),
    Ignore { reason: String },
}

/// What an event says about the run that it starts.
#[derive(Clone, Default)]
pub struct RunTarget {
    /// The commit to start from. With `None`, that is the checkout's HEAD.
    pub head: Option<CommitId>,
    /// The branch that has the head at its tip.
    pub branch: Option<String>,
    /// The commit that the head is to be merged into.
    pub base: Option<CommitId>,
    /// The commit whose policy rules. With `None`, that is the head.
    pub policy: Option<CommitId>,
    pub pull_request: Option<u64>,
    /// The pull request or issue to comment on.
    pub thread: Option<u64>,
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

pub fn read(context: &JobContext, api: &GitHubApi) -> Result<Trigger> {
    let payload = payload()?;
    let mut target = match context.event.as_str() {
        "pull_request_target" => bail!(with_hint(
            "paraph does not run on `pull_request_target`, where a fork's code would meet your secrets",
            "use `pull_request`, or the strong workflow on `workflow_run`"
        )),
        "issue_comment" => return comment(&payload, context, api),
        "pull_request" | "pull_request_review" | "pull_request_review_comment" => {
            let mut target = pull_request(&payload["pull_request"], context)?;
            target.pull_request = target.pull_request.or(payload["number"].as_u64());
            RunTarget { thread: target.pull_request, follows_a_push: true, job_is_on_head: true, ..target }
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
        "workflow_run" => workflow_run(&payload, context)?,
        "push" if payload["deleted"] == true => {
            return Ok(Trigger::Ignore { reason: "the push deleted its branch".to_owned() });
        }
        "push" => RunTarget { follows_a_push: true, job_is_on_head: true, ..own_commit()? },
        _ => RunTarget { goal: text(&payload["inputs"]["goal"]), ..own_commit()? },
    };
    if target.outsider.is_none() && target.follows_a_push && context.actor.as_deref() == Some(DEPENDABOT) {
        target.outsider = Some("Dependabot");
    }
    Ok(Trigger::Run(Box::new(target)))
}

fn payload() -> Result<Value> {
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

fn pull_request(pull: &Value, context: &JobContext) -> Result<RunTarget> {
    let head = commit(pull, "/head/sha")?;
    let base = commit(pull, "/base/sha")?;
    Ok(RunTarget {
        head: Some(head),
        branch: text(&pull["head"]["ref"]),
        policy: Some(base.clone()),
        base: Some(base),
        pull_request: pull["number"].as_u64(),
        thread: pull["number"].as_u64(),
        outsider: outsider(pull["head"].get("repo"), &pull["user"], context),
        ..RunTarget::default()
    })
}

/// Chooses the policy for an event that starts from the default branch. Anyone who can push can aim a pull request at a
/// branch with a policy of their own, so only the default branch's is taken.
fn ruled_by_default_branch(target: RunTarget, pull: &Value, payload: &Value) -> Result<RunTarget> {
    let default = payload["repository"]["default_branch"].as_str();
    let aims_elsewhere = default.zip(pull["base"]["ref"].as_str()).is_some_and(|(default, base)| default != base);
    let policy = target.policy.clone().filter(|_| !aims_elsewhere).or(own_commit()?.head);
    Ok(RunTarget { policy: Some(policy.context("GITHUB_SHA is not set")?), ..target })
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
        policy: base.clone(),
        // GitHub does not name a fork's pull request, so the workflow's own commit stands in for its base.
        base: base.or(own_commit()?.head.filter(|_| outsider.is_some())),
        pull_request: pull["number"].as_u64(),
        thread: pull["number"].as_u64(),
        outsider,
        follows_a_push: true,
        ..RunTarget::default()
    };
    ruled_by_default_branch(target, pull, payload)
}

fn comment(payload: &Value, context: &JobContext, api: &GitHubApi) -> Result<Trigger> {
    let author = &payload["comment"]["user"];
    let body = payload["comment"]["body"].as_str().unwrap_or_default().trim();
    let (first_word, goal) = body.split_once(char::is_whitespace).unwrap_or((body, ""));
    let is_new = payload["action"].as_str().is_none_or(|action| action == "created");
    if !first_word.eq_ignore_ascii_case(COMMAND) || !is_new || author["type"] == "Bot" {
        return Ok(Trigger::Ignore {
            reason: format!("this is not a new comment by a person that starts with {COMMAND}"),
        });
    }
    let login = author["login"].as_str().context("the event does not say who wrote the comment")?;
    if !may_write(login, api)? {
        return Ok(Trigger::Ignore {
            reason: format!("{COMMAND} needs write permission, which {login} does not have"),
        });
    }

    let number = payload["issue"]["number"].as_u64().context("the event does not say where the comment is")?;
    let target = if payload["issue"]["pull_request"].is_null() {
        own_commit()?
    } else {
        let pull = api
            .get(&format!("pulls/{number}"))
            .with_context(|| format!("cannot read pull request {number} (the job needs `pull-requests: read`)"))?;
        if pull["state"] == "closed" {
            return Ok(Trigger::Ignore { reason: format!("pull request {number} is closed") });
        }
        RunTarget {
            pull_request: Some(number),
            ..ruled_by_default_branch(pull_request(&pull, context)?, &pull, payload)?
        }
    };
    let waivers = waiver::read(body, login)?;
    let goal = text(&goal.replace("\r\n", "\n").into()).filter(|_| waivers.is_empty());
    Ok(Trigger::Run(Box::new(RunTarget { thread: Some(number), goal, waivers, ..target })))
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
        Some("a fork")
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
