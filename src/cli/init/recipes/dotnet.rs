//! The recipe for .NET.

use super::Recipe;
use crate::base::shell_word;
use crate::cli::init::own_checks::{OwnChecks, OwnStep, StepUse};
use crate::cli::init::project_files::ProjectFiles;
use crate::cli::init::script::{values_of, without_options};

const SEARCH_DEPTH: usize = 4;
const CONFIGURATION: [&str; 2] = ["-c", "--configuration"];
const LOGGER: &str = "JunitXml.TestLogger";

pub fn recipe(project: &ProjectFiles, checks: &mut OwnChecks) -> Option<Recipe> {
    let has_ending = |path: &str, endings: &[&str]| endings.iter().any(|ending| path.ends_with(ending));
    let (solutions, projects) = ([".sln", ".slnx"], [".csproj", ".fsproj", ".vbproj"]);
    let nearby = project.list(2);
    let solution = nearby.iter().filter(|path| has_ending(path, &solutions)).min_by_key(|path| path.contains('/'));
    let target = solution.or_else(|| nearby.iter().find(|path| has_ending(path, &projects) && !path.contains('/')))?;
    // A solution in a subfolder, beside another language's project, is most likely a sample or a binding.
    if target.contains('/') && project.has_any(&[&super::PROJECT_FILES[..], &["CMakeLists.txt", "Makefile"]].concat()) {
        return None;
    }
    let target = shell_word(target);
    let files = project.list(SEARCH_DEPTH);

    let mut recipe = Recipe::new("dotnet", ".NET");
    recipe.needs.push("dotnet");
    let locked = if files.iter().any(|path| path.ends_with("packages.lock.json")) { " --locked-mode" } else { "" };
    recipe.setup.push(format!("dotnet restore {target}{locked}"));
    let mut command = format!("dotnet test {target} --no-restore");
    let own = checks.runnable().map(|step| step.command.words()).find(|words| words.starts_with(&["dotnet", "test"]));
    if let Some(configuration) = values_of(&own.unwrap_or_default(), &CONFIGURATION).first() {
        command += &format!(" --configuration {configuration}");
    }
    let mut project_files = files.iter().filter(|path| has_ending(path, &projects) || path.ends_with(".props"));
    if project_files.any(|path| project.text(path).to_lowercase().contains(&LOGGER.to_lowercase())) {
        recipe.add_tests(command + " --logger junit", Some("**/TestResults/*.xml"));
    } else {
        let why = format!("with the package {LOGGER}, `--logger junit` would write one");
        recipe.notes.push(format!("`dotnet test` writes no JUnit report, so a lost test goes unnoticed; {why}"));
        recipe.add_tests(command, None);
    }
    recipe.protect(&["global.json", "**/nuget.config", "**/*.runsettings", "**/xunit.runner.json"]);
    checks.offer(&mut recipe, |step| use_of(step, &target));
    Some(recipe)
}

fn use_of(step: &OwnStep, target: &str) -> StepUse {
    let valued = [&CONFIGURATION[..], &["--verbosity", "--logger"]].concat();
    let words = without_options(&step.command.words(), &["--no-restore", "--no-build", "--nologo", target], &valued);
    match words[..] {
        ["dotnet", "build" | "test"] => StepUse::Covered,
        ["dotnet", "format", ..] if words.contains(&"--verify-no-changes") => StepUse::gate("format", &step.command),
        _ => StepUse::Unknown,
    }
}
