//! The recipe for Go.

use super::Recipe;
use crate::cli::init::own_checks::{OwnChecks, OwnStep, StepUse};
use crate::cli::init::project_files::ProjectFiles;
use crate::cli::init::script::{ShellCommand, without_options};
use crate::process::find_program;

const INSTALL_GOTESTSUM: &str = r#"go install gotest.tools/gotestsum@v1.12.3 && echo "$HOME/go/bin" >> "$GITHUB_PATH""#;

pub fn recipe(project: &ProjectFiles, checks: &mut OwnChecks) -> Option<Recipe> {
    if !project.has_any(&["go.mod", "go.work"]) {
        return None;
    }
    let is_workspace = project.has_lock("go.work", "go.mod");
    // `./...` stops at the border of a module.
    let packages = if is_workspace { "$(go list -m -f '{{.Dir}}/...')" } else { "./..." };
    let own = checks.runnable().map(|step| &step.command).find(|command| test_options(command).is_some());
    let own = own.cloned().unwrap_or_default();
    let options = test_options(&own).unwrap_or_default();
    let command = |runner: &str| own.with_words(&[&[runner], &options[..], &[packages]].concat());

    let mut recipe;
    if find_program("gotestsum").is_some() {
        recipe = Recipe::new("go", "Go, with gotestsum");
        recipe.add_tests(command("gotestsum --junitfile report.xml --"), Some("report.xml"));
        recipe.runner_setup.push(INSTALL_GOTESTSUM);
    } else {
        recipe = Recipe::new("go", "Go, with `go test`");
        let why = "gotestsum would write one, but is not installed";
        recipe.notes.push(format!("`go test` writes no report, so a lost test goes unnoticed; {why}"));
        recipe.add_tests(command("go test"), None);
    }
    recipe.needs.push("go");
    recipe.setup.push("go mod download".to_owned());
    recipe.protect(&["go.work"]);
    checks.offer(&mut recipe, |step| use_of(step, &own));
    Some(recipe)
}

/// Gives the options of a `go test` of the whole module, without those that only record coverage.
fn test_options(command: &ShellCommand) -> Option<Vec<&str>> {
    let words = without_options(&command.essential_words(), &["-cover"], &["-coverprofile", "-covermode", "-coverpkg"]);
    let ["go", "test", arguments @ ..] = &words[..] else { return None };
    let selects = arguments.iter().any(|word| ["-run", "-bench", "-fuzz"].iter().any(|name| word.starts_with(name)));
    let is_whole = arguments.is_empty() || arguments.contains(&"./...");
    (is_whole && !selects).then(|| without_options(arguments, &["./..."], &[]))
}

fn use_of(step: &OwnStep, tested: &ShellCommand) -> StepUse {
    let command = &step.command;
    let is_like_tested = test_options(command) == Some(test_options(tested).unwrap_or_default());
    match command.essential_words()[..] {
        _ if is_like_tested && command.variables == tested.variables => StepUse::Covered,
        ["go", "build"] | ["go", "build", "." | "./..."] if command.variables.is_empty() => StepUse::Covered,
        ["go", verb @ ("test" | "build" | "vet"), ..] => StepUse::gate(&format!("go-{verb}"), command),
        ["go", "mod", "verify"] | ["go", "mod", "tidy", "-diff"] => StepUse::gate("modules", command),
        [program @ ("staticcheck" | "golangci-lint"), ..] => StepUse::gate_if_installed(program, program, step),
        _ => StepUse::Unknown,
    }
}
