//! The recipe for Node: the package's own test script, step by step, with a report from its test runner.

mod manager;
mod package;
mod runners;

use super::Recipe;
use crate::cli::init::own_checks::{OwnChecks, OwnStep, StepUse};
use crate::cli::init::project_files::{ProjectFiles, strings_in};
use crate::cli::init::script::ShellCommand;
use crate::plan::PathGlobs;
use manager::PackageManager;
use package::{NodePackage, script_called_by};

const MEMBER_DEPTH: usize = 4;
/// A workspace with more members than this gets one gate for all of them.
const MOST_MEMBERS: usize = 12;
/// A script is a check if one of the words in its name is one of these.
const CHECK_WORDS: [&str; 9] = ["test", "tests", "lint", "check", "types", "typecheck", "tsc", "build", "compile"];
/// These scripts are checks of a package that has no workflow to say otherwise.
const USUAL_CHECKS: [&str; 6] = ["lint", "types", "typecheck", "type-check", "check-types", "test:types"];
/// These programs are checks when a workflow calls them directly.
const CHECKERS: [&str; 8] = ["tsc", "eslint", "prettier", "biome", "oxlint", "xo", "standard", "tsd"];

pub fn recipe(project: &ProjectFiles, checks: &mut OwnChecks) -> Option<Recipe> {
    if !project.has("package.json") {
        return None;
    }
    let manager = PackageManager::of(project);
    let mut root = NodePackage::read(project, "", manager);
    let mut members = members(project, manager);
    let mut recipe = Recipe::new("node", "Node");
    manager.set_up(project, root.has_dependencies() || !members.is_empty(), &mut recipe);
    // Any script can run before a gate's, as a hook of that one or of the install.
    recipe.protect(&["**/package.json#scripts", ".npmrc"]);

    // Tests may import what the build makes.
    if checks.runnable().any(|step| script_called_by(&step.command.words()) == Some("build")) {
        root.add_script("build", &mut recipe);
    }
    members.retain(|member| member.script("test").is_some());
    let tests_members = root.script("test").is_none_or(is_only_recursive) && !members.is_empty();
    if tests_members && members.len() <= MOST_MEMBERS {
        root.mark_as_run("test");
        for member in &mut members {
            member.add_script("test", &mut recipe);
        }
    } else if root.script("test").is_some() {
        root.add_script("test", &mut recipe);
    } else if tests_members {
        recipe.add_tests(manager.test_all_members().to_owned(), None);
    } else if !project.has_any(&["Cargo.toml", "pyproject.toml", "go.mod"]) || root.has_runner() {
        root.add_default_runner(&mut recipe);
    }
    for member in &members {
        recipe.protect_settings_for(member.script("test").unwrap_or_default());
    }

    for step in checks.runnable() {
        if let Some(name) = script_called_by(&step.command.words()).filter(|name| root.is_check(name)) {
            root.add_script(name, &mut recipe);
        }
    }
    for name in USUAL_CHECKS {
        if root.is_check(name) && !root.runs(name) {
            if checks.has_workflow {
                checks.leave_out(format!("the script `{name}` in package.json"), "no workflow runs it as it stands");
            } else {
                root.add_script(name, &mut recipe);
            }
        }
    }
    checks.offer(&mut recipe, |step| use_of(step, &root));
    if recipe.gates.iter().all(|gate| gate.junit.is_none()) {
        recipe.notes.push("the tests write no report that paraph knows of, so a lost test goes unnoticed".to_owned());
    }
    (!recipe.gates.is_empty()).then_some(recipe)
}

/// Reads the packages of a workspace, apart from its root.
fn members(project: &ProjectFiles, manager: PackageManager) -> Vec<NodePackage> {
    let package = project.json("package.json");
    let pnpm: serde_json::Value = serde_yaml::from_str(&project.text("pnpm-workspace.yaml")).unwrap_or_default();
    let lists = [&package["workspaces"], &package["workspaces"]["packages"], &pnpm["packages"]];
    let (mut included, mut excluded) = (Vec::new(), Vec::new());
    for pattern in lists.into_iter().flat_map(strings_in) {
        let list = if pattern.starts_with('!') { &mut excluded } else { &mut included };
        list.push(format!("{}/package.json", pattern.trim_start_matches('!').trim_end_matches('/')));
    }
    let (Ok(included), Ok(excluded)) = (PathGlobs::new(&included), PathGlobs::new(&excluded)) else {
        return Vec::new();
    };
    let mut members = Vec::new();
    for path in project.list(MEMBER_DEPTH).iter().filter(|path| included.matches(path) && !excluded.matches(path)) {
        if let Some(directory) = path.strip_suffix("/package.json") {
            members.push(NodePackage::read(project, directory, manager));
        }
    }
    members
}

/// Tells whether a script does nothing but run the test script of every member.
fn is_only_recursive(script: &str) -> bool {
    let [command] = &ShellCommand::split(script)[..] else { return false };
    let recursion = ["-r", "--recursive", "-ws", "--workspaces", "workspaces"];
    let (recursive, mut rest): (Vec<&str>, Vec<&str>) =
        command.words().into_iter().partition(|word| recursion.contains(word));
    rest.retain(|word| *word != "--if-present");
    !recursive.is_empty() && command.variables.is_empty() && script_called_by(&rest) == Some("test")
}

fn use_of(step: &OwnStep, root: &NodePackage) -> StepUse {
    let words = step.command.words();
    if let Some(name) = script_called_by(&words).filter(|name| root.script(name).is_some()) {
        return match (root.runs(name), step.command.variables.is_empty()) {
            (true, true) => StepUse::Covered,
            (true, false) => StepUse::gate(name, &step.command),
            (false, _) if root.is_check(name) => StepUse::gate(name, &step.command),
            (false, _) => StepUse::Unknown,
        };
    }
    if root.runs("test")
        && root.script("test").is_none_or(is_only_recursive)
        && is_only_recursive(&step.command.to_string())
    {
        return StepUse::Covered;
    }
    let direct = match &words[..] {
        ["pnpm" | "yarn", "exec", rest @ ..] | ["npx" | "pnpm" | "yarn", rest @ ..] => rest,
        all => all,
    };
    match direct {
        _ if root.runs_command(direct) && step.command.variables.is_empty() => StepUse::Covered,
        [program, ..] if CHECKERS.contains(program) && direct != words && !rewrites(direct) => {
            StepUse::gate(program, &step.command)
        }
        _ => StepUse::Unknown,
    }
}

/// Tells whether a command edits files or waits for edits, instead of judging them.
fn rewrites(words: &[&str]) -> bool {
    words.iter().any(|word| ["--fix", "--write", "-w", "--watch"].contains(word))
}
