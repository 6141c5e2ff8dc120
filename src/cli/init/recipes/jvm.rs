//! The recipes for Maven and Gradle.

use super::Recipe;
use crate::cli::init::own_checks::{OwnChecks, OwnStep, StepUse};
use crate::cli::init::project_files::ProjectFiles;
use crate::cli::init::script::without_options;

const MAVEN: [&str; 2] = ["mvn", "./mvnw"];
const GRADLE: [&str; 2] = ["gradle", "./gradlew"];
/// These words make no difference to what Maven or Gradle checks.
const NOISE: [&str; 13] = [
    "clean",
    "-B",
    "--batch-mode",
    "-V",
    "--show-version",
    "-e",
    "--errors",
    "-ntp",
    "--no-transfer-progress",
    "--no-daemon",
    "--stacktrace",
    "--info",
    "--continue",
];

pub fn maven(project: &ProjectFiles, checks: &mut OwnChecks) -> Option<Recipe> {
    if !project.has("pom.xml") {
        return None;
    }
    let mut recipe = Recipe::new("maven", "Maven");
    let program = choose_program(project, MAVEN, &mut recipe);
    // Integration tests and most checkers are bound to the phases after `test`.
    let later_phases = ["package", "verify", "install"];
    if asks_for_any(checks, MAVEN, &later_phases) || project.text("pom.xml").contains("maven-failsafe-plugin") {
        let reports = "**/target/{surefire,failsafe}-reports/TEST-*.xml";
        recipe.add_tests(format!("{program} --batch-mode --fail-at-end verify"), Some(reports));
    } else {
        let reports = "**/target/surefire-reports/TEST-*.xml";
        recipe.add_tests(format!("{program} --batch-mode --fail-at-end test"), Some(reports));
    }
    recipe.protect(&[".mvn", "mvnw"]);
    recipe.notes.push("pom.xml is not protected, since it lists dependencies, though it also sets up the tests".into());
    checks.offer(&mut recipe, |step| use_of(step, MAVEN, &["compile", "test", "package", "verify", "install"]));
    Some(recipe)
}

pub fn gradle(project: &ProjectFiles, checks: &mut OwnChecks) -> Option<Recipe> {
    if !project.has_any(&["build.gradle", "build.gradle.kts", "settings.gradle", "settings.gradle.kts"]) {
        return None;
    }
    let mut recipe = Recipe::new("gradle", "Gradle");
    let program = choose_program(project, GRADLE, &mut recipe);
    let task = if asks_for_any(checks, GRADLE, &["build"]) { "build" } else { "check" };
    recipe.add_tests(format!("{program} --no-daemon --continue {task}"), Some("**/build/test-results/**/TEST-*.xml"));
    recipe.protect(&["gradlew", "gradle/wrapper"]);
    recipe.notes.push(
        "the build files are not protected, since they list dependencies, though they also set up the tests".into(),
    );
    checks.offer(&mut recipe, |step| use_of(step, GRADLE, &["test", "check", task]));
    Some(recipe)
}

/// Takes the project's wrapper script if it has one, and otherwise the installed program.
fn choose_program(
    project: &ProjectFiles,
    [installed, wrapper]: [&'static str; 2],
    recipe: &mut Recipe,
) -> &'static str {
    if project.has(wrapper) {
        return wrapper;
    }
    recipe.needs.push(installed);
    installed
}

/// Gives what a step asks of one of these programs, if it runs one.
fn arguments<'a>(step: &'a OwnStep, programs: [&str; 2]) -> Option<Vec<&'a str>> {
    let words = step.command.essential_words();
    let (program, arguments) = words.split_first()?;
    programs.contains(program).then(|| without_options(arguments, &NOISE, &["--file", "-f"]))
}

fn asks_for_any(checks: &OwnChecks, programs: [&str; 2], goals: &[&str]) -> bool {
    checks.steps.iter().filter_map(|step| arguments(step, programs)).flatten().any(|word| goals.contains(&word))
}

fn use_of(step: &OwnStep, programs: [&str; 2], covered: &[&str]) -> StepUse {
    match arguments(step, programs) {
        Some(words) if words.iter().all(|word| covered.contains(word)) => StepUse::Covered,
        _ => StepUse::Unknown,
    }
}
