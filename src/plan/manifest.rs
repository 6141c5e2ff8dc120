//! The manifest as it is written, and its checks.

use std::collections::{HashMap, HashSet};

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::globs::PathGlobs;
use super::graph::Graph;
use super::problem::{Collector, Problem, Problems, suggest};
use super::yaml::{self, Source, Strings};
use super::{Digest, Produces, RunIf};

pub const MAX_NODES: usize = 50_000;
pub(super) const TIMEOUT_SECONDS: u32 = 1800;
pub(super) const MAX_ITERATIONS: u32 = 10;
const VERSION: &str = "1.0.0";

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
}

#[derive(Debug, Clone, Serialize, Deserialize, JsonSchema)]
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
    #[serde(default, deserialize_with = "yaml::switch", skip_serializing_if = "is_default")]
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
    #[serde(default, deserialize_with = "yaml::switch", skip_serializing_if = "is_default")]
    pub defer_gates: bool,
    /// By default 2 for an agent and 1 for a command.
    #[serde(default, deserialize_with = "yaml::count", skip_serializing_if = "Option::is_none")]
    pub max_attempts: Option<u32>,
    #[serde(rename = "loop", skip_serializing_if = "Option::is_none")]
    pub repeat: Option<WrittenLoop>,
    /// Start a retry from the input tree, not from the failed attempt's files.
    #[serde(default, deserialize_with = "yaml::switch", skip_serializing_if = "is_default")]
    pub fresh_context: bool,
    /// Candidates for each attempt.
    #[serde(default, deserialize_with = "yaml::count", skip_serializing_if = "is_absent_or::<1>")]
    pub best_of: Option<u32>,
    /// Wait for a person's approval before starting.
    #[serde(default, deserialize_with = "yaml::switch", skip_serializing_if = "is_default")]
    pub interactive: bool,
    /// For each attempt or iteration. By default 1800.
    #[serde(default, deserialize_with = "yaml::count", skip_serializing_if = "is_absent_or::<TIMEOUT_SECONDS>")]
    pub timeout_seconds: Option<u32>,
}

#[derive(Debug, Clone, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct WrittenLoop {
    /// A shell test. The body is repeated until it passes.
    pub until: String,
    #[serde(default, deserialize_with = "yaml::count", skip_serializing_if = "is_absent_or::<MAX_ITERATIONS>")]
    pub max_iterations: Option<u32>,
}

fn is_default<T: Default + PartialEq>(value: &T) -> bool {
    *value == T::default()
}

fn is_absent_or<const DEFAULT: u32>(value: &Option<u32>) -> bool {
    value.is_none_or(|value| value == DEFAULT)
}

fn is_default_version(version: &Option<String>) -> bool {
    version.as_ref().is_none_or(|version| version == VERSION)
}

impl Manifest {
    /// Reads and checks a manifest. `file` is only for messages.
    pub fn read(file: &str, bytes: &[u8]) -> Result<Self, Problems> {
        let source = Source::new(file, bytes)?;
        let empty = || source.problem("", "the manifest is empty").help("it needs `name` and `nodes`");
        let manifest: Self = source.parse()?.ok_or_else(empty)?;
        manifest.check(&source)?;
        Ok(manifest)
    }

    /// The manifest of a run in which only the gates speak.
    pub fn gates_only() -> Self {
        Self { name: "gates".to_owned(), description: None, version: None, nodes: Vec::new() }
    }

    pub fn spec_digest(&self) -> Digest {
        // Strings, small integers and switches always serialise.
        Digest::of(&serde_json_canonicalizer::to_vec(self).unwrap_or_default())
    }

    pub(super) fn graph(&self) -> Graph {
        Graph::new(self.nodes.iter().map(|node| (node.id.as_str(), &node.depends_on[..])))
    }

    fn check(&self, source: &Source) -> Result<(), Problems> {
        let mut found = Collector::default();
        if self.nodes.len() > MAX_NODES {
            let message = format!("{} nodes are more than the limit of {MAX_NODES}", self.nodes.len());
            return Err(source.problem("nodes", message).help("split the work over several manifests").into());
        }
        found.require(is_slug(&self.name), || not_a_slug(source, "name", &self.name));
        found.require(!self.nodes.is_empty(), || source.problem("nodes", "`nodes` is empty").help("add a node"));

        let mut first_use = HashMap::new();
        for (index, node) in self.nodes.iter().enumerate() {
            let first = *first_use.entry(node.id.as_str()).or_insert(index);
            found.require(first == index, || {
                let line = source.problem(&format!("nodes/{first}/id"), "").line;
                source
                    .problem(&format!("nodes/{index}/id"), format!("duplicate node id `{}`", node.id))
                    .help(format!("it is first used on line {line}; give each node its own id"))
            });
        }
        for (index, node) in self.nodes.iter().enumerate() {
            node.check(source, index, &mut found);
            let mut seen = HashSet::new();
            for (position, name) in node.depends_on.iter().enumerate() {
                let at = |message: String| source.problem(&format!("nodes/{index}/depends_on/{position}"), message);
                found.require(first_use.contains_key(name.as_str()), || {
                    at(format!("`{}` depends on `{name}`, which is not a node", node.id))
                        .help(suggest(name, self.nodes.iter().map(|node| node.id.as_str())))
                });
                found.require(seen.insert(name), || at(format!("duplicate dependency `{name}`")).help("name it once"));
            }
        }
        found.finish()?;

        self.graph().order().map(drop).map_err(|cycle| {
            let ids: Vec<&str> =
                cycle.iter().chain(cycle.first()).map(|index| self.nodes[*index].id.as_str()).collect();
            source
                .problem(&format!("nodes/{}/depends_on", cycle[0]), format!("dependency cycle: {}", ids.join(" -> ")))
                .help("each of these waits for the next; remove one dependency")
                .into()
        })
    }
}

impl WrittenNode {
    pub fn role(&self) -> Option<&str> {
        self.agent.as_deref().map(str::trim).filter(|role| !role.is_empty())
    }

    pub fn product(&self) -> Produces {
        self.produces.unwrap_or_else(|| self.role().map_or(Produces::Report, Produces::of_role))
    }

    fn check(&self, source: &Source, index: usize, found: &mut Collector) {
        let id = &self.id;
        let at = |field: &str, message: String| source.problem(&format!("nodes/{index}/{field}"), message);
        let written = |text: &Option<String>| text.as_ref().is_some_and(|text| !text.trim().is_empty());
        let is_agent = self.role().is_some();

        found.require(is_slug(id), || not_a_slug(source, &format!("nodes/{index}/id"), id));
        found.require(is_agent != written(&self.command), || {
            at("id", format!("`{id}` has {} `command` and `agent`", if is_agent { "both" } else { "neither of" }))
                .help("give it a `command`, or an `agent` with a `prompt`")
        });
        found.require(!is_agent || written(&self.prompt), || {
            at("agent", format!("`{id}` has no `prompt`")).help("say what the agent is to do")
        });
        let for_agents = [
            ("prompt", self.prompt.is_some()),
            ("cli", !self.cli.is_empty()),
            ("model", !self.model.is_empty()),
            ("effort", self.effort.is_some()),
        ];
        for (field, present) in for_agents {
            found.require(is_agent || !present, || {
                at(field, format!("`{field}` is for agents, and `{id}` has no `agent`"))
                    .help("remove it, or name a role")
            });
        }
        let for_changes =
            [("files", self.files.is_some()), ("defer_gates", self.defer_gates), ("best_of", self.best_of > Some(1))];
        for (field, present) in for_changes {
            found.require(self.product() == Produces::Change || !present, || {
                at(field, format!("`{field}` is for changes, and `{id}` produces a report"))
                    .help("remove it, or add `produces: change`")
            });
        }
        let until = self.repeat.as_ref().map(|repeat| &repeat.until);
        let scripts = [("when", self.when.as_ref()), ("done_when", self.done_when.as_ref()), ("loop/until", until)];
        for (field, script) in scripts {
            found.require(script.is_none_or(|script| !script.trim().is_empty()), || {
                at(field, "this shell test is empty, so it would always pass".to_owned())
                    .help("write a test, or remove it")
            });
        }
        let ranges = [
            ("timeout_seconds", self.timeout_seconds, 86_400),
            ("max_attempts", self.max_attempts, 1000),
            ("best_of", self.best_of, 16),
            ("loop/max_iterations", self.repeat.as_ref().and_then(|repeat| repeat.max_iterations), 1000),
        ];
        for (field, value, most) in ranges {
            found.require(value.is_none_or(|value| (1..=most).contains(&value)), || {
                at(field, format!("`{}` is out of range", field.replace('/', "."))).help(format!("use 1 to {most}"))
            });
        }
        // These reach an agent program's command line.
        for (field, word) in
            self.model.iter().map(|model| ("model", model)).chain(self.effort.iter().map(|effort| ("effort", effort)))
        {
            found.require(!word.is_empty() && !word.starts_with('-') && !word.contains(char::is_control), || {
                at(field, format!("`{word}` is not a valid {field}")).help("it cannot be empty or start with `-`")
            });
        }
        if let Some(files) = &self.files {
            found.require(!files.is_empty(), || {
                at("files", "`files` is empty".to_owned()).help("remove it to allow all files")
            });
            PathGlobs::check(files, found, |position, message| at(&format!("files/{position}"), message));
        }
    }
}

/// Ids become directory names, Markdown and Mermaid, so they are held to a safe alphabet.
fn is_slug(text: &str) -> bool {
    let plain = |letter: char| letter.is_ascii_lowercase() || letter.is_ascii_digit();
    text.len() <= 64 && text.starts_with(plain) && text.chars().all(|letter| plain(letter) || "-_".contains(letter))
}

fn not_a_slug(source: &Source, path: &str, text: &str) -> Problem {
    source
        .problem(path, format!("`{text}` is not a valid name"))
        .help("use up to 64 lower-case letters, digits, `-` and `_`, starting with a letter or digit")
}
