//! Finds the mistakes in a manifest that its types cannot rule out.

use std::collections::{HashMap, HashSet};

use super::globs::PathGlobs;
use super::problem::{Collector, Problem, Problems, suggest};
use super::yaml::YamlFile;
use super::{Manifest, Produces, WrittenNode};

const MOST_NODES: usize = 50_000;
const LONGEST_NAME: usize = 64;

pub fn check(manifest: &Manifest, source: &YamlFile) -> Result<(), Problems> {
    let nodes = &manifest.nodes;
    if nodes.len() > MOST_NODES {
        let message = format!("{} nodes are more than the limit of {MOST_NODES}", nodes.len());
        return Err(source.problem("nodes", message).help("split the work over several manifests").into());
    }
    let mut found = Collector::default();
    found.require(is_valid_name(&manifest.name), || invalid_name(source, "name", &manifest.name));
    found.require(!nodes.is_empty(), || source.problem("nodes", "`nodes` is empty").help("add a node"));

    let mut positions = HashMap::new();
    for (index, node) in nodes.iter().enumerate() {
        let first = *positions.entry(node.id.as_str()).or_insert(index);
        found.require(first == index, || {
            let line = source.problem(&format!("nodes/{first}/id"), "").line;
            source
                .problem(&format!("nodes/{index}/id"), format!("duplicate node id `{}`", node.id))
                .help(format!("it is first used on line {line}; give each node its own id"))
        });
    }
    for (index, node) in nodes.iter().enumerate() {
        let check = NodeCheck { node, index, source };
        check.task(&mut found);
        check.fields_that_do_not_apply(&mut found);
        check.values(&mut found);
        check.dependencies(nodes, &positions, &mut found);
    }
    found.finish()?;
    check_for_cycle(manifest, source)
}

fn check_for_cycle(manifest: &Manifest, source: &YamlFile) -> Result<(), Problems> {
    let Err(cycle) = manifest.graph().order() else { return Ok(()) };
    let ids: Vec<&str> = cycle.iter().chain(cycle.first()).map(|index| manifest.nodes[*index].id.as_str()).collect();
    let problem =
        source.problem(&format!("nodes/{}/depends_on", cycle[0]), format!("dependency cycle: {}", ids.join(" -> ")));
    Err(problem.help("each of these waits for the next; remove one dependency").into())
}

/// The checks of one node.
struct NodeCheck<'a> {
    node: &'a WrittenNode,
    index: usize,
    source: &'a YamlFile<'a>,
}

impl NodeCheck<'_> {
    /// Makes a problem that points at one of the node's fields.
    fn at(&self, field: &str, message: impl Into<String>) -> Problem {
        self.source.problem(&format!("nodes/{}/{field}", self.index), message)
    }

    fn task(&self, found: &mut Collector) {
        let WrittenNode { id, command, prompt, .. } = self.node;
        let has_text = |text: &Option<String>| text.as_ref().is_some_and(|text| !text.trim().is_empty());
        let is_agent = self.node.role().is_some();
        found.require(is_valid_name(id), || invalid_name(self.source, &format!("nodes/{}/id", self.index), id));
        found.require(is_agent != has_text(command), || {
            self.at("id", format!("`{id}` has {} `command` and `agent`", if is_agent { "both" } else { "neither of" }))
                .help("give it a `command`, or an `agent` with a `prompt`")
        });
        found.require(!is_agent || has_text(prompt), || {
            self.at("agent", format!("`{id}` has no `prompt`")).help("say what the agent is to do")
        });
    }

    fn fields_that_do_not_apply(&self, found: &mut Collector) {
        let (node, id) = (self.node, &self.node.id);
        let for_agents = [
            ("prompt", node.prompt.is_some()),
            ("cli", !node.cli.is_empty()),
            ("model", !node.model.is_empty()),
            ("effort", node.effort.is_some()),
            ("may_answer", node.may_answer),
        ];
        for (field, is_written) in for_agents {
            found.require(node.role().is_some() || !is_written, || {
                self.at(field, format!("`{field}` is for agents, and `{id}` has no `agent`"))
                    .help("remove it, or name a role")
            });
        }
        let for_changes = [
            ("files", node.files.is_some()),
            ("defer_gates", node.defer_gates),
            ("needs_test", node.needs_test),
            ("best_of", node.best_of > Some(1)),
        ];
        for (field, is_written) in for_changes {
            found.require(node.product() == Produces::Change || !is_written, || {
                self.at(field, format!("`{field}` is for changes, and `{id}` produces a report"))
                    .help("remove it, or add `produces: change`")
            });
        }
        found.require(!(node.needs_test && node.defer_gates), || {
            self.at("needs_test", "`needs_test` takes a round of gates, which `defer_gates` skips")
                .help("put it on the node that makes the tests pass")
        });
    }

    fn values(&self, found: &mut Collector) {
        let node = self.node;
        let until = node.repeat.as_ref().map(|repeat| &repeat.until);
        let scripts = [("when", node.when.as_ref()), ("done_when", node.done_when.as_ref()), ("loop/until", until)];
        for (field, script) in scripts {
            found.require(script.is_none_or(|script| !script.trim().is_empty()), || {
                self.at(field, "this shell test is empty, so it would always pass").help("write a test, or remove it")
            });
        }
        let ranges = [
            ("timeout_seconds", node.timeout_seconds, 86_400),
            ("max_attempts", node.max_attempts, 1000),
            ("best_of", node.best_of, 16),
            ("loop/max_iterations", node.repeat.as_ref().and_then(|repeat| repeat.max_iterations), 1000),
        ];
        for (field, value, most) in ranges {
            found.require(value.is_none_or(|value| (1..=most).contains(&value)), || {
                self.at(field, format!("`{}` is out of range", field.replace('/', ".")))
                    .help(format!("use 1 to {most}"))
            });
        }
        // A model and an effort go on an agent program's command line, where they must not read as a flag.
        for (field, words) in [("model", &node.model[..]), ("effort", node.effort.as_slice())] {
            for word in words {
                found.require(!word.is_empty() && !word.starts_with('-') && !word.contains(char::is_control), || {
                    self.at(field, format!("`{word}` is not a valid {field}"))
                        .help("it cannot be empty or start with `-`")
                });
            }
        }
        if let Some(files) = &node.files {
            found.require(!files.is_empty(), || {
                self.at("files", "`files` is empty").help("remove it to allow all files")
            });
            PathGlobs::check(files, found, |position, message| self.at(&format!("files/{position}"), message));
        }
    }

    fn dependencies(&self, all: &[WrittenNode], positions: &HashMap<&str, usize>, found: &mut Collector) {
        let mut seen = HashSet::new();
        for (position, name) in self.node.depends_on.iter().enumerate() {
            let at = |message: String| self.at(&format!("depends_on/{position}"), message);
            found.require(positions.contains_key(name.as_str()), || {
                at(format!("`{}` depends on `{name}`, which is not a node", self.node.id))
                    .help(suggest(name, all.iter().map(|node| node.id.as_str())))
            });
            found.require(seen.insert(name), || at(format!("duplicate dependency `{name}`")).help("name it once"));
        }
    }
}

/// Names end up in directory names, Markdown and Mermaid, so they are held to a safe alphabet.
fn is_valid_name(text: &str) -> bool {
    let may_start = |character: char| character.is_ascii_lowercase() || character.is_ascii_digit();
    text.len() <= LONGEST_NAME
        && text.starts_with(may_start)
        && text.chars().all(|character| may_start(character) || "-_".contains(character))
}

fn invalid_name(source: &YamlFile, path: &str, text: &str) -> Problem {
    source
        .problem(path, format!("`{text}` is not a valid name"))
        .help("use up to 64 lower-case letters, digits, `-` and `_`, starting with a letter or digit")
}
