//! Reads the event: which commit to start from, whose policy rules, and whether agents may run.

use anyhow::{Context as _, Result, bail};
use serde_json::Value;

use super::api::{GitHubApi, encode};
use super::context::Context;
use crate::base::with_hint;
use crate::event::CommitId;
use crate::process::variable;

const COMMAND: &str = "/paraph";
const DEPENDABOT: &str = "dependabot[bot]";

pub enum Trigger {
    Run(Box<RunTarget>),
    /// With the reason.
    Ignore(String),
}

#[derive(Default)]
pub struct RunTarget {
    /// `None` for the checkout's HEAD.
    pub head: Option<CommitId>,
    /// The branch that has the head at its tip.
    pub branch: Option<String>,
    /// What the head is to be merged into.
    pub base: Option<CommitId>,
    /// The commit whose policy rules; `None` for the head.
    pub policy: Option<CommitId>,
    pub pull_request: Option<u64>,
    /// The pull request or issue to comment on.
    pub thread: Option<u64>,
    pub goal: Option<String>,
    /// Whose code this is, if it is not that of someone who may write here.
    pub outsider: Option<&'static str>,
    /// It follows from a push, so a delivery could set it off again.
    pub follows_a_push: bool,
    /// The job itself shows as a check on the head.
    pub job_is_on_head: bool,
}

pub fn read(context: &Context, api: &GitHubApi) -> Result<Trigger> {
    let payload = payload()?;
    let target = match context.event.as_str() {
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
        "push" if payload["deleted"] == true => return Ok(Trigger::Ignore("the push deleted its branch".to_owned())),
        "push" => RunTarget { follows_a_push: true, job_is_on_head: true, ..own_commit()? },
        _ => RunTarget { goal: text(&payload["inputs"]["goal"]), ..own_commit()? },
    };
    let by_dependabot = context.actor.as_deref() == Some(DEPENDABOT) && target.follows_a_push;
    Ok(Trigger::Run(Box::new(RunTarget {
        outsider: target.outsider.or(by_dependabot.then_some("Dependabot")),
        ..target
    })))
}

fn payload() -> Result<Value> {
    let Some(path) = variable("GITHUB_EVENT_PATH") else { return Ok(Value::Null) };
    let read = || anyhow::Ok(serde_json::from_str(std::fs::read_to_string(&path)?.trim_start_matches('\u{feff}'))?);
    read().with_context(|| format!("cannot read the event in {path}"))
}

/// The commit that the workflow itself runs on.
fn own_commit() -> Result<RunTarget> {
    let head =
        variable("GITHUB_SHA").map(|sha| commit(&sha.into(), "").context("GITHUB_SHA is not usable")).transpose()?;
    let branch = variable("GITHUB_REF").and_then(|name| name.strip_prefix("refs/heads/").map(str::to_owned));
    Ok(RunTarget { head, branch, ..RunTarget::default() })
}

fn pull_request(pull: &Value, context: &Context) -> Result<RunTarget> {
    let (head, base) = (commit(pull, "/head/sha")?, commit(pull, "/base/sha")?);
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

/// For events that start from the default branch. Anyone who can push can aim a pull request at a branch with a
/// policy of their own, so only the default branch's is taken.
fn ruled_by_default_branch(target: RunTarget, pull: &Value, payload: &Value) -> Result<RunTarget> {
    let default = payload["repository"]["default_branch"].as_str();
    let aims_elsewhere = default.zip(pull["base"]["ref"].as_str()).is_some_and(|(default, base)| default != base);
    let policy = target.policy.clone().filter(|_| !aims_elsewhere).or(own_commit()?.head);
    Ok(RunTarget { policy: Some(policy.context("GITHUB_SHA is not set")?), ..target })
}

fn workflow_run(payload: &Value, context: &Context) -> Result<RunTarget> {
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
        // GitHub does not tell a fork's pull request.
        base: base.or(own_commit()?.head.filter(|_| outsider.is_some())),
        pull_request: pull["number"].as_u64(),
        thread: pull["number"].as_u64(),
        outsider,
        follows_a_push: true,
        ..RunTarget::default()
    };
    ruled_by_default_branch(target, pull, payload)
}

fn comment(payload: &Value, context: &Context, api: &GitHubApi) -> Result<Trigger> {
    let (author, body) = (&payload["comment"]["user"], payload["comment"]["body"].as_str().unwrap_or_default().trim());
    let (first_word, goal) = body.split_once(char::is_whitespace).unwrap_or((body, ""));
    let is_new = payload["action"].as_str().is_none_or(|action| action == "created");
    if !first_word.eq_ignore_ascii_case(COMMAND) || !is_new || author["type"] == "Bot" {
        return Ok(Trigger::Ignore(format!("this is not a new comment by a person that starts with {COMMAND}")));
    }
    let login = author["login"].as_str().context("the event does not say who wrote the comment")?;
    let access = match api.get(&format!("collaborators/{}/permission", encode(login))) {
        Err(fault) if fault.is(404) => Value::Null,
        reply => reply.with_context(|| format!("cannot find out whether {login} may write here"))?,
    };
    if !matches!(access["permission"].as_str(), Some("admin" | "maintain" | "write")) {
        return Ok(Trigger::Ignore(format!("{COMMAND} needs write permission, which {login} does not have")));
    }

    let number = payload["issue"]["number"].as_u64().context("the event does not say where the comment is")?;
    let target = if payload["issue"]["pull_request"].is_null() {
        own_commit()?
    } else {
        let pull = api
            .get(&format!("pulls/{number}"))
            .with_context(|| format!("cannot read pull request {number} (the job needs `pull-requests: read`)"))?;
        if pull["state"] == "closed" {
            return Ok(Trigger::Ignore(format!("pull request {number} is closed")));
        }
        RunTarget {
            pull_request: Some(number),
            ..ruled_by_default_branch(pull_request(&pull, context)?, &pull, payload)?
        }
    };
    let goal = text(&goal.replace("\r\n", "\n").into());
    Ok(Trigger::Run(Box::new(RunTarget { thread: Some(number), goal, ..target })))
}

/// `repository` is where the head lives. It is null once a fork has been deleted.
fn outsider(repository: Option<&Value>, author: &Value, context: &Context) -> Option<&'static str> {
    let is_fork = repository.is_some_and(|repository| match repository["full_name"].as_str() {
        Some(name) => !name.eq_ignore_ascii_case(&context.repository),
        None => repository.is_null() || repository["fork"] == true,
    });
    is_fork.then_some("a fork").or((author["login"] == DEPENDABOT).then_some("Dependabot"))
}

/// Checked, since it goes into URLs and onto git's command line.
fn commit(within: &Value, pointer: &str) -> Result<CommitId> {
    let sha = within.pointer(pointer).and_then(Value::as_str);
    let sha = sha.filter(|sha| sha.len() == 40 && sha.bytes().all(|digit| digit.is_ascii_hexdigit()));
    Ok(CommitId::from(sha.with_context(|| format!("the event has no commit id at `{pointer}`"))?.to_lowercase()))
}

fn text(value: &Value) -> Option<String> {
    value.as_str().map(str::trim).filter(|text| !text.is_empty()).map(str::to_owned)
}
