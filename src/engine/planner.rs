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

pub fn plan(tools: Tools, goal: &str, budget: Budget) -> Result<Document> {
    let policy = tools.policy;
    let escalation = Escalation::of_role(policy.role("manager"), policy);
    escalation
        .cli
        .iter()
        .try_for_each(|cli| agent::check(policy, cli).map(drop))
        .context("the goal cannot be planned")?;
    let agents = Agents::new(policy, tools.launcher, tools.recorder, budget);
    let worktree = Worktree::create(tools.store, &tools.store.start.tree)?;

    let mut rejected: Option<(String, String)> = None;
    for attempt in 1..=2 {
        let mut settings = worktree.child_settings();
        settings.set("PARAPH_GOAL", goal);
        settings.set("PARAPH_ATTEMPT", attempt);
        let reply = agents.call(AgentRequest {
            purpose: Purpose::Plan,
            node: None,
            choice: escalation.at(attempt),
            prompt: prompt::plan(
                policy,
                goal,
                rejected.as_ref().map(|(answer, problems)| (answer.as_str(), problems.as_str())),
            ),
            settings,
            timeout: Duration::from_secs(DEFAULT_TIMEOUT_SECONDS.into()),
        })?;
        if let Some(failure) = reply.failure {
            bail!("the goal cannot be planned: {}\n{}", failure.message, failure.detail);
        }
        match accept(&reply.answer, policy) {
            Ok(document) => return Ok(document),
            Err(problems) => rejected = Some((reply.answer, format!("{problems:#}"))),
        }
    }
    let (_, problems) = rejected.unwrap_or_default();
    bail!(with_hint(
        format!("the manager gave no valid manifest in two tries\n{problems}"),
        "make the goal more concrete, or write the manifest yourself"
    ))
}

fn accept(answer: &str, policy: &Policy) -> Result<Document> {
    let manifest = Manifest::read(NAME, yaml_in(answer).as_bytes())?;
    let problems: Vec<String> =
        manifest.nodes.iter().filter_map(|node| Some(format!("`{}` {}", node.id, overreach(node, policy)?))).collect();
    if !problems.is_empty() {
        bail!("{}", problems.join("\n"));
    }
    Ok(Document { name: NAME.to_owned(), bytes: serde_yaml::to_string(&manifest)?.into_bytes() })
}

/// A model may hand out work. It may not run commands with the policy's secrets, or excuse a failure.
fn overreach(node: &WrittenNode, policy: &Policy) -> Option<String> {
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

/// The last fenced block that holds nodes, or else the answer from where a manifest starts.
fn yaml_in(answer: &str) -> String {
    let mut blocks = Vec::new();
    let mut open: Option<(usize, String)> = None;
    for line in answer.lines() {
        let indent = line.len() - line.trim_start().len();
        match (&mut open, line.trim_start().starts_with("```")) {
            // A fence that is indented further belongs to a prompt inside the manifest.
            (Some((opened_at, _)), true) if indent <= *opened_at => blocks.extend(open.take()),
            (Some((_, block)), _) => block.extend([line, "\n"]),
            (None, true) => open = Some((indent, String::new())),
            (None, false) => {}
        }
    }
    let fenced = blocks.into_iter().chain(open).map(|(_, block)| block).rfind(|block| block.contains("nodes"));
    let starts = |line: &&str| ["name:", "nodes:", "description:", "{"].iter().any(|start| line.starts_with(start));
    fenced.unwrap_or_else(|| answer.lines().skip_while(|line| !starts(line)).flat_map(|line| [line, "\n"]).collect())
}
