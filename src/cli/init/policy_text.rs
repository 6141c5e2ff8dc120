//! Writes the first policy from a project's recipes.

use indexmap::{IndexMap, IndexSet};

use super::own_checks::Omission;
use super::recipes::{GateDraft, Recipe, TESTS};
use crate::plan::Policy;
use crate::process::find_program;

/// A gate's name is cut to this length, which leaves room for a number after it.
const NAME_CHARACTERS: usize = 48;

pub fn write(recipes: &[Recipe], omissions: &[Omission]) -> String {
    let defaults = Policy::default();
    let installed_cli = defaults.cli_names().find(|name| find_program(name).is_some());
    format!(
        include_str!("policy.yaml.in"),
        setup = setup_setting(recipes),
        gates = gates_setting(recipes) + &comments(recipes, omissions),
        protect = protect_setting(recipes),
        cli = installed_cli.unwrap_or("claude")
    )
}

/// Gives each gate of all the recipes a valid name of its own.
pub fn named_gates(recipes: &[Recipe]) -> IndexMap<String, &GateDraft> {
    let mut gates = IndexMap::new();
    for recipe in recipes {
        for gate in &recipe.gates {
            let name = match (recipes.len(), gate.name.as_str()) {
                (1, name) => name.to_owned(),
                (_, TESTS) => recipe.language.to_owned(),
                (_, name) if name.starts_with(recipe.language) => name.to_owned(),
                (_, name) => format!("{}-{name}", recipe.language),
            };
            let valid = name.replace(|character: char| !character.is_ascii_alphanumeric(), "-");
            let mut stem: String = valid.trim_matches('-').chars().take(NAME_CHARACTERS).collect();
            if !stem.starts_with(char::is_alphabetic) {
                stem.insert_str(0, "check");
            }
            let (mut name, mut number) = (stem.clone(), 1);
            while gates.contains_key(&name) {
                number += 1;
                name = format!("{stem}-{number}");
            }
            gates.insert(name, gate);
        }
    }
    gates
}

/// Writes the policy's `setup`, or an example as a comment.
fn setup_setting(recipes: &[Recipe]) -> String {
    let commands: Vec<&str> = recipes.iter().flat_map(|recipe| &recipe.setup).map(String::as_str).collect();
    if commands.is_empty() {
        return "# setup: make deps".to_owned();
    }
    format!("setup: {}", yaml_string(&commands.join(" && ")))
}

/// Writes the policy's `gates`, or an example as a comment.
fn gates_setting(recipes: &[Recipe]) -> String {
    if recipes.is_empty() {
        return "# gates:\n#   tests:\n#     command: make test\n#     junit: report.xml".to_owned();
    }
    let mut text = "gates:".to_owned();
    for (name, gate) in named_gates(recipes) {
        text += &format!("\n  {}:\n    command: {}", yaml_string(&name), yaml_string(&gate.command));
        if let Some(glob) = &gate.junit {
            text += &format!("\n    junit: {}", yaml_string(glob));
        }
    }
    text
}

fn comments(recipes: &[Recipe], omissions: &[Omission]) -> String {
    let mut text = String::new();
    for note in recipes.iter().flat_map(|recipe| &recipe.notes) {
        text += &format!("\n# Note: {note}.");
    }
    if !omissions.is_empty() {
        text += "\n\n# The project also has these checks, which no gate makes. Add a gate for each that a change must pass.";
    }
    for omission in omissions {
        text += &format!("\n# - {omission}");
    }
    text
}

fn protect_setting(recipes: &[Recipe]) -> String {
    let entries: IndexSet<&String> = recipes.iter().flat_map(|recipe| &recipe.protect).collect();
    if entries.is_empty() {
        return "protect: []".to_owned();
    }
    let lines: String = entries.iter().map(|entry| format!("\n  - {}", quoted(entry))).collect();
    format!("protect:{lines}")
}

/// Writes text as a YAML string on one line, in quotes only if it needs them.
pub fn yaml_string(text: &str) -> String {
    let written = serde_yaml::to_string(text).unwrap_or_default().trim_end().to_owned();
    if written.contains('\n') { quoted(text) } else { written }
}

fn quoted(text: &str) -> String {
    serde_json::Value::from(text).to_string()
}
