//! Turns a goal into a manifest: one call to the manager role, and one more if its answer needs repair.

use std::time::Duration;

use anyhow::{Context, Result, anyhow, bail};

use super::Document;
use super::start::Preparation;
use crate::agent::prompt::{self, Background};
use crate::agent::{self, AgentRequest};
use crate::base::{describe, last_bytes, with_hint};
use crate::event::{Caller, Failure, Purpose, Reason};
use crate::gate::Gatekeeper;
use crate::git::Worktree;
use crate::plan::{DEFAULT_TIMEOUT_SECONDS, Escalation, Manifest, Policy, Produces, WrittenNode};
use crate::process::Launcher;

const NAME: &str = "the manager's manifest";
const MOST_TRIES: u32 = 2;
const NO_MANIFEST: &str = "the manager gave no valid manifest in two tries";
const WHAT_TO_DO: &str = "make the goal more concrete, or write the manifest yourself";
/// How much of the end of the manager's words is shown in place of a plan.
const QUOTED_BYTES: usize = 4000;

/// An answer that was no valid manifest, which the next try is shown.
#[derive(Default)]
struct RejectedAnswer {
    answer: String,
    problems: String,
}

/// What the manager said in place of a manifest, which is often a question.
#[derive(Debug, thiserror::Error)]
#[error("its last answer was\n{0}")]
struct ManagersWords(String);

impl Preparation {
    /// Asks the manager role to write a manifest for a goal. The gates run first, so that it knows what fails.
    pub fn plan(&self, goal: &str) -> Result<Document> {
        let tools = self.tools(&self.early_notes);
        let policy = tools.policy;
        let escalation = Escalation::of_role(policy.role("manager"), policy);
        for cli in &escalation.cli {
            agent::check(policy, cli, &self.launcher).context("the goal cannot be planned")?;
            agent::check_role(policy, cli, policy.role("manager")).context("the goal cannot be planned")?;
        }
        let merge_base = &self.request.merge_base;
        let failures_at_start = Gatekeeper::new(tools, &self.observed, merge_base.clone())?.failures_at_start()?;
        let background = Background { context: &self.request.context, failures_at_start };
        let agents = self.agents(tools, None);
        let worktree = Worktree::create(tools.store, &tools.store.start.tree)?;

        let mut rejected: Option<RejectedAnswer> = None;
        for attempt in 1..=MOST_TRIES {
            let mut settings = worktree.child_settings();
            settings.set("PARAPH_GOAL", goal);
            settings.set("PARAPH_ATTEMPT", attempt);
            if let Some(tree) = merge_base {
                settings.set("PARAPH_BASE", tree);
            }
            let feedback = rejected.as_ref().map(|last| (last.answer.as_str(), last.problems.as_str()));
            let reply = agents.call(AgentRequest {
                caller: Caller { purpose: Purpose::Plan, node: None, attempt, candidate: None },
                role: policy.role("manager"),
                tree: &tools.store.start.tree,
                changing: None,
                choice: escalation.at(attempt),
                prompt: prompt::plan(policy, goal, &background, feedback),
                settings,
                timeout: Duration::from_secs(DEFAULT_TIMEOUT_SECONDS.into()),
            })?;
            if let Some(failure) = reply.failure {
                let message = format!("the goal cannot be planned: {}", failure.message);
                return Err(as_error(&Failure { message, ..failure }));
            }
            match accept(&reply.answer, policy, &self.launcher) {
                Ok(document) => return Ok(document),
                Err(problems) => {
                    rejected = Some(RejectedAnswer { answer: reply.answer, problems: format!("{problems:#}") })
                }
            }
        }
        Err(as_error(&rejected.unwrap_or_default().into_failure()))
    }

    /// Says why a resumed run failed to plan, if no agent may run here to try again.
    pub fn failure_to_pass_on(&self) -> Option<&Failure> {
        self.resumed.planning_failure().filter(|_| self.no_agents)
    }
}

impl RejectedAnswer {
    fn into_failure(self) -> Failure {
        let words = last_bytes(&self.answer, QUOTED_BYTES).trim();
        let (reason, detail) = if words.is_empty() || yaml_in(&self.answer).contains("nodes") {
            (Reason::CouldNotRun, self.problems)
        } else {
            (Reason::NoPlan, words.to_owned())
        };
        Failure::new(reason, NO_MANIFEST).with_detail(detail).with_hint(Some(WHAT_TO_DO.to_owned()))
    }
}

/// Turns the reason why planning failed into the error that ends the command.
pub fn as_error(failure: &Failure) -> anyhow::Error {
    let text = format!("{}\n{}", failure.message, failure.detail).trim_end().to_owned();
    match &failure.hint {
        Some(hint) if failure.reason == Reason::NoPlan => {
            anyhow!(ManagersWords(failure.detail.clone())).context(with_hint(&failure.message, hint))
        }
        Some(hint) => anyhow!(with_hint(text, hint)),
        None => anyhow!(text),
    }
}

/// Turns the error that ended planning into the failure of the node that stands for it.
pub fn as_failure(error: &anyhow::Error) -> Failure {
    let failure = Failure::could_not_run(error);
    match error.downcast_ref() {
        Some(ManagersWords(words)) => {
            Failure { reason: Reason::NoPlan, message: error.to_string(), detail: words.clone(), ..failure }
        }
        None => failure,
    }
}

/// Reads the manifest in an answer, and holds it to what a model may ask for.
fn accept(answer: &str, policy: &Policy, launcher: &Launcher) -> Result<Document> {
    let manifest = Manifest::read(NAME, yaml_in(answer).as_bytes())?;
    let problems: Vec<String> = manifest
        .nodes
        .iter()
        .filter_map(|node| Some(format!("`{}` {}", node.id, why_not_allowed(node, policy, launcher)?)))
        .collect();
    if !problems.is_empty() {
        bail!("{}", problems.join("\n"));
    }
    Ok(Document { name: NAME.to_owned(), bytes: serde_yaml::to_string(&manifest)?.into_bytes() })
}

/// Says why a model may not write this node. It may hand out work, but it may not run commands with the policy's
/// secrets, or excuse a failure.
fn why_not_allowed(node: &WrittenNode, policy: &Policy, launcher: &Launcher) -> Option<String> {
    let why = if node.role().is_none() {
        "is a `command` node; only agent nodes are allowed"
    } else if node.allow_failure || node.may_answer || node.when.is_some() || node.repeat.is_some() {
        "uses `allow_failure`, `may_answer`, `when` or `loop`, which are not allowed"
    } else if node.product_under(policy) == Produces::Change && node.done_when.is_none() {
        "makes a change, so it needs a `done_when`"
    } else {
        return node
            .cli
            .iter()
            .find_map(|cli| agent::check(policy, cli, launcher).err())
            .map(|error| format!("cannot run: {}", describe(&error)));
    };
    Some(why.to_owned())
}

/// Picks the manifest out of an answer: the last fenced block that holds nodes, or else all from where one starts.
fn yaml_in(answer: &str) -> String {
    if let Some(block) = fenced_blocks(answer).into_iter().rfind(|block| block.contains("nodes")) {
        return block;
    }
    let starts = |line: &str| ["name:", "nodes:", "description:", "{"].iter().any(|start| line.starts_with(start));
    answer.lines().skip_while(|line| !starts(line)).flat_map(|line| [line, "\n"]).collect()
}

/// Lists the contents of the fenced blocks in some Markdown, including a last one that is not closed.
fn fenced_blocks(markdown: &str) -> Vec<String> {
    let mut blocks: Vec<String> = Vec::new();
    let mut opening_indent = None;
    for line in markdown.lines() {
        let indent = line.len() - line.trim_start().len();
        let is_fence = line.trim_start().starts_with("```");
        match (opening_indent, blocks.last_mut()) {
            // A fence that is indented further belongs to a prompt inside the manifest.
            (Some(opening), _) if is_fence && indent <= opening => opening_indent = None,
            (Some(_), Some(block)) => block.extend([line, "\n"]),
            _ if is_fence => {
                opening_indent = Some(indent);
                blocks.push(String::new());
            }
            _ => {}
        }
    }
    blocks
}
