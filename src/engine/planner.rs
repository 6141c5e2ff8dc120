//! Turns a goal into a manifest: one call to the manager role, and one more if its answer needs repair.

use std::time::Duration;

use anyhow::{Context, Result, bail};

use super::Document;
use crate::agent::{self, AgentRequest, Agents, Budget, prompt};
use crate::base::{describe, with_hint};
use crate::event::Purpose;
use crate::git::Worktree;
use crate::plan::{DEFAULT_TIMEOUT_SECONDS, Escalation, Manifest, Policy, Produces, WrittenNode};
use crate::workspace::Tools;

const NAME: &str = "the manager's manifest";
const MOST_TRIES: u32 = 2;

/// An answer that was no valid manifest, which the next try is shown.
struct RejectedAnswer {
    answer: String,
    problems: String,
}

/// Asks the manager role to write a manifest for a goal.
pub fn plan(tools: Tools, goal: &str, budget: Budget) -> Result<Document> {
    let policy = tools.policy;
    let escalation = Escalation::of_role(policy.role("manager"), policy);
    for cli in &escalation.cli {
        agent::check(policy, cli).context("the goal cannot be planned")?;
    }
    let agents = Agents::new(policy, tools.launcher, tools.recorder, budget);
    let worktree = Worktree::create(tools.store, &tools.store.start.tree)?;

    let mut rejected: Option<RejectedAnswer> = None;
    for attempt in 1..=MOST_TRIES {
        let mut settings = worktree.child_settings();
        settings.set("PARAPH_GOAL", goal);
        settings.set("PARAPH_ATTEMPT", attempt);
        let feedback = rejected.as_ref().map(|last| (last.answer.as_str(), last.problems.as_str()));
        let reply = agents.call(AgentRequest {
            purpose: Purpose::Plan,
            node: None,
            choice: escalation.at(attempt),
            prompt: prompt::plan(policy, goal, feedback),
            settings,
            timeout: Duration::from_secs(DEFAULT_TIMEOUT_SECONDS.into()),
        })?;
        if let Some(failure) = reply.failure {
            let message = format!("the goal cannot be planned: {}\n{}", failure.message, failure.detail);
            match failure.hint {
                Some(hint) => bail!(with_hint(message.trim_end(), hint)),
                None => bail!(message),
            }
        }
        match accept(&reply.answer, policy) {
            Ok(document) => return Ok(document),
            Err(problems) => {
                rejected = Some(RejectedAnswer { answer: reply.answer, problems: format!("{problems:#}") })
            }
        }
    }
    let problems = rejected.map(|last| last.problems).unwrap_or_default();
    bail!(with_hint(
        format!("the manager gave no valid manifest in two tries\n{problems}"),
        "make the goal more concrete, or write the manifest yourself"
    ))
}

/// Reads the manifest in an answer, and holds it to what a model may ask for.
fn accept(answer: &str, policy: &Policy) -> Result<Document> {
    let manifest = Manifest::read(NAME, yaml_in(answer).as_bytes())?;
    let problems: Vec<String> = manifest
        .nodes
        .iter()
        .filter_map(|node| Some(format!("`{}` {}", node.id, why_not_allowed(node, policy)?)))
        .collect();
    if !problems.is_empty() {
        bail!("{}", problems.join("\n"));
    }
    Ok(Document { name: NAME.to_owned(), bytes: serde_yaml::to_string(&manifest)?.into_bytes() })
}

/// Says why a model may not write this node. It may hand out work, but it may not run commands with the policy's
/// secrets, or excuse a failure.
fn why_not_allowed(node: &WrittenNode, policy: &Policy) -> Option<String> {
    let why = if node.role().is_none() {
        "is a `command` node; only agent nodes are allowed"
    } else if node.allow_failure || node.when.is_some() || node.repeat.is_some() {
        "uses `allow_failure`, `when` or `loop`, which are not allowed"
    } else if node.product() == Produces::Change && node.done_when.is_none() {
        "makes a change, so it needs a `done_when`"
    } else {
        return node
            .cli
            .iter()
            .find_map(|cli| agent::check(policy, cli).err())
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
