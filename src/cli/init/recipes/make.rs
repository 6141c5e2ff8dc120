//! Makes gates of the targets with which a Makefile checks its project.

use super::Recipe;
use crate::cli::init::own_checks::{OwnChecks, OwnStep, StepUse};
use crate::cli::init::project_files::ProjectFiles;
use crate::cli::init::script::ShellCommand;

/// These are the names that make looks for, in its own order.
const MAKEFILES: [&str; 3] = ["GNUmakefile", "makefile", "Makefile"];
const TEST_TARGETS: [&str; 3] = ["test", "tests", "check"];
/// A target is a check if one of the words in its name is one of these.
const CHECK_WORDS: [&str; 9] = ["test", "tests", "check", "lint", "vet", "typecheck", "mypy", "doctest", "verify"];

fn makefile(project: &ProjectFiles) -> Option<&'static str> {
    MAKEFILES.into_iter().find(|name| project.has(name))
}

/// Finds a target's rule, and gives its prerequisites and then each line of its recipe.
fn rule(project: &ProjectFiles, target: &str) -> Option<Vec<String>> {
    let text = project.text(makefile(project)?).replace("\\\n", " ");
    let mut lines = text.lines();
    let prerequisites = lines.find_map(|line| {
        let (targets, rest) = line.split_once(':').filter(|_| !line.starts_with(['\t', '#']))?;
        let is_rule = !targets.contains('=') && !rest.trim_start_matches(':').starts_with('=');
        (is_rule && targets.split_whitespace().any(|name| name == target)).then_some(rest)
    })?;
    let recipe = lines.take_while(|line| line.starts_with(['\t', '#']) || line.is_empty() || line.starts_with("if"));
    let prerequisites = prerequisites.split('#').next().unwrap_or_default();
    Some([prerequisites].into_iter().chain(recipe).map(|line| line.trim().trim_start_matches('@').to_owned()).collect())
}

pub fn has_test_target(project: &ProjectFiles) -> bool {
    TEST_TARGETS.iter().any(|target| rule(project, target).is_some())
}

/// Makes the Makefile's test target one of the project's steps, unless a workflow says what counts. Names the usual
/// checking targets that no step runs.
pub fn add_targets(project: &ProjectFiles, checks: &mut OwnChecks) {
    let Some(file) = makefile(project) else { return };
    let test = TEST_TARGETS.into_iter().find(|target| rule(project, target).is_some());
    let is_only_recipe = !project.has_any(&super::PROJECT_FILES) && !project.has("CMakeLists.txt");
    for target in CHECK_WORDS.into_iter().filter(|target| rule(project, target).is_some()) {
        if checks.runnable().any(|step| targets_of(step).contains(&target)) {
            continue;
        }
        if Some(target) == test && (!checks.has_workflow || is_only_recipe) {
            let command = ShellCommand { words: vec!["make".to_owned(), target.to_owned()], ..ShellCommand::default() };
            checks.steps.push(OwnStep { command, source: file.to_owned(), job: file.to_owned(), obstacle: None });
        } else {
            checks.leave_out(format!("`make {target}`"), "no workflow runs it as it stands");
        }
    }
    if !is_only_recipe {
        checks.steps = std::mem::take(&mut checks.steps).into_iter().flat_map(|step| unfold(project, step)).collect();
    }
}

/// Replaces a call of make with the commands of its target if they are plain, so that a recipe can add a report.
fn unfold(project: &ProjectFiles, step: OwnStep) -> Vec<OwnStep> {
    let lines = match step.command.words()[..] {
        ["make", target] if step.command.variables.is_empty() => rule(project, target).unwrap_or_default(),
        _ => Vec::new(),
    };
    let has_no_prerequisite = lines.first().is_some_and(String::is_empty);
    let commands = ShellCommand::split(&lines.join("\n"));
    let inner: Vec<OwnStep> = commands.into_iter().map(|command| OwnStep { command, ..step.clone() }).collect();
    let is_known = |step: &OwnStep| {
        let tools = ["cargo", "go", "pytest", "coverage", "mypy", "ruff", "flake8", "black", "isort"];
        let is_pytest = step.command.words().contains(&"pytest");
        step.is_literal()
            && (is_pytest || step.command.words.first().is_some_and(|word| tools.contains(&word.as_str())))
    };
    if has_no_prerequisite && !inner.is_empty() && inner.iter().all(is_known) { inner } else { vec![step] }
}

/// Lists the targets that a step asks of make.
fn targets_of(step: &OwnStep) -> Vec<&str> {
    let words = step.command.words();
    let ["make", arguments @ ..] = &words[..] else { return Vec::new() };
    arguments.iter().copied().filter(|word| !word.starts_with('-') && !word.contains('=')).collect()
}

/// Tells whether a step runs make for nothing but checks.
pub fn is_check(step: &OwnStep) -> bool {
    let is_check = |target: &&str| target.split(['-', '_']).any(|word| CHECK_WORDS.contains(&word));
    let targets = targets_of(step);
    targets.iter().any(is_check) && targets.iter().all(|target| is_check(target) || ["all", "clean"].contains(target))
}

/// Names the gate for a step that runs make.
pub fn gate_name(step: &OwnStep) -> String {
    format!("make-{}", targets_of(step).join("-"))
}

/// Adds a gate for each check that is still left to make: to the project's only recipe, or else to one of its own.
pub fn add_gates(project: &ProjectFiles, checks: &mut OwnChecks, recipes: &mut Vec<Recipe>) {
    let Some(file) = makefile(project) else { return };
    let is_alone = recipes.is_empty();
    let mut own = Recipe::new("make", "make");
    own.needs.push("make");
    let recipe = if let [only] = &mut recipes[..] { only } else { &mut own };
    checks.offer(recipe, |step| match step.command.essential_words()[..] {
        ["make", target] if is_alone && TEST_TARGETS.contains(&target) => StepUse::gate(super::TESTS, &step.command),
        ["make"] | ["make", "all"] if is_alone => StepUse::gate("build", &step.command),
        _ if is_check(step) => StepUse::gate(&gate_name(step), &step.command),
        _ => StepUse::Unknown,
    });
    if is_alone {
        // Without a workflow, a CMake project that has no CTest may still be tested by make.
        if let Some(target) = TEST_TARGETS.into_iter().find(|target| rule(project, target).is_some())
            && own.gates.is_empty()
        {
            own.add_tests(format!("make {target}"), None);
        }
        own.notes.push("make writes no report, so a lost test goes unnoticed".to_owned());
    }
    if !own.gates.is_empty() {
        recipes.push(own);
    }
    for recipe in recipes {
        if recipe.gates.iter().any(|gate| gate.command.split(' ').any(|word| word == "make")) {
            // A new file under a name that make prefers would replace the project's.
            recipe.protect(&[file, "GNUmakefile"]);
        }
    }
}
