//! Attempts, what they made, and what they cost.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use super::{Exit, Failure, Finding, TreeId};
use crate::plan::{Digest, NodeId};

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Attempt {
    pub node: NodeId,
    pub attempt: u32,
    pub input: TreeId,
    /// It starts from the input tree, and not from the files of the attempt before.
    pub clean: bool,
    /// The id of the run whose work it takes over.
    pub inherited: Option<String>,
}

/// What one candidate left behind, before anything judged it.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Work {
    pub node: NodeId,
    pub attempt: u32,
    pub candidate: u32,
    pub input: TreeId,
    /// The command or agent ran to its end and claims success.
    pub complete: bool,
    pub exit: Exit,
    pub iterations: u32,
    pub stdout: Digest,
    pub stderr: Digest,
    /// Its stdout, or an agent's final message.
    pub output: Digest,
    /// What it wrote under `$PARAPH_OUT`.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub files: BTreeMap<String, Digest>,
    /// What else is known of those files, where it is not the usual.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub file_details: BTreeMap<String, FileDetails>,
    /// Something in its output or its files is masked here, so these are not the bytes that it made.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub masked: bool,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub diff: Option<Diff>,
    /// The points that a reviewing agent made on lines of its input tree.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub points: Vec<Finding>,
}

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct FileDetails {
    /// Its permission bits, if they are not 644.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub mode: Option<u32>,
    /// The bytes of its name in hex, if they are not UTF-8.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub name_hex: Option<String>,
}

/// What a reviewer said of one change.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Review {
    pub node: NodeId,
    pub tree: TreeId,
    pub approved: bool,
    pub comments: Digest,
    pub findings: Vec<Finding>,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Diff {
    pub tree: TreeId,
    pub patch: Digest,
}

/// An accepted change, as combining sees it.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Change {
    pub node: NodeId,
    pub base: TreeId,
    pub tree: TreeId,
    /// The change has had no gate round of its own.
    pub deferred: bool,
    /// The deferred changes that it was built on.
    #[serde(rename = "carries")]
    pub deferred_ancestors: Vec<NodeId>,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Combination {
    Tree(TreeId),
    Fault(Fault),
    /// The start tree fails by itself, and there is no change to blame.
    Red,
}

/// The first change that does not go with those before it.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Fault {
    pub node: NodeId,
    pub failure: Failure,
    pub onto: Vec<NodeId>,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct AgentCall {
    pub purpose: Purpose,
    /// The node that made the call, or `None` for planning.
    pub node: Option<NodeId>,
    pub cli: String,
    pub version: Option<String>,
    pub model: Option<String>,
    pub exit: Exit,
    pub prompt: Digest,
    pub stdout: Digest,
    pub stderr: Digest,
    pub usage: Usage,
    /// paraph counted the usage itself and could stop it. Otherwise it is the program's own claim, or unknown.
    pub metered: bool,
    /// What it said and did, with one [`Turn`](super::Turn) on each line.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub turns: Option<Digest>,
    /// The attempt and the candidate that it worked on or reviewed.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub attempt: Option<u32>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub candidate: Option<u32>,
    /// The MCP servers that it was given.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub mcp: Vec<McpGrant>,
}

/// An MCP server of the policy, and what it said of itself when it was tried.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct McpGrant {
    pub name: String,
    pub title: Option<String>,
    pub version: Option<String>,
}

impl AgentCall {
    /// Lists every blob that it names.
    pub fn blobs(&self) -> impl Iterator<Item = &Digest> {
        [&self.prompt, &self.stdout, &self.stderr].into_iter().chain(&self.turns)
    }
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize, strum::Display)]
#[serde(rename_all = "lowercase")]
#[strum(serialize_all = "lowercase")]
pub enum Purpose {
    Plan,
    Work,
    Review,
    /// A purpose that a later release added.
    #[serde(other)]
    Other,
}

#[derive(Debug, Clone, Copy, Default, PartialEq, Serialize, Deserialize)]
pub struct Usage {
    /// This leaves out the tokens that were read from or written to a cache.
    pub input_tokens: u64,
    pub output_tokens: u64,
    pub cache_read_tokens: u64,
    pub cache_write_tokens: u64,
    /// The cost of the part whose price is known.
    pub priced_usd: f64,
    /// Some part has no known price.
    pub unpriced: bool,
    /// What the budget was charged in place of the unknown part of the cost. This is never shown as a cost.
    #[serde(default, skip_serializing_if = "is_zero")]
    pub stand_in_usd: f64,
    /// What the budget was charged for text whose tokens nobody stated. The four counts leave this out.
    #[serde(default, skip_serializing_if = "is_zero")]
    pub estimated_tokens: u64,
}

fn is_zero<T: Default + PartialEq>(number: &T) -> bool {
    *number == T::default()
}

impl Usage {
    pub fn unknown() -> Self {
        Self { unpriced: true, ..Self::default() }
    }

    /// Takes the cached tokens out of the input count, for a source whose input count includes them.
    pub fn without_cache_in_input(self) -> Self {
        let cached = self.cache_read_tokens.saturating_add(self.cache_write_tokens);
        Self { input_tokens: self.input_tokens.saturating_sub(cached), ..self }
    }

    pub fn tokens(&self) -> u64 {
        let parts = [self.input_tokens, self.output_tokens, self.cache_read_tokens, self.cache_write_tokens];
        parts.into_iter().fold(0, u64::saturating_add)
    }

    /// Gives the dollars that count against the budget.
    pub fn charged_usd(&self) -> f64 {
        self.priced_usd + self.stand_in_usd
    }

    /// Gives the tokens that count against the budget.
    pub fn charged_tokens(&self) -> u64 {
        self.tokens().saturating_add(self.estimated_tokens)
    }

    /// Gives the cost, or `None` when it is unknown, which is not the same as free.
    pub fn cost_usd(&self) -> Option<f64> {
        (!self.unpriced).then(|| (self.priced_usd * 1e6).round() / 1e6)
    }
}

impl std::ops::Add for Usage {
    type Output = Self;

    fn add(self, other: Self) -> Self {
        Self {
            input_tokens: self.input_tokens.saturating_add(other.input_tokens),
            output_tokens: self.output_tokens.saturating_add(other.output_tokens),
            cache_read_tokens: self.cache_read_tokens.saturating_add(other.cache_read_tokens),
            cache_write_tokens: self.cache_write_tokens.saturating_add(other.cache_write_tokens),
            priced_usd: self.priced_usd + other.priced_usd,
            unpriced: self.unpriced || other.unpriced,
            stand_in_usd: self.stand_in_usd + other.stand_in_usd,
            estimated_tokens: self.estimated_tokens.saturating_add(other.estimated_tokens),
        }
    }
}

impl std::iter::Sum for Usage {
    fn sum<I: Iterator<Item = Self>>(parts: I) -> Self {
        parts.fold(Self::default(), std::ops::Add::add)
    }
}
