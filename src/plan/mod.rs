//! Manifest and policy as checked data. Nothing here does I/O or reads a clock.

mod globs;
mod graph;
mod manifest;
mod node_id;
mod policy;
mod problem;
mod yaml;

use std::collections::HashSet;

use serde::{Deserialize, Serialize};

pub use globs::PathGlobs;
pub use graph::Graph;
pub use manifest::{Manifest, WrittenNode};
pub use node_id::NodeId;
pub use paraph_verify::Digest;
pub use policy::{Backend, Gate, POLICY_PATH, Policy, Role, SandboxSettings};
pub use problem::{Problems, suggest};
pub use yaml::MAX_BYTES;

/// How long a node, a gate or `setup` may run unless told otherwise.
pub const DEFAULT_TIMEOUT_SECONDS: u32 = manifest::TIMEOUT_SECONDS;

/// A manifest under a policy, with every default resolved and the nodes in plan order.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Plan {
    pub name: String,
    pub description: Option<String>,
    pub spec_digest: Digest,
    pub goal: Option<String>,
    pub nodes: Vec<Node>,
}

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
    pub files: Option<Vec<String>>,
    pub done_when: Option<String>,
    pub defer_gates: bool,
    pub max_attempts: u32,
    #[serde(rename = "loop")]
    pub repeat: Option<Loop>,
    pub fresh_context: bool,
    pub best_of: u32,
    pub interactive: bool,
    pub timeout_seconds: u32,
    /// A command that stands for part of an agent's node, and so gets none of the policy's secrets.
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

/// Which program and model take each attempt. The last entry of a list repeats.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Escalation {
    pub cli: Vec<String>,
    pub model: Vec<String>,
    pub effort: Option<String>,
}

/// One rung of a [`Escalation`].
#[derive(Debug, Clone, Copy, PartialEq)]
pub struct AgentChoice<'a> {
    pub cli: &'a str,
    pub model: Option<&'a str>,
    pub effort: Option<&'a str>,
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

impl Plan {
    pub fn new(manifest: &Manifest, policy: &Policy, goal: Option<&str>) -> Self {
        let agents = manifest.nodes.iter().filter(|node| node.role().is_some());
        let briefing: HashSet<&String> = agents.flat_map(|agent| agent.depends_on.iter()).collect();
        // A checked manifest has no cycle.
        let order = manifest.graph().order().unwrap_or_default();
        let nodes = order.into_iter().map(|index| &manifest.nodes[index]);
        Self {
            name: manifest.name.clone(),
            description: manifest.description.clone(),
            spec_digest: manifest.spec_digest(),
            goal: goal.map(str::to_owned),
            nodes: nodes.map(|node| Node::new(node, policy, goal, briefing.contains(&node.id))).collect(),
        }
    }

    /// Turns this into the plan for a start commit that already holds its changes. Every node is skipped, and the
    /// `done_when` of each change runs as a node of its own, to show that it still holds.
    pub fn after_delivery(mut self) -> Self {
        let mut tests = Vec::new();
        for node in &mut self.nodes {
            tests.extend(node.done_when_as_node());
            node.when = Some("false # already delivered".to_owned());
            node.interactive = false;
        }
        self.nodes.extend(tests);
        self
    }

    pub fn graph(&self) -> Graph {
        Graph::new(self.nodes.iter().map(|node| (node.id.as_str(), &node.depends_on[..])))
    }

    pub fn can_change(&self) -> bool {
        self.nodes.iter().any(Node::changes)
    }
}

impl Node {
    fn new(written: &WrittenNode, policy: &Policy, goal: Option<&str>, agent_follows: bool) -> Self {
        let task = match written.role() {
            None => Task::Command(written.command.clone().unwrap_or_default()),
            Some(role) => Task::Agent(AgentTask {
                role: role.to_lowercase(),
                prompt: written.prompt.as_deref().unwrap_or_default().replace("{goal}", goal.unwrap_or_default()),
                escalation: Escalation::of_role(policy.role(role), policy).overridden_by(written),
            }),
        };
        let is_agent = matches!(task, Task::Agent(_));
        Self {
            id: NodeId::new(&written.id),
            depends_on: written.depends_on.iter().map(NodeId::new).collect(),
            task,
            run_if: written.run_if,
            when: written.when.clone(),
            allow_failure: written.allow_failure,
            produces: written.product(),
            may_brief: is_agent && agent_follows && written.produces.is_none() && written.files.is_none(),
            files: written.files.as_ref().map(|files| files.to_vec()),
            done_when: written.done_when.clone(),
            defer_gates: written.defer_gates,
            max_attempts: written.max_attempts.unwrap_or(if is_agent { 2 } else { 1 }).min(policy.limits.max_attempts),
            repeat: written.repeat.as_ref().map(|repeat| Loop {
                until: repeat.until.clone(),
                max_iterations: repeat.max_iterations.unwrap_or(manifest::MAX_ITERATIONS),
            }),
            fresh_context: written.fresh_context,
            best_of: written.best_of.unwrap_or(1),
            interactive: written.interactive,
            timeout_seconds: written.timeout_seconds.unwrap_or(DEFAULT_TIMEOUT_SECONDS),
            without_secrets: false,
        }
    }

    fn done_when_as_node(&self) -> Option<Self> {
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

    pub fn changes(&self) -> bool {
        self.produces == Produces::Change
    }

    /// Whether its commands and steps get the policy's `secrets`. Nothing that an agent can steer does.
    pub fn gets_secrets(&self) -> bool {
        self.agent().is_none() && !self.without_secrets
    }

    /// A command that only reports. It runs in a shared worktree and costs nothing to run again.
    pub fn is_plain(&self) -> bool {
        self.agent().is_none() && !self.changes()
    }
}

impl Escalation {
    pub fn of_role(role: Option<&Role>, policy: &Policy) -> Self {
        let role = role.cloned().unwrap_or_default();
        let cli = if role.cli.is_empty() { vec![policy.default_cli().to_owned()] } else { role.cli.to_vec() };
        Self { cli, model: role.model.to_vec(), effort: role.effort }
    }

    fn overridden_by(mut self, node: &WrittenNode) -> Self {
        // The role's model and effort were chosen for the role's program.
        if !node.cli.is_empty() && *node.cli != self.cli {
            self = Self { cli: node.cli.to_vec(), model: Vec::new(), effort: None };
        }
        if !node.model.is_empty() {
            self.model = node.model.to_vec();
        }
        Self { effort: node.effort.clone().or(self.effort), ..self }
    }

    pub fn at(&self, attempt: u32) -> AgentChoice<'_> {
        fn rung(list: &[String], attempt: u32) -> Option<&str> {
            list.get(attempt.saturating_sub(1) as usize).or(list.last()).map(String::as_str)
        }
        let cli = rung(&self.cli, attempt).unwrap_or_default();
        AgentChoice { cli, model: rung(&self.model, attempt), effort: self.effort.as_deref() }
    }
}
