//! Reads the commands of the GitHub workflows that judge a project's changes.

use std::fs;
use std::path::Path;

use serde_json::Value;

use super::own_checks::{OwnChecks, OwnStep};
use super::project_files::{keys_of, read_text, strings_in};
use super::script::ShellCommand;
use crate::base::shell_word;
use crate::git::Checkout;

const DIRECTORY: &str = ".github/workflows";
/// The workflow that `init` writes names the Action like this, until the user says where it is published.
const PLACEHOLDER: &str = "OWNER/paraph";
pub const IN_OTHER_FOLDER: &str = "it runs in another folder";

/// An action with one of these in its name prepares a machine or passes results on.
const CHORE_ACTIONS: [&str; 13] = [
    "actions/",
    "setup",
    "install",
    "toolchain",
    "cache",
    "upload",
    "codecov",
    "coveralls",
    "harden-runner",
    "alls-green",
    "paths-filter",
    "/paraph",
    "codeql-action/init",
];
/// A script with one of these words decides for itself which of its commands run.
const KEYWORDS: [&str; 11] = ["if", "then", "elif", "else", "fi", "for", "while", "do", "done", "case", "esac"];
/// Of the variables that a whole workflow or job sets, those with these endings change what a command checks.
const SIGNIFICANT_VARIABLES: [&str; 6] = ["FLAGS", "OPTIONS", "OPTS", "WARNINGS", "NODE_ENV", "TZ"];

/// Gives the path from the repository's root and the text of each workflow, in order.
fn files(checkout: &Checkout) -> Vec<(String, String)> {
    let mut files = Vec::new();
    for entry in fs::read_dir(checkout.root.join(DIRECTORY)).into_iter().flatten().flatten() {
        let name = entry.file_name().display().to_string();
        if name.ends_with(".yml") || name.ends_with(".yaml") {
            files.push((format!("{DIRECTORY}/{name}"), read_text(&entry.path())));
        }
    }
    files.sort();
    files
}

/// Writes a warning if a workflow still has the placeholder in place of the Action's repository.
pub fn placeholder_warning(checkout: &Checkout) -> Option<String> {
    let uses_it = |line: &str| line.split('#').next().is_some_and(|code| code.contains(PLACEHOLDER));
    let (path, _) = files(checkout).into_iter().find(|(_, text)| text.lines().any(uses_it))?;
    Some(format!(
        "{path} uses `{PLACEHOLDER}`, where OWNER is a placeholder, so it cannot run on GitHub yet.\n\
         Put the owner of the repository that holds paraph there"
    ))
}

/// Adds the commands of each workflow that runs on a change, and names the checks in it that are not commands.
pub fn read(checkout: &Checkout, checks: &mut OwnChecks) {
    for (path, text) in files(checkout) {
        let Some(workflow) = parse(&text) else {
            checks.leave_out(format!("the checks in {path}"), "it is not valid YAML");
            continue;
        };
        if !runs_on_changes(&workflow["on"]) {
            continue;
        }
        for (id, job) in workflow["jobs"].as_object().into_iter().flatten() {
            let is_for_release =
                job["if"].as_str().is_some_and(|text| text.contains("refs/tags") && !text.contains('!'));
            if job["continue-on-error"] != true && !is_for_release {
                WorkflowJob { path: &path, workflow: &workflow, id, job, project: &checkout.directory }.read(checks);
            }
        }
    }
}

fn parse(text: &str) -> Option<Value> {
    serde_json::to_value(serde_yaml::from_str::<serde_yaml::Value>(text).ok()?).ok()
}

fn runs_on_changes(on: &Value) -> bool {
    let events = [keys_of(on), strings_in(on), on.as_str().into_iter().collect()].concat();
    let is_for_tags = !on["push"]["tags"].is_null() && on["push"]["branches"].is_null();
    let is_change = |event: &&str| ["pull_request", "merge_group", "workflow_call"].contains(event);
    events.iter().any(is_change) || (events.contains(&"push") && !is_for_tags)
}

struct WorkflowJob<'a> {
    path: &'a str,
    workflow: &'a Value,
    id: &'a str,
    job: &'a Value,
    /// The project's path from the repository's root.
    project: &'a str,
}

impl WorkflowJob<'_> {
    fn read(&self, checks: &mut OwnChecks) {
        let path = self.path;
        self.name_action(self.job, checks);
        if !self.job["strategy"]["matrix"].is_null() {
            checks.leave_out(format!("the matrix in {path}"), "each gate runs once, with the tools on PATH");
        }
        for service in keys_of(&self.job["services"]) {
            checks.leave_out(format!("the service `{service}` in {path}"), "a gate must start its own");
        }
        for step in self.steps().filter(|step| step["continue-on-error"] != true) {
            self.name_action(step, checks);
            if let Some(script) = step["run"].as_str() {
                self.read_script(script, step, checks);
            }
        }
    }

    fn steps(&self) -> impl Iterator<Item = &Value> {
        self.job["steps"].as_array().into_iter().flatten()
    }

    /// Names the action or the workflow that a step or a job uses, if that may be a check.
    fn name_action(&self, user: &Value, checks: &mut OwnChecks) {
        let Some(name) = user["uses"].as_str().and_then(|uses| uses.split('@').next()) else { return };
        let is_chore = CHORE_ACTIONS.iter().any(|part| name.to_lowercase().contains(part)) && !name.starts_with("./");
        // A workflow of this repository is read in its own right.
        if !is_chore && !name.starts_with(&format!("./{DIRECTORY}")) {
            checks.leave_out(format!("`{name}` in {}", self.path), "it runs only on GitHub");
        }
    }

    fn read_script(&self, script: &str, step: &Value, checks: &mut OwnChecks) {
        let commands = ShellCommand::split(script);
        let is_keyword = |word: &String| KEYWORDS.contains(&word.as_str());
        let has_logic = commands.iter().any(|command| command.words.first().is_some_and(is_keyword));
        let mut obstacle = self.obstacle(step).or(has_logic.then_some("it is part of a longer script"));
        for mut command in commands {
            let words = command.words();
            // A condition or a loop may be a check if its script can end on it, or if its body is on the same line.
            let may_check = script.contains("exit") || matches!(words.last(), Some(&("fi" | "done")));
            match words.first().copied() {
                Some("cd" | "pushd") => obstacle = Some(IN_OTHER_FOLDER),
                Some("export") | None => obstacle = obstacle.or(Some("its script sets variables first")),
                Some(word) if KEYWORDS.contains(&word) && (words.len() == 1 || !may_check) => continue,
                _ => {}
            }
            command.variables.splice(0..0, self.variables(step));
            let job = format!("{}#{}", self.path, self.id);
            checks.steps.push(OwnStep { command, source: self.path.to_owned(), job, obstacle });
        }
    }

    fn obstacle(&self, step: &Value) -> Option<&'static str> {
        let places = [step, &self.job["defaults"]["run"], &self.workflow["defaults"]["run"]];
        let folder = places.iter().find_map(|place| place["working-directory"].as_str()).unwrap_or_default();
        let machine = format!("{} {}", self.job["runs-on"], step["if"]).to_lowercase();
        let is_nightly = |step: &Value| format!("{} {}", step["uses"], step["with"]["toolchain"]).contains("nightly");
        if Path::new(".").join(folder) != Path::new(".").join(self.project) {
            Some(IN_OTHER_FOLDER)
        } else if (machine.contains("windows") || machine.contains("macos")) && !machine.contains("!=") {
            Some("it is for another system")
        } else if self.steps().any(is_nightly) {
            Some("it needs a nightly toolchain")
        } else {
            None
        }
    }

    /// Writes the variables that a step is given as assignments, apart from those that the workflow computes.
    fn variables(&self, step: &Value) -> Vec<String> {
        let mut assignments = Vec::new();
        for (owner, is_own) in [(self.workflow, false), (self.job, false), (step, true)] {
            for (name, value) in owner["env"].as_object().into_iter().flatten() {
                let value = value.as_str().map_or_else(|| value.to_string(), str::to_owned);
                let is_name = name.chars().all(|character| character.is_ascii_alphanumeric() || character == '_');
                let matters = is_own || SIGNIFICANT_VARIABLES.iter().any(|ending| name.ends_with(ending));
                if is_name && matters && !name.contains("COLOR") && !value.contains("${{") {
                    assignments.push(format!("{name}={}", shell_word(&value)));
                }
            }
        }
        assignments
    }
}
