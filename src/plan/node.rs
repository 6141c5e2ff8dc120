//! One node of a plan, with every default resolved.

use serde::{Deserialize, Serialize};

use super::manifest::{DEFAULT_MAX_ITERATIONS, WrittenNode};
use super::{DEFAULT_TIMEOUT_SECONDS, Escalation, NodeId, Policy};

const DEFAULT_AGENT_ATTEMPTS: u32 = 2;
const DEFAULT_COMMAND_ATTEMPTS: u32 = 1;

/// The fields mean what those of the same name in the manifest do.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Node {
    pub id: NodeId,
    pub depends_on: Vec<NodeId>,
    #[serde(flatten)]
    pub task: Task,
    pub run_if: RunIf,
    pub when: Option<String>,
    pub allow_failure: bool,
    pub produces: Produces,
    /// An answer with no diff is accepted, as a brief for the agents that follow.
    pub may_brief: bool,
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub may_answer: bool,
    pub files: Option<Vec<String>>,
    pub done_when: Option<String>,
    pub defer_gates: bool,
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub needs_test: bool,
    pub max_attempts: u32,
    #[serde(rename = "loop")]
    pub repeat: Option<Loop>,
    pub fresh_context: bool,
    pub best_of: u32,
    pub interactive: bool,
    pub timeout_seconds: u32,
    /// This command stands for part of an agent's node, and so gets none of the policy's secrets.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub without_secrets: bool,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Task {
    Command(String),
    Agent(AgentTask),
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct AgentTask {
    pub role: String,
    pub prompt: String,
    #[serde(flatten)]
    pub escalation: Escalation,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Loop {
    pub until: String,
    pub max_iterations: u32,
}

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize, schemars::JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum RunIf {
    #[default]
    Success,
    Failure,
    Always,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize, schemars::JsonSchema, strum::Display)]
#[serde(rename_all = "lowercase")]
#[strum(serialize_all = "lowercase")]
pub enum Produces {
    Change,
    Report,
}

impl Produces {
    pub fn of_role(role: &str) -> Self {
        let reporters = ["manager", "architect", "analyst", "reviewer", "security"];
        if reporters.contains(&role.to_lowercase().as_str()) { Self::Report } else { Self::Change }
    }
}

impl Node {
    /// `agent_follows` says that an agent depends on this node.
    pub(super) fn new(written: &WrittenNode, policy: &Policy, goal: Option<&str>, agent_follows: bool) -> Self {
        let task = match written.role() {
            None => Task::Command(written.command.clone().unwrap_or_default()),
            Some(role) => Task::Agent(AgentTask {
                role: role.to_lowercase(),
                prompt: written.prompt.as_deref().unwrap_or_default().replace("{goal}", goal.unwrap_or_default()),
                escalation: Escalation::of_role(policy.role(role), policy).overridden_by(written),
            }),
        };
        let is_agent = matches!(task, Task::Agent(_));
        let default_attempts = if is_agent { DEFAULT_AGENT_ATTEMPTS } else { DEFAULT_COMMAND_ATTEMPTS };
        Self {
            id: NodeId::new(&written.id),
            depends_on: written.depends_on.iter().map(NodeId::new).collect(),
            task,
            run_if: written.run_if,
            when: written.when.clone(),
            allow_failure: written.allow_failure,
            produces: written.product_under(policy),
            may_brief: is_agent
                && agent_follows
                && written.produces.is_none()
                && written.files.is_none()
                && !written.needs_test,
            may_answer: written.may_answer,
            files: written.files.as_ref().map(|files| files.to_vec()),
            done_when: written.done_when.clone(),
            defer_gates: written.defer_gates,
            needs_test: written.needs_test,
            max_attempts: written.max_attempts.unwrap_or(default_attempts).min(policy.limits.max_attempts),
            repeat: written.repeat.as_ref().map(|repeat| Loop {
                until: repeat.until.clone(),
                max_iterations: repeat.max_iterations.unwrap_or(DEFAULT_MAX_ITERATIONS),
            }),
            fresh_context: written.fresh_context,
            best_of: written.best_of.unwrap_or(1),
            interactive: written.interactive,
            timeout_seconds: written.timeout_seconds.unwrap_or(DEFAULT_TIMEOUT_SECONDS),
            without_secrets: false,
        }
    }

    /// Makes a plain command of a change's `done_when` test.
    pub(super) fn done_when_as_node(&self) -> Option<Self> {
        let test = self.done_when.clone().filter(|_| self.changes())?;
        Some(Self {
            id: NodeId::new(format!("{}.done_when", self.id)),
            task: Task::Command(test),
            produces: Produces::Report,
            run_if: RunIf::Success,
            depends_on: Vec::new(),
            when: None,
            done_when: None,
            repeat: None,
            needs_test: false,
            max_attempts: 1,
            best_of: 1,
            interactive: false,
            without_secrets: !self.gets_secrets(),
            ..self.clone()
        })
    }

    pub fn agent(&self) -> Option<&AgentTask> {
        match &self.task {
            Task::Agent(agent) => Some(agent),
            Task::Command(_) => None,
        }
    }

    /// Tells whether its edits are to be gated and landed.
    pub fn changes(&self) -> bool {
        self.produces == Produces::Change
    }

    /// Tells whether its report is a review, whose points belong on the lines that they name.
    pub fn reviews(&self) -> bool {
        !self.changes() && self.agent().is_some_and(|agent| ["reviewer", "security"].contains(&agent.role.as_str()))
    }

    /// Tells whether its commands and steps get the policy's `secrets`. Nothing that an agent can steer gets them.
    pub fn gets_secrets(&self) -> bool {
        self.agent().is_none() && !self.without_secrets
    }

    /// Tells whether this is a plain command: one that only reports. It runs in a shared worktree, and costs nothing
    /// to run again.
    pub fn is_plain(&self) -> bool {
        self.agent().is_none() && !self.changes()
    }
}

impl WrittenNode {
    /// Says what the node produces. A role whose file gives it no tool for editing reports, unless the node says otherwise.
    pub fn product_under(&self, policy: &Policy) -> Produces {
        let asks_for_a_change = self.files.is_some() || self.needs_test || self.defer_gates || self.best_of > Some(1);
        let role = self.role().and_then(|role| policy.role(role));
        if self.produces.is_none() && !asks_for_a_change && role.is_some_and(|role| role.details.only_reports()) {
            return Produces::Report;
        }
        self.product()
    }
}
