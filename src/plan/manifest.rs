//! The manifest as it is written.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::graph::Graph;
use super::problem::Problems;
use super::values::{self, Strings};
use super::yaml::YamlFile;
use super::{DEFAULT_TIMEOUT_SECONDS, Digest, Produces, RunIf, bernstein, manifest_checks};

pub(super) const DEFAULT_MAX_ITERATIONS: u32 = 10;
const DEFAULT_VERSION: &str = "1.0.0";

// A field that equals its constant default is not serialised, which keeps it out of the digest.
#[derive(Debug, Clone, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Manifest {
    /// Lower-case letters, digits, `-` and `_`.
    pub name: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub description: Option<String>,
    #[serde(skip_serializing_if = "is_default_version")]
    pub version: Option<String>,
    pub nodes: Vec<WrittenNode>,
    /// For a manifest that was made from a Bernstein plan, this says what it leaves out, in one sentence each.
    #[serde(skip)]
    pub not_carried_over: Option<Vec<String>>,
}

#[derive(Debug, Clone, Default, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct WrittenNode {
    /// Lower-case letters, digits, `-` and `_`.
    pub id: String,
    /// Nodes that must end first.
    #[serde(default, skip_serializing_if = "<[_]>::is_empty")]
    pub depends_on: Strings,
    /// Text for `/bin/sh -c`.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub command: Option<String>,
    /// A role, such as backend, qa, docs, architect or reviewer.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub agent: Option<String>,
    /// The agent's task. `{goal}` stands for the run's goal.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub prompt: Option<String>,
    /// The agent program. A list gives one for each attempt, and its last repeats.
    #[serde(default, skip_serializing_if = "<[_]>::is_empty")]
    pub cli: Strings,
    /// The model, or one for each attempt.
    #[serde(default, skip_serializing_if = "<[_]>::is_empty")]
    pub model: Strings,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub effort: Option<String>,
    #[serde(default, skip_serializing_if = "is_default")]
    pub run_if: RunIf,
    /// A shell test. If it fails, the node is skipped.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub when: Option<String>,
    /// Its failure neither fails the run nor blocks its dependents.
    #[serde(default, deserialize_with = "values::switch", skip_serializing_if = "is_default")]
    pub allow_failure: bool,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub produces: Option<Produces>,
    /// Globs that its change may touch.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub files: Option<Strings>,
    /// A shell test that must pass on what it made.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub done_when: Option<String>,
    /// Skip its own gate round. It lands only inside a tree that passes.
    #[serde(default, deserialize_with = "values::switch", skip_serializing_if = "is_default")]
    pub defer_gates: bool,
    /// Refuse its change unless an added or edited test fails without it.
    #[serde(default, deserialize_with = "values::switch", skip_serializing_if = "is_default")]
    pub needs_test: bool,
    /// An answer with no change also passes, for a task that may be only a question.
    #[serde(default, deserialize_with = "values::switch", skip_serializing_if = "is_default")]
    pub may_answer: bool,
    /// By default 2 for an agent and 1 for a command.
    #[serde(default, deserialize_with = "values::count", skip_serializing_if = "Option::is_none")]
    pub max_attempts: Option<u32>,
    #[serde(rename = "loop", skip_serializing_if = "Option::is_none")]
    pub repeat: Option<WrittenLoop>,
    /// Start a retry from the input tree, not from the failed attempt's files.
    #[serde(default, deserialize_with = "values::switch", skip_serializing_if = "is_default")]
    pub fresh_context: bool,
    /// Candidates for each attempt.
    #[serde(default, deserialize_with = "values::count", skip_serializing_if = "is_absent_or::<1>")]
    pub best_of: Option<u32>,
    /// Wait for a person's approval before starting.
    #[serde(default, deserialize_with = "values::switch", skip_serializing_if = "is_default")]
    pub interactive: bool,
    /// For each attempt or iteration. By default 1800.
    #[serde(
        default,
        deserialize_with = "values::count",
        skip_serializing_if = "is_absent_or::<DEFAULT_TIMEOUT_SECONDS>"
    )]
    pub timeout_seconds: Option<u32>,
}

#[derive(Debug, Clone, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct WrittenLoop {
    /// A shell test. The body is repeated until it passes.
    pub until: String,
    #[serde(
        default,
        deserialize_with = "values::count",
        skip_serializing_if = "is_absent_or::<DEFAULT_MAX_ITERATIONS>"
    )]
    pub max_iterations: Option<u32>,
}

fn is_default<T: Default + PartialEq>(value: &T) -> bool {
    *value == T::default()
}

fn is_absent_or<const DEFAULT: u32>(value: &Option<u32>) -> bool {
    value.is_none_or(|value| value == DEFAULT)
}

fn is_default_version(version: &Option<String>) -> bool {
    version.as_ref().is_none_or(|version| version == DEFAULT_VERSION)
}

impl Manifest {
    /// Reads and checks a manifest, or makes one of a Bernstein plan. `file` is only for messages.
    pub fn read(file: &str, bytes: &[u8]) -> Result<Self, Problems> {
        let source = YamlFile::new(file, bytes)?;
        let empty = || source.problem("", "the manifest is empty").help("it needs `name` and `nodes`");
        let manifest: Self = match source.parse() {
            Err(_) if bernstein::is_plan(&source)? => bernstein::convert(&source)?,
            parsed => parsed?.ok_or_else(empty)?,
        };
        manifest_checks::check(&manifest, &source)?;
        Ok(manifest)
    }

    /// Makes the manifest of a run that has no nodes, and only runs the gates.
    pub fn gates_only() -> Self {
        Self { name: "gates".to_owned(), description: None, version: None, nodes: Vec::new(), not_carried_over: None }
    }

    /// Gives the SHA-256 of the manifest in RFC 8785 JSON.
    pub fn spec_digest(&self) -> Digest {
        // Strings, small integers and switches always serialise.
        Digest::of(&serde_json_canonicalizer::to_vec(self).unwrap_or_default())
    }

    pub(super) fn graph(&self) -> Graph {
        Graph::new(self.nodes.iter().map(|node| (node.id.as_str(), &node.depends_on[..])))
    }
}

impl WrittenNode {
    /// Gives the agent's role, or `None` for a command.
    pub fn role(&self) -> Option<&str> {
        self.agent.as_deref().map(str::trim).filter(|role| !role.is_empty())
    }

    /// Gives what the node produces, as it is written or else by its role.
    pub fn product(&self) -> Produces {
        self.produces.unwrap_or_else(|| self.role().map_or(Produces::Report, Produces::of_role))
    }
}
