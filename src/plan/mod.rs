//! The manifest and the policy as checked data, and the plan that follows from the two. Nothing here does I/O or reads
//! a clock.

mod allow_hosts;
mod bernstein;
mod cache;
mod escalation;
mod globs;
mod graph;
mod hosts;
mod manifest;
mod manifest_checks;
mod mcp;
mod node;
mod node_id;
mod outline;
mod policy;
mod policy_checks;
mod problem;
mod protected_key;
mod role_file;
mod sandbox;
mod saved;
mod test_rules;
mod values;
mod variables;
mod yaml;

use std::collections::HashSet;

use serde::{Deserialize, Serialize};

pub use allow_hosts::{AllowHosts, ChildKind};
pub use escalation::{AgentChoice, Escalation};
pub use globs::PathGlobs;
pub use graph::Graph;
pub use hosts::presets::preset_with;
pub use hosts::{HostList, address_in};
pub use manifest::{Manifest, WrittenNode};
pub use mcp::McpServer;
pub use node::{AgentTask, Loop, Node, Produces, RunIf, Task};
pub use node_id::NodeId;
pub use paraph_verify::Digest;
pub use policy::{Api, Gate, Limits, POLICY_PATH, PUBLIC_KEY_PATH, Policy, Protocol, Role};
pub use problem::{Problems, suggest};
pub use protected_key::ProtectedKey;
pub use role_file::{ROLES_DIRECTORY, is_role_file};
pub use sandbox::{Backend, ContainerEngine, SandboxSettings};
pub use saved::{TASKS_DIRECTORY, is_manifest_file, saved_manifest_paths};
pub use test_rules::{OnOthers, OnRewritten, TestRules};
pub use variables::PolicyVariables;
pub use yaml::MAX_BYTES;

/// How long a node, a gate or `setup` may run unless told otherwise.
pub const DEFAULT_TIMEOUT_SECONDS: u32 = 1800;

/// A manifest under a policy, with every default resolved and the nodes in plan order.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Plan {
    pub name: String,
    pub description: Option<String>,
    /// The digest of the manifest, which does not depend on how it was formatted.
    pub spec_digest: Digest,
    pub goal: Option<String>,
    pub nodes: Vec<Node>,
}

impl Plan {
    pub fn new(manifest: &Manifest, policy: &Policy, goal: Option<&str>) -> Self {
        let agents = manifest.nodes.iter().filter(|node| node.role().is_some());
        let followed_by_an_agent: HashSet<&String> = agents.flat_map(|agent| agent.depends_on.iter()).collect();
        // A checked manifest has no cycle.
        let order = manifest.graph().order().unwrap_or_default();
        let nodes = order.into_iter().map(|index| &manifest.nodes[index]);
        Self {
            name: manifest.name.clone(),
            description: manifest.description.clone(),
            spec_digest: manifest.spec_digest(),
            goal: goal.map(str::to_owned),
            nodes: nodes.map(|node| Node::new(node, policy, goal, followed_by_an_agent.contains(&node.id))).collect(),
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
