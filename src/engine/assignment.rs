//! What one candidate of an attempt is given: its inputs, its variables and a directory for its outputs.

use std::time::Duration;

use anyhow::Result;

use super::Engine;
use crate::agent::prompt::Input;
use crate::base::Lease;
use crate::event::{Attempt, Caller, Failure, NodeRecord, Purpose, Step, StepKind, StepOwner, TreeId};
use crate::git::Worktree;
use crate::plan::Node;
use crate::process::ChildSettings;
use crate::workspace::Exchange;

pub struct Assignment<'a> {
    pub node: &'a Node,
    pub attempt: &'a Attempt,
    pub candidate: u32,
    /// Why this candidate's last try was not accepted.
    pub last_failure: Option<Failure>,
    /// What the node's dependencies left, for an agent's prompt.
    pub inputs: Vec<Input>,
    pub exchange: Lease<'static, Exchange>,
    goal: &'a str,
    merge_base: Option<&'a TreeId>,
    /// The names of the secrets that its commands get.
    secrets: &'a [String],
}

impl Assignment<'_> {
    /// Describes where, and with what, a command of this node runs in a worktree.
    pub fn settings_in(&self, worktree: &Worktree) -> ChildSettings {
        let mut settings = worktree.child_settings().granted(self.secrets);
        settings.set("PARAPH_NODE", &self.node.id);
        settings.set("PARAPH_GOAL", self.goal);
        settings.set("PARAPH_ATTEMPT", self.attempt.attempt);
        settings.set("PARAPH_CANDIDATE", self.candidate);
        settings.set("PARAPH_INPUTS", self.exchange.inputs.display());
        settings.set("PARAPH_OUT", self.exchange.out.display());
        if let Some(tree) = self.merge_base {
            settings.set("PARAPH_BASE", tree);
        }
        settings.readable.push(self.exchange.inputs.clone());
        settings.writable.push(self.exchange.out.clone());
        settings
    }

    pub fn timeout(&self) -> Duration {
        Duration::from_secs(self.node.timeout_seconds.into())
    }

    pub fn caller(&self, purpose: Purpose) -> Caller {
        let node = Some(self.node.id.clone());
        Caller { purpose, node, attempt: self.attempt.attempt, candidate: Some(self.candidate) }
    }

    pub fn step_owner(&self) -> StepOwner {
        StepOwner {
            node: Some(self.node.id.clone()),
            attempt: Some(self.attempt.attempt),
            candidate: Some(self.candidate),
            round: None,
        }
    }

    pub fn step(&self, kind: StepKind, tree: &TreeId) -> Step {
        Step { kind, owner: self.step_owner(), tree: tree.clone() }
    }
}

impl Engine<'_> {
    /// Lays out what the node's dependencies left under `$PARAPH_INPUTS`.
    pub(super) fn assign<'a>(&'a self, node: &'a Node, attempt: &'a Attempt, candidate: u32) -> Result<Assignment<'a>> {
        let state = self.journal.state();
        let last_failure = state.node(&node.id).and_then(|record| last_failure(record, candidate));
        let dependencies: Vec<_> = node
            .depends_on
            .iter()
            .filter_map(|id| state.node(id))
            .map(|record| (record.id.clone(), record.work.clone(), record.failure.clone()))
            .collect();
        drop(state);

        let secrets: &[String] = if node.gets_secrets() { &self.tools.policy.secrets } else { &[] };
        let exchange = self.exchanges.take()?;
        let mut inputs = Vec::new();
        for (id, work, failure) in dependencies {
            let text = self.outputs.hand_on(work.as_ref(), &exchange.inputs.join(id.as_str()), &node.id, secrets)?;
            if node.agent().is_some() {
                let files = work.map(|work| work.files.into_keys().collect()).unwrap_or_default();
                inputs.push(Input { node: id, text: String::from_utf8_lossy(&text).into_owned(), files, failure });
            }
        }
        let goal = self.run.plan.goal.as_deref().unwrap_or_default();
        let merge_base = self.run.merge_base.as_ref();
        Ok(Assignment { node, attempt, candidate, last_failure, inputs, exchange, goal, merge_base, secrets })
    }
}

/// Each candidate hears why it was refused itself. If it was not, it hears what went wrong for the node.
fn last_failure(record: &NodeRecord, candidate: u32) -> Option<Failure> {
    let node_failure = record.failure.as_ref()?;
    let last = record.history.iter().rfind(|attempt| attempt.ended.is_some()).filter(|last| last.failure.is_some());
    let own = last.and_then(|last| last.candidates.get(&candidate)?.refusal.as_ref());
    Some(own.unwrap_or(node_failure).clone())
}
